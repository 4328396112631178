//! The parts of a profile whose stacks say little, and the warnings that give their shares.
//!
//! A share changes when profiles are added up or filtered, so a gap is kept as data, and its
//! warning is worded again each time.

use foldhash::HashSet;

use super::libraries::is_standard_module;
use super::{FrameId, Profile};
use crate::text::counted;
use crate::{Hint, Warning};

/// How many gaps get a warning each. A dump can name a million modules.
const MAX_WARNINGS: usize = 30;
/// The share below which the static functions of a module with exported names go unmentioned.
const NEGLIGIBLE: f64 = 0.005;

const NAMELESS: &str = "nameless-module";
const FRAMELESS: &str = "no-frames";

/// Some frames or samples that lack something, and why.
#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub kind: GapKind,
    /// What the gap is in, such as the path of a module. Gaps with one subject are one gap.
    pub subject: String,
    pub frames: Vec<FrameId>,
    pub cause: String,
    pub hint: Option<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GapKind {
    /// No symbol covers the frames, and none covers any other frame of their module.
    Nameless,
    /// No symbol covers the frames, though their module has some names.
    PartlyNameless,
    /// No symbol covers the frames, which matters only if they hold more than this share.
    NamelessAbove { tolerated: f64 },
    /// Samples have no frame, or only one of the frames, which stands for an unknown caller. They
    /// get a warning if they hold more than this share.
    Frameless { tolerated: f64 },
}

/// How much of one metric a gap holds, from 0 to 1.
#[derive(Clone, Copy, Default)]
struct GapShare<'a> {
    metric: &'a str,
    /// The share of the samples whose innermost frame is in the gap.
    innermost: f64,
    /// The share of the samples with any frame in the gap.
    anywhere: f64,
}

impl Gap {
    /// Whether a gap of this size is worth a warning. With no share, its size is unknown.
    fn is_notable(&self, share: Option<GapShare<'_>>) -> bool {
        let innermost = share.unwrap_or_default().innermost;
        match self.kind {
            GapKind::Nameless => true,
            // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
            GapKind::PartlyNameless => innermost > NEGLIGIBLE,
            GapKind::NamelessAbove { tolerated } | GapKind::Frameless { tolerated } => {
                innermost > tolerated
            }
        }
    }

    fn warning(&self, share: Option<GapShare<'_>>) -> Warning {
        let Self { subject, cause, .. } = self;
        let GapShare {
            metric,
            innermost,
            anywhere,
        } = share.unwrap_or_default();
        let [innermost, anywhere] = [100.0 * innermost, 100.0 * anywhere];
        let warning = if let GapKind::Frameless { .. } = self.kind {
            let message = format!("{innermost:.1}% of {metric} {subject}: {cause}");
            Warning::new(FRAMELESS, message)
        } else {
            let mut size = counted(self.frames.len() as u64, "nameless frame");
            if share.is_some() {
                size += &format!(
                    ", with {innermost:.1}% of {metric} as self cost and {anywhere:.1}% as total"
                );
            }
            Warning::new(NAMELESS, format!("{subject}: {size}; {cause}"))
        };
        warning.with_hint(self.hint.clone())
    }
}

impl Profile {
    /// Replaces the warnings about gaps by ones that give their shares of the samples as they are
    /// now, the heaviest first.
    pub(crate) fn weigh_gaps(&mut self) {
        if self.gaps.is_empty() {
            return;
        }
        let mut notable: Vec<_> = self.gaps.iter().zip(self.gap_shares()).collect();
        notable.retain(|(gap, share)| gap.is_notable(*share));
        let weight = |share: &Option<GapShare<'_>>| share.unwrap_or_default().anywhere;
        notable.sort_by(|(_, one), (_, other)| weight(other).total_cmp(&weight(one)));
        let shown = notable.iter().take(MAX_WARNINGS);
        let mut warnings: Vec<_> = shown
            .map(|(gap, share)| (gap.subject.clone(), gap.warning(*share)))
            .collect();
        if notable.len() > MAX_WARNINGS {
            let more = counted((notable.len() - MAX_WARNINGS) as u64, "more module");
            let warning = Warning::new(NAMELESS, format!("{more} with nameless frames"));
            warnings.push((String::new(), warning));
        }
        self.forget_gap_warnings();
        self.warnings
            .extend(warnings.iter().map(|(_, warning)| warning.clone()));
        self.gap_warnings = warnings;
    }

