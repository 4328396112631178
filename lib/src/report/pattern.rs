//! The regular expressions by which options choose functions.

#[cfg(feature = "policy")]
use regex::Regex;

use super::options::Options;
use crate::Result;
use crate::profile::Function;
#[cfg(feature = "policy")]
use crate::{Error, Hint};

/// Any number of patterns for the names of functions. A build with no regular expressions has none.
#[derive(Debug, Default)]
pub(super) struct FunctionPatterns {
    #[cfg(feature = "policy")]
    patterns: Vec<Regex>,
}

impl FunctionPatterns {
    /// Whether the name of `function` matches, or that of another function at its address.
    pub(super) fn matches_function(&self, function: &Function) -> bool {
        function.all_names().any(|name| self.matches(name))
    }
}

#[cfg(feature = "policy")]
impl FunctionPatterns {
    /// `hint` says which option to correct if a pattern does not compile.
    pub(super) fn new<'a>(
        patterns: impl IntoIterator<Item = &'a String>,
        hint: Hint,
    ) -> Result<Self> {
        let compiled = patterns.into_iter().map(|pattern| {
            Regex::new(pattern).map_err(|error| {
                // The rest of the message draws the pattern over several lines.
                let message = error.to_string();
                let cause = message.rsplit("error: ").next().unwrap_or_default();
                Error::usage(format!("`{pattern}` is not a valid pattern: {cause}"))
                    .with_source(error)
                    .with_hint(hint.clone())
            })
        });
        Ok(Self {
            patterns: compiled.collect::<Result<_>>()?,
        })
    }

    /// The patterns of the functions to hide.
    pub(super) fn hidden(options: &Options) -> Result<Self> {
        Self::new(&options.hide, Hint::CorrectHide)
    }

    /// The pattern of the functions whose source to list.
    pub(super) fn listed(options: &Options) -> Result<Self> {
        Self::new(&options.source, Hint::CorrectSource)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether any pattern is found in `name`. A name as a report prints it matches too, though it
    /// may read as a pattern for something else.
    pub(super) fn matches(&self, name: &str) -> bool {
        let mut patterns = self.patterns.iter();
        patterns.any(|pattern| pattern.as_str() == name || pattern.is_match(name))
    }

    /// The patterns for a message.
    pub(super) fn quoted(&self) -> String {
        let quoted = self.patterns.iter().map(|pattern| format!("`{pattern}`"));
        quoted.collect::<Vec<_>>().join(" or ")
    }
}

#[cfg(not(feature = "policy"))]
impl FunctionPatterns {
    pub(super) fn hidden(_: &Options) -> Result<Self> {
        Ok(Self::default())
    }

    pub(super) fn listed(_: &Options) -> Result<Self> {
        Ok(Self::default())
    }

    pub(super) fn is_empty(&self) -> bool {
        true
    }

    pub(super) fn matches(&self, _: &str) -> bool {
        false
    }

    pub(super) fn quoted(&self) -> String {
        String::new()
    }
}
