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
/// The caller, if it is known, and the callee of an arc.
type Ends = (Option<Place>, Place);

/// The sum of `profiles`, or `None` if there are none. Nothing counts twice: only the last dump of each
/// process is taken, and what forked children inherited counts once. If the files do not show what that
/// is, they are refused.
pub(super) fn add_up(profiles: impl Iterator<Item = Result<Profile>>) -> Result<Option<Profile>> {
    let mut profiles = LastDumps::of(profiles).peekable();
    let mut family = Vec::from_iter(profiles.next().transpose()?);
    while let Some(next) = profiles.next_if(|it| it.as_ref().is_ok_and(|it| it.is_forked)) {
        family.push(next?);
    }
    if family.len() > 1 {
        // A file that follows may be of another run, or of a child that was not recognized.
        if profiles.peek().is_some() {
            return Err(refusal(&family[1]));
        }
        count_parent_once(&mut family)?;
    }
    let others = profiles.map(|profile| match profile {
        Ok(profile) if profile.is_forked => Err(refusal(&profile)),
        other => other,
    });
    merge(family.into_iter().map(Ok).chain(others), Repeats::Combine)
}

/// The error for a `forked` file that cannot be added to those before it.
fn refusal(forked: &Profile) -> Error {
    let cause = "it repeats counts of an earlier file, as those of a process and its forked children \
                 do. The files do not show how much is repeated, so report each file alone";
    Error::new(ErrorKind::Mismatch, cause).in_file(forked.name())
}

/// Takes out of the children in `family` what they inherited, and with it the warning that it counts
/// several times. It fails if the files do not show what that is.
fn count_parent_once(family: &mut [Profile]) -> Result<()> {
    let counts = Vec::from_iter(family.iter().map(Counts::of));
    let parent = (0..counts.len()).find(|&index| may_be_parent(index, &counts));
    let parent = parent.ok_or_else(|| refusal(&family[1]))?;
    let children = family.len() - 1;
    for (index, profile) in family.iter_mut().enumerate() {
        let warnings = &mut profile.warnings;
        warnings.retain(|it| !matches!(it.facts(), Facts::Gmon(GmonWarning::Forked(_))));
        if index == parent {
            warnings.push(Warning::new(GmonWarning::ChildrenNotSampled(children)));
            continue;
        }
        profile.runs = 0;
        profile.replace_samples(|_, _, _| {});
        let mut arcs = profile.arcs.take().unwrap_or_default();
        arcs.retain(|arc| !counts[parent].calls.contains_key(&ends_of(profile, arc)));
        profile.arcs = Some(arcs);
    }
    Ok(())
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
