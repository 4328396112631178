//! The modules of a process, and where each was.

mod address_space;
mod doubts;
mod dump;
mod given;
mod huge_pages;
mod in_turn;
mod inferred;
mod module;
mod placed;
mod returns;
mod segments;

pub(crate) use address_space::AddressSpace;
pub(crate) use dump::NamedModule;
pub(crate) use placed::Placed;
pub(crate) use returns::{PAGE_SIZE, ReturnEvidence, code_pages};
pub(crate) use segments::{mappings_under, shift_from_mappings};
