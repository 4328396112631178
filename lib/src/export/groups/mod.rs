//! A policy's groups as tables.

#[cfg(feature = "exports")]
mod csv;
mod text;

#[cfg(feature = "exports")]
pub(crate) use self::csv::csv;
pub(crate) use text::text;
