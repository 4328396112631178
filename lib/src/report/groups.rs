//! What policies make of a report: groups, figures, a cross table and an explanation.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::bounds::Bounds;
use super::sums::Change;
use crate::Warning;
use crate::profile::{Metric, Number, Values};

/// What policies make of a profile. With a baseline, every value is a difference.
#[derive(Debug)]
pub(crate) struct Groups {
    pub metrics: Vec<Metric>,
    /// In the order of the first policy. They add up to the profile's total.
    pub groups: Vec<Group>,
    pub figures: Vec<Figure>,
    pub cross: Option<Cross>,
    pub explanation: Option<Explanation>,
    /// For the profile and then its baseline, the position in `groups` of each sample's.
    pub members: Vec<Vec<usize>>,
    pub warnings: Vec<Warning>,
}

/// One group of a policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// The name that the policy gives it, or `(unmatched)`.
    pub name: String,
    /// What its samples cost, for each of [`Report::metrics`](super::Report::metrics).
    pub total: Vec<f64>,
    /// How its cost changed, if there is a baseline.
    pub change: Option<Change>,
    /// How its cost changed in each metric. It is empty if there is no baseline.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) changes: Vec<Change>,
    /// The bounds of `total` in the metric that is shown, if a filter or a hidden function has made the
    /// own costs of a profile of calls estimates.
    pub bounds: Option<Bounds>,
}

/// A number that an `optional` or `default` rule asks for.
#[derive(Debug, Serialize)]
pub(crate) struct Figure {
    pub name: String,
    /// `None` if the profile lacks it.
    pub value: Option<Number>,
}

impl Figure {
    /// Whether a figure of this name is a time since the first dump, and not a size.
    pub(crate) fn is_time(name: &str) -> bool {
        matches!(name, "hour" | "minute" | "second")
    }
}

/// The groups of the first policy by those of the second.
#[derive(Debug, Serialize)]
pub(crate) struct Cross {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// The values in the metric that is shown.
    pub values: Vec<Vec<Number>>,
    /// The values in each metric.
    #[serde(skip)]
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub by_metric: Vec<Vec<Vec<Number>>>,
}

/// The largest stacks of one group, and the rule that caught each.
#[derive(Debug)]
pub(crate) struct Explanation {
    pub group: String,
    /// How many distinct stacks the group has.
    pub count: usize,
    /// The largest first.
    pub stacks: Vec<Stack>,
}

#[derive(Debug)]
pub(crate) struct Stack {
    pub total: Vec<f64>,
    /// `None` in the groups that no rule makes.
    pub rule: Option<QuotedRule>,
    /// The names that patterns see, innermost first.
    pub frames: Vec<String>,
    /// The type of the blocks or the path of their mapping, which rules can also look at.
    pub label: Option<String>,
}

/// A rule as its policy has it.
#[derive(Debug, Serialize)]
pub(crate) struct QuotedRule {
    pub line: usize,
    pub text: String,
}

impl Explanation {
    /// The explanation as JSON has it, with each value under the name of its metric.
    fn to_document<'a>(&'a self, metrics: &'a [Metric]) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Document<'a> {
            group: &'a str,
            count: usize,
            stacks: Vec<Row<'a>>,
        }
        #[derive(Serialize)]
        struct Row<'a> {
            total: Values<'a>,
            rule: &'a Option<QuotedRule>,
            frames: &'a [String],
            label: &'a Option<String>,
        }
        let rows = self.stacks.iter().map(|stack| Row {
            total: Values(metrics, &stack.total),
            rule: &stack.rule,
            frames: &stack.frames,
            label: &stack.label,
        });
        Document {
            group: &self.group,
            count: self.count,
            stacks: rows.collect(),
        }
    }
}

impl Serialize for Groups {
    /// Writes `groups`, with each total by metric, and `figures`, then `cross` and `explain` if
    /// there are such. The members and the warnings are left out.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Row<'a> {
            name: &'a str,
            total: Values<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            change: Option<Change>,
            #[serde(skip_serializing_if = "Option::is_none")]
            bounds: Option<Bounds>,
        }
        let rows = self.groups.iter().map(|group| Row {
            name: &group.name,
            total: Values(&self.metrics, &group.total),
            change: group.change,
            bounds: group.bounds,
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("groups", &rows.collect::<Vec<_>>())?;
        map.serialize_entry("figures", &self.figures)?;
        if let Some(cross) = &self.cross {
            map.serialize_entry("cross", cross)?;
        }
        if let Some(explanation) = &self.explanation {
            map.serialize_entry("explain", &explanation.to_document(&self.metrics))?;
        }
        map.end()
    }
}
