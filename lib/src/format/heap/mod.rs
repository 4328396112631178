//! The text heap profiles of gperftools and of jemalloc, whose format descends from it: totals, a
//! row of counts for each stack, and the process's mappings.
//!
//! A [`Dump`] holds the records as the file has them. Its addresses are not named, and its counts
//! are not scaled for sampling; [`import::read`](crate::import::read) does both.
//!
//! ```
//! # use gmonfix::{address::Shift, files::Input, format::heap::Dump};
//! # let folder = tempfile::tempdir()?;
//! # let (path, output) = ("../samples/heap/jemalloc.heap", folder.path().join("shifted.heap"));
//! let mut dump = Dump::parse(&Input::open(path)?)?;
//! for row in dump.rows() {
//!     println!("{} bytes at {:?}", row.counts.live.bytes, row.stack);
//! }
//! dump.shift_module("libstore.so", Shift(0x7000_0000_0000))?;
//! dump.save(output)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Dump::new`] starts a dump of your own.

mod counts;
mod dump;
mod file;
pub(crate) mod go;
pub(super) mod gperftools;
pub(super) mod jemalloc;
mod lines;

pub use counts::{Amount, Counts};
pub use dump::{Dump, Producer, Row};
pub use jemalloc::ThreadRow;

#[cfg(test)]
mod tests;
