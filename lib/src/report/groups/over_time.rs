//! A policy's groups and figures in each dump of a series.

use std::sync::Arc;

use super::figures::elapsed;
use super::sorted::{RuleUsage, SortedSamples};
use crate::Result;
use crate::policy::Policy;
use crate::profile::Profile;
use crate::report::series::{Series, SeriesBuilder};

/// Applies one policy to the dumps of a series, one at a time.
pub(in crate::report) struct GroupSeries<'a> {
    policy: &'a Policy,
    /// What the policy has matched in the dumps so far.
    pub(super) usage: RuleUsage,
}

impl<'a> GroupSeries<'a> {
    pub(in crate::report) fn new(policy: &'a Policy) -> Self {
        let usage = RuleUsage::new(policy);
        Self { policy, usage }
    }

    /// Gives `builder` the groups and the figures of one dump, and its stacks if `keeps_stacks` is set.
    pub(in crate::report) fn add(
        &mut self,
        dump: &Profile,
        metric: usize,
        keeps_stacks: bool,
        builder: &mut SeriesBuilder,
    ) -> Result<()> {
        let sorted = SortedSamples::new(self.policy, &[dump], Some(self.usage.clone()))?;
        for (name, sum) in sorted.names().zip(sorted.sums(&sorted.dumps[0], metric)) {
            builder.add_to_group(name, sum);
        }
        for figure in sorted.figures() {
            builder.set_figure(&figure.name, figure.value.map(|value| value.0));
        }
        if keeps_stacks {
            let names: Vec<Arc<str>> = sorted.names().map(Arc::from).collect();
            let groups = sorted.dumps[0]
                .samples()
                .map(|(_, matched)| Arc::clone(&names[sorted.group(matched)]));
            builder.stacks.add(dump, metric, &Vec::from_iter(groups));
        }
        self.usage = sorted.usage;
        Ok(())
    }

    /// Gives `series` the groups of `last` in their order, and the times since its first dump.
    pub(super) fn finish(self, series: &mut Series, last: &SortedSamples<'_>) {
        for name in last.names() {
            if !series.groups.iter().any(|track| track.name == name) {
                series.groups.push(series.sum(&[], name));
            }
        }
        series
            .groups
            .sort_by_key(|track| last.names.get_index_of(&*track.name));
        let start = series.points[0].time;
        for track in &mut series.figures {
            if super::Figure::is_time(&track.name) {
                let points = series.points.iter();
                track.values = points
                    .map(|point| elapsed(&track.name, start, point.time))
                    .collect();
            }
        }
    }
}
