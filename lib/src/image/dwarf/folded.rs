//! The lines of a function that a linker folded others into. Each leaves its own sequence of lines at the
//! same addresses.

use std::path::PathBuf;

use gimli::{AttributeValue, LineRow, UnitOffset, UnitRef};

use super::sections::Reader;

/// A definition may refer to its abstract instance, and that to its declaration.
const MAX_REFERENCES: usize = 3;

/// The file and the line of `address` in the sequence that starts nearest to the definition of `function`.
/// `None` unless several sequences of `unit` have that address.
pub(super) fn own_line(
    unit: UnitRef<'_, Reader<'_>>,
    function: UnitOffset,
    address: u64,
) -> gimli::Result<Option<(String, u32)>> {
    let Some((program, defined_at)) = unit
        .line_program
        .clone()
        .zip(declared_line(unit, function)?)
    else {
        return Ok(None);
    };
    let line_of = |row: &LineRow| row.line().map_or(0, u64::from);
    // The first line of each sequence that has the address, and its row there.
    let mut candidates = Vec::new();
    let (mut first_line, mut last_row) = (None, None);
    let mut rows = program.rows();
    while let Some((_, row)) = rows.next_row()? {
        let first = *first_line.get_or_insert_with(|| line_of(row));
        if row.end_sequence() {
            let found = last_row.take().filter(|_| address < row.address());
            candidates.extend(found.map(|found| (first, found)));
            first_line = None;
        } else if row.address() <= address {
            last_row = Some(*row);
        }
    }
    let nearest = candidates
        .iter()
        .min_by_key(|(first, _)| (*first < defined_at, first.abs_diff(defined_at)));
    let Some((_, row)) = nearest.filter(|_| candidates.len() > 1) else {
        return Ok(None);
    };
    let Some(file) = row.file(rows.header()) else {
        return Ok(None);
    };
    let mut path = PathBuf::from_iter(unit.comp_dir.map(|it| it.to_string_lossy().into_owned()));
    let folder = file
        .directory(rows.header())
        .filter(|_| file.directory_index() != 0);
    for part in folder.into_iter().chain([file.path_name()]) {
        path.push(&*unit.attr_string(part)?.to_string_lossy());
    }
    let line = u32::try_from(line_of(row)).ok().filter(|&line| line > 0);
    Ok(line.map(|line| (path.to_string_lossy().into_owned(), line)))
}

/// The line on which the function at `offset` is defined.
fn declared_line(
    unit: UnitRef<'_, Reader<'_>>,
    mut offset: UnitOffset,
) -> gimli::Result<Option<u64>> {
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(offset)?;
        if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
            return Ok(line.udata_value());
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or(entry.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(origin)) => offset = origin,
            _ => break,
        }
    }
    Ok(None)
}
