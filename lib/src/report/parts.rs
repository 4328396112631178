//! Reports of the parts of a report: of one dump of its series, one group, or the threads of one name.

use foldhash::HashMap;

use super::threads::name_in;
use super::{Options, Report};
use crate::profile::{Labels, Profile};

/// What divides the samples of a report into parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Division {
    Groups,
    Threads,
}

impl Report {
    /// The report of the dump at `point` of the series, as if that had been the only one. `None` if it
    /// was not kept or lacks what the options ask for, and in a comparison, which is of the last dump.
    pub(crate) fn of_dump(&self, point: usize) -> Option<Self> {
        let dump = self.series()?.dumps.get(point)?.as_ref();
        let dump = dump.filter(|_| !self.is_difference())?;
        let options = Options {
            metric: Some(self.shown_metric().name.clone()),
            series: false,
            source: None,
            explain: None,
            ..self.options.clone()
        };
        Self::new(vec![dump.clone()], Vec::new(), options).ok()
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
