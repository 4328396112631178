//! DWARF: its sections, the parts of it that are in other files, and the lines that it gives.

mod elsewhere;
mod fortran;
mod lines;
mod sections;

pub(super) use fortran::procedure_names;
pub(super) use lines::DwarfLines;
pub(crate) use sections::{Reader, Sections};
