//! Marking all that some memory leads to: the loop that a scan spends its time in.
//!
//! Following one pointer misses the cache three times: in the index, in the table of sizes and in
//! the block. So pointers are followed a batch at a time, one step for all before the next, and
//! each step prefetches for the one after it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::graph::Graph;
use crate::address::Width;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet};
use crate::process::prefetch;

/// Longer memory is split, so that it can be shared and its pointers fit in a batch.
const PIECE: usize = 4096;
/// The most pieces and bytes in a batch.
const BATCH_PIECES: usize = 256;
const BATCH_BYTES: usize = 7 * PIECE;
/// The most words in a batch, as a power of two.
const BATCH_WORDS: usize = (BATCH_BYTES + PIECE) / 4;
/// How many pieces are being fetched while one is read.
const AHEAD: usize = 16;
/// The batches between two looks at whether another thread is idle.
const SHIFT: usize = 32;

/// One way of marking. What ends up marked does not depend on the number of threads.
pub(super) struct Flood<'a> {
    pub graph: &'a Graph<'a>,
    pub marks: &'a BlockSet,
    /// If there is one, interior pointers are not followed, and their targets go in it.
    pub grazed: Option<&'a BlockSet>,
    /// Hears of the bytes that are marked.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// One thread's share of a flood.
pub(super) struct Front<'a> {
    flood: &'a Flood<'a>,
    /// Memory that is yet to be read.
    pending: Vec<&'a [u8]>,
    marked: Tally,
    batch: Vec<&'a [u8]>,
    words: Box<[u64; BATCH_WORDS]>,
    /// Words that point into a run of blocks, and which run.
    pointers: Vec<(u64, usize)>,
    /// Newly marked blocks: the start, the run and the position in it.
    claimed: Vec<(u64, usize, usize)>,
}

/// What the threads of a flood share.
struct Crew {
    busy: AtomicUsize,
    marked: Mutex<Tally>,
}

impl<'a> Flood<'a> {
    pub(super) fn front(&'a self) -> Front<'a> {
        Front {
            flood: self,
            pending: Vec::new(),
            marked: Tally::default(),
            batch: Vec::new(),
            words: Box::new([0; BATCH_WORDS]),
            pointers: Vec::new(),
            claimed: Vec::new(),
        }
    }
}

impl<'a> Front<'a> {
    /// Queues memory that starts at a whole word.
    pub(super) fn add_memory(&mut self, bytes: &'a [u8]) {
        self.pending.push(bytes);
    }

    /// Marks and queues `block`, and says whether it was unmarked.
    pub(super) fn add_block(&mut self, block: Block) -> bool {
        let is_new = self.flood.marks.insert(block.id);
        if is_new {
            self.queue(block);
        }
        is_new
    }

    fn queue(&mut self, block: Block) {
        self.marked += Tally::one(block.size);
        self.pending
            .extend(self.flood.graph.contents(block).map(|(_, bytes)| bytes));
    }

    /// Marks all that the queue leads to. Returns what was marked since the last call.
    pub(super) fn finish(&mut self) -> Tally {
        // Most floods are over before another thread could wake.
        if self.work_one_shift() {
            let crew = Crew {
                busy: AtomicUsize::new(1),
                marked: Mutex::default(),
            };
            rayon::in_place_scope(|scope| self.work(scope, &crew));
            self.marked = crew
                .marked
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner);
        }
        std::mem::take(&mut self.marked)
    }

    fn work<'s>(&mut self, scope: &rayon::Scope<'s>, crew: &'s Crew)
    where
        'a: 's,
    {
        loop {
            if self.pending.len() > 1 && crew.busy.load(Relaxed) < rayon::current_num_threads() {
                crew.busy.fetch_add(1, Relaxed);
                // Every other one, as the oldest entries are likely to lead to the most.
                let mut other = self.flood.front();
                let mut gives = false;
                let given = self.pending.extract_if(.., |_| {
                    gives = !gives;
                    gives
                });
                other.pending.extend(given);
                scope.spawn(move |scope| other.work(scope, crew));
            }
            let before = self.marked.bytes;
            let has_more = self.work_one_shift();
            (self.flood.progress)(self.marked.bytes - before);
            if !has_more {
                break;
            }
        }
        crew.busy.fetch_sub(1, Relaxed);
        *crew.marked.lock().unwrap_or_else(PoisonError::into_inner) += self.marked;
    }

