//! The state of a walk over libumem's caches and arenas.

use std::ops::Range;

use rayon::prelude::*;

use super::layout::UmemLayout;
use super::records::{BUFFER_ALIGNMENT, Cache};
use super::tags::{BufferUse, read_malloc_tag};
use crate::address::RuntimeAddress;
use crate::heap::blocks::{BlockIndex, RunBuilder};
use crate::heap::findings::{Findings, RecordedStack};
use crate::heap::walker::Checks;
use crate::process::Memory;

pub(super) struct UmemWalk<'a> {
    pub memory: &'a Memory,
    pub layout: UmemLayout,
    pub checks: Checks,
    pub findings: Findings,
    /// The number of steps that are left. Only lists that share their members can use them up.
    budget: u64,
    blocks: Vec<Range<u64>>,
}

impl<'a> UmemWalk<'a> {
    /// Starts a walk with room for the buffers of `caches`, and a budget that ends it in a damaged heap.
    pub(super) fn new(
        memory: &'a Memory,
        layout: UmemLayout,
        checks: Checks,
        caches: &[&Cache],
    ) -> Self {
        let stated = caches
            .iter()
            .fold(0u64, |sum, cache| sum.saturating_add(cache.buffers));
        let room = memory.written.size() / size_of::<Range<u64>>() as u64;
        Self {
            memory,
            layout,
            checks,
            findings: Findings::default(),
            // No structure is smaller than a word, and none is met more than a few times.
            budget: memory.present.size(),
            blocks: Vec::with_capacity(stated.min(room) as usize),
        }
    }

    /// Takes `steps` from the budget. Returns false once that is used up.
    pub(super) fn spend(&mut self, steps: u64) -> bool {
        self.budget = self.budget.saturating_sub(steps);
        self.budget > 0
    }

    /// Records damage at `address` that hides blocks, and with them their pointers. It marks the
    /// findings as lacking metadata, so that no block is called lost.
    pub(super) fn note_hidden_blocks(&mut self, address: u64, message: impl Into<String>) {
        self.findings.add_problem(RuntimeAddress(address), message);
        self.findings.lacks_metadata = true;
    }

    /// Records that the record at `address` links to `target`, where no good record is, so that
    /// metadata is lacking. That is damage too, unless the core lacks `target`. Returns whether it
    /// is damage.
    pub(super) fn note_broken_list(
        &mut self,
        address: u64,
        target: u64,
        message: impl Into<String>,
    ) -> bool {
        // A record is lost even if only its end is cut off.
        let ends = [target, target.saturating_add(self.layout.cache_cpu)];
        if ends
            .into_iter()
            .any(|address| self.memory.is_missing(address))
        {
            self.findings.lacks_metadata = true;
            return false;
        }
        self.note_hidden_blocks(address, message);
        true
    }

    /// Adds the block in a live buffer with its `stack`, and returns its addresses. If `malloc` has
    /// tagged the buffer, the block is only the requested bytes, as the rest may hold old links.
    /// One that is tagged as freed is doubtful.
    pub(super) fn add_block(
        &mut self,
        buffer: Range<u64>,
        may_have_tag: bool,
        stack: Option<RecordedStack>,
    ) -> Range<u64> {
        let mut block = buffer.clone();
        if may_have_tag {
            match read_malloc_tag(self.memory, &buffer) {
                BufferUse::Malloc(requested) => block = requested,
                BufferUse::Freed => self.findings.doubtful.push(RuntimeAddress(buffer.start)),
                BufferUse::Untagged => {}
            }
        }
        if let Some(stack) = stack {
            self.findings
                .stacks
                .push((RuntimeAddress(block.start), stack));
        }
        self.blocks.push(block.clone());
        block
    }

    /// Sorts the blocks and returns the findings. A block that overlaps the one before it is left
    /// out, and noted as damage.
    pub(super) fn finish(mut self) -> Findings {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.par_sort_unstable_by_key(|block| (block.start, block.end));
        self.findings
            .stacks
            .par_sort_unstable_by_key(|&(block, _)| block);
        let mut runs = RunBuilder::new(BUFFER_ALIGNMENT);
        for block in blocks {
            if block.start < runs.end().0 {
                self.note_hidden_blocks(block.start, "two buffers overlap here");
            } else {
                runs.push(RuntimeAddress(block.start), block.end - block.start);
            }
        }
        self.findings.blocks = BlockIndex::new(runs.finish());
        self.findings
    }
}
