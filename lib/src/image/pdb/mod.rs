//! PDB files, in which Microsoft's linker and lld put a PE file's names and lines.

mod file;
mod lines;
mod table;

pub(super) use lines::PdbLines;
pub(super) use table::{identity, read_table};
