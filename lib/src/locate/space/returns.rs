//! Return addresses as evidence. Each must follow a call instruction, which in another build, or
//! under another shift, few of them do.

use super::Placed;
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::image::Image;
use crate::text::grouped;

const PAGE: u64 = 4096;
/// About how often an arbitrary address follows something that looks like a call.
const CHANCE: f64 = 1.0 / 16.0;

/// What a binary says of some return addresses. Where its code cannot be read it says nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub hits: usize,
    pub misses: usize,
}

impl Tally {
    pub(super) fn new(image: &Image, shift: Shift, returns: &[RuntimeAddress]) -> Self {
        let mut tally = Self::default();
        for &address in returns {
            let address = Placed::static_address(image, shift, address);
            match image.follows_call(address) {
                Some(true) => tally.hits += 1,
                Some(false) if !is_trampoline(image, address) => tally.misses += 1,
                _ => {}
            }
        }
        tally
    }

    /// An unwinder that follows frame pointers adds a stray address now and then.
    pub(super) fn contradicts(self) -> bool {
        self.misses > 0 && self.hits == 0 || self.misses > 1 && self.misses * 3 >= self.hits
    }

    pub(super) fn confirms(self) -> bool {
        self.hits > 0 && self.misses == 0
    }

    pub(super) fn describe(self) -> String {
        let (hits, all) = (self.hits as u64, (self.hits + self.misses) as u64);
        format!(
            "{} of {} return addresses follow a call",
            grouped(hits),
            grouped(all)
        )
    }
}

/// A signal handler, a coroutine and a goroutine return to the start of code that nothing called.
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
pub(super) fn inside<'a>(
    image: &Image,
    shift: Shift,
    returns: &'a [RuntimeAddress],
) -> &'a [RuntimeAddress] {
    let Some(code) = image.code_bounds() else {
        return &[];
    };
    let position = |end| {
        let end = Placed::runtime_address(image, shift, end);
        returns.partition_point(|&address| address <= end)
    };
    returns
        .get(position(code.start)..position(code.end))
        .unwrap_or_default()
}

/// Finds the shift by whole pages under which the most of `returns`, which are in order and may
/// be from several modules, follow calls in `image`. It must be the only one, and unlikely by chance.
pub(super) fn infer(image: &Image, returns: &[RuntimeAddress]) -> Option<Shift> {
    const MOST_ANCHORS: usize = 32;
    const MOST_CHECKED: usize = 64;
    let pages = || {
        image
            .code
            .iter()
            .flat_map(|code| code.start.0 / PAGE..code.end.0.div_ceil(PAGE))
    };
    let mut pages: Vec<u64> = pages()
        .take(image.bytes().len() / PAGE as usize + 64)
        .collect();
    pages.dedup();
    let anchors = returns
        .iter()
        .step_by(returns.len().div_ceil(MOST_ANCHORS).max(1));
    let trials = anchors.len() * pages.len();

    let mut fits: Vec<(usize, Shift)> = Vec::new();
    for &anchor in anchors {
        for page in &pages {
            let fixed = StaticAddress(page * PAGE + anchor.0 % PAGE);
            if image.follows_call(fixed) == Some(true) {
                let shift = Shift::between(anchor, fixed);
                let inside = inside(image, shift, returns);
                if Tally::new(image, shift, &inside[..inside.len().min(MOST_CHECKED)]).confirms() {
                    fits.push((inside.len(), shift));
                }
            }
        }
    }
    fits.sort_unstable();
    fits.dedup();
    let (support, shift) = fits.pop()?;
    let is_alone = fits.last().is_none_or(|&(next, _)| next < support);
    let accidents = trials as f64 * CHANCE.powf(support as f64);
    (is_alone && accidents <= 2.0 * CHANCE).then_some(shift)
}

impl Image {
    /// From the first byte of code to the last; for a listing, of its functions.
    pub(super) fn code_bounds(&self) -> Option<std::ops::Range<StaticAddress>> {
        match self.code.first().zip(self.code.last()) {
            Some((first, last)) => Some(first.start..last.end),
            None => Some(self.functions().first()?.range.start..self.functions().last()?.range.end),
        }
    }
}
