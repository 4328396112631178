//! Reads profiles and dumps whose addresses belong to a process that is gone.

#![deny(missing_docs)]

pub mod address;
mod error;
pub mod export;
pub mod files;
pub mod format;
#[cfg(feature = "leaks")]
pub mod heap;
pub mod image;
pub mod import;
#[cfg(feature = "leaks")]
pub mod leak;
pub mod locate;
#[cfg(feature = "policy")]
pub mod policy;
#[cfg(feature = "leaks")]
pub mod process;
pub mod profile;
pub mod report;
pub mod rewrite;
pub mod text;

pub use error::{Error, ErrorKind, Result, Warning};
