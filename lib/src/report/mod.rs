//! Views of profiles: totals by function, the call graph, source lines, groups and differences.
//!
//! [`Report::new`] settles what is shown, and [`export`](crate::export) writes it.

pub(crate) mod blocks;
mod caveats;
mod costs;
mod cycle;
mod estimate;
#[cfg(feature = "policy")]
mod filter;
pub(crate) mod graph;
#[cfg(feature = "policy")]
pub(crate) mod groups;
pub(crate) mod lines;
mod options;
mod rows;
mod runs;
mod side;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::OnceLock;

use costs::Costs;
pub(crate) use cycle::Cycle;
use graph::Graph;
pub use options::{Options, Sort};
pub use rows::Row;
use runs::Runs;
use side::{Side, Totals};

use crate::profile::{Metric, Profile};
pub(crate) use crate::profile::{Number, Values};
use crate::{Result, Warning};

/// Profiles added up, filtered and compared, ready to be written in any format.
#[derive(Debug)]
pub struct Report {
    pub(crate) options: Options,
    /// The position of the metric that is shown.
    metric: usize,
    side: Side,
    baseline: Option<Side>,
    /// What changed, where there is a baseline.
    difference: Option<(Totals, OnceLock<Graph>)>,
    #[cfg(feature = "policy")]
    pub(crate) groups: Option<groups::Groups>,
    warnings: Vec<Warning>,
    notes: Vec<String>,
    inputs: Vec<PathBuf>,
}

impl Report {
    /// Adds up `profiles` and, unless there are none, subtracts the sum of `baselines`.
    ///
    /// With a policy, several dumps of live memory are a series instead, and the report is of the
    /// last.
    pub fn new(profiles: Vec<Profile>, baselines: Vec<Profile>, options: Options) -> Result<Self> {
        let runs = Runs::new(profiles, baselines, &options)?;
        let side = Side::new(runs.profile);
        let baseline = runs.baseline.map(Side::new);
        let difference =
            (baseline.as_ref()).map(|old| (side.totals.minus(&old.totals), OnceLock::new()));
        let mut report = Self {
            options,
            metric: runs.metric,
            side,
            baseline,
            difference,
            #[cfg(feature = "policy")]
            groups: runs.groups,
            warnings: runs.warnings,
            notes: runs.notes,
            inputs: runs.inputs,
        };
        report.warnings.extend(caveats::of(&report));
        Ok(report)
    }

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
        &self.totals().sum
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
            [measured @ .., last] if self.has_calls() && last.name == crate::profile::CALLS => {
                measured
            }
            all => all,
        }
    }

    pub(crate) fn shown_metric(&self) -> &Metric {
        &self.metrics()[self.metric]
    }

    pub(crate) fn is_difference(&self) -> bool {
        self.baseline.is_some()
    }

    /// Whether the profile counted calls, and so has no stacks.
    pub(crate) fn has_calls(&self) -> bool {
        self.profile().arcs().is_some()
    }

    /// What the profiles are called: `new.out`, or `new.out minus old.out`.
    pub(crate) fn title(&self) -> String {
        let names: Vec<_> = self.signed().map(|(profile, _)| profile.name()).collect();
        names.join(" minus ")
    }

    /// What shares are shares of: the total or, in a difference, the baseline's.
    pub(crate) fn whole(&self) -> f64 {
        self.baseline.as_ref().unwrap_or(&self.side).totals.sum[self.metric]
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

    fn totals(&self) -> &Totals {
        (self.difference.as_ref()).map_or(&self.side.totals, |(totals, _)| totals)
    }

    fn sides(&self) -> impl Iterator<Item = &Side> {
        std::iter::once(&self.side).chain(&self.baseline)
    }
}
