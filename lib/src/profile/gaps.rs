//! The parts of a profile whose stacks say little, and the warnings that give their shares.
//!
//! A share changes when profiles are added up or filtered, so a gap is kept as data, and its
//! warning is worded again each time.

use foldhash::HashSet;

use super::{FrameId, Profile};
use crate::Warning;
use crate::diagnostic::{GapCause, GapShare, NameWarning};

/// How many gaps get a warning each. A dump can name a million modules.
const MAX_WARNINGS: usize = 30;
/// The share below which nameless frames go unmentioned.
const NEGLIGIBLE: f64 = 0.005;
/// An unwinder goes astray now and then in any program, as when a sample is taken in a prologue.
const TOLERATED_BROKEN: f64 = 0.1;

/// Some frames or samples that lack something, and why.
#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub kind: GapKind,
    /// What the gap is in, such as the path of a module. Gaps with one subject are one gap.
    pub subject: String,
    pub frames: Vec<FrameId>,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GapKind {
    /// No symbol covers the frames, and none covers any other frame of their module.
    Nameless,
    /// No symbol covers the frames, and calls of them were counted, so they are the user's own code.
    NamelessCallees,
    /// No symbol covers the frames, though their module has some names.
    PartlyNameless,
    /// No symbol covers the frames, which matters only if they hold more than this share.
    NamelessAbove { tolerated: f64 },
    /// Samples have no frame, or only one of the frames, which stands for an unknown caller. They
    /// get a warning if they hold more than this share.
    Frameless { tolerated: f64 },
    /// The frame stands for callers that the unwinder lost.
    Broken,
}

impl Gap {
    /// Makes a module without names deserve a warning only if it has a notable share of the profile.
    pub(crate) fn tolerate_if_small(&mut self) {
        if self.kind == GapKind::Nameless {
            self.kind = GapKind::PartlyNameless;
        }
    }

    /// Whether the gap is worth a warning. A module with no names and broken stacks are judged by the
    /// samples that have any frame in the gap, and the others by those whose innermost frame is.
    fn is_notable(&self, share: Option<&GapShare>) -> bool {
        let (innermost, anywhere) = share.map_or((0.0, 0.0), |it| (it.innermost, it.anywhere));
        match self.kind {
            GapKind::Nameless => share.is_none() || anywhere > NEGLIGIBLE,
            GapKind::NamelessCallees => true,
            GapKind::Broken => anywhere > TOLERATED_BROKEN,
            // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
            GapKind::PartlyNameless => innermost > NEGLIGIBLE,
            GapKind::NamelessAbove { tolerated } | GapKind::Frameless { tolerated } => {
                innermost > tolerated
            }
        }
    }

    /// The warning that names the gap's place, its cause, how many frames it has and any `share`.
    pub(crate) fn warning(&self, share: Option<GapShare>) -> Warning {
        Warning::new(NameWarning::Gap {
            place: self.subject.clone(),
            frames: self.frames.len(),
            share: share.filter(|it| it.anywhere > NEGLIGIBLE),
            cause: self.cause.clone(),
        })
    }
}

/// Replaces the warnings about gaps by ones that give their shares of the samples as they are now, the
/// heaviest first. Gaps that are too small get none, and those past `MAX_WARNINGS` are only counted.
pub(crate) fn weigh_gaps(profile: &mut Profile) {
    if profile.gaps.is_empty() {
        return;
    }
    let mut notable: Vec<_> = profile.gaps.iter().zip(gap_shares(profile)).collect();
    notable.retain(|(gap, share)| gap.is_notable(share.as_ref()));
    let weight = |share: &Option<GapShare>| share.as_ref().map_or(0.0, |it| it.anywhere);
    notable.sort_by(|(_, one), (_, other)| weight(other).total_cmp(&weight(one)));
    let modules = notable.len().saturating_sub(MAX_WARNINGS);
    let shown = notable.into_iter().take(MAX_WARNINGS);
    let mut warnings = Vec::from_iter(shown.map(|(gap, share)| gap.warning(share)));
    if modules > 0 {
        warnings.push(Warning::new(NameWarning::MoreGaps { modules }));
    }
    forget_gap_warnings(profile);
    profile.warnings.extend(warnings);
}

/// Weighs the gaps of each snapshot of one run. A gap gets one warning, in the largest of the
/// snapshots in which it is notable.
pub(crate) fn weigh_gaps_of_series(snapshots: &mut [Profile]) {
    let mut by_size = Vec::new();
    for snapshot in snapshots {
        by_size.push((snapshot.totals()[snapshot.default_metric], snapshot));
    }
    by_size.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let mut warned_of = HashSet::default();
    for (_, snapshot) in by_size {
        weigh_gaps(snapshot);
        snapshot.warnings.retain(|warning| {
            let place = warning.gap_subject();
            place.is_none_or(|place| warned_of.insert(place.to_owned()))
        });
    }
}

/// Removes the warnings that [`weigh_gaps`](weigh_gaps) added.
pub(super) fn forget_gap_warnings(profile: &mut Profile) {
    profile
        .warnings
        .retain(|warning| warning.gap_subject().is_none());
}

/// Each gap's share of the default metric or, where only that is worth a word, of all that was
/// allocated.
fn gap_shares(profile: &Profile) -> Vec<Option<GapShare>> {
    let mut shares = gap_shares_of(profile, profile.default_metric);
    let Ok(allocated) = profile.metric(Some("alloc_space")) else {
        return shares;
    };
    let others = gap_shares_of(profile, allocated);
    for ((share, other), gap) in shares.iter_mut().zip(others).zip(&profile.gaps) {
        if share.is_none() || !gap.is_notable(share.as_ref()) && gap.is_notable(other.as_ref()) {
            *share = other;
        }
    }
    shares
}

/// Each gap's share of one metric, by the samples whose innermost frame is in it and by those with
/// any frame in it. Empty stacks count for the first frameless gap. `None` if the metric is all
/// zeros.
fn gap_shares_of(profile: &Profile, metric: usize) -> Vec<Option<GapShare>> {
    let mut gap_of_frame = vec![None; profile.frames.len()];
    for (position, gap) in (0_u32..).zip(&profile.gaps) {
        for frame in &gap.frames {
            gap_of_frame[frame.index()] = Some(position);
        }
    }
    let is_frameless = |gap: &Gap| matches!(gap.kind, GapKind::Frameless { .. });
    let frameless = profile.gaps.iter().position(is_frameless);
    let mut sums = vec![GapShare::default(); profile.gaps.len()];
    // A sample counts once for a gap, however many of its frames are in it.
    let mut last_sample = vec![usize::MAX; profile.gaps.len()];
    let mut total = 0.0;
    for (index, sample) in profile.samples().enumerate() {
        let value = sample.values[metric].abs();
        total += value;
        if let (Some(gap), []) = (frameless, sample.stack) {
            sums[gap].innermost += value;
            sums[gap].anywhere += value;
        }
        for (depth, frame) in sample.stack.iter().enumerate() {
            let Some(gap) = gap_of_frame[frame.index()].map(|gap| gap as usize) else {
                continue;
            };
            if std::mem::replace(&mut last_sample[gap], index) != index {
                sums[gap].anywhere += value;
                sums[gap].innermost += if depth == 0 { value } else { 0.0 };
            }
        }
    }
    let share = |sum: &GapShare| GapShare {
        metric: profile.metrics[metric].name.clone(),
        innermost: sum.innermost / total,
        anywhere: sum.anywhere / total,
    };
    sums.iter()
        .map(|sum| (total > 0.0).then(|| share(sum)))
        .collect()
}
