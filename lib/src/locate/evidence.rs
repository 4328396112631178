//! What the code of a binary says about frames, and how much of that proves where it was.
//!
//! Each return address must follow a call instruction. In another build, or under another shift,
//! few do. Evidence is counted in bits: a fit of n bits comes about by chance once in 2ⁿ tries.

use crate::address::{AddressKind, CodeAddress, Shift, StaticAddress};
use crate::diagnostic::share_after_call;
use crate::image::Image;

pub(super) type Bits = i32;

/// A name is given only if a wrong binary would fit as well less than once in 2,048 stacks.
pub(super) const SAFETY: Bits = 11;
/// Takes the place of [`SAFETY`] for a binary that is known to be the module's, and so can be wrong
/// only by being another build.
pub(super) const SAFETY_IF_KNOWN: Bits = 3;
/// Takes the place of [`SAFETY`] where every frame at some addresses fits a library that is proved
/// to have been there. It is the evidence of one return address that follows any call.
pub(super) const SAFETY_AMONG_PROVED: Bits = CallEvidence::MayLeadToCallee.bits();
/// How far the best fit must be ahead of the next.
pub(super) const MARGIN: Bits = CallEvidence::LeadsToCallee.bits();

/// What the code before one address says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallEvidence {
    /// There should be a call, and there is none.
    Impossible,
    /// The call leads to another function than that of the next frame inward. An unwinder that
    /// follows frame pointers skips the frames that keep none, so this does not rule a binary out.
    LeadsElsewhere,
    /// The frame need not be at a call, or the code cannot be read.
    Unknown,
    /// The code does not show where the call leads, or the stack does not show where it should.
    MayLeadToCallee,
    LeadsToCallee,
}

/// How many distinct addresses gave each kind of [`CallEvidence`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub impossible: usize,
    leading_elsewhere: usize,
    perhaps_leading_to_callee: usize,
    pub leading_to_callee: usize,
}

impl CallEvidence {
    /// Whether a call of any target comes before a frame at `address`. With none the frame is impossible,
    /// unless it is at a trampoline, need not be at a call, or is in code that cannot be read.
    fn at(image: &Image, address: StaticAddress, kind: AddressKind) -> Self {
        let after_call = return_address(image, address.0, kind).map(StaticAddress);
        match after_call.and_then(|address| image.follows_call(address)) {
            Some(true) => Self::MayLeadToCallee,
            Some(false) if !is_at_trampoline(image, address, kind) => Self::Impossible,
            _ => Self::Unknown,
        }
    }

    /// How much likelier one such call makes a shift, as a power of two.
    pub(super) const fn bits(self) -> Bits {
        match self {
            Self::LeadsElsewhere => -4,
            Self::Impossible | Self::Unknown => 0,
            // At most one address in 16 follows a call.
            Self::MayLeadToCallee => 4,
            // Even if every function had the same call, they start at 256 places in a page.
            Self::LeadsToCallee => 8,
        }
    }
}

impl FromIterator<CallEvidence> for Evidence {
    /// Counts the calls of each kind, and ignores the unknown ones.
    fn from_iter<I: IntoIterator<Item = CallEvidence>>(calls: I) -> Self {
        let mut evidence = Self::default();
        for call in calls {
            match call {
                CallEvidence::Impossible => evidence.impossible += 1,
                CallEvidence::LeadsElsewhere => evidence.leading_elsewhere += 1,
                CallEvidence::Unknown => {}
                CallEvidence::MayLeadToCallee => evidence.perhaps_leading_to_callee += 1,
                CallEvidence::LeadsToCallee => evidence.leading_to_callee += 1,
            }
        }
        evidence
    }
}

