//! Views of profiles.

#[cfg(feature = "policy")]
pub mod groups;
