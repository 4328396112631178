//! The verdict on every block.

use foldhash::HashMap;
use rayon::prelude::*;

use super::Verdict;
use super::flood::Flood;
use super::graph::Graph;
use super::roots::Root;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet};

pub(super) type Progress<'a> = &'a (dyn Fn(u64) + Sync);

pub(super) struct Marks {
    pub reachable: BlockSet,
    /// The reachable and the possible.
    kept: BlockSet,
    suppressed: BlockSet,
    /// Whether what is not kept is only possibly lost, as its pointer may be in what is missing.
    is_uncertain: bool,
    indirect: BlockSet,
    /// For a definitely lost block, the bytes of the indirectly lost ones that it was first to reach.
    pub retained: HashMap<usize, u64>,
    /// For each root, what it was first to reach.
    pub held: Vec<Tally>,
}

impl Marks {
    /// Finds the reachable and the possible. The others are definite until [`judge`](Self::judge).
    pub(super) fn new(
        graph: &Graph<'_>,
        roots: &[Root],
        is_uncertain: bool,
        progress: Progress<'_>,
    ) -> Self {
        let new_set = || BlockSet::new(graph.blocks.len());
        let (reachable, grazed) = (new_set(), new_set());
        let flood = Flood {
            graph,
            marks: &reachable,
            grazed: Some(&grazed),
            progress,
        };
        let mut front = flood.front();
        // One root after another, so that the same one gets a shared block every time.
        let hold = |root| {
            Root::pieces(root, graph.memory).for_each(|(_, bytes)| front.add_memory(bytes));
            front.finish()
        };
        let held = roots.iter().map(hold).collect();

        let kept = reachable.clone();
        let flood = Flood {
            graph,
            marks: &kept,
            grazed: None,
            progress,
        };
        let mut front = flood.front();
        for block in graph.blocks.inside(&grazed).chain(graph.doubtful()) {
            front.add_block(block);
        }
        for range in &graph.heap.unwalked {
            graph
                .memory
                .aligned_pieces(range.clone())
                .for_each(|(_, bytes)| front.add_memory(bytes));
        }
        front.finish();
        Self {
            reachable,
            kept,
            suppressed: new_set(),
            is_uncertain,
            indirect: new_set(),
            retained: HashMap::default(),
            held,
        }
    }

    /// Suppresses the `matched` blocks and, as LeakSanitizer does, the lost ones that they lead to.
    pub(super) fn suppress(&mut self, graph: &Graph<'_>, matched: BlockSet) {
        let seen = self.kept.clone();
        let flood = Flood {
            graph,
            marks: &seen,
            grazed: None,
            progress: &|_| {},
        };
        let mut front = flood.front();
        for block in graph.blocks.inside(&matched) {
            front.add_block(block);
        }
        front.finish();
        for id in self
            .kept
            .others(0..graph.blocks.len())
            .filter(|&id| seen.contains(id))
        {
            matched.insert(id);
        }
        self.kept = seen;
        self.suppressed = matched;
    }

    /// Tells the definitely lost from the indirectly lost.
    pub(super) fn judge(&mut self, graph: &Graph<'_>, progress: Progress<'_>) {
        if self.is_uncertain {
            return;
        }
        let (blocks, kept, indirect) = (graph.blocks, &self.kept, &self.indirect);
        let holders = BlockSet::new(blocks.len());
        blocks
            .runs()
            .par_iter()
            .flat_map_iter(|run| run.outside(kept))
            .for_each(|block| {
                for target in graph.pointers_in(block).map(|pointer| pointer.target.id) {
                    if target != block.id && !kept.contains(target) {
                        indirect.insert(target);
                        holders.insert(block.id);
                    }
                }
            });

        let seen = kept.clone();
        let flood = Flood {
            graph,
            marks: &seen,
            grazed: None,
            progress,
        };
        let mut front = flood.front();
        let mut lead = |block: Block| {
            if front.add_block(block) {
                indirect.remove(block.id);
                self.retained
                    .insert(block.id, front.finish().bytes - block.size);
            }
        };
        blocks
            .inside(&holders)
            .filter(|block| !indirect.contains(block.id))
            .for_each(&mut lead);
        // What is left is cycles and what hangs from them. Of the blocks that start a new search,
        // none can lead to a later one, so the last is in a cycle that nothing else points to.
        let searched = seen.clone();
        let search = Flood {
            marks: &searched,
            ..flood
        };
        let mut front = search.front();
        let mut starts_search =
            |block: &Block| front.add_block(*block) && front.finish().blocks > 0;
        let starts: Vec<Block> = blocks.inside(&holders).filter(&mut starts_search).collect();
        starts.into_iter().rev().for_each(lead);
    }

    /// `None` for a suppressed block.
    pub(super) fn verdict(&self, id: usize) -> Option<Verdict> {
        Some(match () {
            () if self.reachable.contains(id) => Verdict::Reachable,
            () if self.suppressed.contains(id) => return None,
            () if self.kept.contains(id) || self.is_uncertain => Verdict::Possible,
            () if self.indirect.contains(id) => Verdict::Indirect,
            () => Verdict::Definite,
        })
    }
}

impl Graph<'_> {
    /// The blocks that the allocator's walker could not vouch for.
    pub(super) fn doubtful(&self) -> impl Iterator<Item = Block> {
        self.heap
            .doubtful
            .iter()
            .filter_map(|&address| self.blocks.around(address))
    }
}
