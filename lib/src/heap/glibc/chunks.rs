//! Reading the chunks of one segment of a heap, each of which gives the way to the next.

use std::ops::Range;

use super::layout::{IS_MMAPPED, MallocLayout, NON_MAIN_ARENA, PREV_INUSE, SIZE_FLAGS};
use super::tcache;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{BlockRun, RunBuilder};
use crate::heap::statistics::Tally;
use crate::process::{MIN_PAGE_SIZE, Memory, prefetch};

/// This many good headers in a row make it safe to believe the first.
const CONVINCING_HEADERS: usize = 16;
/// This many are enough where the core ends after them.
const CONVINCING_HEADERS_BEFORE_CUT: usize = 3;
// glibc ends a segment that it cannot extend with fenceposts: a few chunks that are all header.
const MIN_FENCEPOSTS: u64 = 2;
const MAX_FENCEPOSTS: u64 = 4;
/// How many bytes ahead of a walk the memory is prefetched.
const PREFETCH_DISTANCE: usize = 1024;

/// A piece of an arena's memory that is filled with chunks from end to end.
#[derive(Clone, Copy)]
pub(super) struct HeapSegment<'a> {
    pub memory: &'a Memory,
    pub layout: MallocLayout,
    pub is_main_arena: bool,
    /// The address of the first chunk.
    pub start: u64,
    pub end: u64,
    /// The arena's last chunk, which may be in another segment. It is unknown without the arena.
    pub top: Option<u64>,
}

/// Why a walk over chunks stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WalkEnd {
    /// The next chunk is past the part that was asked for.
    Limit,
    /// The next chunk is the arena's top chunk.
    Top,
    /// Fenceposts follow, and end at this address.
    Fence(u64),
    /// A header that is needed is not in the core.
    NotInCore,
    Damaged(&'static str),
}

/// What a walk over some of a segment's chunks found.
pub(super) struct WalkedChunks {
    /// The address of the chunk at which the walk stopped.
    pub end: u64,
    pub reason: WalkEnd,
    pub runs: Vec<BlockRun>,
    pub used: Tally,
    pub free: Tally,
    /// The blocks that have the size of a thread's cache.
    pub cache_candidates: Vec<u64>,
}

struct Chunk {
    size: u64,
    is_used: bool,
}

