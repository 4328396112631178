//! Bytes to records and back, one module a format.
//!
//! | Module | Has the records of |
//! |---|---|
//! | [`gmon`] | gmon.out |
//! | [`heap`] | the heap dumps of gperftools and jemalloc |
//! | [`cpu`] | the CPU profiles of gperftools |
//! | [`maps`] | the mappings that those dumps and profiles end with |
//!
//! Records are faithful to their file, and have no names. [`import::read`](crate::import::read) reads
//! these formats and all others into one model, with names.

pub(crate) mod apport;
pub mod cpu;
pub(crate) mod detect;
pub(crate) mod dmalloc;
pub(crate) mod dmprof;
#[cfg(feature = "leaks")]
pub(crate) mod elf_core;
pub(crate) mod folded;
pub(crate) mod foreign;
pub(crate) mod frame;
pub mod gmon;
pub mod heap;
pub(crate) mod heaptrack;
#[cfg(feature = "leaks")]
pub(crate) mod hook;
pub(crate) mod leak_report;
pub(crate) mod limit;
pub(crate) mod log;
pub mod maps;
pub(crate) mod massif;
#[cfg(feature = "leaks")]
pub(crate) mod minidump;
pub(crate) mod mtrace;
pub(crate) mod nm;
mod not_a_profile;
pub(crate) mod perf_map;
pub(crate) mod perf_script;
pub(crate) mod pprof;
pub(crate) mod recording;
mod sampled;
mod scan;
mod shift;
mod skipped;
pub(crate) mod stacks;
pub(crate) mod suppression;
pub(crate) mod symbolized;
pub(crate) mod word;

pub use detect::Format;
pub(crate) use not_a_profile::{format_of_profile, not_a_profile};
