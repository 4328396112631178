//! Adds up the gmon.out files of a process and its forked children, and counts the parent once.
//!
//! A child's file has its parent's samples and calls up to the fork, its own calls on top, and no sample
//! of its own. No file says what was counted at the fork, so that is known only where the parent's
//! calls are either in all files alike, or in no other.

use std::sync::Arc;

use foldhash::HashMap;

use super::last_dumps::LastDumps;
use crate::address::StaticAddress;
use crate::diagnostic::{Facts, GmonWarning};
use crate::profile::{CallArc, FrameId, Profile, Repeats, merge};
use crate::{Error, ErrorKind, Result, Warning};

/// A frame as all the files of one binary have it.
type Place = (Arc<str>, Option<StaticAddress>);
type Ends = (Option<Place>, Place);

/// The sum of `profiles`, or `None` if there are none. Nothing counts twice: only the last dump of each
/// process is taken, and what forked children inherited counts once. If the files do not show what that
/// is, they are refused.
pub(super) fn add_up(profiles: impl Iterator<Item = Result<Profile>>) -> Result<Option<Profile>> {
    let mut profiles = LastDumps::of(profiles).peekable();
    let mut first = Vec::from_iter(profiles.next().transpose()?);
    while let Some(next) = profiles.next_if(|it| it.as_ref().is_ok_and(|it| it.is_forked)) {
        first.push(next?);
    }
    if first.len() > 1 && profiles.peek().is_none() {
        count_parent_once(&mut first);
    }
    let sum = merge(first.into_iter().map(Ok).chain(profiles), Repeats::Combine)?;
    match sum
        .iter()
        .flat_map(Profile::warnings)
        .find(|it| is_of_forks(it))
    {
        Some(forked) => {
            let cause =
                format!("{forked}. They do not show how much that is, so report each file alone");
            Err(Error::new(ErrorKind::Mismatch, cause))
        }
        None => Ok(sum),
    }
}

fn is_of_forks(warning: &Warning) -> bool {
    matches!(warning.facts(), Facts::Gmon(GmonWarning::Forked(_)))
}

/// Takes out of the children in `family` what they inherited, and the warning that it counts several
/// times, if it is known.
fn count_parent_once(family: &mut [Profile]) {
    let counts = Vec::from_iter(family.iter().map(Counts::of));
    let Some(parent) = (0..counts.len()).find(|&index| may_be_parent(index, &counts)) else {
        return;
    };
    let children = family.len() - 1;
    for (index, profile) in family.iter_mut().enumerate() {
        profile.warnings.retain(|warning| !is_of_forks(warning));
        if index == parent {
            profile
                .warnings
                .push(Warning::new(GmonWarning::ChildrenNotSampled(children)));
            continue;
        }
        profile.runs = 0;
        profile.replace_samples(|_, _, _| {});
        let mut arcs = profile.arcs.take().unwrap_or_default();
        arcs.retain(|arc| !counts[parent].calls.contains_key(&ends_of(profile, arc)));
        profile.arcs = Some(arcs);
    }
}

/// Whether the file at `index` can be the parent's, with no doubt about what the others inherited. It has
/// all their samples, and each of its arcs is in no other file, or is alike in all and so are the samples
/// of its callee.
fn may_be_parent(index: usize, family: &[Counts]) -> bool {
    let parent = &family[index];
    let children = || family[..index].iter().chain(&family[index + 1..]);
    let has_all_samples = |child: &Counts| {
        let mut samples = child.samples.iter();
        samples.all(|(name, count)| parent.samples.get(name).is_some_and(|own| own >= count))
    };
    let is_clear = |(ends, calls): (&Ends, &u64)| {
        let (_, (callee, _)) = ends;
        let is_inherited = |child: &Counts| {
            child.calls.get(ends) == Some(calls)
                && child.samples.get(callee) == parent.samples.get(callee)
        };
        children().all(is_inherited) || children().all(|child| !child.calls.contains_key(ends))
    };
    parent.calls.iter().all(is_clear) && children().all(has_all_samples)
}

/// What one process counted.
#[derive(Default)]
struct Counts {
    /// By the name of the function, in its first metric.
    samples: HashMap<Arc<str>, f64>,
    calls: HashMap<Ends, u64>,
}

impl Counts {
    fn of(profile: &Profile) -> Self {
        let mut counts = Self::default();
        for sample in profile.samples() {
            if let Some(host) = profile.functions_of(sample.stack).next_back() {
                *counts
                    .samples
                    .entry(Arc::clone(&profile[host].name))
                    .or_default() += sample.values[0];
            }
        }
        for arc in profile.arcs().unwrap_or_default() {
            let calls = counts.calls.entry(ends_of(profile, arc)).or_default();
            *calls = calls.saturating_add(arc.calls);
        }
        counts
    }
}

fn ends_of(profile: &Profile, arc: &CallArc) -> Ends {
    let place = |id: FrameId| {
        (
            Arc::clone(&profile[profile[id].function].name),
            profile[id].address,
        )
    };
    (arc.caller.map(place), place(arc.callee))
}
