//! Bytes to records and back, one module a format.

mod detect;
#[cfg(feature = "leaks")]
pub(crate) mod elf_core;
pub mod gmon;
pub(crate) mod maps;
pub(crate) mod nm;
pub(crate) mod pprof;
pub(crate) mod word;

pub use detect::Format;
