//! The traces of caches that the search did not find.
//!
//! The child of a `fork` gives the stacks of its parent's other threads to new ones. That overwrites the
//! bins of their caches, and leaves only the blocks with the bins' stacks. And a later release of
//! jemalloc may lay out its bins in a way that is not known.

use super::tcache::{CacheSearch, Tcache};
use crate::format::elf_core::Thread;
use crate::heap::blocks::Block;

/// From 5.3 on, the word before the first stack of a cache is filled with this.
const PRECEDING_JUNK: u8 = 0x7a;
/// `DECAY_NTICKS_PER_UPDATE`, which is the period of each of a thread's tickers.
const TICKER_PERIOD: u32 = 1000;
/// How far static thread-local storage is searched on either side of a thread pointer.
const LOCAL_STORAGE_REACH: u64 = 16 << 10;
/// Every cache has more bins than this.
const FEWEST_BINS: u64 = 24;
/// A block is given up once this many more of its words contradict a cache than fit one.
const MAX_STRAY_SLOTS: u64 = 64;
/// No bin has more words.
const MAX_BIN_WORDS: u64 = 8;

impl CacheSearch<'_> {
    /// The blocks that seem to hold the stacks of a cache which is not among those that were `found`.
    /// Without its bins, nothing says which of the blocks that they point at are free.
    pub(super) fn stacks_without_bins(&self, found: &[Tcache]) -> Vec<Block> {
        let with_block = |cache| Some((cache, self.block_of(cache)?));
        let Some((model, model_block)) = found.iter().find_map(with_block) else {
            return Vec::new();
        };
        let mut blocks = Vec::from_iter(self.blocks.iter().filter(|block| {
            block.size == model_block.size
                && (self.starts_with_junk(*block) || self.is_filled_as(*block, model))
        }));
        blocks.retain(|block| found.iter().all(|cache| cache.stacks.start != block.start));
        blocks
    }

    /// The blocks that seem to be a thread's table of tickers, one for each arena. Before 5.3 each thread
    /// has one, to which only its local storage points.
    pub(super) fn ticker_tables(&self) -> impl Iterator<Item = Block> {
        self.blocks.iter().filter(|block| {
            let first: Option<[u32; 2]> = self.memory.record(block.start, ());
            first.is_some_and(|[left, period]| period == TICKER_PERIOD && left <= period)
        })
    }

    /// Whether there is a sign of any cache: bins in the local storage of one of `threads`, or a block
    /// that starts as the stacks of a cache do. Under `tcache:false` there is none.
    pub(super) fn sees_traces(&self, threads: &[Thread]) -> bool {
        let has_bins = |pointer: u64| {
            let storage = pointer.saturating_sub(LOCAL_STORAGE_REACH)
                ..pointer.saturating_add(LOCAL_STORAGE_REACH);
            self.memory
                .words(storage)
                .any(|(address, word)| self.may_be_first_bin(address, word))
        };
        threads
            .iter()
            .filter_map(|thread| thread.thread_pointer)
            .any(has_bins)
            || self.blocks.iter().any(|block| self.starts_with_junk(block))
    }

    fn block_of(&self, cache: &Tcache) -> Option<Block> {
        self.blocks.starting_at(cache.stacks.start)
    }

    /// Whether `block` starts at a page, with just one word of jemalloc's junk.
    fn starts_with_junk(&self, block: Block) -> bool {
        let page_size = self.layout.page_size();
        let junk = self
            .layout
            .width
            .wrap(u64::from_le_bytes([PRECEDING_JUNK; 8]));
        block.start.is_multiple_of(page_size)
            && block.size > page_size
            && self.memory.word(block.start) == Some(junk)
            && self.memory.nth_word(block.start, 1) != Some(junk)
    }

    /// Whether most of the pointers in `block` lead to blocks of the size that the stack in the same
    /// place of `model` is for. An old slot may point at memory that has another use by now.
    fn is_filled_as(&self, block: Block, model: &Tcache) -> bool {
        let (mut fitting, mut others) = (0, 0);
        let mut start = block.start;
        for &(class, end) in &model.stack_ends {
            let end = block.start + (end - model.stacks.start);
            for (_, pointer) in self.memory.words(start..end).filter(|&(_, word)| word != 0) {
                match self.blocks.starting_at(pointer) {
                    Some(target) if target.size == self.layout.class_size(class) => fitting += 1,
                    None if self.blocks.bounds().contains(&pointer) => {}
                    _ => others += 1,
                }
            }
            if others > fitting + MAX_STRAY_SLOTS {
                return false;
            }
            start = end;
        }
        fitting > others
    }

    /// Whether `pointer`, which is at `address`, is the first of many at equal distances that point ever
    /// further into one block, as those of the bins do into their stacks.
    fn may_be_first_bin(&self, address: u64, pointer: u64) -> bool {
        let Some(block) = self.blocks.containing(pointer) else {
            return false;
        };
        (2..=MAX_BIN_WORDS).any(|stride| {
            let pointers = (0..FEWEST_BINS).map(|bin| self.memory.nth_word(address, bin * stride));
            pointers
                .is_sorted_by(|one, next| one < next && next.is_some_and(|next| block.holds(next)))
        })
    }
}
