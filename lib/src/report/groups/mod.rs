//! The totals of a policy's groups: for one profile, against another, crossed with a second
//! policy, and over time.

mod explain;
mod figures;
mod over_time;
mod sorted;

use serde::ser::{Serialize, SerializeMap, Serializer};

pub(crate) use explain::Explanation;
pub(super) use over_time::GroupSeries;
use sorted::SortedSamples;

use super::series::Series;
use crate::diagnostic::ReportWarning;
use crate::policy::Policy;
use crate::profile::{Metric, Number, Profile, Values};
use crate::{Error, Hint, Result, Warning};

/// What policies make of a profile. With a baseline, every value is a difference.
#[derive(Debug)]
pub(crate) struct Groups {
    pub metrics: Vec<Metric>,
    /// The position in `metrics` of the one that the tables show.
    pub metric: usize,
    pub is_difference: bool,
    /// In the order of the first policy. They add up to the profile's total.
    pub groups: Vec<Group>,
    pub figures: Vec<Figure>,
    pub cross: Option<Cross>,
    pub explanation: Option<Explanation>,
    /// For the profile and then its baseline, the position in `groups` of each sample's.
    pub members: Vec<Vec<usize>>,
    warnings: Vec<Warning>,
}

/// One group of a policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// The name that the policy gives it, or `(unmatched)`.
    pub name: String,
    /// What its samples cost, for each of [`Report::metrics`](super::Report::metrics).
    pub total: Vec<f64>,
}

/// A number that an `optional` or `default` rule asks for.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Figure {
    pub name: String,
    /// `None` if the profile lacks it.
    pub value: Option<Number>,
}

/// The groups of the first policy by those of the second.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Cross {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    pub values: Vec<Vec<Number>>,
}

impl Groups {
    /// `series` is the series that `merged` ends, if it ends one. It is given the order of the groups.
    pub(super) fn new(
        policies: &[Policy],
        series: Option<(GroupSeries<'_>, &mut Series)>,
        merged: &Profile,
        baseline: Option<&Profile>,
        metric: &str,
        explain: Option<&str>,
    ) -> Result<Self> {
        if !matches!(policies.len(), 1 | 2) {
            let cause = "a report takes one policy, or two to cross into a table";
            return Err(Error::usage(cause).with_hint(Hint::GivePolicy));
        }
        let shown: Vec<&Profile> = [merged].into_iter().chain(baseline).collect();
        for profile in &shown {
            profile.metric(Some(metric))?;
        }
        let (metrics, _) = Profile::shared_metrics(&shown)?;
        let position = metrics
            .iter()
            .position(|shared| shared.name.eq_ignore_ascii_case(metric))
            .ok_or_else(|| Error::usage(format!("`{metric}` has another unit in the baseline")))?;

        let earlier = series.as_ref().map(|(earlier, _)| earlier.usage.clone());
        let mut first = SortedSamples::new(&policies[0], &shown, earlier)?;
        if let Some((earlier, series)) = series {
            earlier.finish(series, &first);
            first.start_time = series.points[0].time;
        }
        let second = policies
            .get(1)
            .map(|policy| SortedSamples::new(policy, &shown, None))
            .transpose()?;
        let both = || [&first].into_iter().chain(&second);
        let mut warnings: Vec<Warning> = both().flat_map(SortedSamples::warnings).collect();
        if merged.arcs().is_some() {
            warnings.push(Warning::new(ReportWarning::PolicyWithoutStacks));
        }
        let metric = &metrics[position];
        Ok(Self {
            groups: first.groups(&metrics),
            figures: first.figures(),
            cross: second.as_ref().map(|second| first.cross(second, metric)),
            explanation: explain
                .map(|group| {
                    let found = both().find_map(|sorted| sorted.explain(group, &metrics, position));
                    found.ok_or_else(|| no_such_group(group, both().flat_map(SortedSamples::names)))
                })
                .transpose()?,
            members: first
                .signed()
                .map(|(dump, _)| dump.samples().map(|at| first.group(at.1)).collect())
                .collect(),
            is_difference: baseline.is_some(),
            metric: position,
            metrics,
            warnings,
        })
    }

    pub(crate) fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

fn no_such_group<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let mut known: Vec<&str> = known.collect();
    known.sort_by_cached_key(|known| strsim::levenshtein(known, name));
    let nearest = known.into_iter().take(8).map(String::from).collect();
    let cause = format!("there is no group `{name}`");
    Error::new(crate::ErrorKind::NotFound, cause).with_hint(Hint::ChooseGroup(nearest))
}

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Row<'a> {
            name: &'a str,
            total: Values<'a>,
        }
        let rows = self.groups.iter().map(|group| Row {
            name: &group.name,
            total: Values(&self.metrics, &group.total),
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("groups", &rows.collect::<Vec<_>>())?;
        map.serialize_entry("figures", &self.figures)?;
        if let Some(cross) = &self.cross {
            map.serialize_entry("cross", cross)?;
        }
        if let Some(explanation) = &self.explanation {
            map.serialize_entry("explain", &explanation.with_names_of(&self.metrics))?;
        }
        map.end()
    }
}
