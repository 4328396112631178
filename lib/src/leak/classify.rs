//! The verdict on every block, from a series of mark phases.

use foldhash::HashMap;
use rayon::prelude::*;

use super::edges::{Edge, EdgeTable, edges_in_memory};
use super::generated_code;
use super::graph::{HeapGraph, Pointer};
use super::mark::{Follow, Marker, Thresholds};
use super::verdict::Verdict;
use crate::heap::blocks::{BlockIndex, BlockSet};
use crate::process::Ranges;

/// The sets of blocks from which each block's verdict follows.
pub(super) struct Classification {
    pub reachable: BlockSet,
    /// The blocks that are reachable, possible or suppressed. The others are lost.
    pub not_lost: BlockSet,
    suppressed: BlockSet,
    indirect: BlockSet,
    /// Whether memory is missing that may hold any pointer, so that a lost block is only possible.
    pub is_uncertain: bool,
    /// For each definitely lost block that leads to others, the bytes of those that it was first to reach.
    pub indirect_bytes: HashMap<usize, u64>,
    /// The pointers in generated code that lead to blocks which are not reachable.
    pub code_pointers: Vec<Pointer>,
}

impl Classification {
    /// Whether any of the `count` blocks is neither reachable, suppressed nor led to by an
    /// ambiguous pointer or a doubtful block. That holds even where missing memory makes its
    /// verdict only possible.
    pub(super) fn has_lost_blocks(&self, count: usize) -> bool {
        self.not_lost.non_members(0..count).next().is_some()
    }

    /// The verdict on the block with `id`. A suppressed block has none and, if missing memory makes
    /// the scan uncertain, a lost one is only possible.
    #[inline]
    pub(super) fn verdict(&self, id: usize) -> Option<Verdict> {
        if self.reachable.contains(id) {
            Some(Verdict::Reachable)
        } else if self.suppressed.contains(id) {
            None
        } else if self.not_lost.contains(id) || self.is_uncertain {
            Some(Verdict::Possible)
        } else if self.indirect.contains(id) {
            Some(Verdict::Indirect)
        } else {
            Some(Verdict::Definite)
        }
    }

    /// Whether the block with `id` is reachable or possible.
    #[inline]
    pub(super) fn may_be_in_use(&self, id: usize) -> bool {
        matches!(
            self.verdict(id),
            Some(Verdict::Reachable | Verdict::Possible)
        )
    }
}

/// Runs the mark phases of one scan.
pub(super) struct Classifier<'a> {
    pub graph: &'a HeapGraph<'a>,
    pub edges: &'a EdgeTable,
    pub thresholds: Thresholds,
}

