//! The frames of a stack that have no module, and how a binary at one shift accounts for them.

use foldhash::HashMap;

use super::callee::Callee;
use super::evidence::{Bits, CallEvidence};
use crate::address::{RuntimeAddress, Shift};
use crate::locate::code_address::CodeAddress;

/// A frame that has no module. A stack is a list of these, innermost first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnknownFrame {
    pub code: CodeAddress,
    pub callee: Callee,
}

/// The frames at `depths` in a stack, which are in order. `code_at` gives the address of the frame
/// at a depth. `callee_of` gives what it had called, unless that is another of these frames.
pub(crate) fn unknown_frames(
    depths: &[usize],
    code_at: impl Fn(usize) -> Option<CodeAddress>,
    callee_of: impl Fn(usize) -> Callee,
) -> Vec<UnknownFrame> {
    let (mut frames, mut previous_depth) = (Vec::new(), None);
    for &depth in depths {
        let callee = match previous_depth.replace(depth) {
            Some(previous) if previous + 1 == depth => Callee::PreviousFrame,
            _ => callee_of(depth),
        };
        frames.extend(code_at(depth).map(|code| UnknownFrame { code, callee }));
    }
    frames
}

/// The guess that one binary was loaded with one shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Hypothesis {
    /// The binary's position among the candidates.
    pub candidate: usize,
    pub shift: Shift,
}

/// The frames of one stack that a hypothesis accounts for. None of the others contradicts it.
#[derive(Clone, Debug)]
pub(super) struct Fit {
    pub hypothesis: Hypothesis,
    /// The frames' positions in the stack, in order.
    pub positions: Vec<usize>,
    pub calls: CallTally,
}

impl Fit {
    pub(super) fn bits(&self) -> Bits {
        self.calls.bits()
    }

    /// Whether the two fits claim the same frame.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let mut positions = self.positions.iter();
        positions.any(|position| other.positions.binary_search(position).is_ok())
    }
}

/// What the calls before some addresses say. An address counts once, however often it recurs.
#[derive(Clone, Debug, Default)]
pub(super) struct CallTally(HashMap<RuntimeAddress, CallEvidence>);

impl CallTally {
    pub(super) fn add(&mut self, address: RuntimeAddress, evidence: CallEvidence) {
        let best = self.0.entry(address).or_insert(evidence);
        *best = evidence.max(*best);
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        for (&address, &evidence) in &other.0 {
            self.add(address, evidence);
        }
    }

    pub(super) fn bits(&self) -> Bits {
        self.0.values().map(|evidence| evidence.bits()).sum()
    }

    pub(super) fn return_addresses(&self) -> usize {
        self.0.len() - self.count(CallEvidence::NoCall)
    }

    pub(super) fn count(&self, wanted: CallEvidence) -> usize {
        self.0
            .values()
            .filter(|&&evidence| evidence == wanted)
            .count()
    }
}