    /// Weighs the gaps of each snapshot of one run. A gap gets one warning, in the largest of the
    /// snapshots in which it is notable.
    pub(crate) fn weigh_gaps_of_series(snapshots: &mut [Self]) {
        let mut by_size = Vec::new();
        for snapshot in snapshots {
            by_size.push((snapshot.totals()[snapshot.default_metric], snapshot));
        }
        by_size.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let mut warned_of = HashSet::default();
        for (_, snapshot) in by_size {
            snapshot.weigh_gaps();
            for (subject, warning) in &snapshot.gap_warnings {
                if !warned_of.insert(subject.clone()) {
                    snapshot.warnings.retain(|other| other != warning);
                }
            }
        }
    }

    /// Makes a module without names deserve a warning only if it has a notable share of the profile.
    /// That suits a file with names of its own, since whoever wrote those had the binaries.
    pub(crate) fn tolerate_small_gaps(&mut self) {
        for gap in &mut self.gaps {
            if gap.kind == GapKind::Nameless {
                gap.kind = GapKind::PartlyNameless;
            }
        }
    }

    /// Removes the warnings that [`weigh_gaps`](Self::weigh_gaps) added.
    pub(super) fn forget_gap_warnings(&mut self) {
        let stale = std::mem::take(&mut self.gap_warnings);
        self.warnings
            .retain(|warning| !stale.iter().any(|(_, old)| old == warning));
    }

    /// The subject of the gap that `warning` is about, if it is about one.
    pub(crate) fn gap_subject(&self, warning: &Warning) -> Option<&str> {
        let (subject, _) = self.gap_warnings.iter().find(|(_, own)| own == warning)?;
        Some(subject)
    }

    /// Each gap's share of the default metric or, where only that is worth a word, of all that was
    /// allocated.
    fn gap_shares(&self) -> Vec<Option<GapShare<'_>>> {
        let mut shares = self.gap_shares_of(self.default_metric);
        let Ok(allocated) = self.metric(Some("alloc_space")) else {
            return shares;
        };
        let matters =
            |share: Option<GapShare<'_>>| share.unwrap_or_default().innermost > NEGLIGIBLE;
        for (share, other) in shares.iter_mut().zip(self.gap_shares_of(allocated)) {
            if share.is_none() || !matters(*share) && matters(other) {
                *share = other;
            }
        }
        shares
    }

    /// Whether `stack` is that of a standard library which the loader is starting. libstdc++ takes
    /// a block for exceptions there in every process, and nobody needs a name for that.
    fn is_start_of_standard_library(&self, stack: &[FrameId]) -> bool {
        let mut modules = self
            .functions_of(stack)
            .rev()
            .map(|function| self[function].module.map_or("", |id| self[id].name()));
        let outermost = modules.next().unwrap_or_default();
        outermost.starts_with("ld")
            && is_standard_module(outermost)
            && modules.all(is_standard_module)
    }

    /// Each gap's share of one metric, or `None` if that metric adds up to nothing.
    fn gap_shares_of(&self, metric: usize) -> Vec<Option<GapShare<'_>>> {
        let mut gap_of_frame = vec![None; self.frames.len()];
        for (position, gap) in (0_u32..).zip(&self.gaps) {
            for frame in &gap.frames {
                gap_of_frame[frame.index()] = Some(position);
            }
        }
        let is_frameless = |gap: &Gap| matches!(gap.kind, GapKind::Frameless { .. });
        let frameless = self.gaps.iter().position(is_frameless);
        let mut sums = vec![GapShare::default(); self.gaps.len()];
        // A sample counts once for a gap, however many of its frames are in it.
        let mut last_sample = vec![usize::MAX; self.gaps.len()];
        let mut total = 0.0;
        for (index, sample) in self.samples().enumerate() {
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
                let is_excused = depth == 0
                    && self.gaps[gap].kind == GapKind::PartlyNameless
                    && self.is_start_of_standard_library(sample.stack);
                if !is_excused && std::mem::replace(&mut last_sample[gap], index) != index {
                    sums[gap].anywhere += value;
                    sums[gap].innermost += if depth == 0 { value } else { 0.0 };
                }
            }
        }
        let share = |sum: &GapShare<'_>| GapShare {
            metric: &self.metrics[metric].name,
            innermost: sum.innermost / total,
            anywhere: sum.anywhere / total,
        };
        sums.iter()
            .map(|sum| (total > 0.0).then(|| share(sum)))
            .collect()
    }
}
