//! What a report shows.

use std::path::PathBuf;

use super::functions::Sort;
use super::grouping::Policy;
use super::pattern::FunctionPatterns;
use crate::Advisor;
use crate::Hint;
use crate::import::Detail;
use crate::profile::Module;

/// What a [`Report`](super::Report) shows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The metric that tables and pictures show, in place of the profile's default. For a profile
    /// that counted calls, it may be `calls`.
    pub metric: Option<String>,
    /// The order of the rows.
    pub sort: Sort,
    /// How many rows to show, or 0 for all. By default text has 20, DOT 80, and the others all.
    /// JSON and the formats that other tools read always have all.
    pub top: Option<usize>,
    /// Whether text and JSON show callers, callees and cycles.
    pub graph: bool,
    /// Whether to show source lines. The profiles must have been read with [`Detail::Lines`].
    pub lines: bool,
    /// Whether the profiles are a series over time, and not runs to add up. A file that has many
    /// moments gives them only with [`Symbolizer::over_time`](crate::import::Symbolizer::over_time).
    pub series: bool,
    /// Whether to keep the earlier dumps of a series, and its values in every metric, so that the HTML
    /// page can show them too. Of many large dumps, only some are kept.
    pub series_stacks: bool,
    /// The share of the baseline's total, such as 0.1, by which the total, a function's own cost or
    /// a site may grow before [`Report::gate`](super::Report::gate) fails.
    pub tolerated_growth: Option<f64>,
    /// Whether to compare with a baseline that seems to be of another program.
    pub allow_other_program: bool,
    /// The folders in which to look for source files that are not where they were compiled.
    pub source_dirs: Vec<PathBuf>,
    /// The width to which text abridges long names.
    pub width: Option<usize>,
    /// Words the hints in what is written: those of warnings, and how to see rows that are left out.
    pub advisor: Advisor,
    /// A name or a regular expression: keep only what happened in or under a function or a module
    /// that it matches.
    pub focus: Option<String>,
    /// A name or a regular expression: drop what happened in or under a function or a module
    /// that it matches.
    pub ignore: Option<String>,
    /// An ID, a name or a regular expression: keep only the threads that it stands for.
    pub thread: Option<String>,
    /// Keep only the leaks that have one of these verdicts, such as `definite`, unless it is empty.
    pub verdicts: Vec<String>,
    /// Files of LeakSanitizer's `leak:pattern` lines: drop the stacks that have a function, a source
    /// file or a module which a pattern matches.
    pub suppression_files: Vec<PathBuf>,
    /// Names or regular expressions for wrappers, or file names of modules such as `libz.so`, whose cost
    /// goes to their callers.
    pub hide: Vec<String>,
    /// A name or a regular expression for the functions whose source to list.
    pub source: Option<String>,
    /// A policy to group by, or two to cross into a table.
    pub policies: Vec<Policy>,
    /// The group whose largest stacks to show.
    pub explain: Option<String>,
}

impl Options {
    /// The least that profiles must be read with for these options.
    pub fn detail(&self) -> Detail {
        if self.lines || self.source.is_some() || self.policies.iter().any(Policy::needs_lines) {
            Detail::Lines
        } else {
            Detail::Functions
        }
    }

    /// A test of whether [`hide`](Self::hide) matches a function, given its name and its module.
    pub fn hidden_functions(&self) -> impl Fn(&str, Option<&Module>) -> bool + Send + Sync + use<> {
        let patterns = self.patterns_to_hide();
        move |name, module| {
            patterns.matches(name) || module.is_some_and(|it| patterns.matches_module(it))
        }
    }

    /// A module takes its extension here. The bare `libz` is found in the name of `libz.so.1+0x4a10`, and
    /// so hides only the frames that have no other name.
    pub(super) fn patterns_to_hide(&self) -> FunctionPatterns {
        FunctionPatterns::new(&self.hide, Hint::CorrectHide).or_modules_with_extensions()
    }

    pub(crate) fn has_policy(&self) -> bool {
        !self.policies.is_empty()
    }

    /// How many rows to show in a format that would show `usual`.
    pub(crate) fn most_rows(&self, usual: usize) -> usize {
        match self.top {
            Some(0) => usize::MAX,
            top => top.unwrap_or(usual),
        }
    }
}
