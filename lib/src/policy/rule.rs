//! The rules of a policy, in whichever form they were written.

use indexmap::IndexSet;

use super::pattern::{MAX_BACKTRACKS, Pattern};
use crate::profile::Labels;
use crate::text::{grouped, shortened};
use crate::{Error, ErrorKind, Result, Warning};

const MAX_RULES: usize = 10_000;

/// What a policy file holds.
#[derive(Debug, Default)]
pub(super) struct RuleList {
    pub rules: Vec<Rule>,
    /// The names of groups and figures, in the order in which to show them.
    pub columns: IndexSet<String>,
    pub warnings: Vec<Warning>,
}

/// The conditions under which a sample belongs to a group.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The position of the rule's group among the policy's columns.
    pub column: usize,
    /// The kind of memory that the rule applies to.
    pub region: RegionType,
    /// The line of the file on which the rule starts.
    pub line: usize,
    /// The rule as its file has it, on one line.
    pub text: String,
    pub(super) patterns: Patterns,
}

/// The patterns of one rule, all of which must match. One that is missing matches anything.
#[derive(Clone, Debug, Default)]
pub(super) struct Patterns {
    pub functions: Option<Pattern>,
    pub files: Option<Pattern>,
    pub type_name: Option<Pattern>,
    pub mapped_path: Option<Pattern>,
    pub mapped_permissions: Option<Pattern>,
}

/// How memory was obtained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegionType {
    Malloc,
    Mmap,
    /// The memory was mapped in a way that the profiler did not see, so it has no stack.
    Unhooked,
}

impl RuleList {
    /// Returns the position of the column called `name`, which is added if it is new.
    pub(super) fn column(&mut self, name: &str) -> usize {
        self.columns.insert_full(name.to_owned()).0
    }
}

/// Refuses a policy with too many rules. Readers call it before they compile any, to refuse quickly.
pub(super) fn check_rule_count(count: usize) -> Result<()> {
    if count > MAX_RULES {
        let cause = "it has more rules than the limit of 10,000";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

impl Rule {
    /// Whether one of this rule's patterns matches `text`. A missing pattern matches without
    /// calling `text`, and one that backtracks too much is an error at the rule's line.
    pub(super) fn pattern_matches<'t>(
        &self,
        pattern: &Option<Pattern>,
        text: impl FnOnce() -> &'t str,
    ) -> Result<bool> {
        let Some(pattern) = pattern else {
            return Ok(true);
        };
        pattern.matches(text()).ok_or_else(|| {
            let cause = format!(
                "the pattern backtracks more than the limit of {} times on one stack; \
                 only look-around and back-references do, so try without them",
                grouped(MAX_BACKTRACKS as u64)
            );
            Error::new(ErrorKind::Limit, cause).at_line(self.line)
        })
    }
}

impl RegionType {
    /// Reads a rule's region type. The two types that only ask for a figure give `None`.
    pub(super) fn parse(name: &str) -> Result<Option<Self>> {
        match &*name.trim().to_ascii_lowercase() {
            "malloc" => Ok(Some(Self::Malloc)),
            "mmap" => Ok(Some(Self::Mmap)),
            "unhooked" => Ok(Some(Self::Unhooked)),
            "default" | "optional" => Ok(None),
            _ => Err(Error::malformed(format!(
                "`{}` is not a region type: malloc, mmap, unhooked, default or optional",
                shortened(name, 40)
            ))),
        }
    }

    /// The region type of a sample with these labels, or `None` if no rule may take the sample.
    pub(crate) fn of(labels: &Labels) -> Option<Self> {
        match labels.get(Labels::REGION) {
            Some(Labels::NO_BUCKET) => None,
            Some("mmap") => Some(Self::Mmap),
            Some("unhooked") => Some(Self::Unhooked),
            _ => Some(Self::Malloc),
        }
    }
}
