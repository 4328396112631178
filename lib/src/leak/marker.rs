//! Marking the blocks that some words point at.
//!
//! Following one pointer misses the cache in the index, in the marks and in the table of sizes. So
//! each step is taken for all the words before the next, and prefetches for it.

use super::flood::Flood;
use super::graph::Graph;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet};
use crate::process::prefetch;

/// Longer memory is split, so that it can be shared and its pointers fit in a batch.
pub(super) const PIECE: usize = 4096;
/// With so few pointers there is nothing to do while the index is fetched, but fetch their targets.
const FEW: usize = 8;

/// Marked blocks, and the memory that is yet to be read.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub pieces: Vec<&'a [u8]>,
    /// The bytes in those.
    pub width: usize,
    pub marked: Tally,
}

impl<'a> Found<'a> {
    pub(super) fn add_memory(&mut self, bytes: &'a [u8]) {
        self.width += bytes.len();
        self.pieces.extend(bytes.chunks(PIECE));
    }

    pub(super) fn add_block(&mut self, graph: &Graph<'a>, block: Block) {
        self.marked += Tally::one(block.size);
        (graph.contents(block)).for_each(|(_, bytes)| self.add_memory(bytes));
    }

    /// Empties `other` into this.
    pub(super) fn absorb(&mut self, other: &mut Self) {
        self.pieces.append(&mut other.pieces);
        self.width += std::mem::take(&mut other.width);
        self.marked += std::mem::take(&mut other.marked);
    }
}

/// What becomes of the blocks that are marked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Queue,
    /// Nothing, until a sweep comes upon them.
    Sweep,
}

/// A word that points into a run, and the last block that starts at or before it.
#[derive(Clone, Copy, Default)]
struct Target {
    word: u64,
    run: usize,
    index: usize,
    start: u64,
}

pub(super) struct Marker<'a> {
    pub graph: &'a Graph<'a>,
    marks: &'a BlockSet,
    grazed: Option<&'a BlockSet>,
    pub next: Next,
    pub found: Found<'a>,
    targets: Vec<Target>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(flood: &Flood<'a>) -> Self {
        Self {
            graph: flood.graph,
            marks: flood.marks,
            grazed: flood.grazed,
            next: Next::Queue,
            found: Found::default(),
            targets: Vec::new(),
        }
    }

    pub(super) fn follow(&mut self, words: &[u64]) {
        self.locate(words);
        self.identify();
        self.drop_marked();
        for position in 0..self.targets.len() {
            self.mark(self.targets[position]);
        }
    }

    /// Finds the run that each word points into.
    fn locate(&mut self, words: &[u64]) {
        let blocks = self.graph.blocks;
        self.targets.clear();
        for &word in words {
            if let Some(run) = blocks.run_of(word) {
                prefetch(blocks.runs()[run].cell(word));
                if words.len() <= FEW {
                    self.graph.prefetch(run, word);
                }
                self.targets.push(Target {
                    word,
                    run,
                    ..Target::default()
                });
            }
        }
    }

    fn identify(&mut self) {
        let runs = self.graph.blocks.runs();
        for target in &mut self.targets {
            let run = &runs[target.run];
            (target.index, target.start) = run.at_or_before(target.word);
            self.marks.prefetch(run.first + target.index);
            if self.next == Next::Queue || target.word != target.start {
                prefetch(run.size_entry(target.index));
            }
        }
    }

    /// Without a branch, which would be a matter of chance.
    fn drop_marked(&mut self) {
        let (runs, mut count) = (self.graph.blocks.runs(), 0);
        for position in 0..self.targets.len() {
            let target = self.targets[position];
            self.targets[count] = target;
            count += usize::from(!self.marks.contains(runs[target.run].first + target.index));
        }
        self.targets.truncate(count);
    }

    #[inline(always)]
    fn mark(&mut self, target: Target) {
        let run = &self.graph.blocks.runs()[target.run];
        let block = || run.block(target.index, target.start);
        let counts = target.word == target.start || self.takes_interior(block(), target.word);
        if counts && self.marks.insert(run.first + target.index) && self.next == Next::Queue {
            let block = block();
            match self.graph.small(target.run, block) {
                Some(bytes) => {
                    self.found.marked += Tally::one(block.size);
                    self.found.add_memory(bytes);
                }
                None => self.found.add_block(self.graph, block),
            }
        }
    }

    /// Whether a pointer to `address`, past the start of `block`, is followed.
    fn takes_interior(&self, block: Block, address: u64) -> bool {
        if !block.holds(address) {
            return false;
        }
        match self.grazed {
            Some(grazed) if !self.graph.counts_as_start(block, address) => {
                grazed.insert(block.id);
                false
            }
            _ => true,
        }
    }
}
