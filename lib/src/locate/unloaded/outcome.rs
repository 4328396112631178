//! What was decided about each stack, and the words for it.

use indexmap::IndexMap;

use super::candidate::Candidate;
use super::fit::{CallTally, Fit, Hypothesis, UnknownFrame};
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::diagnostic::{NameWarning, WhyUnproved};
use crate::locate::evidence::{Bits, CallEvidence, MARGIN};
use crate::locate::location::{Method, Placement};
use crate::text::{counted, grouped};

/// How many sets of candidates get a warning each.
const MAX_WARNINGS: usize = 10;

#[derive(Clone, Debug, Default)]
pub(super) struct StackOutcome {
    /// The fits that are believed. No two claim one frame.
    pub accepted: Vec<Fit>,
    /// The best of the fits that claim frames which are left, the best first.
    doubtful: Vec<Fit>,
    /// Whether any binary fits at all, if only as one of many would by chance.
    pub has_fits: bool,
    /// The position of the stack that consists of the frames which are left, if some are not.
    pub remainder: Option<usize>,
}

impl StackOutcome {
    /// Believes `fit` unless one of its frames is taken, and says whether it did.
    pub(super) fn accept(&mut self, fit: &Fit) -> bool {
        let is_free = self.is_free(fit);
        if is_free {
            self.accepted.push(fit.clone());
        }
        is_free
    }

    pub(super) fn has_placed_all(&self, stack: &[UnknownFrame]) -> bool {
        let placed = self.accepted.iter().map(|fit| fit.positions.len());
        placed.sum::<usize>() == stack.len()
    }

    /// Remembers as doubtful those of `fits` whose frames are still free, and that are within `MARGIN`
    /// of the best such fit. `fits` has the best first.
    pub(super) fn keep_doubts<'a>(&mut self, fits: impl Iterator<Item = &'a Fit>) {
        let mut free: Vec<&Fit> = fits.filter(|fit| self.is_free(fit)).collect();
        let best = free.first().map_or(0, |fit| fit.bits());
        free.retain(|fit| fit.bits() + MARGIN > best);
        self.doubtful = free.into_iter().cloned().collect();
    }

    /// Whether no frame of `fit` is taken.
    pub(super) fn is_free(&self, fit: &Fit) -> bool {
        !self.accepted.iter().any(|other| other.overlaps(fit))
    }
}

/// A placement for each hypothesis that some of `outcomes` has accepted.
pub(super) fn placements<'a>(
    outcomes: impl Iterator<Item = &'a StackOutcome>,
    candidates: &[Candidate],
) -> Vec<Placement> {
    let mut tallies = IndexMap::<Hypothesis, (u64, CallTally)>::new();
    for fit in outcomes.flat_map(|outcome| &outcome.accepted) {
        let (stacks, calls) = tallies.entry(fit.hypothesis).or_default();
        *stacks += 1;
        calls.add_all(&fit.calls);
    }
    let placements = tallies.into_iter().map(|(hypothesis, (stacks, calls))| {
        let candidate = &candidates[hypothesis.candidate];
        let evidence = format!(
            "{} was at {}; it fits {} in {}, {} of them leading to the next frame",
            candidate.image.name(),
            candidate.load_address(hypothesis.shift),
            counted(calls.total().calls() as u64, "call"),
            counted(stacks, "stack"),
            grouped(calls.total().leading_to_callee as u64),
        );
        Placement {
            path: Some(candidate.image.path().display().to_string()),
            shift: hypothesis.shift,
            method: Method::Inferred,
            verified: true,
            evidence,
        }
    });
    placements.collect()
}

/// The stacks that have the same doubtful fits.
struct DoubtfulStacks {
    count: u64,
    /// An address by which the first of them can be found.
    example: RuntimeAddress,
    /// Whether the evidence would do, if only one binary had it.
    is_strong: bool,
    /// Whether other stacks have proved that the best of the binaries was there for a time.
    is_proved: bool,
}

/// A warning for each set of binaries that some stacks fit without proving one of them. Sets past
/// `MAX_WARNINGS` are only counted, and a last warning counts the stacks that are too short to prove
/// anything.
pub(super) fn warnings(
    stacks: &IndexMap<Vec<UnknownFrame>, StackOutcome>,
    candidates: &[Candidate],
    needed: Bits,
    is_proved: impl Fn(&Hypothesis) -> bool,
) -> Vec<Warning> {
    let mut groups = IndexMap::<Vec<Hypothesis>, DoubtfulStacks>::new();
    for (stack, outcome) in stacks {
        let (Some(best), None) = (outcome.doubtful.first(), outcome.remainder) else {
            continue;
        };
        let hypotheses = outcome.doubtful.iter().map(|fit| fit.hypothesis);
        let group = groups
            .entry(hypotheses.collect())
            .or_insert(DoubtfulStacks {
                count: 0,
                example: stack[best.positions[0]].code.address,
                is_strong: best.bits() >= needed,
                is_proved: is_proved(&best.hypothesis),
            });
        group.count += 1;
    }
    let mut warnings = Vec::new();
    for (hypotheses, stacks) in groups.iter().take(MAX_WARNINGS) {
        warnings.push(warning(hypotheses, stacks, candidates));
    }
    let unlisted = groups.values().skip(MAX_WARNINGS);
    let others: u64 = unlisted.map(|stacks| stacks.count).sum();
    if others > 0 {
        warnings.push(Warning::new(NameWarning::MoreUnproved { stacks: others }));
    }
    warnings.extend(short_stacks_warning(stacks, candidates.len(), needed));
    warnings
}

/// Says how many stacks have only fits that are not worth a mention, and are too short for better. `None` if
/// there are no such stacks, or fewer than two candidates.
fn short_stacks_warning(
    stacks: &IndexMap<Vec<UnknownFrame>, StackOutcome>,
    candidates: usize,
    needed: Bits,
) -> Option<Warning> {
    let fewest_frames = needed
        .unsigned_abs()
        .div_ceil(CallEvidence::LeadsToCallee.bits().unsigned_abs());
    let short = stacks.iter().filter(|(stack, outcome)| {
        outcome.has_fits
            && outcome.accepted.is_empty()
            && outcome.doubtful.is_empty()
            && stack.len() < fewest_frames as usize
    });
    let count = short.count() as u64;
    let warning = Warning::new(NameWarning::StacksTooShort {
        stacks: count,
        candidates,
        fewest_frames: fewest_frames.into(),
    });
    (count > 0 && candidates > 1).then_some(warning)
}

/// Says that `stacks` fit each of `hypotheses`, and why that proves none.
fn warning(
    hypotheses: &[Hypothesis],
    stacks: &DoubtfulStacks,
    candidates: &[Candidate],
) -> Warning {
    let places = hypotheses.iter().map(|hypothesis| {
        let candidate = &candidates[hypothesis.candidate];
        let address = candidate.load_address(hypothesis.shift);
        (candidate.image.path().to_owned(), address)
    });
    let reason = if stacks.is_strong {
        WhyUnproved::SeveralFit
    } else if stacks.is_proved {
        WhyUnproved::MayHaveBeenReplaced
    } else {
        WhyUnproved::TooFewFrames
    };
    Warning::new(NameWarning::Unproved {
        stacks: stacks.count,
        example: stacks.example,
        places: places.collect(),
        reason,
    })
}
