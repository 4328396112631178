//! Warnings about how far a report can be trusted, and about what its options and its format leave
//! out.

use std::path::PathBuf;

use super::{Tool, Topic};
use crate::diagnostic::Hint;
use crate::text::{counted, grouped, listed, shortened};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ReportWarning {
    // The figures.
    /// A share may be off by `margin` points.
    FewTicks {
        samples: u64,
        margin: f64,
    },
    /// A heap was sampled every `interval` bytes, and its total may be off by the fraction `margin`.
    FewBlocks {
        interval: u64,
        margin: f64,
        profiler: Tool,
    },
    NothingChanged {
        metric: String,
    },
    NothingRecorded,
    /// `metric` is zero everywhere, and the `others` are not.
    ZeroMetric {
        metric: String,
        others: Vec<String>,
    },
    DumpsAdded,

    // Patterns and source files.
    /// The filter leaves out all of the `total`, which has its unit.
    NothingKept {
        total: String,
    },
    /// `correction` is the hint that names the option which has the patterns.
    NoMatch {
        patterns: Vec<String>,
        correction: Hint,
    },
    OnlyInlinedMatch {
        patterns: Vec<String>,
        is_comparison_without_lines: bool,
    },
    MissingSource,
    NewerSource {
        binary: PathBuf,
    },

    // Policies.
    UnknownKey {
        line: usize,
        key: String,
    },
    PolicyWithoutStacks,
    /// The rules are given by their groups and lines. `needs_mappings` if one is for a region type
    /// that no sample has.
    UnusedRules {
        rules: Vec<(String, usize)>,
        needs_mappings: bool,
    },

    // Output formats.
    NegativeStacks,
    GroupsNotShown,
    SourceNotShown,
}

impl Topic for ReportWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::FewTicks { .. } | Self::FewBlocks { .. } => "few-samples",
            Self::NothingChanged { .. } | Self::NothingRecorded | Self::ZeroMetric { .. } => {
                "empty"
            }
            Self::DumpsAdded => "dumps-added",
            Self::NothingKept { .. } => "nothing-kept",
            Self::NoMatch { .. } | Self::OnlyInlinedMatch { .. } => "no-match",
            Self::MissingSource => "missing-source",
            Self::NewerSource { .. } => "newer-source",
            Self::UnknownKey { .. } => "unknown-key",
            Self::PolicyWithoutStacks => "no-stacks",
            Self::UnusedRules { .. } => "unused-rule",
            Self::NegativeStacks => "negative-stacks",
            Self::GroupsNotShown => "groups-not-shown",
            Self::SourceNotShown => "source-not-shown",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::ZeroMetric { others, .. } => Some(Hint::ChooseMetric(others.clone())),
            Self::DumpsAdded => Some(Hint::CompareDumps),
            Self::NoMatch { correction, .. } => Some(correction.clone()),
            Self::OnlyInlinedMatch {
                is_comparison_without_lines: true,
                ..
            } => Some(Hint::ReadLinesOnBothSides),
            Self::OnlyInlinedMatch { .. } => Some(Hint::ReadLines),
            Self::MissingSource => Some(Hint::FindSource),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::FewTicks { samples: 0, .. } => "it has no samples, since its threads hardly ran; run for longer, or record the waiting too".into(),
            Self::FewTicks { samples, margin } => format!(
                "only {}, so a share may be off by {margin:.0} points; run for longer, or add up \
                 several runs",
                counted(*samples, "sample"),
            ),
            Self::FewBlocks {
                interval,
                margin,
                profiler,
            } => format!(
                "so few blocks were sampled, one in every {} bytes, that the total may be off by \
                 {:.0}%, and a row by more; {}",
                grouped(*interval),
                100.0 * margin,
                profiler.to_sample_more(),
            ),
            Self::NothingChanged { metric } => format!("no function's `{metric}` changed"),
            Self::NothingRecorded => "it recorded nothing".into(),
            Self::ZeroMetric { metric, .. } => {
                format!("`{metric}` is zero everywhere, and other metrics are not")
            }
            Self::DumpsAdded => {
                "these dumps are added up, as runs of their own, so a block that is live in \
                 several counts in each"
                    .into()
            }
            Self::NothingKept { total } => format!("the filter leaves out all of {total}"),
            Self::NoMatch { patterns, .. } => format!("{} matches no function", quoted(patterns)),
            Self::OnlyInlinedMatch { patterns, .. } => format!(
                "{} matches only inlined code, which counts for the function that it is in",
                quoted(patterns)
            ),
            Self::MissingSource => "this source file was not found".into(),
            Self::NewerSource { binary } => format!(
                "it is newer than {}, so its lines may have moved",
                binary.display()
            ),
            Self::UnknownKey { line, key } => format!(
                "line {line}: `{}` means nothing in a rule",
                shortened(key, 40)
            ),
            Self::PolicyWithoutStacks => {
                "this profile has no stacks, so a pattern sees one function's name".into()
            }
            Self::UnusedRules {
                rules,
                needs_mappings,
            } => {
                let count = counted(rules.len() as u64, "rule");
                let places = rules
                    .iter()
                    .map(|(group, line)| format!("`{group}` (line {line})"));
                let mut words = format!("{count} matched nothing: {}", listed(places, 12));
                if *needs_mappings {
                    words += "; every sample here is of the region type malloc";
                }
                words
            }
            Self::NegativeStacks => {
                "the flame graph leaves out the stacks whose values are negative".into()
            }
            Self::GroupsNotShown => "this format has no place for the policy's groups".into(),
            Self::SourceNotShown => {
                "only text, JSON and HTML have a place for source listings".into()
            }
        }
    }
}

/// The patterns as alternatives, each in backticks.
pub(super) fn quoted(patterns: &[String]) -> String {
    let quoted = patterns.iter().map(|pattern| format!("`{pattern}`"));
    quoted.collect::<Vec<_>>().join(" or ")
}
