//! What the walker of any allocator hands to the scan.

use std::ops::Range;

use super::blocks::{Block, BlockIndex, RunBuilder, check_block_count};
use super::hook::NotedStacks;
use super::statistics::{Pool, Problem, Tally};
use crate::address::{RuntimeAddress, Width};
use crate::diagnostic::LeakWarning;
use crate::process::{Memory, Ranges};
use crate::{Result, Warning};

/// Further problems are counted and not described.
pub(super) const MAX_PROBLEMS: usize = 1000;

/// The blocks of every allocator start at multiples of this.
const LEAST_ALIGNMENT: u64 = 8;

/// Returns the most by which a block can be larger than the request for it.
pub(super) type PaddingRule = fn(Block, Width) -> u64;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub blocks: BlockIndex,
    /// The allocator's memory: its blocks, live or free, and its records.
    pub owned: Vec<Range<RuntimeAddress>>,
    /// Allocator memory that must still be scanned for pointers.
    pub roots: Vec<Range<RuntimeAddress>>,
    /// Allocator memory that could not be divided into blocks.
    pub unwalked: Vec<Range<RuntimeAddress>>,
    /// Runs of free pages that no live block pins, and that the allocator's own call would return.
    pub idle: Vec<Range<RuntimeAddress>>,
    /// Addresses in blocks that must not be called lost: they may be free, or known only to the
    /// allocator.
    pub doubtful: Vec<RuntimeAddress>,
    /// Whether records are missing without which no block can be called lost.
    pub lacks_metadata: bool,
    /// Whether the allocator counts blocks that were not found. Their memory is a root.
    pub lacks_blocks: bool,
    /// Whether the allocation stacks are those of jemalloc's profiler.
    pub has_jemalloc_stacks: bool,
    /// The stacks that the heap hook has noted, which take the place of the allocator's.
    pub noted: Option<NotedStacks>,
    /// The heap hook's own memory, which is neither a root nor a part of the heap.
    pub hook_memory: Ranges,
    /// Whether some of the heap, or a part of a list, is not in the core and so may be damaged.
    pub(super) is_partly_unchecked: bool,
    /// The allocation stack of each block that has one, in the order of the blocks' addresses.
    pub(super) stacks: Vec<(RuntimeAddress, RecordedStack)>,
    /// The memory of each allocator that rounds sizes up, and its rule.
    pub(super) padding_rules: Vec<(Ranges, PaddingRule)>,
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
    /// Counts damage to the block or the record at `address`. Only the first 1,000 problems keep
    /// their address and `message`.
    pub(super) fn add_problem(&mut self, address: RuntimeAddress, message: impl Into<String>) {
        self.problem_count += 1;
        if self.problems.len() < MAX_PROBLEMS {
            let message = message.into();
            self.problems.push(Problem { address, message });
        }
    }

    pub(super) fn warn(&mut self, facts: LeakWarning) {
        self.warnings.push(Warning::new(facts));
    }

    /// Adds `range` to the allocator's memory. Ranges that come in order and touch become one.
    pub(super) fn own(&mut self, range: Range<u64>) {
        match self.owned.last_mut() {
            Some(last) if last.end.0 == range.start => last.end.0 = range.end,
            _ => self.owned.push(runtime_range(range)),
        }
    }

    /// Merges the findings of several `heaps` in one process, and stops at the first error or when
    /// they have too many blocks. Returns `None` if there are no heaps.
    pub(super) fn merge_all(heaps: impl Iterator<Item = Result<Self>>) -> Result<Option<Self>> {
        let mut merged: Option<Self> = None;
        for findings in heaps {
            let findings = findings?;
            let earlier_blocks = merged.as_ref().map_or(0, |merged| merged.blocks.len());
            check_block_count(earlier_blocks as u64 + findings.blocks.len() as u64)?;
            merged = Some(match merged {
                Some(merged) => merged.merged_with(findings),
                None => findings,
            });
        }
        Ok(merged)
    }

    /// Adds the findings of another allocator in the same process. A block that overlaps an earlier
    /// one counts as unwalked memory instead, and only the first 1,000 problems stay described.
    fn merged_with(mut self, other: Self) -> Self {
        self.blocks = self.blocks_with(&other.blocks);
        self.owned.extend(other.owned);
        self.roots.extend(other.roots);
        self.unwalked.extend(other.unwalked);
        self.idle.extend(other.idle);
        self.doubtful.extend(other.doubtful);
        self.lacks_metadata |= other.lacks_metadata;
        self.lacks_blocks |= other.lacks_blocks;
        self.has_jemalloc_stacks |= other.has_jemalloc_stacks;
        self.is_partly_unchecked |= other.is_partly_unchecked;
        self.stacks.extend(other.stacks);
        self.stacks.sort_by_key(|&(start, _)| start);
        self.padding_rules.extend(other.padding_rules);
        self.pools.extend(other.pools);
        self.problems.extend(other.problems);
        self.problems.truncate(MAX_PROBLEMS);
        self.problem_count += other.problem_count;
        self.warnings.extend(other.warnings);
        self
    }

    /// One index of the blocks here and `others`. A block that overlaps an earlier one is left
    /// out, and its memory counts as unwalked.
    fn blocks_with(&mut self, others: &BlockIndex) -> BlockIndex {
        let mut runs = RunBuilder::new(LEAST_ALIGNMENT);
        let (mut own, mut others) = (self.blocks.iter().peekable(), others.iter().peekable());
        loop {
            let limit = others.peek().map_or(u64::MAX, |block| block.start);
            let Some(block) = own
                .next_if(|block| block.start <= limit)
                .or_else(|| others.next())
            else {
                return BlockIndex::new(runs.finish());
            };
            if block.start < runs.end().0 {
                self.unwalked.push(runtime_range(block.range()));
            } else {
                runs.push(RuntimeAddress(block.start), block.size);
            }
        }
    }

    /// The number and the size of the live blocks.
    pub(crate) fn used(&self) -> Tally {
        let of_pools = || self.pools.iter().map(|pool| pool.used).sum();
        self.noted
            .as_ref()
            .map_or_else(of_pools, |noted| noted.used)
    }

    /// The most by which `block` can be larger than the request for it. It is 0 where the allocator
    /// has no rounding rule.
    pub(crate) fn max_padding(&self, block: Block, width: Width) -> u64 {
        let mut rules = self.padding_rules.iter();
        let found = rules.find(|(memory, _)| memory.contains(block.start));
        found.map_or(0, |(_, rule)| rule(block, width))
    }

    /// All memory that is the allocators': their blocks, live or free, and their records.
    pub(crate) fn owned_memory(&self) -> Ranges {
        to_ranges(&self.owned)
    }

    /// The part of the allocators' memory that is no block, and must still be scanned for pointers.
    pub(crate) fn root_memory(&self) -> Ranges {
        to_ranges(&self.roots)
    }

    /// The part of the heap that could not be divided into blocks.
    pub(crate) fn unwalked_memory(&self) -> Ranges {
        to_ranges(&self.unwalked)
    }

    /// The runs of free pages that no live block pins.
    pub(crate) fn idle_memory(&self) -> Ranges {
        to_ranges(&self.idle)
    }

    /// The blocks that may in truth be free or the allocator's own, and so are at worst possible
    /// leaks.
    pub(crate) fn doubtful_blocks(&self) -> impl Iterator<Item = Block> {
        self.doubtful
            .iter()
            .filter_map(|address| self.blocks.containing(address.0))
    }

    /// Whether the allocator has recorded where any block was allocated.
    pub(crate) fn has_stacks(&self) -> bool {
        !self.stacks.is_empty() || self.noted.is_some()
    }

    /// The return addresses that led to `block`, innermost first, as the process's words. It is
    /// empty if the allocator recorded no stack.
    pub(crate) fn stack_of<'m>(&'m self, block: Block, memory: &'m Memory) -> &'m [u8] {
        if let Some(noted) = &self.noted {
            return noted.of(block);
        }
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

/// The alignment of blocks that start at multiples of `steps`: 16 bytes if every step is a multiple
/// of that, which halves the size of their index, and otherwise 8.
pub(super) fn common_alignment(mut steps: impl Iterator<Item = u64>) -> u64 {
    if steps.all(|step| step.is_multiple_of(2 * LEAST_ALIGNMENT)) {
        2 * LEAST_ALIGNMENT
    } else {
        LEAST_ALIGNMENT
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
