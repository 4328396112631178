//! Marking the blocks that a batch of words point at.
//!
//! Following one pointer misses the cache in the index, in the mark bits and in the table of sizes.
//! So each step is taken for all the words before the next, and prefetches for the next.

use super::worklist::Worklist;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet};
use crate::leak::graph::HeapGraph;
use crate::leak::interior::counts_as_start;

/// With so few words there is nothing to do while the index is fetched, but fetch what they point at.
const FEW_WORDS: usize = 8;

/// Which pointers a mark phase follows, and where it records what they lead to.
#[derive(Clone, Copy)]
pub(in crate::leak) struct MarkRules<'a> {
    pub graph: &'a HeapGraph<'a>,
    /// The mark bits. A block that is in the set from the start is not scanned.
    pub marks: &'a BlockSet,
    /// If this is given, weak pointers are not followed, and their targets are added to it. A pointer
    /// is weak if it is tagged, or if it is an interior pointer of no known kind.
    pub weakly_held: Option<&'a BlockSet>,
}

/// How the contents of a newly marked block come to be scanned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScanOrder {
    /// They are added to the worklist.
    Worklist,
    /// They wait until a pass in the order of addresses comes upon the block's mark bit.
    Address,
}

/// A word that points into a run, and the last block that starts at or before that address.
#[derive(Clone, Copy, Default)]
struct Candidate {
    /// The word, with its tag if it has one.
    word: u64,
    run: usize,
    /// The block's position in the run.
    index: usize,
    block_start: u64,
}

/// Marks the blocks that words point at, and gathers what is then to be scanned.
pub(super) struct Marker<'a> {
    pub rules: MarkRules<'a>,
    pub order: ScanOrder,
    pub worklist: Worklist<'a>,
    candidates: Vec<Candidate>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(rules: MarkRules<'a>) -> Self {
        Self {
            rules,
            order: ScanOrder::Worklist,
            worklist: Worklist::default(),
            candidates: Vec::new(),
        }
    }

    /// Marks the blocks that `words` point at.
    pub(super) fn mark_targets(&mut self, words: &[u64]) {
        self.find_runs(words);
        self.find_blocks();
        self.drop_marked();
        for position in 0..self.candidates.len() {
            self.mark(self.candidates[position]);
        }
    }

    /// Makes a candidate of each word that points into a run.
    fn find_runs(&mut self, words: &[u64]) {
        let graph = self.rules.graph;
        let (blocks, address_mask) = (graph.blocks, graph.address_mask);
        self.candidates.clear();
        for &word in words {
            let address = word & address_mask;
            if let Some(run) = blocks.run_containing(address) {
                blocks.runs()[run].prefetch_cell(address);
                if words.len() <= FEW_WORDS {
                    graph.prefetch_memory(run, address);
                }
                self.candidates.push(Candidate {
                    word,
                    run,
                    ..Candidate::default()
                });
            }
        }
    }

    /// Fills in the block of each candidate.
    fn find_blocks(&mut self) {
        let (runs, address_mask) = (
            self.rules.graph.blocks.runs(),
            self.rules.graph.address_mask,
        );
        for candidate in &mut self.candidates {
            let run = &runs[candidate.run];
            (candidate.index, candidate.block_start) =
                run.last_start_up_to(candidate.word & address_mask);
            self.rules.marks.prefetch(run.first_id + candidate.index);
            if self.order == ScanOrder::Worklist || candidate.word != candidate.block_start {
                run.prefetch_size(candidate.index);
            }
        }
    }

    /// Drops the candidates whose blocks are marked already.
    fn drop_marked(&mut self) {
        let (runs, marks) = (self.rules.graph.blocks.runs(), self.rules.marks);
        let mut kept = 0;
        for position in 0..self.candidates.len() {
            // This has no branch, as no predictor can tell which blocks are marked.
            let candidate = self.candidates[position];
            self.candidates[kept] = candidate;
            kept += usize::from(!marks.contains(runs[candidate.run].first_id + candidate.index));
        }
        self.candidates.truncate(kept);
    }

    /// Marks a candidate's block, if the rules say that its word is to be followed.
    #[inline(always)]
    fn mark(&mut self, candidate: Candidate) {
        let Candidate {
            word,
            index,
            block_start,
            ..
        } = candidate;
        let graph = self.rules.graph;
        let run = &graph.blocks.runs()[candidate.run];
        if word != block_start && !self.follows_inexact_pointer(word, run.block(index, block_start))
        {
            return;
        }
        if !self.rules.marks.insert(run.first_id + index) || self.order == ScanOrder::Address {
            return;
        }
        let block = run.block(index, block_start);
        match graph.bytes_if_small(candidate.run, block) {
            Some(bytes) => {
                self.worklist.marked += Tally::one(block.size);
                self.worklist.push_memory(bytes);
            }
            None => self.worklist.push_block(graph, block),
        }
    }

    /// Decides whether to follow a `word` that is not just the start of `block`: it is tagged, or
    /// points into the block or past it. A weak pointer that is not followed is recorded.
    fn follows_inexact_pointer(&self, word: u64, block: Block) -> bool {
        let graph = self.rules.graph;
        let address = word & graph.address_mask;
        if !block.holds(address) {
            return false;
        }
        let Some(weakly_held) = self.rules.weakly_held else {
            return true;
        };
        let is_strong = !graph.has_tag(word) && counts_as_start(graph, block, address);
        if !is_strong {
            weakly_held.insert(block.id);
        }
        is_strong
    }
}
