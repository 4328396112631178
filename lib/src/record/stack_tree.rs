//! The distinct stacks of a program, as a tree in which they share their outer frames.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::address::RuntimeAddress;

/// One frame of a recorded stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Frame {
    /// An address inside an instruction, as the profile has it.
    Code(RuntimeAddress),
    /// The outer frames of a stack that could not be unwound to its end.
    UnknownCallers,
    /// Processor time for which no sample stands.
    NotSampled,
    /// Time without a processor, for which no sample stands.
    Waiting,
}

/// A stack in a [`StackTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StackId(u32);

/// Each entry is a stack: that of the caller, if there is one, and the innermost frame.
#[derive(Default)]
pub(super) struct StackTree(IndexSet<(Option<StackId>, Frame), RandomState>);

impl StackTree {
    /// The stack that has `frame` inside of `callers`.
    pub(super) fn push(&mut self, callers: Option<StackId>, frame: Frame) -> StackId {
        StackId(self.0.insert_full((callers, frame)).0 as u32)
    }

    /// The frames of `stack`, innermost first.
    pub(super) fn frames(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        let entry = |id: StackId| self.0[id.0 as usize];
        let entries = std::iter::successors(Some(entry(stack)), move |it| it.0.map(entry));
        entries.map(|(_, frame)| frame)
    }
}