impl Evidence {
    /// Looks for the call of each of `frames`, with `image` moved by `shift`.
    pub(super) fn of<'a>(
        image: &Image,
        shift: Shift,
        frames: impl IntoIterator<Item = &'a CodeAddress>,
    ) -> Self {
        let judge = |code: &CodeAddress| {
            CallEvidence::at(image, image.to_static(code.address, shift), code.kind)
        };
        frames.into_iter().map(judge).collect()
    }

    /// How many of the addresses follow a call.
    pub(super) fn calls(self) -> usize {
        self.leading_elsewhere + self.perhaps_leading_to_callee + self.leading_to_callee
    }

    /// How many of the addresses should follow a call, and could be checked.
    pub(super) fn checked(self) -> usize {
        self.calls() + self.impossible
    }

    /// The evidence of all the calls together.
    pub(super) fn bits(self) -> Bits {
        let counts = [
            (self.leading_elsewhere, CallEvidence::LeadsElsewhere),
            (
                self.perhaps_leading_to_callee,
                CallEvidence::MayLeadToCallee,
            ),
            (self.leading_to_callee, CallEvidence::LeadsToCallee),
        ];
        let bits = counts.map(|(count, call)| count as Bits * call.bits());
        bits.iter().sum()
    }

    /// Whether too many addresses follow no call. An unwinder that follows frame pointers adds a
    /// stray address now and then, so either all must be stray, or two or more that make up at
    /// least a quarter of those checked.
    pub(super) fn contradicts(self) -> bool {
        self.impossible > 0 && self.calls() == 0
            || self.impossible > 1 && self.impossible * 4 >= self.checked()
    }

    /// Whether some address could be checked, and all that could follow a call.
    pub(super) fn confirms(self) -> bool {
        self.calls() > 0 && self.impossible == 0
    }

    /// The evidence as a clause of a sentence.
    pub(super) fn describe(self) -> String {
        share_after_call(self.calls(), self.checked())
    }
}

/// The evidence that makes up for having had so many `tries` to find a fit: their base-2 logarithm,
/// rounded up.
pub(super) fn bits_of_tries(tries: usize) -> Bits {
    tries.next_power_of_two().ilog2().cast_signed()
}

/// The return address that `address` stands for, if it surely stands for one. It is runtime or
/// static as `address` is, since a module moves by whole pages.
pub(super) fn return_address(image: &Image, address: u64, kind: AddressKind) -> Option<u64> {
    match kind {
        AddressKind::Return => Some(address),
        AddressKind::InCall => Some(image.end_of_call_at(address)),
        AddressKind::Instruction | AddressKind::ReturnOrInstruction => None,
    }
}

/// An address inside the instruction that the frame at `address` was running: the byte before a return
/// address, and otherwise `address` itself. An unsure one counts as a return address unless it follows no
/// call.
pub(super) fn instruction(
    image: &Image,
    address: StaticAddress,
    kind: AddressKind,
) -> StaticAddress {
    let is_return = match kind {
        AddressKind::Return => true,
        AddressKind::ReturnOrInstruction => image.follows_call(address) != Some(false),
        AddressKind::Instruction | AddressKind::InCall => false,
    };
    StaticAddress(address.0.saturating_sub(is_return.into()))
}

/// Whether a frame that is making a call follows none at `address` or, for any other frame, whether
/// `address` is outside the code of `image`.
pub(super) fn is_out_of_place(image: &Image, address: StaticAddress, kind: AddressKind) -> bool {
    match return_address(image, address.0, kind) {
        Some(after_call) => image.follows_call(StaticAddress(after_call)) == Some(false),
        None => !image.is_listing() && image.code_at(address).is_none(),
    }
}

/// Whether a frame returns to the start of a function, or one byte into it, with no call before
/// that. A signal handler, a coroutine and a goroutine return to such code, which nothing called.
pub(super) fn is_at_trampoline(image: &Image, address: StaticAddress, kind: AddressKind) -> bool {
    let address = StaticAddress(return_address(image, address.0, kind).unwrap_or(address.0));
    if kind == AddressKind::Instruction || image.follows_call(address) != Some(false) {
        return false;
    }
    let starts_here = |start: StaticAddress| address.0.wrapping_sub(start.0) <= 1;
    let function = image.function_at(address);
    if function.is_some_and(|function| starts_here(function.range.start)) {
        return true;
    }
    let unwound = image.unwind_ranges();
    let before = &unwound[..unwound.partition_point(|range| range.start <= address)];
    before.last().is_some_and(|range| starts_here(range.start))
}
