//! Finding the segments of each arena, and walking them all.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::arena::{Arena, HeapInfo};
use super::chunks::{HeapSegment, WalkEnd, WalkedChunks, chunk_size};
use super::layout::MallocLayout;
use crate::address::{RuntimeAddress, Width};
use crate::heap::blocks::BlockRun;
use crate::heap::findings::{Findings, runtime_range};
use crate::heap::statistics::Tally;
use crate::process::{MIN_PAGE_SIZE, Memory, Ranges};

/// Threads walk stripes of this size at once, each from a guess at its first chunk.
const STRIPE: u64 = 8 << 20;
/// How far into a stripe its first chunk is looked for.
const GUESS_DISTANCE: u64 = 32 << 10;
/// This many blocks after damage are doubtful. They may be old headers that happen to lead to real ones.
const DOUBTFUL_AFTER_DAMAGE: usize = 4;
/// A heap is aligned to its largest size, a power of two that depends on the target and on huge pages.
const HEAP_ALIGNMENT_BITS: RangeInclusive<u32> = 20..=32;
// The address space that is reserved for a heap on ordinary pages: glibc's `HEAP_MAX_SIZE`.
const HEAP_RESERVATION_64: u64 = 64 << 20;
const HEAP_RESERVATION_32: u64 = 1 << 20;

/// What the segments of all arenas hold.
#[derive(Default)]
pub(super) struct WalkedSegments {
    /// Every segment, by its start.
    claimed: BTreeMap<u64, ClaimedSegment>,
    pub runs: Vec<BlockRun>,
    /// The blocks that have the size of a thread's cache.
    pub cache_candidates: Vec<u64>,
}

struct ClaimedSegment {
    end: u64,
    /// The position among the pools of the segment's arena.
    pool: usize,
}

impl WalkedSegments {
    /// The position of the pool whose segment holds `address`.
    pub(super) fn pool_at(&self, address: u64) -> Option<usize> {
        let (_, claim) = self.claimed.range(..=address).next_back()?;
        (address < claim.end).then_some(claim.pool)
    }

    /// The addresses of all segments that have been walked so far.
    pub(super) fn claimed_memory(&self) -> Ranges {
        self.claimed
            .iter()
            .map(|(&start, claim)| start..claim.end)
            .collect()
    }
}

/// Walks the segments of one arena.
pub(super) struct ArenaWalk<'a> {
    pub memory: &'a Memory,
    pub layout: MallocLayout,
    /// The position of the arena's pool in `findings`.
    pub pool: usize,
    pub findings: &'a mut Findings,
    pub walked: &'a mut WalkedSegments,
}

