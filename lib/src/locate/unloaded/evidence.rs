//! How much a frame that fits a binary says, and how much is needed.
//!
//! Evidence is counted in bits: a fit of n bits comes about by chance once in 2ⁿ tries.

pub(super) type Bits = i32;

/// A name is given only if a wrong binary would fit as well less than once in 2,048 stacks.
const SAFETY: Bits = 11;
/// Takes the place of [`SAFETY`] for a binary that has the name of the module, and so can be wrong
/// only by being another build.
const SAFETY_WITH_NAME: Bits = 3;
/// Takes the place of [`SAFETY`] where every frame at some addresses fits a library that is proved
/// to have been there. It is the evidence of one return address that follows any call.
const SAFETY_AMONG_PROVED: Bits = CallEvidence::MayLeadToCallee.bits();
/// Plugins of one project resemble each other, so each binary counts as this many tries.
const TRIES_PER_BINARY: usize = 4;
/// In a large binary a call's target says more than [`CallEvidence::bits`] allows it, so it takes
/// this many pages to count as another try.
const PAGES_PER_TRY: usize = 16;

/// How far the best fit must be ahead of the next.
pub(super) const MARGIN: Bits = CallEvidence::LeadsToCallee.bits();

/// The evidence that a stack needs for a library that the user has placed, if others had its
/// addresses too. Any library has calls that may lead anywhere, so one of those is not enough.
pub(super) const NEEDED_IF_STATED: Bits = CallEvidence::LeadsToCallee.bits();

/// What the call before a return address says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallEvidence {
    /// It leads to another function than that of the next frame inward. An unwinder that follows
    /// frame pointers skips the frames that keep none, so this does not rule a binary out.
    LeadsElsewhere,
    /// The frame is not at a return address.
    NoCall,
    /// The code does not show where it leads, or the stack does not show where it should.
    MayLeadToCallee,
    LeadsToCallee,
}

impl CallEvidence {
    pub(super) const fn bits(self) -> Bits {
        match self {
            Self::LeadsElsewhere => -4,
            Self::NoCall => 0,
            // At most one address in 16 follows a call.
            Self::MayLeadToCallee => 4,
            // Even if every function had the same call, they start at 256 places in a page.
            Self::LeadsToCallee => 8,
        }
    }
}

/// The evidence that is needed to choose among `binaries` that have `pages` of code in all.
pub(super) fn needed_among(binaries: usize, pages: usize) -> Bits {
    SAFETY + bits_of_tries(binaries, pages)
}

/// The evidence that is needed to find the shift of a module whose binary is known by its name.
pub(super) fn needed_with_name(pages: usize) -> Bits {
    SAFETY_WITH_NAME + bits_of_tries(1, pages)
}

/// The evidence that is needed to choose among `modules` that were at an address in turn, where
/// nothing shows that any other was.
pub(super) fn needed_among_proved(modules: usize) -> Bits {
    SAFETY_AMONG_PROVED + bits_of_tries(modules, 0)
}

/// Whether `spare` evidence makes up for having chosen `chosen` stacks that fit out of `all`. Each
/// way to choose them is another try.
pub(super) fn outweighs_choice(spare: Bits, chosen: usize, all: usize) -> bool {
    let factors = (1..=chosen).map(|nth| (all - chosen + nth) as f64 / nth as f64);
    f64::from(spare) >= factors.map(f64::log2).sum()
}

fn bits_of_tries(binaries: usize, pages: usize) -> Bits {
    let tries = binaries * TRIES_PER_BINARY + pages / PAGES_PER_TRY;
    tries.next_power_of_two().ilog2().cast_signed()
}
