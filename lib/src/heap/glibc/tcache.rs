//! The threads' caches of free blocks, which are blocks themselves and are known by their contents.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use binrw::BinRead;

use super::free_lists::{FreeLists, ListKind, reveal_link};
use super::layout::MallocLayout;
use crate::address::{RuntimeAddress, Width};
use crate::format::word;
use crate::heap::blocks::Block;
use crate::heap::findings::Findings;
use crate::process::Process;

/// The bins of a cache that hold one size each. Later ones hold ranges of sizes.
const SMALL_BINS: usize = 64;
const LARGE_BINS: usize = 12;
/// How far from the thread pointer glibc's own thread-local variables are looked for.
const NEAR_THREAD_POINTER: u64 = 1024;

/// What differs between releases of `tcache_perthread_struct`.
#[derive(Clone, Copy, PartialEq)]
struct CacheLayout {
    bins: usize,
    /// The number of bytes in each bin's count.
    count_size: u64,
}

const FROM_2_26: CacheLayout = CacheLayout {
    bins: SMALL_BINS,
    count_size: 1,
};
const FROM_2_30: CacheLayout = CacheLayout {
    bins: SMALL_BINS,
    count_size: 2,
};
const FROM_2_42: CacheLayout = CacheLayout {
    bins: SMALL_BINS + LARGE_BINS,
    count_size: 2,
};

impl CacheLayout {
    /// The usable sizes that the block of such a cache can have. `malloc` adds to a block what is
    /// too small to split off.
    fn block_sizes(self, malloc: &MallocLayout) -> RangeInclusive<u64> {
        let word_size = malloc.word_size();
        let size = self.bins as u64 * (self.count_size + word_size);
        let usable = (size + word_size).next_multiple_of(malloc.alignment) - word_size;
        usable..=usable + malloc.smallest_chunk() - malloc.alignment
    }
}

/// The usable sizes between which the cache of any release lies.
pub(super) fn possible_block_sizes(malloc: &MallocLayout) -> RangeInclusive<u64> {
    *FROM_2_26.block_sizes(malloc).start()..=*FROM_2_42.block_sizes(malloc).end()
}

/// glibc's `tcache_perthread_struct`.
#[derive(BinRead)]
#[br(import(layout: CacheLayout, width: Width))]
struct ThreadCache {
    #[br(count = layout.bins * layout.count_size as usize)]
    counts: Vec<u8>,
    #[br(parse_with = word::read_array, args(width, layout.bins))]
    heads: Vec<u64>,
}

/// One list of a cache.
struct CacheBin {
    head: u64,
    /// The number of blocks that the bin claims to hold.
    length: usize,
    /// The usable size of its blocks, unless it holds a range of sizes.
    block_size: Option<u64>,
}

