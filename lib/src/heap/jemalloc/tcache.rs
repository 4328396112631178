//! The threads' caches, whose blocks are free although their arenas count them as allocated.
//!
//! A cache has a bin for each size class, and each bin a stack of pointers. All the stacks of a cache
//! are in one block. Only a build with statistics lists its caches, so they are found by their shape.

use std::ops::Range;

use binrw::BinRead;

use super::layout::{JemallocLayout, Release};
use crate::address::Width;
use crate::format::word;
use crate::heap::blocks::BlockIndex;
use crate::process::{Memory, Ranges, search_words};

/// No cache has more bins.
const MAX_BINS: u64 = 256;
/// A bin's stack is shorter than this, as 16 bits tell its positions apart.
const MAX_STACK_SIZE: u64 = 1 << 16;
/// The most caches that a program can make itself: `MALLOCX_TCACHE_MAX`.
const MAX_EXPLICIT_CACHES: u64 = 4094;
/// The most bytes between a `tcache_t` and its `tcache_slow_t`, which are parts of one structure.
const MAX_DISTANCE_TO_SLOW: u64 = 16 << 10;
/// `arena` is among this many words at the start of `tcache_slow_t`. The links before it vary.
const WORDS_WITH_ARENA: u64 = 8;
/// More than the size of `tcache_slow_t`, and of the fields between the two arrays of bins before 5.3.
const MAX_SLOW_FIELDS: u64 = 512;
/// The offset of the bins in `tcache_t` before 5.3.
const COUNTED_BINS_OFFSET: u64 = 16;
/// The size of the fields of a bin besides its one pointer.
const BIN_COUNTERS_SIZE: u64 = 16;
/// The size of `next_gc_bin`, which is a `szind_t`.
const NEXT_GC_BIN_SIZE: u64 = 4;

/// `cache_bin_t` from 5.3 on. Of the bounds of its stack, it has only the low bits.
#[derive(BinRead)]
#[br(import(width: Width))]
struct PointerBin {
    #[br(parse_with = word::read, args(width))]
    head: u64,
    /// The statistics and the low-water mark come first.
    #[br(pad_before = 10)]
    low_bits_full: u16,
    #[br(pad_after = 2)]
    low_bits_empty: u16,
}

/// `cache_bin_t` before 5.3.
#[derive(BinRead)]
#[br(import(width: Width))]
struct CountedBin {
    /// The low-water mark comes first. The count is -1 for an instant, when an empty bin is asked.
    #[br(pad_before = 4)]
    count: i32,
    /// The end of the stack. The statistics come first.
    #[br(pad_before = 8, parse_with = word::read, args(width))]
    top: u64,
}

/// One cache of free blocks: a thread's, or one that the program made.
pub(super) struct Tcache {
    /// The address of the first bin.
    pub address: u64,
    /// The stacks of all bins. Their unused slots still point at blocks that were handed out.
    pub stacks: Range<u64>,
    /// The end of each bin's stack, with the bin's size class.
    pub stack_ends: Vec<(u64, u64)>,
    /// The slots that point at free blocks, with the size class of those.
    pub filled: Vec<(u64, Range<u64>)>,
}

/// What the search for caches looks at.
pub(super) struct CacheSearch<'a> {
    pub memory: &'a Memory,
    pub layout: &'a JemallocLayout,
    /// The memory of the base blocks.
    pub records: &'a Ranges,
    pub blocks: &'a BlockIndex,
}

