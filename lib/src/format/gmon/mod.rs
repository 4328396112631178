//! gmon.out, in all of its dialects.
//!
//! [`Gmon::parse`] followed by [`Gmon::write`] gives the same bytes. To shift a file by a known
//! number takes no binary:
//!
//! ```
//! # use gmonfix::{address::Shift, files::Input, format::gmon::Gmon};
//! # let folder = tempfile::tempdir()?;
//! # let (path, output) = ("../samples/win32-dll/gmon.out", folder.path().join("gmon2.out"));
//! let input = Input::open(path)?;
//! let gmon = Gmon::parse(input.bytes(), None)?;
//! gmon.shifted(Shift(0x5000_0000)).save(output)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Gmon::new`] starts a profile of your own.

mod detect;
mod edit;
mod histogram;
mod raw;
mod read;
mod records;
mod write;

pub(crate) use detect::is_gmon;
pub use histogram::Histogram;
pub(crate) use histogram::Hit;
pub use records::{Arc, Block, Dialect, Gmon};
pub(crate) use records::{Damage, Layout, USUAL_RATE};

#[cfg(test)]
pub(crate) mod tests;
