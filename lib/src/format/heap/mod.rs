//! The text heap profiles of gperftools and of jemalloc, whose format descends from it: totals, a
//! row of counts for each stack, and the process's mappings.

mod dump;
pub(crate) mod go;
pub(crate) mod gperftools;
pub(crate) mod jemalloc;

pub(crate) use dump::{Amount, Counts, Dump, Mappings, write_moved};
