//! The frames of a stack that have no module, and how a binary at one shift accounts for them.

use foldhash::HashMap;

use super::callee::Callee;
use crate::address::{CodeAddress, RuntimeAddress, Shift};
use crate::locate::evidence::{Bits, CallEvidence, Evidence};

/// A frame that has no module. A stack is a list of these, innermost first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnknownFrame {
    pub code: CodeAddress,
    pub callee: Callee,
    /// Whether it is just a number in a log, which may be no frame. All of a stack are so, or none.
    pub is_mere_number: bool,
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
    /// The evidence of its calls together, as the base-2 logarithm of the odds against a chance fit.
    pub(super) fn bits(&self) -> Bits {
        self.calls.total().bits()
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
    /// Records `evidence` for `address`, unless stronger evidence is there already.
    pub(super) fn add(&mut self, address: RuntimeAddress, evidence: CallEvidence) {
        let best = self.0.entry(address).or_insert(evidence);
        *best = evidence.max(*best);
    }

    /// Merges in the calls of `other`, keeping the stronger evidence for each address.
    pub(super) fn add_all(&mut self, other: &Self) {
        for (&address, &evidence) in &other.0 {
            self.add(address, evidence);
        }
    }

    /// How many of the addresses gave each kind of evidence.
    pub(super) fn total(&self) -> Evidence {
        self.0.values().copied().collect()
    }
}
