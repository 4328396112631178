//! The totals of a policy's groups: for one profile, against another, crossed with a second
//! policy, and over time.

mod explain;
mod figures;
mod order;
mod sorted;

use serde::ser::{Serialize, SerializeMap, Serializer};

pub(crate) use explain::Explanation;
pub(super) use order::sort_series;
use sorted::Sorted;

use super::{Number, Values};
use crate::policy::Policy;
use crate::profile::{Metric, Profile};
use crate::{Error, Hint, Result, Warning};

/// What policies make of a profile. With a baseline, every value but those of the series is a
/// difference.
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
    pub series: Option<Series>,
    pub explanation: Option<Explanation>,
    /// For the profile and then its baseline, the position in `groups` of each sample's.
    pub members: Vec<Vec<usize>>,
    warnings: Vec<Warning>,
}

#[derive(Debug)]
pub(crate) struct Group {
    pub name: String,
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

#[derive(Debug, serde::Serialize)]
pub(crate) struct Series {
    pub points: Vec<Point>,
    pub groups: Vec<Track<Number>>,
    pub figures: Vec<Track<Option<Number>>>,
}

/// One dump of a series.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Point {
    pub name: String,
    /// In seconds since 1970.
    pub time: Option<Number>,
}

/// A value for each point of a series.
#[derive(Debug, serde::Serialize)]
pub(crate) struct Track<T> {
    pub name: String,
    pub values: Vec<T>,
}

impl Groups {
    /// `earlier` is empty, or the dumps before `merged` in a series.
    pub(crate) fn new(
        policies: &[Policy],
        earlier: &[Profile],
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
        let profiles: Vec<&Profile> = shown.iter().copied().chain(earlier).collect();
        for profile in &profiles {
            profile.metric(Some(metric))?;
        }
        let (metrics, _) = Profile::shared_metrics(&shown)?;
        let position = (metrics.iter())
            .position(|shared| shared.name.eq_ignore_ascii_case(metric))
            .ok_or_else(|| Error::usage(format!("`{metric}` has another unit in the baseline")))?;

        let first = Sorted::new(&policies[0], &profiles, shown.len())?;
        let second = (policies.get(1))
            .map(|policy| Sorted::new(policy, &shown, shown.len()))
            .transpose()?;
        let both = || [&first].into_iter().chain(&second);
        let mut warnings: Vec<Warning> = both().flat_map(Sorted::warnings).collect();
        if merged.arcs().is_some() {
            let message = "this profile has no stacks, so a pattern sees one function's name";
            warnings.push(Warning::new("no-stacks", message));
        }
        let metric = &metrics[position];
        Ok(Self {
            groups: first.groups(&metrics),
            figures: first.figures(),
            cross: second.as_ref().map(|second| first.cross(second, metric)),
            series: (!earlier.is_empty()).then(|| first.series(metric)),
            explanation: explain
                .map(|group| {
                    let found = both().find_map(|sorted| sorted.explain(group, &metrics, position));
                    found.ok_or_else(|| no_such_group(group, both().flat_map(Sorted::names)))
                })
                .transpose()?,
            members: (first.signed())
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
        if let Some(series) = &self.series {
            map.serialize_entry("series", series)?;
        }
        if let Some(explanation) = &self.explanation {
            map.serialize_entry("explain", &explanation.with_names_of(&self.metrics))?;
        }
        map.end()
    }
}
