//! Return addresses as evidence. Each must follow a call instruction, which in another build, or
//! under another shift, few of them do.

use std::ops::Range;

use super::placed::Placed;
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::diagnostic::share_after_call;
use crate::image::Image;

/// Loaders move a module by a multiple of this.
pub(crate) const PAGE_SIZE: u64 = 4096;
/// About how often an arbitrary address follows something that looks like a call.
const CHANCE_OF_CALL: f64 = 1.0 / 16.0;

/// What a binary says of some return addresses. Where its code cannot be read it says nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ReturnEvidence {
    /// How many follow a call instruction.
    pub after_call: usize,
    /// How many do not, though they should.
    pub not_after_call: usize,
}

impl ReturnEvidence {
    /// Looks at the instruction before each of `returns`, with `image` moved by `shift`.
    pub(super) fn new(image: &Image, shift: Shift, returns: &[RuntimeAddress]) -> Self {
        let returns = returns.iter();
        Self::of_static(
            image,
            returns.map(|&address| Placed::static_address(image, shift, address)),
        )
    }

    /// Looks at the instruction before each of `returns`.
    pub(crate) fn of_static(image: &Image, returns: impl Iterator<Item = StaticAddress>) -> Self {
        let mut evidence = Self::default();
        for address in returns {
            match image.follows_call(address) {
                Some(true) => evidence.after_call += 1,
                Some(false) if !is_trampoline(image, address) => evidence.not_after_call += 1,
                _ => {}
            }
        }
        evidence
    }

    /// Whether too many addresses follow no call. An unwinder that follows frame pointers adds a
    /// stray address now and then, so either all must be stray, or two or more that make up at
    /// least a quarter of those checked.
    pub(crate) fn contradicts(self) -> bool {
        let Self {
            after_call,
            not_after_call,
        } = self;
        not_after_call > 0 && after_call == 0
            || not_after_call > 1 && not_after_call * 3 >= after_call
    }

    /// Whether some address could be checked, and all that could follow a call.
    pub(crate) fn confirms(self) -> bool {
        self.after_call > 0 && self.not_after_call == 0
    }

    /// The evidence as a clause of a sentence.
    pub(crate) fn describe(self) -> String {
        share_after_call(self.after_call, self.after_call + self.not_after_call)
    }
}

/// Whether `address` is at the start of a function, or one byte into it. A signal handler, a
/// coroutine and a goroutine return to such code, which nothing called.
fn is_trampoline(image: &Image, address: StaticAddress) -> bool {
    let starts_here = |start: StaticAddress| address.0.wrapping_sub(start.0) <= 1;
    if image
        .function_at(address)
        .is_some_and(|function| starts_here(function.range.start))
    {
        return true;
    }
    let unwound = image.unwind_ranges();
    let before = &unwound[..unwound.partition_point(|range| range.start <= address)];
    before.last().is_some_and(|range| starts_here(range.start))
}

/// Those of `returns`, which are in order, that `shift` puts between the ends of `image`'s code.
pub(super) fn within_code<'a>(
    image: &Image,
    shift: Shift,
    returns: &'a [RuntimeAddress],
) -> &'a [RuntimeAddress] {
    let Some(code) = code_bounds(image) else {
        return &[];
    };
    let [start, end] = [code.start, code.end].map(|bound| {
        let bound = Placed::runtime_address(image, shift, bound);
        returns.partition_point(|&address| address <= bound)
    });
    returns.get(start..end).unwrap_or_default()
}

/// Finds the shift by whole pages under which the most of `returns` follow calls in `image`. It
/// must be the only such shift, and unlikely by chance. `returns` are in order, and may be from
/// several modules. `binaries` is how many are tried on them, since each may fit by chance.
pub(super) fn infer_shift(
    image: &Image,
    returns: &[RuntimeAddress],
    binaries: usize,
) -> Option<Shift> {
    /// How many of the addresses are each tried in every page of the code.
    const MAX_TRIED: usize = 32;
    /// How many addresses are checked under each shift that those suggest.
    const MAX_CHECKED: usize = 64;
    let pages = code_pages(image);
    let tried = returns
        .iter()
        .step_by(returns.len().div_ceil(MAX_TRIED).max(1));
    let trials = tried.len() * pages.len() * binaries;

    // Each shift that fits, after the number of addresses that it explains.
    let mut fits: Vec<(usize, Shift)> = Vec::new();
    for &address in tried {
        for page in &pages {
            let candidate = StaticAddress(page * PAGE_SIZE + address.0 % PAGE_SIZE);
            if image.follows_call(candidate) != Some(true) {
                continue;
            }
            let shift = Shift::between(address, candidate);
            let inside = within_code(image, shift, returns);
            if ReturnEvidence::new(image, shift, &inside[..inside.len().min(MAX_CHECKED)])
                .confirms()
            {
                fits.push((inside.len(), shift));
            }
        }
    }
    fits.sort_unstable();
    fits.dedup();
    let (explained, shift) = fits.pop()?;
    let is_alone = fits
        .last()
        .is_none_or(|&(runner_up, _)| runner_up < explained);
    let expected_by_chance = trials as f64 * CHANCE_OF_CALL.powf(explained as f64);
    (is_alone && expected_by_chance <= 2.0 * CHANCE_OF_CALL).then_some(shift)
}

/// The numbers of the pages that hold the code of `image`, in order.
pub(crate) fn code_pages(image: &Image) -> Vec<u64> {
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