impl ThreadCache {
    /// The bins that have a first block or claim to hold any, each with its head, its length and
    /// its block size. From 2.42 the lengths are worked out from the room that is left in each bin.
    fn nonempty_bins(&self, layout: CacheLayout, malloc: &MallocLayout) -> Vec<CacheBin> {
        let counts = self.counts.chunks(layout.count_size as usize);
        let mut lengths = Vec::from_iter(counts.map(little_endian));
        if layout == FROM_2_42 {
            // From 2.42 the counts are of the room that is left.
            let capacity = lengths.iter().copied().max().unwrap_or(0);
            lengths
                .iter_mut()
                .for_each(|length| *length = capacity - *length);
        }
        let bins = self
            .heads
            .iter()
            .zip(lengths)
            .enumerate()
            .map(|(index, (&head, length))| CacheBin {
                head,
                length,
                block_size: size_in_bin(index, malloc),
            });
        bins.filter(|bin| bin.head != 0 || bin.length != 0)
            .collect()
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// The usable size of the blocks in bin number `index`, if they all have one.
fn size_in_bin(index: usize, malloc: &MallocLayout) -> Option<u64> {
    let chunk_size = malloc.smallest_chunk() + index as u64 * malloc.alignment;
    (index < SMALL_BINS).then_some(chunk_size - malloc.word_size())
}

/// Picks the threads' caches from `candidates`, and marks the blocks on their lists as free in
/// `lists`. A list that is broken or not as long as its count is recorded in `findings`. Returns
/// the blocks that the caches themselves are in.
pub(super) fn add_thread_caches(
    process: &Process,
    candidates: &[u64],
    lists: &mut FreeLists<'_>,
    findings: &mut Findings,
) -> Vec<Block> {
    let thread_local = words_near_thread_pointers(process);
    let mut caches = Vec::new();
    for &address in candidates {
        let Some(block) = lists.blocks.starting_at(address) else {
            continue;
        };
        let Some(bins) = bins_if_cache(lists, block, thread_local.contains(&address)) else {
            continue;
        };
        caches.push(block);
        for bin in bins {
            let length = lists.add_list(bin.head, ListKind::ThreadCache, bin.block_size, findings);
            if length.is_some_and(|length| length != bin.length) {
                let message =
                    "a list of a thread's cache starts here and is not as long as its count";
                findings.add_problem(RuntimeAddress(bin.head), message);
            }
        }
    }
    caches
}

/// The values of the words within 1 KiB of any thread pointer, among which glibc keeps the address
/// of each thread's cache.
fn words_near_thread_pointers(process: &Process) -> HashSet<u64> {
    let mut words = HashSet::new();
    for pointer in process
        .threads
        .iter()
        .filter_map(|thread| thread.thread_pointer)
    {
        let near = pointer.saturating_sub(NEAR_THREAD_POINTER)
            ..pointer.saturating_add(NEAR_THREAD_POINTER);
        words.extend(process.memory.words(near).map(|(_, word)| word));
    }
    words
}

/// Guesses whether `block` is a thread's cache and, if so, returns its bins that are not empty. It must
/// have a cache's size and at most one unsound bin, and then needs a sign: glibc's mark in a cached
/// block, a thread-local pointer to it (`is_thread_local`) or, before 2.30, several sound bins.
fn bins_if_cache(
    lists: &FreeLists<'_>,
    block: Block,
    is_thread_local: bool,
) -> Option<Vec<CacheBin>> {
    let layout = [FROM_2_26, FROM_2_30, FROM_2_42]
        .into_iter()
        .find(|layout| layout.block_sizes(&lists.layout).contains(&block.size))?;
    if lists.free.contains(block.id) || !has_plausible_heads(lists, block, layout, is_thread_local)
    {
        return None;
    }
    let cache: ThreadCache = lists
        .memory
        .record(block.start, (layout, lists.memory.width()))?;
    let bins = cache.nonempty_bins(layout, &lists.layout);
    let sound =
        Vec::from_iter(bins.iter().filter(|bin| {
            bin.length > 0 && lists.block_of_size(bin.head, bin.block_size).is_some()
        }));
    let has_glibcs_mark = sound
        .iter()
        .any(|bin| first_block_bears_mark(lists, bin, block, layout));
    let is_cache = match bins.len() - sound.len() {
        // The oldest caches leave no mark in their blocks.
        0 => is_thread_local || has_glibcs_mark || (layout == FROM_2_26 && sound.len() > 1),
        // One bin may be in the middle of a change, or overwritten.
        1 => has_glibcs_mark || (is_thread_local && !sound.is_empty()),
        _ => false,
    };
    is_cache.then_some(bins)
}

/// Whether all but one of the heads in `block` are null or lead to blocks of their bins' sizes. If
/// all are null, the answer is `may_be_empty`.
///
/// Most candidates are the program's own blocks, and this refuses them after a few words.
fn has_plausible_heads(
    lists: &FreeLists<'_>,
    block: Block,
    layout: CacheLayout,
    may_be_empty: bool,
) -> bool {
    let (memory, bins) = (lists.memory, layout.bins as u64);
    let heads = memory.bytes_at(
        block.start + bins * layout.count_size,
        bins * memory.word_size(),
    );
    let (mut is_empty, mut bad_heads) = (true, 0);
    for (index, head) in memory
        .split_into_words(heads)
        .enumerate()
        .filter(|&(_, head)| head != 0)
    {
        is_empty = false;
        if lists
            .block_of_size(head, size_in_bin(index, &lists.layout))
            .is_none()
        {
            bad_heads += 1;
            if bad_heads > 1 {
                return false;
            }
        }
    }
    may_be_empty || !is_empty
}

/// Whether the first block of `bin` shows that glibc put it in a cache. From 2.29 such a block names
/// its `cache`, and from 2.32 its link is disguised.
fn first_block_bears_mark(
    lists: &FreeLists<'_>,
    bin: &CacheBin,
    cache: Block,
    layout: CacheLayout,
) -> bool {
    if layout != FROM_2_26 && lists.memory.nth_word(bin.head, 1) == Some(cache.start) {
        return true;
    }
    lists.memory.word(bin.head).is_some_and(|stored| {
        let next = reveal_link(stored, bin.head);
        next == 0 || lists.block_of_size(next, bin.block_size).is_some()
    })
}