impl Classifier<'_> {
    /// Finds the reachable and the possible blocks, given the edges of each root, and the pointers
    /// in `generated_code`, which make a block only possible. The others count as definite until
    /// `find_indirect` has run.
    pub(super) fn mark_from_roots(
        &self,
        root_edges: &[Vec<Edge>],
        generated_code: &Ranges,
        is_uncertain: bool,
    ) -> Classification {
        let mut marker = Marker::new(
            self.edges,
            Follow::ExactEdges,
            self.thresholds,
            self.empty_set(),
        );
        for edges in root_edges {
            marker.push_targets(edges);
        }
        marker.run(|_| {});
        let reachable = marker.marks;
        let code_pointers = generated_code::find_pointers(self.graph, generated_code, &reachable);
        Classification {
            not_lost: self.mark_possible(&reachable, root_edges, &code_pointers),
            reachable,
            suppressed: self.empty_set(),
            indirect: self.empty_set(),
            is_uncertain,
            indirect_bytes: HashMap::default(),
            code_pointers,
        }
    }

    /// Returns the `reachable` blocks and those that may still be in use: the blocks that only ambiguous
    /// pointers hold or that the allocator's walker could not vouch for, and all that those or the
    /// unwalked parts of the heap lead to.
    fn mark_possible(
        &self,
        reachable: &BlockSet,
        root_edges: &[Vec<Edge>],
        code_pointers: &[Pointer],
    ) -> BlockSet {
        let graph = self.graph;
        let mut marker = self.marker_of_all_edges(reachable);
        for edges in root_edges {
            marker.push_targets(edges);
        }
        for id in self
            .edges
            .with_ambiguous_edges()
            .filter(|&id| reachable.contains(id))
        {
            marker.push_targets(self.edges.of(id));
        }
        let in_code = code_pointers.iter().map(|pointer| pointer.target);
        for block in in_code.chain(graph.findings.doubtful_blocks()) {
            marker.push_block(block.id);
        }
        for range in graph.findings.unwalked_memory().iter() {
            marker.push_targets(&edges_in_memory(graph, graph.memory.aligned_pieces(range)));
        }
        marker.run(|_| {});
        marker.marks
    }

    /// Suppresses the `matched` blocks and, as LeakSanitizer does, the lost ones that they lead to.
    pub(super) fn suppress(&self, classification: &mut Classification, mut matched: BlockSet) {
        let mut marker = self.marker_of_all_edges(&classification.not_lost);
        for id in matched.members(0..self.edges.block_count()) {
            marker.push_block(id);
        }
        marker.run(|ids| {
            for &id in ids {
                matched.add(id as usize);
            }
        });
        classification.not_lost = marker.marks;
        classification.suppressed = matched;
    }

    /// Tells the indirectly lost blocks from the definitely lost, and adds up what each of those
    /// retains. One block of each lost cycle is made definite. Does nothing if missing memory makes
    /// the scan uncertain.
    pub(super) fn find_indirect(&self, classification: &mut Classification) {
        if classification.is_uncertain {
            return;
        }
        let blocks = self.graph.blocks;
        let referrers =
            self.mark_targets_of_lost_blocks(&classification.not_lost, &classification.indirect);
        let mut marker = self.marker_of_all_edges(&classification.not_lost);
        for id in referrers.members(0..blocks.len()) {
            if !classification.indirect.contains(id) {
                make_definite_if_unmarked(id, blocks, &mut marker, classification);
            }
        }
        for id in self.cycle_leader_candidates(&referrers, &marker.marks) {
            make_definite_if_unmarked(id, blocks, &mut marker, classification);
        }
    }

    /// Adds to `targets` each lost block that another lost block points at. Returns those others.
    fn mark_targets_of_lost_blocks(&self, not_lost: &BlockSet, targets: &BlockSet) -> BlockSet {
        let referrers = self.empty_set();
        let runs = self.graph.blocks.runs().par_iter();
        runs.flat_map_iter(|run| not_lost.non_members(run.ids()))
            .for_each(|id| {
                for target in self.edges.of(id).iter().map(|edge| edge.target()) {
                    if target != id && !not_lost.contains(target) {
                        targets.insert(target);
                        referrers.insert(id);
                    }
                }
            });
        referrers
    }

    /// Lists blocks that lead to all `referrers` that are not yet `marked`, which are lost cycles and
    /// what hangs from them.
    ///
    /// No block in the list is led to by a later one. So the first is in a cycle that nothing else
    /// points to, and so is each later one that the earlier ones do not lead to.
    fn cycle_leader_candidates(&self, referrers: &BlockSet, marked: &BlockSet) -> Vec<usize> {
        let mut marker = self.marker_of_all_edges(marked);
        let mut search_starts = Vec::new();
        for id in referrers.members(0..self.edges.block_count()) {
            if marker.push_block(id) {
                marker.run(|_| {});
                search_starts.push(id);
            }
        }
        search_starts.reverse();
        search_starts
    }

    /// A marker that follows ambiguous edges too, and skips the blocks that are `marked`.
    fn marker_of_all_edges(&self, marked: &BlockSet) -> Marker<'_> {
        Marker::new(
            self.edges,
            Follow::AllEdges,
            self.thresholds,
            marked.clone(),
        )
    }

    fn empty_set(&self) -> BlockSet {
        BlockSet::new(self.edges.block_count())
    }
}

/// Makes the block with `id` definite unless `marker` has marked it, and credits it with the
/// unmarked blocks that it leads to.
fn make_definite_if_unmarked(
    id: usize,
    blocks: &BlockIndex,
    marker: &mut Marker<'_>,
    classification: &mut Classification,
) {
    if marker.push_block(id) {
        classification.indirect.remove(id);
        let mut marked_bytes = 0;
        marker.run(|ids| {
            for &marked in ids {
                marked_bytes += blocks.size_of(marked as usize);
            }
        });
        let indirect_bytes = marked_bytes - blocks.size_of(id);
        classification.indirect_bytes.insert(id, indirect_bytes);
    }
}
