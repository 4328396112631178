//! What a report holds.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::estimate;
use super::graph::Graph;
#[cfg(feature = "policy")]
use super::groups::{Group, Groups};
use super::listing::Listing;
use super::options::Options;
use super::pattern::FunctionPatterns;
use super::series::Series;
use super::side::{Side, Totals};
use crate::Warning;
use crate::profile::{CALLS, Metric, Profile};

/// Profiles added up, filtered and compared, ready to be read as data or written in any format.
#[derive(Debug)]
pub struct Report {
    pub(crate) options: Options,
    /// The position of the metric that is shown.
    pub(super) metric: usize,
    /// The value of each metric, less the baseline's.
    pub(super) total: Vec<f64>,
    pub(super) side: Side,
    pub(super) baseline: Option<Side>,
    /// What changed, where there is a baseline.
    pub(super) difference: Option<(Totals, OnceLock<Graph>)>,
    /// The functions that are no site, though they may have been inlined into one.
    pub(super) hidden: FunctionPatterns,
    #[cfg(feature = "policy")]
    pub(crate) groups: Option<Groups>,
    pub(super) series: Option<Series>,
    pub(super) listings: Vec<Listing>,
    pub(super) warnings: Vec<Warning>,
    pub(super) notes: Vec<String>,
    pub(super) inputs: Vec<PathBuf>,
}

impl Report {
    /// What the values measure.
    pub fn metrics(&self) -> &[Metric] {
        self.profile().metrics()
    }

    /// The position in [`metrics`](Self::metrics) of the one that tables and pictures show.
    pub fn metric(&self) -> usize {
        self.metric
    }

    /// The sum of all functions' own values, for each metric.
    pub fn total(&self) -> &[f64] {
        &self.total
    }

    /// The groups of the first policy, in its order. They add up to the total. With no policy
    /// there are none.
    #[cfg(feature = "policy")]
    pub fn groups(&self) -> &[Group] {
        self.groups.as_ref().map_or(&[], |groups| &groups.groups)
    }

    /// Each group, site or function over time, if the profiles were taken as a series.
    pub fn series(&self) -> Option<&Series> {
        self.series.as_ref()
    }

    /// The source of the functions that [`Options::source`] matches, the costliest first.
    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// What was dropped, guessed or left nameless, and how far the figures can be trusted.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// How the addresses were located, a sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Every file that was read to make it, none of which an output may replace.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// The sum of the runs. Its modules and functions include those of the baseline.
    pub(crate) fn profile(&self) -> &Profile {
        &self.side.profile
    }

    /// The metrics that the samples measured, without that which was made from call counts.
    pub(crate) fn measured_metrics(&self) -> &[Metric] {
        match self.metrics() {
            [measured @ .., last] if self.has_calls() && last.name == CALLS => measured,
            all => all,
        }
    }

    pub(crate) fn shown_metric(&self) -> &Metric {
        &self.metrics()[self.metric]
    }

    /// Whether the values are differences from a baseline.
    pub fn is_difference(&self) -> bool {
        self.baseline.is_some()
    }

    /// Whether the profile counted calls, and so has no stacks.
    pub(crate) fn has_calls(&self) -> bool {
        self.profile().arcs().is_some()
    }

    /// Whether call counts are shown beside the metrics, and are not one of them.
    pub(crate) fn has_calls_column(&self) -> bool {
        self.has_calls() && self.measured_metrics().len() == self.metrics().len()
    }

    /// What the profiles are called: `new.out`, or `new.out minus old.out`.
    pub(crate) fn title(&self) -> String {
        let names: Vec<_> = self.signed().map(|(profile, _)| profile.name()).collect();
        names.join(" minus ")
    }

    /// What shares are shares of: the total or, in a difference, the baseline's.
    pub(crate) fn whole(&self) -> f64 {
        self.baseline.as_ref().unwrap_or(&self.side).sum[self.metric]
    }

    /// The profile, to be added, and its baseline, to be subtracted.
    pub(crate) fn signed(&self) -> impl Iterator<Item = (&Profile, f64)> {
        self.sides().map(|side| &side.profile).zip([1.0, -1.0])
    }

    /// The profile and then its baseline, with stacks: estimated ones where calls were counted.
    pub(crate) fn stacks(&self) -> Vec<Cow<'_, Profile>> {
        let mut stacks: Vec<Cow<'_, Profile>> = Vec::new();
        for side in self.sides() {
            stacks.push(if self.has_calls() {
                // An estimate adds functions, which must not take the ids of those in an earlier one.
                let mut profile = side.profile.clone();
                if let Some(earlier) = stacks.last() {
                    profile.functions.clone_from(&earlier.functions);
                }
                Cow::Owned(estimate::stacks(profile, side.graph(), self.metric))
            } else {
                Cow::Borrowed(&side.profile)
            });
        }
        stacks
    }

    pub(crate) fn graph(&self) -> &Graph {
        match self.baseline.as_ref().zip(self.difference.as_ref()) {
            Some((old, (_, graph))) => graph.get_or_init(|| self.side.graph().minus(old.graph())),
            None => self.side.graph(),
        }
    }

    pub(super) fn totals(&self) -> &Totals {
        self.difference
            .as_ref()
            .map_or_else(|| self.side.totals(), |(totals, _)| totals)
    }

    pub(super) fn sides(&self) -> impl Iterator<Item = &Side> {
        std::iter::once(&self.side).chain(&self.baseline)
    }
}
