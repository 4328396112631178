//! Where each arena's chunks are, and the walk over them all.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rayon::prelude::*;

use super::arena::{Arena, HeapInfo, Layout};
use super::chunks::{FLAGS, PAGE, Row, Stop, Stretch};
use crate::heap::blocks::Run;
use crate::heap::{Findings, Pool, Tally};
use crate::process::{Memory, Ranges};

/// Threads walk stripes of this size at once, each from a guess at its first chunk.
const STRIPE: u64 = 8 << 20;
/// How far into a stripe that guess is looked for.
const GUESS_WITHIN: u64 = 32 << 10;
/// The blocks after damage that may be old headers which only happen to lead to real ones.
const SUSPECTS: usize = 4;

/// The rows of all arenas, and the blocks in them.
pub(super) struct Rows<'a, 'f> {
    memory: &'a Memory,
    findings: &'f mut Findings,
    /// By its start, the end of each row and the pool that it is part of.
    pub claimed: BTreeMap<u64, (u64, usize)>,
    pub runs: Vec<Run>,
    pub caches: Vec<u64>,
}

impl<'a, 'f> Rows<'a, 'f> {
    pub(super) fn new(memory: &'a Memory, findings: &'f mut Findings) -> Self {
        Self {
            memory,
            findings,
            claimed: BTreeMap::new(),
            runs: Vec::new(),
            caches: Vec::new(),
        }
    }

    /// Walks the heaps of an arena other than the main one.
    pub(super) fn walk_heaps(&mut self, arena: &Arena, first_heap: u64, pool: usize) {
        let (memory, layout) = (self.memory, arena.layout);
        let info = |heap: u64| {
            let info: HeapInfo = memory.record(heap, (memory.width(),))?;
            (info.arena == arena.address && (PAGE..=1 << 32).contains(&info.size)).then_some(info)
        };
        // Heaps are aligned to their largest size, which depends on the target and on huge pages.
        let holds_top = |&heap: &u64| info(heap).is_some_and(|info| arena.top - heap < info.size);
        let mut next = (20..=32)
            .map(|bits| arena.top >> bits << bits)
            .find(holds_top);
        let mut reached_first = false;
        while let Some((heap, info)) = next.and_then(|heap| Some((heap, info(heap)?)))
            && self.claim(heap..heap + info.size, pool)
        {
            reached_first = heap == first_heap;
            let header_end = if reached_first {
                arena.range().end
            } else {
                heap + (arena.address - first_heap)
            };
            let end = heap + info.size;
            // The rest of the reservation holds what it did before it shrank, or nothing.
            let reserved = memory
                .segment(end)
                .filter(|rest| rest.start == end && !rest.writable);
            let largest = if layout.word() == 8 {
                64 << 20
            } else {
                1 << 20
            };
            self.findings
                .owned
                .push(heap..reserved.map_or(end, |rest| rest.end.min(heap + largest).max(end)));
            let row = Row {
                memory,
                layout,
                is_main: false,
                start: layout.first_chunk(header_end),
                end,
                top: Some(arena.top),
            };
            self.walk(&row, pool);
            next = Some(info.previous).filter(|_| !reached_first);
        }
        if !reached_first {
            self.findings
                .problem(arena.address, "the list of this arena's heaps is broken");
        }
    }

    /// Walks the main heap, which `brk` made in one piece.
    pub(super) fn walk_break(&mut self, arena: &Arena, mapped: &Ranges, pool: usize) {
        let Some(mapping) = mapped.around(arena.top) else {
            return self
                .findings
                .problem(arena.address, "this arena's top chunk is in no mapping");
        };
        let size = self.memory.word_at(arena.top, 1).unwrap_or(0) & !FLAGS;
        let end = Some(arena.top.saturating_add(size))
            .filter(|&end| size > 0 && end.is_multiple_of(PAGE) && end <= mapping.end);
        let end = end
            .or_else(|| Some(self.memory.segment(arena.top)?.end))
            .unwrap_or(mapping.end);
        let start = end
            .saturating_sub(arena.system_memory())
            .clamp(mapping.start, arena.top);
        if self.claim(start..end, pool) {
            self.findings.owned.push(start..end);
            let row = Row {
                memory: self.memory,
                layout: arena.layout,
                is_main: true,
                start: arena.layout.first_chunk(start),
                end,
                top: Some(arena.top),
            };
            self.walk(&row, pool);
        }
    }

    /// Searches `ranges` for pieces of the main heap: where `brk` fails, glibc maps memory and keeps
    /// no list of it. This also finds the main heap when its arena is not in the core.
    pub(super) fn search(
        &mut self,
        ranges: &Ranges,
        first_break: Option<u64>,
        layout: Layout,
        top: Option<u64>,
        pool: usize,
    ) {
        let memory = self.memory;
        for range in ranges.iter() {
            let pages = (memory.written.inside(range.clone())).flat_map(|part| {
                (part.start.next_multiple_of(PAGE)..part.end).step_by(PAGE as usize)
            });
            // In a static binary, the first piece starts in the middle of a page.
            let first_break = first_break.filter(|start| range.contains(start));
            let mut searched = 0;
            for start in first_break.into_iter().chain(pages) {
                let row = Row {
                    memory,
                    layout,
                    is_main: true,
                    start: layout.first_chunk(start),
                    end: range.end,
                    top,
                };
                if start >= searched && row.starts_piece() {
                    searched = self.try_piece(start, row, pool);
                }
            }
        }
    }

