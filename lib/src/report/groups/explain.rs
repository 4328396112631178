//! The largest stacks of one group, and the rule that caught each.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use super::sorted::SortedSamples;
use crate::policy::RuleMatch;
use crate::profile::{Labels, Metric};
use crate::report::Values;

const MOST_STACKS: usize = 10;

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
    pub rule: Option<Quoted>,
    /// The names that patterns see, innermost first.
    pub frames: Vec<String>,
    /// The type of the blocks or the path of their mapping, which rules can also look at.
    pub label: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Quoted {
    pub line: usize,
    pub text: String,
}

impl SortedSamples<'_> {
    /// `None` if there is no such group. Stacks are ranked by `metrics[by]`.
    pub(super) fn explain(&self, name: &str, metrics: &[Metric], by: usize) -> Option<Explanation> {
        // A shell makes the parentheses of `(unmatched)` awkward.
        let group = self
            .names
            .get_index_of(name)
            .or_else(|| self.names.get_index_of(&*format!("({name})")))?;
        let mut totals = IndexMap::<_, Vec<f64>, RandomState>::default();
        for (dump, sign) in self.signed() {
            let columns: Vec<_> = metrics.iter().map(|metric| dump.column(metric)).collect();
            for (sample, matched) in dump.samples().filter(|at| self.group(at.1) == group) {
                let frames: Vec<&str> = dump.classified.names(sample.stack).collect();
                let label = [Labels::TYPE, Labels::MAPPED_PATH]
                    .into_iter()
                    .find_map(|key| sample.labels.get(key));
                let total = (totals.entry((matched, frames, label)))
                    .or_insert_with(|| vec![0.0; metrics.len()]);
                for (sum, &column) in total.iter_mut().zip(&columns) {
                    *sum += sign * sample.values[column];
                }
            }
        }
        let count = totals.len();
        let stacks = totals
            .sorted_by(|_, one, _, other| other[by].abs().total_cmp(&one[by].abs()))
            .take(MOST_STACKS)
            .map(|((matched, frames, label), total)| Stack {
                total,
                rule: self.quote(matched),
                frames: frames.into_iter().map(String::from).collect(),
                label: label.map(String::from),
            });
        Some(Explanation {
            group: self.names[group].into(),
            count,
            stacks: stacks.collect(),
        })
    }

    fn quote(&self, matched: RuleMatch) -> Option<Quoted> {
        let RuleMatch::Rule(rule) = matched else {
            return None;
        };
        let rule = &self.policy.rules[rule];
        Some(Quoted {
            line: rule.line,
            text: rule.text.clone(),
        })
    }
}

impl Explanation {
    pub(super) fn with_names_of<'a>(&'a self, metrics: &'a [Metric]) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Document<'a> {
            group: &'a str,
            count: usize,
            stacks: Vec<Row<'a>>,
        }
        #[derive(Serialize)]
        struct Row<'a> {
            total: Values<'a>,
            rule: &'a Option<Quoted>,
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
