//! Which of the procedures that a linker folded into one a line belongs to. Each keeps its own lines at the
//! same addresses, and nothing in a PDB ties those to its name.

use foldhash::HashMap;
use pdb_addr2line::pdb::{
    self, FallibleIterator, ModuleInfo, PdbInternalSectionOffset, SymbolData,
};

use super::file::Pdb;

/// The name of each procedure that shares its code with another of its object file, by its offset in the
/// binary and by a line that it has there.
pub(super) type FoldedProcedures = HashMap<(u32, u32), String>;

/// Pairs the folded procedures of each object file with their lines. A compiler emits them in the order of the
/// source, and the same code has equally many lines.
pub(super) fn folded_procedures(pdb: &mut Pdb) -> pdb::Result<FoldedProcedures> {
    let (sections, information) = (pdb.address_map()?, pdb.debug_information()?);
    let mut folded = FoldedProcedures::default();
    let mut modules = information.modules()?;
    while let Some(module) = modules.next()? {
        let Some(module) = pdb.module_info(&module)? else {
            continue;
        };
        for (offset, Shared { names, mut lines }) in shared_code(&module)? {
            if let Some(start) = offset.to_rva(&sections)
                && !lines.is_empty()
                && lines.len() % names.len() == 0
            {
                lines.sort_unstable();
                for (name, own) in names.iter().zip(lines.chunks(lines.len() / names.len())) {
                    folded.extend(own.iter().map(|&line| ((start.0, line), name.clone())));
                }
            }
        }
    }
    Ok(folded)
}

/// The procedures that start at one place, and the lines of their first instruction.
#[derive(Default)]
struct Shared {
    names: Vec<String>,
    lines: Vec<u32>,
}

/// The places at which several procedures of `module` start.
fn shared_code(module: &ModuleInfo<'_>) -> pdb::Result<HashMap<PdbInternalSectionOffset, Shared>> {
    let mut places = HashMap::<_, Shared>::default();
    let mut symbols = module.symbols()?;
    while let Some(symbol) = symbols.next()? {
        if let Ok(SymbolData::Procedure(procedure)) = symbol.parse() {
            let name = procedure.name.to_string().into_owned();
            places.entry(procedure.offset).or_default().names.push(name);
        }
    }
    places.retain(|_, shared| shared.names.len() > 1);
    if !places.is_empty() {
        let program = module.line_program()?;
        let mut lines = program.lines();
        while let Some(line) = lines.next()? {
            if let Some(shared) = places.get_mut(&line.offset) {
                shared.lines.push(line.line_start);
            }
        }
    }
    Ok(places)
}
