//! gperftools' binary CPU profile: records of words in the target's shape, and then the process's
//! mappings as text.
//!
//! ```
//! # use gmonfix::{address::Shift, files::Input, format::cpu::CpuProfile};
//! # let folder = tempfile::tempdir()?;
//! # let (path, output) = ("../samples/heap/gperftools.cpu", folder.path().join("shifted.cpu"));
//! let mut profile = CpuProfile::parse(&Input::open(path)?)?;
//! for row in profile.rows() {
//!     println!("{} samples at {:?}", row.samples, row.stack);
//! }
//! profile.shift_module("libstore.so", Shift(0x7000_0000_0000))?;
//! profile.save(output)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`CpuProfile::new`] starts a profile of your own.

mod profile;
mod raw;

pub(crate) use profile::MAX_HANDLER_FRAMES;
pub use profile::{CpuProfile, Row};
pub(super) use raw::is_gperftools_cpu;

#[cfg(test)]
mod tests;
