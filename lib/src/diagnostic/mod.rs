//! What stops a job ([`Error`]), what only qualifies its result ([`Warning`]), and what would cure
//! either ([`Hint`]).
//!
//! The rest of the crate states facts. A warning's code, hint and words follow from those, in the
//! file of its topic under `topics/`.

mod error;
mod hint;
mod topics;
mod warning;
mod warnings;

pub(crate) use error::Failure;
pub use error::{Error, ErrorKind, Result};
pub use hint::{Advisor, Hint};
pub(crate) use topics::*;
pub use warning::Warning;
pub(crate) use warnings::Warnings;
