//! Tries every candidate at every shift.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::candidate::Candidate;
use super::fit::{Fit, Hypothesis, UnknownFrame};
use crate::address::CodeAddress;
use crate::locate::evidence::{Bits, CallEvidence};

/// Two modules have their code at least this far apart, since each also maps headers and data.
const MIN_MODULE_DISTANCE: u64 = 12 << 10;
/// The most frames of one stack from which the search starts.
const MAX_ANCHORS: usize = 16;
/// Any large library has countless fits of calls that lead nowhere in particular. They are kept
/// only from this much evidence on.
const MIN_BITS_WITHOUT_CALLEE: Bits = 4 * CallEvidence::MayLeadToCallee.bits();

/// Searches all `candidates` in parallel, and returns the fits of each of `stacks` that are worth keeping,
/// the best first.
pub(super) fn fits_of(candidates: &mut [Candidate], stacks: &[&[UnknownFrame]]) -> Vec<Vec<Fit>> {
    let anchors: Vec<_> = stacks.iter().map(|stack| anchors_of(stack)).collect();
    let found: Vec<(usize, Fit)> = candidates
        .par_iter_mut()
        .enumerate()
        .flat_map_iter(|(index, candidate)| fits_in(index, candidate, stacks, &anchors))
        .collect();
    let mut fits = vec![Vec::new(); stacks.len()];
    for (stack, fit) in found {
        fits[stack].push(fit);
    }
    for of_stack in &mut fits {
        of_stack.sort_by_cached_key(|fit| Reverse(fit.bits()));
    }
    fits
}

/// Tries the candidate at `index` under each shift that makes one of a stack's `anchors` follow a call.
/// Returns the fits that are worth keeping, each after the position of its stack.
fn fits_in(
    index: usize,
    candidate: &mut Candidate,
    stacks: &[&[UnknownFrame]],
    anchors: &[Vec<CodeAddress>],
) -> Vec<(usize, Fit)> {
    let mut fits = Vec::new();
    for (position, (stack, anchors)) in stacks.iter().zip(anchors).enumerate() {
        let mut shifts = Vec::new();
        for &anchor in anchors {
            shifts.extend(candidate.shifts_for(anchor));
        }
        shifts.sort_unstable();
        shifts.dedup();
        for shift in shifts {
            let hypothesis = Hypothesis {
                candidate: index,
                shift,
            };
            let fit = candidate.fit(hypothesis, stack).filter(is_worth_keeping);
            fits.extend(fit.map(|fit| (position, fit)));
        }
    }
    fits
}

/// Whether some call of `fit` leads to its callee, or it has the evidence of four calls that may.
fn is_worth_keeping(fit: &Fit) -> bool {
    fit.calls.total().leading_to_callee > 0 || fit.bits() >= MIN_BITS_WITHOUT_CALLEE
}

/// The return addresses of `stack` from which shifts are tried: at most `MAX_ANCHORS`, each far enough
/// from the others to be in another module.
fn anchors_of(stack: &[UnknownFrame]) -> Vec<CodeAddress> {
    if stack.iter().any(|frame| frame.is_mere_number) {
        // Any one of them may be no return address, so near ones count too. Aligned ones are mostly data.
        let unaligned = stack
            .iter()
            .map(|it| it.code)
            .filter(|it| it.address.0 % 8 != 0);
        let step = unaligned.clone().count().div_ceil(MAX_ANCHORS).max(1);
        return unaligned.step_by(step).collect();
    }
    let mut anchors: Vec<CodeAddress> = Vec::new();
    for &UnknownFrame { code, .. } in stack {
        let is_near_anchor = anchors
            .iter()
            .any(|anchor| anchor.address.0.abs_diff(code.address.0) < MIN_MODULE_DISTANCE);
        if code.kind.is_at_call() && !is_near_anchor && anchors.len() < MAX_ANCHORS {
            anchors.push(code);
        }
    }
    anchors
}
