//! Views of profiles.

#[cfg(feature = "policy")]
pub(crate) mod groups;
mod values;

pub(crate) use values::{Number, Values};
