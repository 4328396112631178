//! The regular expressions by which options choose functions.

#[cfg(feature = "policy")]
use regex::Regex;

use super::options::Options;
use crate::Result;
use crate::profile::{Function, Profile};
#[cfg(feature = "policy")]
use crate::{Error, Hint};

/// Any number of patterns for the names of functions. A build with no regular expressions has none.
#[derive(Debug, Default)]
pub(super) struct FunctionPatterns {
    #[cfg(feature = "policy")]
    patterns: Vec<Regex>,
}

/// What a report does with code that was inlined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InlinedCode {
    /// It has frames of its own if the profile was read with lines.
    AsRead,
    /// It counts for the function that it is in, since only one side of a comparison has lines.
    CountsForHost,
}

/// What patterns match in a profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// They match nothing.
    Absent,
    /// They match only inlined code that has no frames in the report.
    OnlyInlined,
    /// They match a function that has frames in the report.
    InFrames,
}

impl FunctionPatterns {
    /// What these patterns match in `profile`. A function with no frame does not count: it may be
    /// that of the other side of a comparison, or a clone that counts as its original.
    pub(super) fn presence(&self, profile: &Profile, inlined_code: InlinedCode) -> Presence {
        let is_match = self.match_each_function(profile);
        let mut presence = Presence::Absent;
        for frame in &profile.frames {
            if !is_match[frame.function.index()] {
                continue;
            }
            if !frame.inlined || inlined_code == InlinedCode::AsRead {
                return Presence::InFrames;
            }
            presence = Presence::OnlyInlined;
        }
        if presence == Presence::Absent && self.matches_unread_inlined(profile) {
            return Presence::OnlyInlined;
        }
        presence
    }

    /// For each function of `profile`, whether it matches.
    pub(super) fn match_each_function(&self, profile: &Profile) -> Vec<bool> {
        let functions = profile.functions.iter();
        functions
            .map(|function| self.matches_function(function))
            .collect()
    }

    /// Whether a function matches that was inlined at a frame whose lines have not been read.
    fn matches_unread_inlined(&self, profile: &Profile) -> bool {
        profile.frames.iter().any(|frame| {
            let lines = profile.unread_lines(frame);
            let mut inlined = lines.iter().filter_map(|line| line.inlined.as_ref());
            inlined.any(|function| self.matches(&function.name))
        })
    }

    /// Whether the name of `function` matches, or that of another function at its address.
    fn matches_function(&self, function: &Function) -> bool {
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

    /// The patterns as the user gave them.
    pub(super) fn texts(&self) -> Vec<String> {
        self.patterns.iter().map(Regex::to_string).collect()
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

    pub(super) fn texts(&self) -> Vec<String> {
        Vec::new()
    }
}
