//! The base blocks, which are the memory that jemalloc keeps its own records in.

use std::ops::Range;

use binrw::BinRead;
use rayon::prelude::*;

use crate::address::Width;
use crate::format::word;
use crate::process::{MIN_PAGE_SIZE, Memory, Ranges};

/// jemalloc aligns its records to this.
pub(super) const CACHE_LINE: u64 = 64;
/// A `base_t` starts with the extent hooks, in this many words.
const HOOK_WORDS: u64 = 4;

/// `base_block_t`, which starts a page. Its extent describes the room that is left in the block.
#[derive(BinRead)]
#[br(import(address: u64, width: Width))]
pub(super) struct BaseBlock {
    #[br(calc = address)]
    address: u64,
    #[br(parse_with = word::read, args(width))]
    size: u64,
    #[br(parse_with = word::read, args(width))]
    older_block: u64,
    #[br(pad_before = size_of::<u64>(), parse_with = word::read, args(width))]
    room_start: u64,
    #[br(parse_with = word::read, args(width))]
    room_size: u64,
}

impl BaseBlock {
    /// The base block that starts in the page of `address`, if the words there look like its
    /// header: a size in whole pages, and spare room that ends where the block does.
    pub(super) fn in_page_of(memory: &Memory, address: u64) -> Option<Self> {
        let start = address / MIN_PAGE_SIZE * MIN_PAGE_SIZE;
        let size = memory.word(start)?;
        if size == 0 || !size.is_multiple_of(MIN_PAGE_SIZE) {
            return None;
        }
        let block: Self = memory.record(start, (start, memory.width()))?;
        let end = start.checked_add(block.size)?;
        let is_block = block.room_start > start
            && block.room_start.checked_add(block.room_size) == Some(end)
            && memory.segment_at(end - 1).is_some();
        is_block.then_some(block)
    }

    /// Finds every base block in `ranges`, in the order of their addresses.
    pub(super) fn search(memory: &Memory, ranges: &Ranges) -> Vec<Self> {
        let written = Vec::from_iter(ranges.iter().flat_map(|range| memory.written.inside(range)));
        let pages = written
            .into_par_iter()
            .flat_map(|range| range.start.div_ceil(MIN_PAGE_SIZE)..range.end / MIN_PAGE_SIZE);
        pages
            .filter_map(|page| Self::in_page_of(memory, page * MIN_PAGE_SIZE))
            .collect()
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    /// The bytes that have been given to records.
    pub(super) fn used_size(&self) -> u64 {
        self.room_start - self.address
    }

    /// Where an arena points at its extent hooks, which the program may have allocated. That is in
    /// the `base_t` that follows the header of the arena's first block. Any later block gives
    /// `None`.
    pub(super) fn hooks(&self, memory: &Memory) -> Option<Range<u64>> {
        if self.older_block != 0 {
            return None;
        }
        // The header's size depends on the page size, but it ends in an empty bitmap.
        let after_fields = self.address + 2 * CACHE_LINE;
        let mut words = memory.words(after_fields..self.address + MIN_PAGE_SIZE);
        let (first_used, _) = words.find(|&(_, word)| word != 0)?;
        let base = first_used / CACHE_LINE * CACHE_LINE;
        Some(base..base + HOOK_WORDS * memory.word_size())
    }
}
