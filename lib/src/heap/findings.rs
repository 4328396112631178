//! What the walker of any allocator hands to the scan.

use std::ops::Range;

use super::blocks::{Block, BlockIndex};
use super::statistics::{Pool, Problem};
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::process::{Memory, Ranges};

/// Further problems are counted and not described.
pub(super) const MAX_PROBLEMS: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub blocks: BlockIndex,
    /// The allocator's memory: its blocks, live or free, and its records.
    pub owned: Vec<Range<RuntimeAddress>>,
    /// Allocator memory that must still be scanned for pointers.
    pub roots: Vec<Range<RuntimeAddress>>,
    /// Allocator memory that could not be divided into blocks.
    pub unwalked: Vec<Range<RuntimeAddress>>,
    /// Addresses in blocks that must not be called lost: they may be free, or known only to the
    /// allocator.
    pub doubtful: Vec<RuntimeAddress>,
    /// Whether records are missing without which no block can be called lost.
    pub lacks_metadata: bool,
    /// Whether a free list leads into memory that is not in the core.
    pub(super) has_unchecked_lists: bool,
    /// The allocation stack of each block that has one, in the order of the blocks' addresses.
    pub(super) stacks: Vec<(RuntimeAddress, RecordedStack)>,
    /// The path of the module that the allocator is in, if that shows in the allocation stacks.
    pub allocator_module: Option<String>,
    pub(super) pools: Vec<Pool>,
    pub(super) problems: Vec<Problem>,
    pub(super) problem_count: u64,
    pub(super) warnings: Vec<Warning>,
}

/// Where the allocator keeps the return addresses of an allocation stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordedStack {
    pub frames: RuntimeAddress,
    pub depth: u32,
}

impl Findings {
    /// Records damage to the block or the record at `address`.
    pub(super) fn add_problem(&mut self, address: RuntimeAddress, message: impl Into<String>) {
        self.problem_count += 1;
        if self.problems.len() < MAX_PROBLEMS {
            let message = message.into();
            self.problems.push(Problem { address, message });
        }
    }

    pub(super) fn warn(&mut self, code: &'static str, message: impl Into<String>) {
        self.warnings.push(Warning::new(code, message));
    }

    pub(crate) fn owned_memory(&self) -> Ranges {
        to_ranges(&self.owned)
    }

    pub(crate) fn root_memory(&self) -> Ranges {
        to_ranges(&self.roots)
    }

    pub(crate) fn unwalked_memory(&self) -> Ranges {
        to_ranges(&self.unwalked)
    }

    pub(crate) fn doubtful_blocks(&self) -> impl Iterator<Item = Block> {
        self.doubtful
            .iter()
            .filter_map(|address| self.blocks.containing(address.0))
    }

    pub(crate) fn has_stacks(&self) -> bool {
        !self.stacks.is_empty()
    }

    /// The return addresses that led to `block`, innermost first, as the process's words.
    pub(crate) fn stack_of<'m>(&self, block: Block, memory: &'m Memory) -> &'m [u8] {
        let found = self
            .stacks
            .binary_search_by_key(&block.start, |(start, _)| start.0);
        let Ok(index) = found else {
            return &[];
        };
        let (_, RecordedStack { frames, depth }) = self.stacks[index];
        memory.bytes_at(frames.0, u64::from(depth) * memory.word_size())
    }
}

/// Takes two words that were read from a process for the bounds of some of its memory.
pub(super) fn runtime_range(range: Range<u64>) -> Range<RuntimeAddress> {
    RuntimeAddress(range.start)..RuntimeAddress(range.end)
}

fn to_ranges(ranges: &[Range<RuntimeAddress>]) -> Ranges {
    ranges
        .iter()
        .map(|range| range.start.0..range.end.0)
        .collect()
}
