//! Finds the one shift of a binary from all the addresses that may be in it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::evidence::{Bits, CallEvidence, Evidence, bits_of_tries, return_address};
use crate::address::{AddressKind, CodeAddress, PAGE_SIZE, RuntimeAddress, Shift, StaticAddress};
use crate::image::Image;

/// Whether `shift` is by whole pages, as that of every loader with virtual memory is.
pub(crate) fn is_page_shift(shift: Shift) -> bool {
    shift.0.cast_unsigned().is_multiple_of(PAGE_SIZE)
}

/// Distinct addresses of frames, in order.
pub(super) type Addresses = BTreeSet<CodeAddress>;

/// Those of `addresses` that `shift` puts between the ends of `image`'s code.
pub(super) fn within_code<'a>(
    image: &Image,
    shift: Shift,
    addresses: &'a Addresses,
) -> impl Iterator<Item = &'a CodeAddress> + Clone + use<'a> {
    let code = code_bounds(image).unwrap_or_default();
    let [start, end] = [code.start, code.end].map(|bound| image.to_runtime(bound, shift));
    // No kind sorts before that of an instruction.
    let from_start = addresses.range(CodeAddress::new(start.0, AddressKind::Instruction)..);
    from_start.take_while(move |code| code.instruction() < end)
}

/// Whether `shift` puts some of `addresses` into the code of `image`, and those do not contradict it.
pub(super) fn explains(image: &Image, shift: Shift, addresses: &Addresses) -> bool {
    let inside = within_code(image, shift, addresses);
    inside.clone().next().is_some() && !Evidence::of(image, shift, inside).contradicts()
}

/// Finds the shift by whole pages under which the most of `addresses` follow calls in `image`. It
/// must be the only such shift, and have `safety` more evidence than the search makes up by chance.
/// The addresses may be from several modules.
pub(super) fn infer_shift(image: &Image, addresses: &Addresses, safety: Bits) -> Option<Shift> {
    /// How many of the addresses are each tried in every page of the code.
    const MAX_TRIED: usize = 32;
    /// How many addresses are checked under each shift that those suggest.
    const MAX_CHECKED: usize = 64;
    let is_at_call = |code: &&CodeAddress| code.kind.is_at_call();
    let pages = code_pages(image);
    let calls = Vec::from_iter(addresses.iter().filter(is_at_call));
    let tried = calls.iter().step_by(calls.len().div_ceil(MAX_TRIED).max(1));
    let needed = safety + bits_of_tries(tried.len() * pages.len());

    let mut shifts = BTreeSet::new();
    for code in tried {
        let after_call = RuntimeAddress(return_address(image, code.address.0, code.kind)?);
        let fitting = returns_at_offset(image, &pages, after_call.0 % PAGE_SIZE);
        shifts.extend(fitting.map(|address| Shift::between(after_call, address)));
    }
    // Each shift that fits, after the number of addresses that it explains.
    let mut fits: Vec<(usize, Shift)> = Vec::new();
    for shift in shifts {
        let inside = within_code(image, shift, addresses).filter(is_at_call);
        if Evidence::of(image, shift, inside.clone().take(MAX_CHECKED)).confirms() {
            fits.push((inside.count(), shift));
        }
    }
    fits.sort_unstable();
    let (explained, shift) = fits.pop()?;
    let is_alone = fits
        .last()
        .is_none_or(|&(runner_up, _)| runner_up < explained);
    let bits = explained as Bits * CallEvidence::MayLeadToCallee.bits();
    (is_alone && bits >= needed).then_some(shift)
}

/// The addresses that follow a call, of those that are `offset` bytes into one of `pages`.
pub(super) fn returns_at_offset(
    image: &Image,
    pages: &[u64],
    offset: u64,
) -> impl Iterator<Item = StaticAddress> {
    let addresses = pages.iter().map(move |page| page * PAGE_SIZE + offset);
    addresses
        .map(StaticAddress)
        .filter(|&address| image.follows_call(address) == Some(true))
}

/// The numbers of the pages that hold the code of `image`, in order. There are at most 64 more than the file
/// itself has, since a section's size may be damaged.
pub(super) fn code_pages(image: &Image) -> Vec<u64> {
    /// A section's size is not checked, so no more pages are taken than the file has, and a few.
    const SPARE_PAGES: usize = 64;
    let most = image.bytes().len() / PAGE_SIZE as usize + SPARE_PAGES;
    let sections = image.code.iter();
    let pages = sections.flat_map(|code| code.start.0 / PAGE_SIZE..code.end.0.div_ceil(PAGE_SIZE));
    let mut pages: Vec<u64> = pages.take(most).collect();
    pages.dedup();
    pages
}

/// From the first byte of the code of `image` to the last; for a listing, of its functions.
pub(super) fn code_bounds(image: &Image) -> Option<Range<StaticAddress>> {
    match image.code.first().zip(image.code.last()) {
        Some((first, last)) => Some(first.start..last.end),
        None => Some(image.functions().first()?.range.start..image.functions().last()?.range.end),
    }
}
