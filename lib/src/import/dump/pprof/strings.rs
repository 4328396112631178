//! A profile's table of strings, to which its other records refer by position.

use std::sync::Arc;

use crate::format::pprof::Profile;
use crate::{Error, Result};

pub(super) struct Strings(Vec<Arc<str>>);

/// The error for a reference to a record that is not in the file.
pub(super) fn dangling(what: &str, id: impl std::fmt::Display) -> Error {
    Error::malformed(format!("it refers to {what} {id}, which it does not have"))
}

impl Strings {
    /// Decodes the string table of `message`, replacing bytes that are not UTF-8.
    pub(super) fn of(message: &Profile) -> Self {
        let table = message.string_table.iter();
        Self(
            table
                .map(|text| String::from_utf8_lossy(text).into())
                .collect(),
        )
    }

    /// The string at `index`, or an error if the table has none there.
    pub(super) fn get(&self, index: i64) -> Result<&Arc<str>> {
        let position = usize::try_from(index).ok();
        let text = position.and_then(|position| self.0.get(position));
        text.ok_or_else(|| dangling("string", index))
    }

    /// The string at `index`, or `None` if it is the empty one.
    pub(super) fn unless_empty(&self, index: i64) -> Result<Option<Arc<str>>> {
        let text = self.get(index)?;
        Ok((!text.is_empty()).then(|| Arc::clone(text)))
    }
}