impl CacheSearch<'_> {
    /// Finds the caches in thread-local storage, which is somewhere in `ranges`, and those that the
    /// program made. One of `tables` may be the address of jemalloc's table of these.
    pub(super) fn find_all(&self, ranges: &Ranges, tables: &[u64]) -> Vec<Tcache> {
        let (memory, word_size) = (self.memory, self.layout.word_size());
        let mut caches = search_words(memory, ranges, |address, word| {
            self.with_first_pointer(address, word)
        });
        let tables = tables
            .iter()
            .map(|&table| table..table + MAX_EXPLICIT_CACHES * word_size);
        caches.extend(search_words(memory, &tables.collect(), |_, cache| {
            self.blocks.containing(cache)?;
            let address = cache + self.first_pointer_offset();
            self.with_first_pointer(address, memory.word(address)?)
        }));
        caches.sort_by_key(|cache| cache.address);
        caches.dedup_by_key(|cache| cache.address);
        caches
    }

    /// The offset of the first pointer in `tcache_t`, by which a cache is noticed.
    fn first_pointer_offset(&self) -> u64 {
        match self.layout.release {
            Release::V5_3 => 0,
            Release::V5_0 | Release::V5_2 => COUNTED_BINS_OFFSET + BIN_COUNTERS_SIZE,
        }
    }

    /// The size of a bin, which is the same in all releases.
    fn bin_size(&self) -> u64 {
        BIN_COUNTERS_SIZE + self.layout.word_size()
    }

    /// Tries to read a cache, as this release lays it out, whose first pointer is at `address` and
    /// has the value `pointer`. `None` if the memory there does not have the shape of one.
    fn with_first_pointer(&self, address: u64, pointer: u64) -> Option<Tcache> {
        match self.layout.release {
            Release::V5_3 => self.with_pointer_bins(address, pointer),
            Release::V5_0 | Release::V5_2 => {
                let block = self.blocks.containing(pointer)?;
                let bins = address.checked_sub(BIN_COUNTERS_SIZE)?;
                self.with_counted_bins(bins, block.range())
            }
        }
    }

    /// Reads the `tcache_t` of 5.3 at `tcache`, and finds the slots of each bin that hold free
    /// blocks. `None` unless its `slow` half is near it and points at an arena, at the stacks and
    /// back at it, and some bin is sound.
    fn with_pointer_bins(&self, tcache: u64, slow: u64) -> Option<Tcache> {
        let (memory, word_size) = (self.memory, self.layout.word_size());
        if tcache.abs_diff(slow) > MAX_DISTANCE_TO_SLOW {
            return None;
        }
        // The cache of a thread that has ended has no arena.
        let mut first_fields = memory.words(slow..slow + WORDS_WITH_ARENA * word_size);
        let (arena_field, _) = first_fields.find(|&(_, word)| self.records.contains(word))?;
        let mut slow_fields = memory.words(arena_field..slow + MAX_SLOW_FIELDS);
        let (back_link, _) = slow_fields.find(|&(_, word)| word == tcache)?;
        let start = memory.word(back_link - word_size)?;
        if self.blocks.starting_at(start).is_none() && !self.records.contains(start) {
            return None;
        }
        let mut cache = Tcache {
            address: tcache + word_size,
            // A word of padding comes first.
            stacks: start..start + word_size,
            stack_ends: Vec::new(),
            filled: Vec::new(),
        };
        for class in 0..MAX_BINS {
            let address = cache.address + class * self.bin_size();
            let bin: PointerBin = memory.record(address, (self.layout.width,))?;
            let with_low_bits = |bits: u16| {
                let bottom = cache.stacks.end;
                bottom + u64::from(bits.wrapping_sub(bottom as u16))
            };
            let (full, empty) = (
                with_low_bits(bin.low_bits_full),
                with_low_bits(bin.low_bits_empty),
            );
            if (full..=empty).contains(&bin.head) {
                // Blocks that are watched for a use after free are stashed below the full mark.
                cache.filled.push((class, cache.stacks.end..full));
                cache.filled.push((class, bin.head..empty));
                cache.stack_ends.push((class, empty));
                cache.stacks.end = empty;
            } else if bin.head == 0 || bin.low_bits_full != bin.low_bits_empty {
                // This is past the last bin. One that is switched off has an empty stack elsewhere.
                break;
            }
        }
        (!cache.filled.is_empty()).then_some(cache)
    }

    /// Reads a cache from before 5.3 whose bins start at `bins`, and finds the slots of each that
    /// hold free blocks. `None` unless the stacks of the small classes fill `block` from its start
    /// on, and a pointer to an arena follows their bins.
    fn with_counted_bins(&self, bins: u64, block: Range<u64>) -> Option<Tcache> {
        let mut cache = Tcache {
            address: bins,
            stacks: block.start..block.start,
            stack_ends: Vec::new(),
            filled: Vec::new(),
        };
        let mut address = bins;
        while self
            .layout
            .is_small(self.layout.class_size(cache.filled.len() as u64))
        {
            self.add_counted_bin(&mut cache, address, &block)?;
            address += self.bin_size();
        }
        // The cache of a thread that has ended has no arena, and its block may have a new owner.
        let mut fields = self.memory.words(address..address + MAX_SLOW_FIELDS);
        let (arena_field, _) = fields.find(|&(_, word)| self.records.contains(word))?;
        // `next_gc_bin` and a byte for each small class follow.
        let word_size = self.layout.word_size();
        address = arena_field
            + word_size
            + (NEXT_GC_BIN_SIZE + cache.filled.len() as u64).next_multiple_of(word_size);
        while (cache.filled.len() as u64) < MAX_BINS
            && self.add_counted_bin(&mut cache, address, &block).is_some()
        {
            address += self.bin_size();
        }
        Some(cache)
    }

    /// Adds the filled slots of the bin at `address` to `cache`, and extends the cache's stacks
    /// over the bin's. `None`, with no change, unless that stack is the next one in `block` and its
    /// count fits it.
    fn add_counted_bin(&self, cache: &mut Tcache, address: u64, block: &Range<u64>) -> Option<()> {
        let bin: CountedBin = self.memory.record(address, (self.layout.width,))?;
        let filled_size = u64::try_from(bin.count.max(0)).ok()? * self.layout.word_size();
        let stack_size = bin.top.checked_sub(cache.stacks.end)?;
        if bin.count < -1
            || bin.top > block.end
            || !(filled_size.max(1)..MAX_STACK_SIZE).contains(&stack_size)
        {
            return None;
        }
        let class = cache.filled.len() as u64;
        cache.filled.push((class, bin.top - filled_size..bin.top));
        cache.stack_ends.push((class, bin.top));
        cache.stacks.end = bin.top;
        Some(())
    }
}
