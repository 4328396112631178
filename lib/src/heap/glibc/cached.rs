//! Free blocks that look used: those in the fastbins and in each thread's cache.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use binrw::BinRead;

use super::arena::{Arena, Layout, words};
use crate::address::Width;
use crate::heap::Findings;
use crate::heap::blocks::{Block, BlockSet, Blocks};
use crate::process::{Memory, Process};

/// The bins of a thread's cache that hold one size each. Later ones hold ranges of sizes.
const SMALL_BINS: usize = 64;
/// How far from the thread pointer glibc's own thread-local variables are looked for.
const NEAR_THREAD_POINTER: u64 = 1024;

#[derive(Clone, Copy)]
struct Shape {
    bins: usize,
    count_size: u64,
}

/// From 2.26, from 2.30, and from 2.42.
const SHAPES: [Shape; 3] = [
    Shape {
        bins: SMALL_BINS,
        count_size: 1,
    },
    Shape {
        bins: SMALL_BINS,
        count_size: 2,
    },
    Shape {
        bins: SMALL_BINS + 12,
        count_size: 2,
    },
];

impl Shape {
    /// The usable sizes of its block: `malloc` adds what is too small to split off.
    fn sizes(self, layout: &Layout) -> RangeInclusive<u64> {
        let size = self.bins as u64 * (self.count_size + layout.word());
        let usable = (size + layout.word()).next_multiple_of(layout.alignment) - layout.word();
        usable..=usable + layout.smallest_chunk() - layout.alignment
    }
}

pub(super) fn thread_cache_sizes(layout: &Layout) -> RangeInclusive<u64> {
    *SHAPES[0].sizes(layout).start()..=*SHAPES[2].sizes(layout).end()
}

/// `tcache_perthread_struct`.
#[derive(BinRead)]
#[br(import(shape: Shape, width: Width))]
struct ThreadCache {
    #[br(count = shape.bins * shape.count_size as usize)]
    counts: Vec<u8>,
    #[br(parse_with = words, args(width, shape.bins))]
    heads: Vec<u64>,
}

impl ThreadCache {
    /// The number of blocks that each bin claims to hold.
    fn lengths(&self, shape: Shape) -> Vec<usize> {
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |number, &byte| number << 8 | usize::from(byte))
        };
        let counts = self.counts.chunks(shape.count_size as usize).map(number);
        if shape.bins == SMALL_BINS {
            return counts.collect();
        }
        // From 2.42 the counts are of the room that is left.
        let capacity = counts.clone().max().unwrap_or(0);
        counts.map(|room| capacity - room).collect()
    }
}

/// Gathers the blocks that are glibc's and not the program's.
pub(super) struct Cached<'a> {
    memory: &'a Memory,
    layout: Layout,
    blocks: &'a Blocks,
    pub free: BlockSet,
    /// The threads' caches themselves.
    pub caches: Vec<Block>,
    /// The sizes whose lists are broken, so that any block of them may be free.
    pub broken_sizes: HashSet<u64>,
}

impl<'a> Cached<'a> {
    pub(super) fn new(memory: &'a Memory, layout: Layout, blocks: &'a Blocks) -> Self {
        Self {
            memory,
            layout,
            blocks,
            free: BlockSet::new(blocks.len()),
            caches: Vec::new(),
            broken_sizes: HashSet::new(),
        }
    }

    pub(super) fn add_fastbins(&mut self, arena: &Arena, findings: &mut Findings) {
        let Layout { alignment, .. } = self.layout;
        for (index, &chunk) in (0..).zip(&arena.fastbins).filter(|&(_, &chunk)| chunk != 0) {
            let size = (index + 2) * self.layout.header();
            let usable = size.next_multiple_of(alignment) - self.layout.word();
            self.add_list(
                chunk,
                self.layout.header(),
                Some(usable),
                "a fastbin",
                findings,
            );
        }
    }

    /// Picks the threads' caches from `candidates`, by their contents.
    pub(super) fn add_thread_caches(
        &mut self,
        process: &Process,
        candidates: &[u64],
        findings: &mut Findings,
    ) {
        let near = |pointer: u64| {
            pointer.saturating_sub(NEAR_THREAD_POINTER)..pointer.saturating_add(NEAR_THREAD_POINTER)
        };
        let thread_local: HashSet<u64> = (process.threads.iter())
            .filter_map(|thread| thread.thread_pointer)
            .flat_map(|pointer| self.memory.words(near(pointer)))
            .map(|(_, word)| word)
            .collect();
        for block in candidates
            .iter()
            .filter_map(|&address| self.blocks.at(address))
        {
            let Some(shape) = SHAPES
                .into_iter()
                .find(|shape| shape.sizes(&self.layout).contains(&block.size))
            else {
                continue;
            };
            let is_expected = thread_local.contains(&block.start);
            let Some(bins) = self.thread_cache(block, shape, is_expected) else {
                continue;
            };
            self.caches.push(block);
            for (index, head, length) in bins {
                let found =
                    self.add_list(head, 0, self.bin_size(index), "a thread's cache", findings);
                if found.is_some_and(|found| found != length) {
                    findings.problem(
                        head,
                        "a list of a thread's cache starts here and is not as long as its count",
                    );
                }
            }
        }
    }