    /// Says whether there is more to do.
    fn work_one_shift(&mut self) -> bool {
        for _ in 0..SHIFT {
            if self.pending.is_empty() {
                break;
            }
            self.take_batch();
            let count = match self.flood.graph.memory.width() {
                Width::Bits64 => self.sift(u64::from_le_bytes),
                Width::Bits32 => self.sift(|bytes| u32::from_le_bytes(bytes).into()),
            };
            self.locate(count);
            self.claim();
            self.queue_claimed();
        }
        !self.pending.is_empty()
    }

    fn take_batch(&mut self) {
        self.batch.clear();
        let mut size = 0;
        while self.batch.len() < BATCH_PIECES
            && size < BATCH_BYTES
            && let Some(mut piece) = self.pending.pop()
        {
            while piece.len() > PIECE {
                let (first, rest) = piece.split_at((piece.len() / 2).next_multiple_of(PIECE));
                self.pending.push(rest);
                piece = first;
            }
            size += piece.len();
            self.batch.push(piece);
        }
    }

    /// Keeps the batch's words that are between the first block and the last, and counts them.
    fn sift<const SIZE: usize>(&mut self, read: impl Fn([u8; SIZE]) -> u64) -> usize {
        let graph = self.flood.graph;
        let (bounds, mask) = (graph.blocks.bounds(), graph.memory.machine.address_mask());
        let span = bounds.end - bounds.start;
        self.batch.iter().take(AHEAD).for_each(|piece| fetch(piece));
        let mut count = 0;
        for (index, piece) in self.batch.iter().enumerate() {
            if let Some(later) = self.batch.get(index + AHEAD) {
                fetch(later);
            }
            for &bytes in piece.as_chunks().0 {
                // No branch, as no predictor can tell which words are pointers.
                let word = read(bytes) & mask;
                self.words[count % BATCH_WORDS] = word;
                count += usize::from(word.wrapping_sub(bounds.start) < span);
            }
        }
        count
    }

    fn locate(&mut self, count: usize) {
        let blocks = self.flood.graph.blocks;
        self.pointers.clear();
        for &word in &self.words[..count] {
            if let Some(run) = blocks.run_of(word) {
                prefetch(blocks.runs()[run].cell(word));
                self.pointers.push((word, run));
            }
        }
    }

    fn claim(&mut self) {
        let Flood {
            graph,
            marks,
            grazed,
            ..
        } = self.flood;
        self.claimed.clear();
        for &(word, number) in &self.pointers {
            let run = &graph.blocks.runs()[number];
            let (index, start) = run.at_or_before(word);
            let id = run.first + index;
            if marks.contains(id) {
                continue;
            }
            if word != start {
                let block = run.block(index, start);
                if !block.holds(word) {
                    continue;
                }
                if let Some(grazed) = grazed.filter(|_| !graph.counts_as_start(block, word)) {
                    grazed.insert(id);
                    continue;
                }
            }
            if marks.insert(id) {
                prefetch(run.size_entry(index));
                self.claimed.push((start, number, index));
            }
        }
    }

    fn queue_claimed(&mut self) {
        let graph = self.flood.graph;
        for position in 0..self.claimed.len() {
            let (start, run, index) = self.claimed[position];
            let block = graph.blocks.runs()[run].block(index, start);
            match graph.small(run, block) {
                Some(bytes) => {
                    self.marked += Tally::one(block.size);
                    self.pending.push(bytes);
                }
                None => self.queue(block),
            }
        }
    }
}

/// The first two cache lines and the last. The processor guesses the rest of a longer piece.
#[inline]
fn fetch(piece: &[u8]) {
    if let Some(last) = piece.len().checked_sub(1) {
        [0, last.min(64), last]
            .into_iter()
            .for_each(|index| prefetch(&piece[index]));
    }
}
