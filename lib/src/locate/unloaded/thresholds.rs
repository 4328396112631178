//! How much evidence proves that a library was at some addresses.

use crate::locate::evidence::{
    Bits, CallEvidence, SAFETY, SAFETY_AMONG_PROVED, SAFETY_IF_KNOWN, bits_of_tries,
};

/// Plugins of one project resemble each other, so each binary counts as this many tries.
const TRIES_PER_BINARY: usize = 4;
/// In a large binary a call's target says more than [`CallEvidence::bits`] allows it, so it takes
/// this many pages to count as another try.
const PAGES_PER_TRY: usize = 16;

/// The evidence that a stack needs for a library that the user has placed, if others had its
/// addresses too. Any library has calls that may lead anywhere, so one of those is not enough.
pub(super) const NEEDED_IF_STATED: Bits = CallEvidence::LeadsToCallee.bits();

/// The evidence that is needed to choose among `binaries` that have `pages` of code in all.
pub(super) fn needed_among(binaries: usize, pages: usize) -> Bits {
    SAFETY + bits_of_search(binaries, pages)
}

/// The evidence that is needed for the shift of a module whose binary is known by its name, if no
/// stack speaks against that shift.
pub(super) fn needed_if_known(pages: usize) -> Bits {
    SAFETY_IF_KNOWN + bits_of_search(1, pages)
}

/// The evidence that is needed to choose among `modules` that were at an address in turn, where
/// nothing shows that any other was.
pub(super) fn needed_among_proved(modules: usize) -> Bits {
    SAFETY_AMONG_PROVED + bits_of_search(modules, 0)
}

/// Whether `spare` evidence makes up for having chosen `chosen` stacks that fit out of `all`. Each
/// way to choose them is another try.
pub(super) fn outweighs_choice(spare: Bits, chosen: usize, all: usize) -> bool {
    let factors = (1..=chosen).map(|nth| (all - chosen + nth) as f64 / nth as f64);
    f64::from(spare) >= factors.map(f64::log2).sum()
}

/// The evidence that makes up for searching so many `binaries` and `pages` of code: the base-2 logarithm of
/// the tries that they count as, rounded up.
fn bits_of_search(binaries: usize, pages: usize) -> Bits {
    bits_of_tries(binaries * TRIES_PER_BINARY + pages / PAGES_PER_TRY)
}
