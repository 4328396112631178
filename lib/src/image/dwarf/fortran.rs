//! The names of Fortran procedures, which their symbols do not always show: `MAIN__` is the main
//! program whatever its name, and `solve_` may as well be a function of C.

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, UnitRef};

use super::sections::{Reader, Sections};
use crate::address::StaticAddress;
use crate::files::Input;

const FORTRAN: [gimli::DwLang; 6] = [
    gimli::DW_LANG_Fortran77,
    gimli::DW_LANG_Fortran90,
    gimli::DW_LANG_Fortran95,
    gimli::DW_LANG_Fortran03,
    gimli::DW_LANG_Fortran08,
    gimli::DW_LANG_Fortran18,
];

/// Fortran nests a procedure in another, and that in a module, and no deeper.
const MAX_SCOPES: usize = 3;

/// The name of each Fortran procedure as gdb gives it, such as `solver::relax`, by its address.
/// Damage ends a unit early; reading its lines reports that.
pub(crate) fn procedure_names(file: &Input) -> HashMap<StaticAddress, String> {
    let Ok(sections) = Sections::read(file) else {
        return HashMap::default();
    };
    let (dwarf, mut names) = (sections.dwarf(), HashMap::default());
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header) {
            let _ = add_procedures(unit.unit_ref(&dwarf), &mut names);
        }
    }
    names
}

/// Adds to `names` each procedure of a Fortran unit, as `module::procedure` by its start. A unit in
/// another language adds nothing.
fn add_procedures(
    unit: UnitRef<'_, Reader<'_>>,
    names: &mut HashMap<StaticAddress, String>,
) -> gimli::Result<()> {
    let mut entries = unit.entries();
    let language = entries
        .next_dfs()?
        .and_then(|root| root.attr_value(gimli::DW_AT_language));
    if !matches!(language, Some(AttributeValue::Language(language)) if FORTRAN.contains(&language))
    {
        return Ok(());
    }
    // The modules and procedures around the current entry, each with its depth.
    let mut scopes: Vec<(isize, String)> = Vec::new();
    while let Some(entry) = entries.next_dfs()? {
        scopes.retain(|&(depth, _)| depth < entry.depth());
        if !matches!(entry.tag(), gimli::DW_TAG_module | gimli::DW_TAG_subprogram)
            || scopes.len() == MAX_SCOPES
        {
            continue;
        }
        let Some(name) = entry.attr_value(gimli::DW_AT_name) else {
            continue;
        };
        scopes.push((
            entry.depth(),
            unit.attr_string(name)?.to_string_lossy().into_owned(),
        ));
        if let Some(start) = start_of(unit, entry)? {
            let parts: Vec<&str> = scopes.iter().map(|(_, name)| &**name).collect();
            names.insert(start, parts.join("::"));
        }
    }
    Ok(())
}

/// The start of the entry's first range of code, if it has any.
fn start_of<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    entry: &DebuggingInformationEntry<Reader<'a>>,
) -> gimli::Result<Option<StaticAddress>> {
    let first_range = unit.die_ranges(entry)?.next()?;
    Ok(first_range.map(|range| StaticAddress(range.begin)))
}
