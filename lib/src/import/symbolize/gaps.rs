//! The parts of a profile that have no names: how much each holds, and what would name it.

use std::fmt;
use std::path::Path;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::locate::{AddressSpace, Placed};
use crate::profile::{FrameId, Profile};
use crate::text::counted;
use crate::{Hint, Warning};

/// A dump can name a million modules.
const MOST_WARNINGS: usize = 30;
/// The share below which the static functions of a module with exported names go unmentioned.
const NEGLIGIBLE: f64 = 0.005;

/// A position among the address space's modules; `None` for what is outside all of them.
type Place = Option<usize>;

#[derive(Default)]
pub(super) struct Gaps {
    nameless: HashMap<FrameId, Place>,
    partly_named: HashSet<Place>,
}

/// How much of one metric the nameless frames of a place hold, from 0 to 1.
#[derive(Clone, Copy, Default)]
struct Share<'a> {
    metric: &'a str,
    /// In the samples whose innermost frame is there.
    innermost: f64,
    /// In the samples with any frame there.
    anywhere: f64,
}

impl Gaps {
    pub(super) fn record(&mut self, place: Place, frame: FrameId, has_name: bool) {
        if has_name {
            self.partly_named.insert(place);
        } else {
            self.nameless.insert(frame, place);
        }
    }

    /// The heaviest first. They give shares if there is a `profile` to weigh them in.
    pub(super) fn warnings(
        &self,
        space: &AddressSpace<'_>,
        profile: Option<&Profile>,
    ) -> Vec<Warning> {
        let mut counts = IndexMap::<Place, u64, RandomState>::default();
        for &place in self.nameless.values() {
            *counts.entry(place).or_default() += 1;
        }
        counts.sort_keys();
        let shares = match profile {
            Some(profile) if !counts.is_empty() => self.shares(profile, &counts),
            _ => vec![None; counts.len()],
        };
        let mut gaps: Vec<_> = counts.into_iter().zip(shares).collect();
        // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
        gaps.retain(|((place, _), share)| {
            share.is_some_and(|share| share.innermost > NEGLIGIBLE)
                || place.is_none()
                || !self.partly_named.contains(place)
        });
        let weight = |share: &Option<Share<'_>>| share.unwrap_or_default().anywhere;
        gaps.sort_by(|(_, one), (_, other)| weight(other).total_cmp(&weight(one)));
        let mut warnings: Vec<_> = (gaps.iter().take(MOST_WARNINGS))
            .map(|&((place, count), share)| {
                let share = share.map_or_else(String::new, |share| format!(", {share}"));
                let (subject, cause, hint) = explain(space, place);
                let frames = counted(count, "nameless frame");
                let message = format!("{subject}: {frames}{share}; {cause}");
                Warning::new("nameless-module", message).with_hint(hint)
            })
            .collect();
        if let Some(more @ 1..) = gaps.len().checked_sub(MOST_WARNINGS) {
            let message = format!(
                "{} with nameless frames",
                counted(more as u64, "more module")
            );
            warnings.push(Warning::new("nameless-module", message));
        }
        warnings
    }

    /// For each of `places`, its share of the default metric or, where only that is worth a word,
    /// of all that was allocated. `None` where the metric adds up to nothing.
    fn shares<'a>(
        &self,
        profile: &'a Profile,
        places: &IndexMap<Place, u64, RandomState>,
    ) -> Vec<Option<Share<'a>>> {
        let mut slots = vec![None; profile.frames.len()];
        for (frame, place) in &self.nameless {
            slots[frame.index()] = places.get_index_of(place);
        }
        let mut shares = weigh(profile, profile.default_metric, &slots, places.len());
        if let Ok(allocated) = profile.metric(Some("alloc_space")) {
            let matters =
                |share: Option<Share<'_>>| share.unwrap_or_default().innermost > NEGLIGIBLE;
            let others = weigh(profile, allocated, &slots, places.len());
            for (share, other) in shares.iter_mut().zip(others) {
                if share.is_none() || !matters(*share) && matters(other) {
                    *share = other;
                }
            }
        }
        shares
    }
}

/// `slots` gives, for each nameless frame, which of `count` places it is in.
fn weigh<'a>(
    profile: &'a Profile,
    metric: usize,
    slots: &[Option<usize>],
    count: usize,
) -> Vec<Option<Share<'a>>> {
    let (mut innermost, mut anywhere) = (vec![0.0; count], vec![0.0; count]);
    let (mut last_samples, mut total) = (vec![usize::MAX; count], 0.0);
    for (index, sample) in profile.samples().enumerate() {
        let value = sample.values[metric].abs();
        total += value;
        for (depth, frame) in sample.stack.iter().enumerate() {
            if let Some(slot) = slots[frame.index()]
                && std::mem::replace(&mut last_samples[slot], index) != index
            {
                anywhere[slot] += value;
                innermost[slot] += if depth == 0 { value } else { 0.0 };
            }
        }
    }
    let share = |slot: usize| Share {
        metric: &profile.metrics[metric].name,
        innermost: innermost[slot] / total,
        anywhere: anywhere[slot] / total,
    };
    (0..count)
        .map(|slot| (total > 0.0).then(|| share(slot)))
        .collect()
}

impl fmt::Display for Share<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [anywhere, innermost] = [self.anywhere, self.innermost].map(|part| 100.0 * part);
        let metric = self.metric;
        write!(
            f,
            "in the stacks of {anywhere:.1}% of {metric} and innermost in {innermost:.1}%"
        )
    }
}

/// What to call the place, why it has no names, and what would name it.
fn explain<'a>(space: &'a AddressSpace<'_>, place: Place) -> (&'a str, String, Option<Hint>) {
    let Some(module) = place else {
        let (cause, hint) = match space.modules() {
            [] => ("the file has no mappings", Hint::GiveBinaryAndLocation),
            _ => (
                "an unwinder that misses frame pointers invents such frames",
                Hint::NameCodeOutsideModules,
            ),
        };
        return ("outside every module", cause.to_owned(), Some(hint));
    };
    let path = space.modules()[module].path();
    let file = |placed: &Placed| match placed.image.path() {
        found if found == Path::new(path) => "it".to_owned(),
        found => found.display().to_string(),
    };
    let (cause, hint) = match space.place(module) {
        Err(_) if path.starts_with('[') => (
            "this is the kernel's code, which no file holds".to_owned(),
            None,
        ),
        Err(missing) => (missing.to_string(), Some(Hint::FindBinary)),
        Ok(placed) if placed.image.is_stripped() => (
            format!(
                "{} is stripped, and no debug file is beside it or in a `.build-id` folder",
                file(placed)
            ),
            Some(Hint::GiveDebugFile),
        ),
        Ok(placed) => (
            format!("{} has no symbol that covers them", file(placed)),
            None,
        ),
    };
    (path, cause, hint)
}
