//! A view to an `io::Write`.

#[cfg(feature = "policy")]
pub(crate) mod groups;