impl ArenaWalk<'_> {
    /// Walks the heaps of an arena other than the main one, from its latest to `first_heap`. Each
    /// is claimed and added to the allocator's memory, and a broken list of heaps is recorded and
    /// ends the walk.
    pub(super) fn walk_heaps(&mut self, arena: &Arena, first_heap: u64) {
        let Some(mut heap) = self.heap_with_top(arena) else {
            return self.note_broken_heap_list(arena, arena.top);
        };
        loop {
            let Some(info) = self.heap_info(arena, heap) else {
                return self.note_broken_heap_list(arena, heap);
            };
            let end = heap + info.size;
            if !self.claim(heap..end) {
                return self.note_broken_heap_list(arena, heap);
            }
            self.findings
                .owned
                .push(runtime_range(heap..self.end_of_reservation(heap..end)));
            let header_end = if heap == first_heap {
                arena.range().end
            } else {
                heap + (arena.address - first_heap)
            };
            self.walk_in_parallel(&HeapSegment {
                memory: self.memory,
                layout: self.layout,
                is_main_arena: false,
                start: self.layout.align_chunk(header_end),
                end,
                top: Some(arena.top),
            });
            if heap == first_heap {
                return;
            }
            heap = info.previous;
        }
    }

    /// Reads the header of the heap at `heap`, if that is one of `arena`'s.
    fn heap_info(&self, arena: &Arena, heap: u64) -> Option<HeapInfo> {
        let info: HeapInfo = self.memory.record(heap, (self.memory.width(),))?;
        let sizes = MIN_PAGE_SIZE..=1 << HEAP_ALIGNMENT_BITS.end();
        (info.arena == arena.address && sizes.contains(&info.size)).then_some(info)
    }

    /// The start of the heap that has `arena`'s top chunk, which is its latest.
    fn heap_with_top(&self, arena: &Arena) -> Option<u64> {
        HEAP_ALIGNMENT_BITS
            .map(|bits| arena.top >> bits << bits)
            .find(|&heap| {
                self.heap_info(arena, heap)
                    .is_some_and(|info| arena.top - heap < info.size)
            })
    }

    /// Records that the list of `arena`'s heaps cannot be followed to `address`: as damage or, if
    /// the core lacks that address, as a part that is unchecked.
    fn note_broken_heap_list(&mut self, arena: &Arena, address: u64) {
        if self.memory.is_missing(address) {
            self.findings.is_partly_unchecked = true;
        } else {
            let message = "the list of this arena's heaps is broken";
            self.findings
                .add_problem(RuntimeAddress(arena.address), message);
        }
    }

    /// The end of the address space that glibc reserved for `heap`, which takes in the inaccessible
    /// mapping that follows it. Without such a mapping it is the heap's own end.
    fn end_of_reservation(&self, heap: Range<u64>) -> u64 {
        let reservation = match self.layout.width {
            Width::Bits64 => HEAP_RESERVATION_64,
            Width::Bits32 => HEAP_RESERVATION_32,
        };
        match self.memory.segment_at(heap.end) {
            Some(rest) if rest.start == heap.end && !rest.writable => {
                rest.end.min(heap.start + reservation).max(heap.end)
            }
            _ => heap.end,
        }
    }

    /// Claims and walks a main heap that `brk` made in one piece, whose bounds follow from the
    /// arena's top chunk and its count of memory. A top chunk outside `anonymous` is recorded as
    /// damage instead.
    pub(super) fn walk_contiguous_main_heap(&mut self, arena: &Arena, anonymous: &Ranges) {
        let Some(mapping) = anonymous.around(arena.top) else {
            let message = "this arena's top chunk is in no mapping";
            return self
                .findings
                .add_problem(RuntimeAddress(arena.address), message);
        };
        let top_size = chunk_size(self.memory, arena.top).unwrap_or(0);
        let mut end = arena.top.saturating_add(top_size);
        if top_size == 0 || !end.is_multiple_of(MIN_PAGE_SIZE) || end > mapping.end {
            // The top chunk's header is damaged or missing.
            end = self
                .memory
                .segment_at(arena.top)
                .map_or(mapping.end, |segment| segment.end);
        }
        let start = end
            .saturating_sub(arena.system_memory())
            .clamp(mapping.start, arena.top);
        if self.claim(start..end) {
            self.findings.owned.push(runtime_range(start..end));
            self.walk_in_parallel(&HeapSegment {
                memory: self.memory,
                layout: self.layout,
                is_main_arena: true,
                start: self.layout.align_chunk(start),
                end,
                top: Some(arena.top),
            });
        }
    }

    /// Searches `ranges` for the segments of a main heap, at `first_break` and at each written
    /// page, and claims and walks those that it finds.
    ///
    /// Where `brk` fails, and on huge pages, glibc maps memory and keeps no list of it. This also
    /// finds the main heap when its arena, and so its `top`, is not in the core.
    pub(super) fn search_for_main_heap(
        &mut self,
        ranges: &Ranges,
        first_break: Option<u64>,
        top: Option<u64>,
    ) {
        let memory = self.memory;
        for range in ranges.iter() {
            let written = memory.written.inside(range.clone());
            let pages = written.flat_map(|part| multiples_in(part, MIN_PAGE_SIZE));
            // In a static binary, the first segment starts in the middle of a page.
            let first_break = first_break.filter(|start| range.contains(start));
            let mut searched_to = 0;
            for start in first_break.into_iter().chain(pages) {
                let candidate = HeapSegment {
                    memory,
                    layout: self.layout,
                    is_main_arena: true,
                    start: self.layout.align_chunk(start),
                    end: range.end,
                    top,
                };
                if start >= searched_to && candidate.starts_like_main_heap() {
                    searched_to = self.take_if_it_ends_like_a_segment(start, candidate);
                }
            }
        }
    }

    /// Claims the memory from `start` on as a segment of the main heap and adds its chunks, if they
    /// lead to a top chunk, a fence or the end of the core inside `candidate`. Returns the address
    /// that the search goes on from.
    fn take_if_it_ends_like_a_segment(&mut self, start: u64, candidate: HeapSegment<'_>) -> u64 {
        let chunks = candidate.walk(candidate.start, candidate.end);
        let end = match chunks.reason {
            WalkEnd::Fence(end) => end,
            WalkEnd::Top => {
                let top_size = chunk_size(self.memory, chunks.end).unwrap_or(0);
                chunks
                    .end
                    .saturating_add(top_size.max(self.layout.header_size()))
                    .min(candidate.end)
            }
            WalkEnd::NotInCore => candidate.end,
            WalkEnd::Limit | WalkEnd::Damaged(_) => return chunks.end,
        };
        if self.claim(start..end) {
            self.findings.owned.push(runtime_range(start..end));
            let segment = HeapSegment { end, ..candidate };
            self.walk_in_order(&segment, HashMap::from([(segment.start, chunks)]));
        }
        end
    }

    /// Records `range` as a segment of this arena, and adds it to the pool's reserved bytes. If
    /// another segment has some of it, records that as damage instead and returns false.
    fn claim(&mut self, range: Range<u64>) -> bool {
        let before = self.walked.claimed.range(..range.end).next_back();
        if before.is_some_and(|(_, claim)| claim.end > range.start) {
            self.findings
                .add_problem(RuntimeAddress(range.start), "two heaps overlap here");
            return false;
        }
        let claim = ClaimedSegment {
            end: range.end,
            pool: self.pool,
        };
        self.walked.claimed.insert(range.start, claim);
        self.findings.pools[self.pool].reserved += range.end - range.start;
        true
    }

    /// Adds the chunks of `segment` to the arena, and records any damage. Stripes of 8 MiB are
    /// walked at once, each from a guess at its first chunk, and one whose guess proves wrong is
    /// walked again.
    fn walk_in_parallel(&mut self, segment: &HeapSegment<'_>) {
        let written = self.memory.written.inside(segment.start..segment.end);
        let stripes = Vec::from_iter(written.flat_map(|part| multiples_in(part, STRIPE)));
        let guesses = stripes.into_par_iter().filter_map(|stripe| {
            let start = segment.find_chunk(stripe..stripe + GUESS_DISTANCE)?;
            Some((start, segment.walk(start, stripe + STRIPE)))
        });
        self.walk_in_order(segment, guesses.collect());
    }

    /// Adds the chunks of `segment` to the arena, from its true start to its end or its top chunk.
    /// Damage is recorded and skipped, and the first blocks after it are doubtful. A walk in
    /// `guesses` is used only if the one before it ends exactly where it starts.
    fn walk_in_order(
        &mut self,
        segment: &HeapSegment<'_>,
        mut guesses: HashMap<u64, WalkedChunks>,
    ) {
        let mut address = segment.start;
        let mut follows_damage = false;
        while address < segment.end {
            let chunks = match guesses.remove(&address) {
                Some(chunks) => chunks,
                None => segment.walk(address, (address + 1).next_multiple_of(STRIPE)),
            };
            let (end, reason) = (chunks.end, chunks.reason);
            if follows_damage {
                let blocks = chunks
                    .runs
                    .iter()
                    .flat_map(BlockRun::iter)
                    .take(DOUBTFUL_AFTER_DAMAGE);
                self.findings
                    .doubtful
                    .extend(blocks.map(|block| RuntimeAddress(block.start)));
            }
            self.add_chunks(chunks);
            follows_damage = matches!(reason, WalkEnd::NotInCore | WalkEnd::Damaged(_));
            address = match reason {
                WalkEnd::Limit => end,
                WalkEnd::Top => return self.add_top_chunk(end..segment.end),
                WalkEnd::Fence(gap) => self.skip_foreign_memory(segment, gap),
                WalkEnd::NotInCore => self.skip_unreadable_chunks(segment, end),
                WalkEnd::Damaged(message) => {
                    self.findings
                        .add_problem(RuntimeAddress(end + self.layout.header_size()), message);
                    self.skip_unreadable_chunks(segment, end)
                }
            };
        }
    }

    /// Makes a root of what follows a fence, and returns the next chunk. The program called `sbrk`
    /// itself, and what it got is its own.
    fn skip_foreign_memory(&mut self, segment: &HeapSegment<'_>, start: u64) -> u64 {
        let next = segment
            .find_chunk(start..segment.end)
            .unwrap_or(segment.end);
        self.findings.roots.push(runtime_range(start..next));
        next
    }

    /// Records the memory from the bad chunk at `start` on as unwalked, and the block before it as
    /// doubtful. Returns the next good chunk, or the end of `segment` if there is none.
    fn skip_unreadable_chunks(&mut self, segment: &HeapSegment<'_>, start: u64) -> u64 {
        // It may be the block before whose size is wrong, and then its state is unknown.
        self.findings.doubtful.push(RuntimeAddress(start));
        let next = segment
            .find_chunk(start + 1..segment.end)
            .unwrap_or(segment.end);
        let word_size = self.layout.word_size();
        let unwalked = start + word_size..(next + word_size).min(segment.end);
        self.findings.unwalked.push(runtime_range(unwalked));
        next
    }

    /// Adds the chunks of a walk to the arena's used and free tallies, and keeps their blocks and
    /// those that may be threads' caches.
    fn add_chunks(&mut self, chunks: WalkedChunks) {
        let pool = &mut self.findings.pools[self.pool];
        pool.used += chunks.used;
        pool.free += chunks.free;
        self.walked.runs.extend(chunks.runs);
        self.walked.cache_candidates.extend(chunks.cache_candidates);
    }

    /// Counts the `top` chunk as free, and checks its header against the end of its heap.
    fn add_top_chunk(&mut self, top: Range<u64>) {
        let size = top.end - top.start;
        if chunk_size(self.memory, top.start).is_some_and(|stated| stated != size) {
            let block = RuntimeAddress(top.start + self.layout.header_size());
            self.findings.add_problem(
                block,
                "the top chunk's size does not match the end of its heap",
            );
        }
        self.findings.pools[self.pool].free += Tally::one(size);
    }
}

fn multiples_in(range: Range<u64>, step: u64) -> impl Iterator<Item = u64> {
    (range.start.next_multiple_of(step)..range.end).step_by(step as usize)
}
