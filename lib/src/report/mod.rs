//! Views of profiles.

#[cfg(feature = "policy")]
pub(crate) mod groups;

pub(crate) use crate::profile::{Number, Values};