    /// Takes the piece at `start` if it ends as one does, somewhere in `row`. Returns how far it got.
    fn try_piece(&mut self, start: u64, mut row: Row<'_>, pool: usize) -> u64 {
        let stretch = row.walk(row.start, row.end);
        let top_size = self.memory.word_at(stretch.end, 1).unwrap_or(0) & !FLAGS;
        row.end = match stretch.stop {
            Stop::Fence(end) => end,
            Stop::Top => (stretch
                .end
                .saturating_add(top_size.max(row.layout.header())))
            .min(row.end),
            Stop::Absent => row.end,
            Stop::Beyond | Stop::Damaged(_) => return stretch.end,
        };
        if self.claim(start..row.end, pool) {
            self.findings.owned.push(start..row.end);
            self.follow(&row, HashMap::from([(row.start, stretch)]), pool);
        }
        row.end
    }

    /// False if another row has some of `range`.
    fn claim(&mut self, range: Range<u64>, pool: usize) -> bool {
        let before = self.claimed.range(..range.end).next_back();
        if before.is_some_and(|(_, &(end, _))| end > range.start) {
            self.findings.problem(range.start, "two heaps overlap here");
            return false;
        }
        self.claimed.insert(range.start, (range.end, pool));
        self.findings.pools[pool].reserved += range.end - range.start;
        true
    }

    fn walk(&mut self, row: &Row<'_>, pool: usize) {
        let stripes: Vec<u64> = (self.memory.written.inside(row.start..row.end))
            .flat_map(|part| {
                (part.start.next_multiple_of(STRIPE)..part.end).step_by(STRIPE as usize)
            })
            .collect();
        let guess = |stripe: u64| {
            let start = row.find_chunk(stripe..stripe + GUESS_WITHIN)?;
            Some((start, row.walk(start, stripe + STRIPE)))
        };
        self.follow(
            row,
            stripes.into_par_iter().filter_map(guess).collect(),
            pool,
        );
    }

    /// Goes through the row from its true start. A stretch in `guesses` counts only if the one
    /// before it ends exactly where it starts.
    fn follow(&mut self, row: &Row<'_>, mut guesses: HashMap<u64, Stretch>, pool: usize) {
        let mut address = row.start;
        let mut follows_damage = false;
        while address < row.end {
            let stretch = (guesses.remove(&address))
                .unwrap_or_else(|| row.walk(address, (address + 1).next_multiple_of(STRIPE)));
            let (end, stop) = (stretch.end, stretch.stop);
            if follows_damage {
                let blocks = stretch.runs.iter().flat_map(Run::iter).take(SUSPECTS);
                self.findings
                    .doubtful
                    .extend(blocks.map(|block| block.start));
            }
            self.take(stretch, pool);
            follows_damage = matches!(stop, Stop::Absent | Stop::Damaged(_));
            let resume = |from: u64| row.find_chunk(from..row.end).unwrap_or(row.end);
            address = match stop {
                Stop::Beyond => end,
                Stop::Top => return self.take_top(row, end, pool),
                // The program called `sbrk` itself, and what it got is its own.
                Stop::Fence(gap) => {
                    let next = resume(gap);
                    self.findings.roots.push(gap..next);
                    next
                }
                Stop::Absent | Stop::Damaged(_) => {
                    if let Stop::Damaged(what) = stop {
                        self.findings.problem(end + row.layout.header(), what);
                    }
                    // It may be the block before whose size is wrong, and its state is unknown.
                    self.findings.doubtful.push(end);
                    let next = resume(end + 1);
                    self.findings
                        .unwalked
                        .push(end + row.layout.word()..(next + row.layout.word()).min(row.end));
                    next
                }
            };
        }
    }

    fn take(&mut self, stretch: Stretch, pool: usize) {
        let Pool { used, free, .. } = &mut self.findings.pools[pool];
        *used += stretch.used;
        *free += stretch.free;
        self.runs.extend(stretch.runs);
        self.caches.extend(stretch.caches);
    }

    fn take_top(&mut self, row: &Row<'_>, top: u64, pool: usize) {
        let size = row.end - top;
        if self
            .memory
            .word_at(top, 1)
            .is_some_and(|head| head & !FLAGS != size)
        {
            let block = top + row.layout.header();
            self.findings.problem(
                block,
                "the top chunk's size does not match the end of its heap",
            );
        }
        self.findings.pools[pool].free += Tally::one(size);
    }
}
