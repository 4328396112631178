//! The modules of a process, and where each was.

mod address_space;
mod dump;
mod inferred;
mod module;
mod placed;
mod returns;
mod segments;

pub(crate) use address_space::AddressSpace;
pub(crate) use placed::Placed;
pub(crate) use segments::shift_from_mappings;
