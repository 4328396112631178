//! Reports of the parts of a report: of one dump of its series, one group, or the threads of one name.

use foldhash::HashMap;

use super::groups::Figure;
use super::sums::Sides;
use super::threads::name_in;
use super::{Options, Report, caveats};
use crate::profile::{Labels, Number, Profile};
use crate::{Result, Warning};

/// What divides the samples of a report into parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Division {
    Groups,
    Threads,
}

impl Report {
    /// The report of the dump at `point` of the series, with that dump's own warnings. `None` if it was
    /// not kept, or has other metrics than the last.
    pub(crate) fn of_dump(&self, point: usize) -> Result<Option<Self>> {
        let Some(series) = self.series() else {
            return Ok(None);
        };
        let dump = series.dumps.get(point).and_then(Option::as_ref);
        let Some(dump) = dump.filter(|dump| dump.profile.metrics() == self.metrics()) else {
            return Ok(None);
        };
        let options = Options {
            explain: None,
            ..self.options.clone()
        };
        let mut runs = self.runs.of_dump(dump.clone(), &options)?;
        if let Some(groups) = &mut runs.groups {
            // Only the series knows the time since its first dump.
            let figures = series.figures.iter().map(|track| Figure {
                name: track.name.clone(),
                value: track.values[point].map(Number),
            });
            groups.figures = figures.collect();
        }
        let mut report = Self::of_runs(runs, options);
        report.warnings = dump.profile.warnings.abridged();
        report.bound_groups();
        report.add_caveats();
        Ok(Some(report))
    }

    /// Those of the report's `warnings` that hold for every dump of its series.
    pub(crate) fn warnings_of_all_dumps(&self, warnings: &[Warning]) -> Vec<Warning> {
        let own = self.profile().warnings();
        let is_own = |it: &Warning| own.iter().any(|other| other.facts() == it.facts());
        let shared = warnings.iter();
        let shared = shared.filter(|it| !caveats::is_caveat(it) && !is_own(it));
        shared.cloned().collect()
    }

    /// The report's `warnings`, with what holds for `metric` in place of what holds for the one that is shown.
    pub(crate) fn warnings_in(&self, metric: usize, warnings: &[Warning]) -> Vec<Warning> {
        let mut warnings = warnings.to_vec();
        if metric != self.metric() {
            warnings.retain(|warning| !caveats::is_caveat(warning));
            warnings.extend_from_slice(&self.warnings_of_other_metrics);
            let sides = Sides {
                metric,
                ..self.sides()
            };
            let is_gate = self.options.tolerated_growth.is_some();
            caveats::add(&mut warnings, sides, &self.whole, is_gate);
        }
        warnings
    }

    /// How many entries of tables are copied to make one of the [`parts`](Self::parts), however small.
    pub(crate) fn entries_copied_for_part(&self) -> usize {
        let entries = |side: &Profile| {
            let arcs = side.arcs().unwrap_or_default();
            side.frames.len() + side.functions.len() + side.label_sets().len() + arcs.len()
        };
        self.sides().profiles().map(entries).sum()
    }

    /// The names of the parts that `division` makes. There are none where a filter has made self costs
    /// estimates, since the bounds of a part's totals are then unknown.
    pub(crate) fn part_names(&self, division: Division) -> Vec<String> {
        if self.estimates().has_estimated_own_costs() {
            return Vec::new();
        }
        match division {
            Division::Groups => self.groups().iter().map(|it| it.name.clone()).collect(),
            Division::Threads => {
                let threads = self.threads_to_show();
                threads.iter().map(|it| it.name.to_string()).collect()
            }
        }
    }

    /// The report of each of the parts called `names`, which is made when it is asked for. Its
    /// functions have the IDs that they have here.
    pub(crate) fn parts<'a>(
        &'a self,
        division: Division,
        names: &[String],
    ) -> impl Iterator<Item = Self> + use<'a> {
        let positions: HashMap<&str, usize> = names.iter().map(|name| &**name).zip(0..).collect();
        let split = |side: &'a Profile| {
            let mut parts = vec![Vec::new(); names.len()];
            for (index, sample) in side.samples().enumerate() {
                let name = match division {
                    Division::Groups => sample.labels.get(Labels::GROUP),
                    Division::Threads => Some(name_in(sample.labels)),
                };
                if let Some(&part) = name.and_then(|name| positions.get(name)) {
                    parts[part].push(index);
                }
            }
            side.split(parts).map(without_calls)
        };
        let mut baselines = self.sides().baseline.map(split);
        split(self.profile()).map(move |profile| {
            let baseline = baselines.as_mut().and_then(Iterator::next);
            let options = Options {
                sort: self.options.sort,
                lines: self.options.lines,
                ..Options::default()
            };
            Self::of_runs(self.runs.part(profile, baseline), options)
        })
    }
}

/// Calls are not counted by group or by thread. Only a profile with no stacks keeps them, for its totals.
fn without_calls(mut part: Profile) -> Profile {
    if !part.lacks_stacks() {
        part.arcs.iter_mut().for_each(Vec::clear);
    }
    part
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Metric, ProfileBuilder, Unit};

    #[test]
    fn a_dump_from_before_the_chosen_thread_started_has_an_empty_report() {
        let dump = |thread: &str| {
            let mut builder = ProfileBuilder::new("d", [Metric::new("n", Unit::Count)]).unwrap();
            let frame = builder.frame("f");
            builder.sample(&[frame], &[3.0]).unwrap();
            let mut dump = builder.finish();
            dump.label_samples(Labels::THREAD, &[thread], &[0]);
            dump
        };
        let options = Options {
            series: true,
            series_stacks: true,
            thread: Some("late".into()),
            ..Options::default()
        };
        let dumps = ["main", "late", "late"].map(dump).to_vec();
        let report = Report::new(dumps, Vec::new(), options).unwrap();
        let total = |point| report.of_dump(point).unwrap().unwrap().total()[0];
        assert_eq!([0, 1].map(total), [0.0, 3.0]);
    }
}
