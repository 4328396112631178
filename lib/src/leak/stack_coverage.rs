//! What to say when lost blocks have no allocation stack.

use super::group::Group;
use super::verdict::Verdict;
use crate::Warning;
use crate::diagnostic::LeakWarning;
use crate::heap::{Heap, Tally};

/// How many of the lost blocks have an allocation stack.
pub(super) struct StackCoverage<'a> {
    heap: &'a Heap<'a>,
    lost: Tally,
    with_stack: Tally,
}

impl<'a> StackCoverage<'a> {
    /// Counts the lost blocks among `groups`, and those of them that have a stack.
    pub(super) fn of(groups: &[Group], heap: &'a Heap<'a>) -> Self {
        let lost = groups
            .iter()
            .filter(|group| group.verdict >= Verdict::Indirect);
        let with_stack = lost
            .clone()
            .filter(|group| !group.stack.frames().is_empty());
        Self {
            heap,
            lost: lost.map(|group| group.tally).sum(),
            with_stack: with_stack.map(|group| group.tally).sum(),
        }
    }

    /// Warns if the allocator records stacks, but has none for some of the lost blocks.
    pub(super) fn partial_warning(&self) -> Option<Warning> {
        if !self.heap.findings.has_stacks() || self.with_stack == self.lost {
            return None;
        }
        let facts = LeakWarning::SomeStacks {
            blocks: self.with_stack.blocks,
            bytes: self.with_stack.bytes,
            lost_blocks: self.lost.blocks,
            lost_bytes: self.lost.bytes,
            settings: self.heap.stack_settings(),
        };
        Some(Warning::new(facts).about(self.heap.process.name()))
    }

    /// Says how to get allocation stacks, if blocks are lost and the process has none.
    pub(super) fn advice(&self) -> Option<String> {
        let settings = self.heap.stack_settings();
        (self.lost.blocks > 0 && !self.heap.findings.has_stacks()).then(|| {
            format!(
                "To see which lines allocated the lost blocks, run the program with {settings}."
            )
        })
    }
}