    fn bin_size(&self, index: usize) -> Option<u64> {
        let size = self.layout.smallest_chunk() + index as u64 * self.layout.alignment;
        (index < SMALL_BINS).then_some(size - self.layout.word())
    }

    /// The position, head and length of each bin that is not empty, if `block` is a thread's cache.
    fn thread_cache(
        &self,
        block: Block,
        shape: Shape,
        is_expected: bool,
    ) -> Option<Vec<(usize, u64, usize)>> {
        let first_head = block.start + shape.bins as u64 * shape.count_size;
        let heads = self
            .memory
            .up_to(first_head, shape.bins as u64 * self.layout.word());
        // Most candidates are the program's, so refuse them before reading all of one.
        let mut heads = self
            .memory
            .words_of(heads)
            .enumerate()
            .filter(|&(_, head)| head != 0)
            .peekable();
        let is_empty = heads.peek().is_none();
        let mut strays =
            heads.filter(|&(index, head)| self.member(head, self.bin_size(index)).is_none());
        if self.free.contains(block.id) || is_empty && !is_expected || strays.nth(1).is_some() {
            return None;
        }
        let cache: ThreadCache = self
            .memory
            .record(block.start, (shape, self.memory.width()))?;
        let bins: Vec<_> = (cache.heads.iter().zip(cache.lengths(shape)).enumerate())
            .filter(|&(_, (&head, length))| head != 0 || length != 0)
            .map(|(index, (&head, length))| (index, head, length))
            .collect();
        let is_sound = |&&(index, head, length): &&(usize, u64, usize)| {
            length > 0 && self.member(head, self.bin_size(index)).is_some()
        };
        let sound = bins.iter().filter(is_sound).count();
        // From 2.29 a cached block names its cache, and from 2.32 its link is disguised.
        let is_signed = bins.iter().filter(is_sound).any(|&(index, head, _)| {
            let disguised = self.memory.word(head).map(|link| link ^ head >> 12);
            self.memory.word_at(head, 1) == Some(block.start) && shape.count_size == 2
                || disguised.is_some_and(|next| {
                    next == 0 || self.member(next, self.bin_size(index)).is_some()
                })
        });
        // One bin may be in the middle of a change, or overwritten.
        let is_cache = match bins.len() - sound {
            0 => is_expected || is_signed || shape.count_size == 1 && sound > 1,
            1 => is_signed || is_expected && sound > 0,
            _ => false,
        };
        is_cache.then_some(bins)
    }

    /// The block at `address`, if it has the usable size `size`.
    fn member(&self, address: u64, size: Option<u64>) -> Option<Block> {
        self.blocks
            .at(address)
            .filter(|block| size.is_none_or(|size| block.size == size))
    }

    /// The block after `block` on its list, or `Some(None)` at the end; `None` for a bad link.
    /// A link plus `offset` is a block's address.
    pub(super) fn next(
        &self,
        block: Block,
        offset: u64,
        size: Option<u64>,
    ) -> Option<Option<Block>> {
        let link = self.memory.word(block.start)?;
        [link ^ block.start >> 12, link]
            .into_iter()
            .find_map(|link| match link {
                0 => Some(None),
                _ => self.member(link.wrapping_add(offset), size).map(Some),
            })
    }

    /// Returns the length of the list, unless it is broken.
    fn add_list(
        &mut self,
        head: u64,
        offset: u64,
        size: Option<u64>,
        list: &str,
        findings: &mut Findings,
    ) -> Option<usize> {
        let mut place = head.wrapping_add(offset);
        let mut next = if head == 0 {
            Some(None)
        } else {
            self.member(place, size).map(Some)
        };
        let mut length = 0;
        let what = loop {
            match next {
                Some(None) => return Some(length),
                None if length == 0 => {
                    break format!("{list} starts here, at no block of its size");
                }
                None => {
                    break format!(
                        "it is in {list} and its link is overwritten; was it written after free?"
                    );
                }
                Some(Some(block)) => {
                    place = block.start;
                    if !self.free.insert(block.id) {
                        break format!("it is in {list} twice; was it freed twice?");
                    }
                    length += 1;
                    next = self.next(block, offset, size);
                }
            }
        };
        findings.problem(place, what);
        self.broken_sizes.extend(size);
        None
    }
}
