//! Finds the shifts that the evidence confirms.

use std::ops::Range;

use super::bounds::{Bounds, PAGE};
use super::evidence::{Evidence, Fit, SHORT_PROLOGUE};
use super::refusal;
use crate::Result;
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::format::gmon::Dialect;
use crate::image::Container;

/// Enough to show that the answer is ambiguous.
const MAX_FITS: usize = 8;

/// The shift, if exactly one explains the profile.
pub(super) fn only_fit(evidence: &Evidence<'_>) -> Result<Fit> {
    match &fits(evidence)[..] {
        [only] => Ok(only.clone()),
        [] => {
            // Firmware runs where it was linked, and a probe that samples it records no arcs.
            let unmoved = evidence.fit(Shift::ZERO);
            let cannot_move = !evidence.image.is_paged
                && !evidence.anchors.are_declared
                && evidence.callees.is_empty();
            let is_static = cannot_move
                || evidence.dialect == Dialect::Shobj
                || evidence.range.is_none() && evidence.callees.is_empty();
            if is_static && !evidence.contradicts(&unmoved) {
                Ok(unmoved)
            } else {
                Err(refusal::nothing_fits(evidence))
            }
        }
        several => Err(refusal::several_fit(several)),
    }
}

/// The confirmed shifts of the most trustworthy kind that has any.
pub(super) fn fits(evidence: &Evidence<'_>) -> Vec<Fit> {
    let confirmed = |shifts: &mut dyn Iterator<Item = Shift>| -> Vec<Fit> {
        shifts
            .take(most_candidates(evidence))
            .filter_map(|shift| evidence.confirm(shift))
            .take(MAX_FITS)
            .collect()
    };
    if evidence.dialect == Dialect::Shobj {
        return confirmed(&mut [Shift::ZERO].into_iter());
    }
    let mut fits = confirmed(&mut by_bounds(evidence).into_iter());
    fits.retain(|fit| fit.bounds == Bounds::Exact);
    if fits.is_empty() {
        fits = confirmed(&mut by_pages(evidence));
    }
    let image = evidence.image;
    if fits.is_empty() && !image.is_paged && !image.is_listing() && !evidence.anchors.are_declared {
        fits = confirmed(&mut by_prologues(evidence));
    }
    fits
}

/// More than the code that a file can hold or describe, and a bound on the work where it claims more.
pub(super) fn most_candidates(evidence: &Evidence<'_>) -> usize {
    (evidence.image.bytes().len() / 8).clamp(1 << 10, 1 << 22)
}

/// The shifts that put the start of the histogram on an anchor.
pub(super) fn by_bounds(evidence: &Evidence<'_>) -> Vec<Shift> {
    let Some((low, _)) = evidence.range else {
        return Vec::new();
    };
    let rounding = if low.0 % 4 == 0 { !3 } else { !0 };
    let mut shifts: Vec<Shift> = Vec::new();
    for start in evidence.anchors.starts.iter().take(64) {
        let shift = Shift::between(low, StaticAddress(start & rounding));
        if !shifts.contains(&shift) {
            shifts.push(shift);
        }
    }
    shifts
}

/// The shifts by whole pages that put some address of the profile on code.
pub(super) fn by_pages<'a>(evidence: &'a Evidence<'_>) -> impl Iterator<Item = Shift> + 'a {
    let image = evidence.image;
    let page = if image.container == Container::Pe {
        16 * PAGE
    } else {
        PAGE
    };
    let last = evidence
        .range
        .map(|(low, length)| RuntimeAddress(low.0.wrapping_add(length).wrapping_sub(4)));
    let witness = evidence
        .callees
        .first()
        .map(|callee| callee.0)
        .or(evidence.sampled.first().copied())
        .or(last);
    let listed = image
        .functions()
        .iter()
        .filter(|_| image.is_listing())
        .map(|function| {
            let Range { start, end } = function.range;
            start..end.min(StaticAddress(start.0.saturating_add(PAGE)))
        });
    let code = image.code.iter().cloned().chain(listed);
    code.filter_map(move |code| Some((code, witness?)))
        .flat_map(move |(code, witness)| {
            let first = code
                .start
                .0
                .saturating_add(witness.0.wrapping_sub(code.start.0) % page);
            (first..code.end.0)
                .step_by(page as usize)
                .map(move |address| Shift::between(witness, StaticAddress(address)))
        })
}

/// The shifts of any size that put the first callee after a call near the start of a function, for
/// the loaders of embedded systems.
fn by_prologues<'a>(evidence: &'a Evidence<'_>) -> impl Iterator<Item = Shift> + 'a {
    let image = evidence.image;
    let callee = evidence
        .callees
        .first()
        .map(|callee| RuntimeAddress(image.code_pointer(callee.0.0)));
    callee.into_iter().flat_map(move |callee| {
        let prologues = image.functions().iter().flat_map(|function| {
            (function.range.start.0..function.range.end.0).take(SHORT_PROLOGUE as usize)
        });
        let returns = prologues
            .map(StaticAddress)
            .filter(|&address| image.follows_call(address) == Some(true));
        returns.map(move |address| Shift::between(callee, address))
    })
}
