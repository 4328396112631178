//! PDB files, in which Microsoft's linker and lld put a PE file's names and lines.

mod file;
mod folded;
mod lines;
mod table;

pub(super) use lines::open_lines;
pub(super) use table::{identity, read_table};
