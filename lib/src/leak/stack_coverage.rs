//! What to say when lost blocks have no allocation stack.

use super::groups::Group;
use super::verdict::Verdict;
use crate::Warning;
use crate::heap::{Heap, Tally};
use crate::text::{counted, grouped};

/// How many of the lost blocks have an allocation stack.
pub(super) struct StackCoverage<'a> {
    heap: &'a Heap<'a>,
    lost: Tally,
    with_stack: Tally,
}

impl<'a> StackCoverage<'a> {
    pub(super) fn of(groups: &[Group], heap: &'a Heap<'a>) -> Self {
        let lost = groups
            .iter()
            .filter(|group| group.verdict >= Verdict::Indirect);
        let with_stack = lost.clone().filter(|group| !group.stack.is_empty());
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
        let settings = self.heap.walker.stack_settings;
        let advice = format!("for a stack of every block, run the program with {settings}");
        let lost_blocks = counted(self.lost.blocks, "lost block");
        let message = if self.with_stack.blocks == 0 {
            format!(
                "only a sample of the blocks has stacks, and that misses the {lost_blocks}; {advice}"
            )
        } else {
            format!(
                "there are stacks for only {} of the {lost_blocks} ({} of {}), so a group with a stack is a sample of \
                 what its line lost, and the rest is grouped by type or size; {advice}",
                grouped(self.with_stack.blocks),
                grouped(self.with_stack.bytes),
                counted(self.lost.bytes, "byte"),
            )
        };
        Some(Warning::new("some-stacks", message).about(self.heap.process.name()))
    }

    /// Says how to get allocation stacks, if blocks are lost and the process has none.
    pub(super) fn advice(&self) -> Option<String> {
        let settings = self.heap.walker.stack_settings;
        (self.lost.blocks > 0 && !self.heap.findings.has_stacks()).then(|| {
            format!(
                "To see which lines allocated the lost blocks, run the program with {settings}."
            )
        })
    }
}
