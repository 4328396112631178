//! Searches for the shifts that the evidence confirms.

use std::ops::Range;

use super::bounds::{RANGE_ROUNDING, RangeMatch, round_down};
use super::evidence::{Evidence, Fit, Scope};
use super::hooks::SHORT_PROLOGUE;
use super::producer::HistogramRange;
use crate::address::{PAGE_SIZE, RuntimeAddress, Shift, StaticAddress};
use crate::image::{Container, Linkage};

/// This many fits are enough to show that the answer is ambiguous.
const MOST_FITS: usize = 8;
/// Windows loads modules at multiples of this.
const ALLOCATION_GRANULARITY: u64 = 64 << 10;

/// Searches for the shifts that the evidence confirms. It tries the histogram's bounds, then no move at
/// all, then every shift by whole pages, and stops at the first search that finds any. For firmware, a
/// last search tries shifts of any size. A profile that must be static is tried only unmoved.
pub(super) fn confirmed_fits(evidence: &Evidence<'_>) -> Vec<Fit> {
    let unmoved = [unmoved_shift(evidence)];
    if evidence.producer.range == HistogramRange::StaticPages || evidence.scope == Scope::OwnCode {
        return keep_confirmed(evidence, unmoved);
    }
    let mut fits = keep_confirmed(evidence, shifts_by_bounds(evidence));
    fits.retain(|fit| fit.bounds == RangeMatch::Exact);
    if !fits.is_empty() {
        return fits;
    }
    if is_expected_unmoved(evidence) {
        fits = keep_confirmed(evidence, unmoved);
        // Samples alone fit too many shifts to show that such a binary has moved after all.
        if !fits.is_empty() || evidence.callees.is_empty() {
            return fits;
        }
    }
    fits = keep_confirmed(evidence, shifts_by_pages(evidence));
    if fits.is_empty() && evidence.binary.is_standalone() && !evidence.expected.is_declared {
        fits = keep_confirmed(evidence, shifts_by_prologues(evidence));
    }
    fits
}

/// The fallback where no shift is confirmed: the fit of the binary at its static addresses. It is
/// `None` if the profile contradicts that, and unless the file is `LD_PROFILE`'s or has no arcs and
/// a range that cannot show a shift.
pub(super) fn unmoved_fit(evidence: &Evidence<'_>) -> Option<Fit> {
    let has_no_arcs = evidence.callees.is_empty();
    let is_firmware = !evidence.image.is_paged;
    let is_expected = match evidence.producer.range {
        HistogramRange::StaticPages => true,
        HistogramRange::Samples => has_no_arcs,
        _ if evidence.span.is_none() || evidence.scope == Scope::OwnCode => has_no_arcs,
        _ => has_no_arcs && is_firmware && !evidence.expected.is_declared,
    };
    if !is_expected {
        return None;
    }
    evidence.fit_if_possible(unmoved_shift(evidence))
}

/// Whether the binary cannot move, or its producer writes static addresses.
fn is_expected_unmoved(evidence: &Evidence<'_>) -> bool {
    evidence.binary.linkage == Linkage::Fixed || evidence.producer.range == HistogramRange::Samples
}

/// The shift of a binary that ran where it was linked. It is zero, unless a probe has dropped the
/// high half of each address.
pub(super) fn unmoved_shift(evidence: &Evidence<'_>) -> Shift {
    match evidence.image.code.first() {
        Some(code) if evidence.width != evidence.file.gmon.word.width => Shift::between(
            RuntimeAddress(code.start.0 & u64::from(u32::MAX)),
            code.start,
        ),
        _ => Shift::ZERO,
    }
}

/// Tests `shifts` in turn, up to the search's limit, and returns the fits of the first `MOST_FITS`
/// that the evidence confirms.
fn keep_confirmed(evidence: &Evidence<'_>, shifts: impl IntoIterator<Item = Shift>) -> Vec<Fit> {
    shifts
        .into_iter()
        .take(search_limit(evidence))
        .filter_map(|shift| evidence.fit_if_confirmed(shift))
        .take(MOST_FITS)
        .collect()
}

