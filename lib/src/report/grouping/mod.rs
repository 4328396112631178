//! Applies policies to the profiles of a report: to one, against a baseline, crossed with a second
//! policy, and over time.

mod figures;
mod grouped;

use figures::{elapsed, figures};
use grouped::{GroupedSamples, RuleUsage};

use super::groups::{Figure, Groups};
use super::series::{Series, SeriesBuilder, Track};
use super::sums::Sides;
use crate::diagnostic::ReportWarning;
pub(super) use crate::policy::Policy;
use crate::{Error, Hint, Result, Warning};

/// Puts samples in the groups of one policy or two.
pub(super) struct Grouper<'a> {
    first: &'a Policy,
    /// The policy that is crossed with the first.
    second: Option<&'a Policy>,
    /// What the first policy has matched in the dumps of a series so far.
    usage: RuleUsage,
}

impl<'a> Grouper<'a> {
    /// Returns `None` if there are no `policies`.
    pub(super) fn new(policies: &'a [Policy]) -> Result<Option<Self>> {
        if policies.len() > 2 {
            let cause = "a report takes one policy, or two to cross into a table";
            return Err(Error::usage(cause).with_hint(Hint::GivePolicy));
        }
        Ok(policies.first().map(|first| Self {
            first,
            second: policies.get(1),
            usage: RuleUsage::new(first),
        }))
    }

    /// Gives `builder` the groups and the figures of one dump of a series. It remembers which rules
    /// matched, so that they are not reported as unused.
    pub(super) fn add_dump(&mut self, dump: Sides<'_>, builder: &mut SeriesBuilder) -> Result<()> {
        let grouped = GroupedSamples::new(self.first, dump, self.usage.clone())?;
        for group in grouped.groups() {
            builder.add_to_group(dump, &group.name, &group.total);
        }
        for figure in figures(&grouped, dump.profile.time()) {
            builder.set_figure(&figure.name, figure.value.map(|value| value.0));
        }
        self.usage = grouped.usage;
        Ok(())
    }

    /// Adds up the groups and figures of `sides`, crosses them with any second policy, gathers the
    /// warnings, and explains the group called `explain`, which must exist. If the profile is the last
    /// dump of a `series`, that is given the same groups in the same order.
    pub(super) fn finish(
        self,
        sides: Sides<'_>,
        explain: Option<&str>,
        series: Option<&mut Series>,
    ) -> Result<Groups> {
        let first = GroupedSamples::new(self.first, sides, self.usage)?;
        let second = self
            .second
            .map(|policy| GroupedSamples::new(policy, sides, RuleUsage::new(policy)));
        let second = second.transpose()?;
        let mut start_time = sides.profile.time();
        if let Some(series) = series {
            complete_series(series, &first);
            start_time = series.points[0].time;
        }
        let both = || [&first].into_iter().chain(&second);
        let mut warnings: Vec<Warning> = both().flat_map(GroupedSamples::warnings).collect();
        if sides.profile.lacks_stacks() {
            warnings.push(Warning::new(ReportWarning::PolicyWithoutStacks));
        }
        let explanation = explain.map(|group| {
            let found = both().find_map(|grouped| grouped.explain(group));
            found.ok_or_else(|| no_such_group(group, both().flat_map(GroupedSamples::names)))
        });
        Ok(Groups {
            metrics: sides.profile.metrics.clone(),
            groups: first.groups(),
            figures: figures(&first, start_time),
            cross: second.as_ref().map(|second| first.cross(second)),
            explanation: explanation.transpose()?,
            members: first.members,
            warnings,
        })
    }
}

/// Gives `series` the groups of its `last` dump in their order, and the times since its first dump.
fn complete_series(series: &mut Series, last: &GroupedSamples<'_>) {
    let zeros = series.sum(&[], "").values;
    for tracks in series.tracks_of_each_metric() {
        for name in last.names() {
            if !tracks.iter().any(|track| track.name == name) {
                let (name, values) = (name.to_owned(), zeros.clone());
                tracks.push(Track { name, values });
            }
        }
        tracks.sort_by_key(|track| last.names.get_index_of(&*track.name));
    }
    let start = series.points[0].time;
    for track in &mut series.figures {
        if Figure::is_time(&track.name) {
            let points = series.points.iter();
            track.values = points
                .map(|point| elapsed(&track.name, start, point.time))
                .collect();
        }
    }
}

/// The error for a group that is not among those `known`, which names the most similar ones.
fn no_such_group<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let mut known: Vec<&str> = known.collect();
    known.sort_by_cached_key(|known| strsim::levenshtein(known, name));
    let nearest = known.into_iter().take(8).map(String::from).collect();
    let cause = format!("there is no group `{name}`");
    Error::new(crate::ErrorKind::NotFound, cause).with_hint(Hint::ChooseGroup(nearest))
}
