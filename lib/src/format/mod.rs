//! Bytes to records and back, one module a format.

pub(crate) mod apport;
pub(crate) mod cpu;
pub(crate) mod detect;
pub(crate) mod dmalloc;
pub(crate) mod dmprof;
#[cfg(feature = "leaks")]
pub(crate) mod elf_core;
pub(crate) mod folded;
pub(crate) mod foreign;
pub(crate) mod frame;
pub mod gmon;
pub(crate) mod heap;
pub(crate) mod heaptrack;
pub(crate) mod leak_report;
pub(crate) mod limit;
pub(crate) mod log;
pub(crate) mod maps;
pub(crate) mod massif;
pub(crate) mod mtrace;
pub(crate) mod nm;
mod not_a_profile;
pub(crate) mod perf_map;
pub(crate) mod perf_script;
pub(crate) mod pprof;
mod sampled;
mod scan;
mod skipped;
pub(crate) mod stacks;
pub(crate) mod suppression;
pub(crate) mod symbolized;
pub(crate) mod word;

pub use detect::Format;
pub(crate) use not_a_profile::{format_of_profile, not_a_profile};