/// The most shifts that one search tries. It keeps a damaged binary, which claims more code than
/// its file can hold, from taking for ever.
pub(super) fn search_limit(evidence: &Evidence<'_>) -> usize {
    const FILE_BYTES_PER_SHIFT: usize = 8;
    const FEWEST: usize = 1 << 10;
    const MOST: usize = 1 << 22;
    (evidence.image.bytes().len() / FILE_BYTES_PER_SHIFT).clamp(FEWEST, MOST)
}

/// The shifts that put the start of the histogram where the binary expects it.
pub(super) fn shifts_by_bounds(evidence: &Evidence<'_>) -> Vec<Shift> {
    const MOST_STARTS: usize = 64;
    let Some(span) = evidence.span else {
        return Vec::new();
    };
    let was_rounded = span.low.0.is_multiple_of(RANGE_ROUNDING);
    let mut shifts = Vec::new();
    for &start in evidence.expected.starts.iter().take(MOST_STARTS) {
        let start = if was_rounded {
            round_down(start)
        } else {
            start
        };
        let shift = Shift::between(span.low, start);
        if !shifts.contains(&shift) {
            shifts.push(shift);
        }
    }
    shifts
}

/// Lists the shifts by whole pages under which one address that is known to have been code falls in
/// the binary's code. For a PE binary the steps are 64 KiB.
pub(super) fn shifts_by_pages<'a>(evidence: &'a Evidence<'_>) -> impl Iterator<Item = Shift> + 'a {
    let page = match evidence.image.container {
        Container::Pe => ALLOCATION_GRANULARITY,
        _ => PAGE_SIZE,
    };
    let known = one_runtime_code_address(evidence).into_iter();
    known.flat_map(move |known| {
        searched_code(evidence).flat_map(move |code| {
            let distance = known.0.wrapping_sub(code.start.0) % page;
            (code.start.0.saturating_add(distance)..code.end.0)
                .step_by(page as usize)
                .map(move |address| Shift::between(known, StaticAddress(address)))
        })
    })
}

/// An address at which the process had code: a callee, a sample or the end of the histogram.
fn one_runtime_code_address(evidence: &Evidence<'_>) -> Option<RuntimeAddress> {
    if let Some(callee) = evidence.callees.first() {
        return Some(callee.address);
    }
    if let Some(bin) = evidence.sampled.first() {
        return Some(RuntimeAddress(bin.low.0.wrapping_add(bin.length / 2)));
    }
    let span = evidence.span?;
    let end = span.low.0.wrapping_add(span.length);
    Some(RuntimeAddress(end.wrapping_sub(RANGE_ROUNDING)))
}

/// The static addresses that a search by pages tries: the executable sections or, for a listing,
/// the first page of each function.
fn searched_code<'a>(
    evidence: &'a Evidence<'_>,
) -> impl Iterator<Item = Range<StaticAddress>> + 'a {
    let image = evidence.image;
    let listed = if image.is_listing() {
        image.functions()
    } else {
        &[]
    };
    let first_pages = listed.iter().map(|function| {
        let Range { start, end } = function.range;
        start..end.min(StaticAddress(start.0.saturating_add(PAGE_SIZE)))
    });
    image.code.iter().cloned().chain(first_pages)
}

/// Lists the shifts under which the first callee follows a call near the start of some function.
/// They may be of any size, as those of an embedded system's loader are.
fn shifts_by_prologues<'a>(evidence: &'a Evidence<'_>) -> impl Iterator<Item = Shift> + 'a {
    let image = evidence.image;
    evidence
        .callees
        .first()
        .into_iter()
        .flat_map(move |callee| {
            let callee = RuntimeAddress(image.code_pointer(callee.address.0));
            let prologues = image.functions().iter().flat_map(|function| {
                (function.range.start.0..function.range.end.0).take(SHORT_PROLOGUE as usize)
            });
            prologues
                .map(StaticAddress)
                .filter(|&address| image.follows_call(address) == Some(true))
                .map(move |address| Shift::between(callee, address))
        })
}