impl HeapSegment<'_> {
    /// Reads the size of the chunk at `address` and whether it is in use, or says why a walk ends
    /// there: the top chunk, a fence, damage or missing memory. `bytes` are the memory from there
    /// on, or any first part of it.
    #[inline(always)]
    fn read_chunk(&self, address: u64, bytes: &[u8]) -> Result<Chunk, WalkEnd> {
        let word_size = self.layout.word_size();
        if Some(address) == self.top {
            return Err(WalkEnd::Top);
        }
        let room = self.end - address;
        if !self.is_main_arena && room < 2 * self.layout.smallest_chunk() && !self.holds_top_chunk()
        {
            return Err(WalkEnd::Fence(self.end));
        }
        let size_field = self.word_after(address, bytes, word_size)?;
        let size = size_field & !SIZE_FLAGS;
        let is_well_formed = size >= self.layout.smallest_chunk()
            && size & (self.layout.alignment - 1) == 0
            && size_field & IS_MMAPPED == 0;
        if !is_well_formed || size >= room {
            return Err(self.explain_odd_size(address, size));
        }
        let is_used = self.word_after(address, bytes, size + word_size)? & PREV_INUSE != 0;
        if is_used && (size_field & NON_MAIN_ARENA == 0) != self.is_main_arena {
            return Err(WalkEnd::Damaged("its header names the wrong arena"));
        }
        if !is_used && self.word_after(address, bytes, size)? != size {
            return Err(WalkEnd::Damaged(
                "its size disagrees with the header after it",
            ));
        }
        Ok(Chunk { size, is_used })
    }

    /// The word `offset` bytes after `address`. It is looked up only if `bytes` end before it.
    #[inline(always)]
    fn word_after(&self, address: u64, bytes: &[u8], offset: u64) -> Result<u64, WalkEnd> {
        bytes
            .get(offset as usize..)
            .and_then(|bytes| self.memory.machine.word().read(bytes))
            .or_else(|| self.memory.word(address + offset))
            .ok_or(WalkEnd::NotInCore)
    }

    /// Whether the arena's last chunk is in this segment.
    fn holds_top_chunk(&self) -> bool {
        self.top
            .is_some_and(|top| (self.start..self.end).contains(&top))
    }

    /// Tells whether the top chunk, fenceposts or damage is at `address`, where no ordinary chunk
    /// can have the `size` that is written there.
    #[cold]
    fn explain_odd_size(&self, address: u64, size: u64) -> WalkEnd {
        if self.top.is_none() && size == self.end - address {
            return WalkEnd::Top;
        }
        let header_size = self.layout.header_size();
        let mut posts = 0;
        while posts < MAX_FENCEPOSTS
            && chunk_size(self.memory, address + posts * header_size) == Some(header_size)
        {
            posts += 1;
        }
        let end = (address + posts * header_size).next_multiple_of(self.layout.alignment);
        if self.is_main_arena
            && posts >= MIN_FENCEPOSTS
            && end.is_multiple_of(MIN_PAGE_SIZE)
            && end <= self.end
        {
            WalkEnd::Fence(end)
        } else {
            WalkEnd::Damaged("its header has an impossible size")
        }
    }

    /// Walks from the chunk at `start` to the first chunk at or past `limit`, or to an earlier top
    /// chunk, fence, gap or damage. Returns the used blocks, the used and free tallies, the blocks
    /// that may be threads' caches, and where and why it stopped.
    pub(super) fn walk(&self, start: u64, limit: u64) -> WalkedChunks {
        let mut runs = RunBuilder::new(self.layout.alignment);
        let (mut used, mut free) = (Tally::default(), Tally::default());
        let mut cache_candidates = Vec::new();
        let cache_sizes = tcache::possible_block_sizes(&self.layout);
        let (mut address, mut bytes) = (start, self.memory.bytes_from(start));
        let reason = loop {
            if address >= limit {
                break WalkEnd::Limit;
            }
            let Chunk { size, is_used } = match self.read_chunk(address, bytes) {
                Ok(chunk) => chunk,
                Err(reason) => break reason,
            };
            let block = address + self.layout.header_size();
            // A block in use also has the first word of the next header.
            let usable = size - self.layout.word_size();
            if is_used {
                runs.push(RuntimeAddress(block), usable);
                used += Tally::one(usable);
                if cache_sizes.contains(&usable) {
                    cache_candidates.push(block);
                }
            } else {
                free += Tally::one(usable);
            }
            address += size;
            bytes = bytes
                .get(size as usize..)
                .unwrap_or_else(|| self.memory.bytes_from(address));
            if let Some(ahead) = bytes.get(PREFETCH_DISTANCE) {
                prefetch(ahead);
            }
        };
        WalkedChunks {
            end: address,
            reason,
            runs: runs.finish(),
            used,
            free,
            cache_candidates,
        }
    }

    /// The first aligned address in the written part of `range` from which enough good headers
    /// follow each other to be taken for a chunk of this segment.
    pub(super) fn find_chunk(&self, range: Range<u64>) -> Option<u64> {
        let alignment = self.layout.alignment as usize;
        self.memory
            .written
            .inside(range.start..range.end.min(self.end))
            .flat_map(|part| (self.layout.align_chunk(part.start)..part.end).step_by(alignment))
            .find(|&address| self.has_convincing_headers(address))
    }

    /// Whether this starts as a segment of the main heap does: its first header says that no chunk
    /// comes before it, and a convincing series of headers follows.
    pub(super) fn starts_like_main_heap(&self) -> bool {
        let size_field = self.memory.nth_word(self.start, 1);
        self.start < self.end
            && size_field.is_some_and(|field| field & SIZE_FLAGS == PREV_INUSE)
            && self.memory.word(self.start) == Some(0)
            && self.has_convincing_headers(self.start)
    }

    /// Whether enough good chunks follow each other from `address` on to rule out chance: 16, or 3
    /// before the core ends, or any number before the top chunk or a fence.
    fn has_convincing_headers(&self, mut address: u64) -> bool {
        for count in 0..CONVINCING_HEADERS {
            match self.read_chunk(address, &[]) {
                Ok(chunk) => address += chunk.size,
                Err(WalkEnd::Damaged(_)) => return false,
                Err(WalkEnd::NotInCore) => return count >= CONVINCING_HEADERS_BEFORE_CUT,
                Err(_) => break,
            }
        }
        true
    }
}

/// The size that the header of the chunk at `address` states, without its flags. `None` if the
/// header is not in the core.
pub(super) fn chunk_size(memory: &Memory, address: u64) -> Option<u64> {
    Some(memory.nth_word(address, 1)? & !SIZE_FLAGS)
}
