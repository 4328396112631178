//! The verdict on every block, from a series of mark phases.

use foldhash::HashMap;
use rayon::prelude::*;

use super::generated_code;
use super::graph::{HeapGraph, Pointer};
use super::mark::{MarkPhase, MarkRules, Progress, Thresholds};
use super::roots::Root;
use super::verdict::Verdict;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet};
use crate::process::Ranges;

/// The sets of blocks from which each block's verdict follows.
pub(super) struct Classification {
    pub reachable: BlockSet,
    /// The blocks that are reachable, possible or suppressed. The others are lost.
    not_lost: BlockSet,
    suppressed: BlockSet,
    indirect: BlockSet,
    /// Whether memory is missing that may hold any pointer, so that a lost block is only possible.
    pub is_uncertain: bool,
    /// For each definitely lost block that leads to others, the bytes of those that it was first to reach.
    pub retained_bytes: HashMap<usize, u64>,
    /// For each root, the blocks that it was first to reach.
    pub held_by_root: Vec<Tally>,
    /// The pointers in generated code that lead to blocks which are not reachable.
    pub code_pointers: Vec<Pointer>,
}

impl Classification {
    /// Whether some of the `count` blocks have no pointer that leads to them from a root.
    pub(super) fn has_lost_blocks(&self, count: usize) -> bool {
        self.not_lost.non_members(0..count).next().is_some()
    }

    /// The verdict on the block with `id`. A suppressed block has none.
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
}

/// Runs the mark phases of one scan.
pub(super) struct Classifier<'a> {
    pub graph: &'a HeapGraph<'a>,
    pub thresholds: Thresholds,
    pub progress: Progress<'a>,
}

impl Classifier<'_> {
    /// Finds the reachable and the possible blocks. The others count as definite until
    /// [`find_indirect`](Self::find_indirect) has run.
    pub(super) fn mark_from_roots(
        &self,
        roots: &[Root],
        generated_code: &Ranges,
        is_uncertain: bool,
    ) -> Classification {
        let (reachable, weakly_held) = (self.empty_set(), self.empty_set());
        let held_by_root = self.mark_reachable(roots, &reachable, &weakly_held);
        let code_pointers = generated_code::find_pointers(self.graph, generated_code, &reachable);
        for pointer in &code_pointers {
            weakly_held.insert(pointer.target.id);
        }
        let not_lost = reachable.clone();
        self.mark_possible(&weakly_held, &not_lost);
        Classification {
            reachable,
            not_lost,
            suppressed: self.empty_set(),
            indirect: self.empty_set(),
            is_uncertain,
            retained_bytes: HashMap::default(),
            held_by_root,
            code_pointers,
        }
    }

    /// Marks what strong pointers lead to from `roots`. Returns what each root was first to reach.
    fn mark_reachable(
        &self,
        roots: &[Root],
        marks: &BlockSet,
        weakly_held: &BlockSet,
    ) -> Vec<Tally> {
        let rules = MarkRules {
            graph: self.graph,
            marks,
            weakly_held: Some(weakly_held),
        };
        let mut phase = MarkPhase::new(rules, self.thresholds, self.progress);
        let mut held = Vec::new();
        // The roots take turns, so that the same one gets a shared block every time.
        for root in roots {
            for (_, bytes) in root.pieces(self.graph.memory) {
                phase.push_memory(bytes);
            }
            held.push(phase.run());
        }
        held
    }

    /// Marks what may still be in use: the blocks that are weakly held or that the allocator's walker
    /// could not vouch for, and all that those or the unwalked parts of the heap lead to.
    fn mark_possible(&self, weakly_held: &BlockSet, marks: &BlockSet) {
        let graph = self.graph;
        let mut phase = self.phase_with_any_pointer(marks);
        for block in graph
            .blocks
            .inside(weakly_held)
            .chain(graph.findings.doubtful_blocks())
        {
            phase.push_block(block);
        }
        for range in graph.findings.unwalked_memory().iter() {
            for (_, bytes) in graph.memory.aligned_pieces(range) {
                phase.push_memory(bytes);
            }
        }
        phase.run();
    }

    /// Suppresses the `matched` blocks and, as LeakSanitizer does, the lost ones that they lead to.
    pub(super) fn suppress(&self, classification: &mut Classification, matched: BlockSet) {
        let marks = classification.not_lost.clone();
        let mut phase = self.phase_with_any_pointer(&marks);
        for block in self.graph.blocks.inside(&matched) {
            phase.push_block(block);
        }
        phase.run();
        for id in marks.copy_new_to(&classification.not_lost, 0..self.graph.blocks.len()) {
            matched.insert(id);
        }
        classification.suppressed = matched;
    }

    /// Tells the indirectly lost blocks from the definitely lost, and adds up what each of those retains.
    pub(super) fn find_indirect(&self, classification: &mut Classification) {
        if classification.is_uncertain {
            return;
        }
        let blocks = self.graph.blocks;
        let referrers =
            self.mark_targets_of_lost_blocks(&classification.not_lost, &classification.indirect);
        let marks = classification.not_lost.clone();
        let mut phase = self.phase_with_any_pointer(&marks);
        for block in blocks.inside(&referrers) {
            if !classification.indirect.contains(block.id) {
                make_definite_if_unmarked(block, &mut phase, classification);
            }
        }
        for block in self.cycle_leader_candidates(&referrers, &marks) {
            make_definite_if_unmarked(block, &mut phase, classification);
        }
    }

    /// Adds to `targets` each lost block that another lost block points at. Returns those others.
    fn mark_targets_of_lost_blocks(&self, not_lost: &BlockSet, targets: &BlockSet) -> BlockSet {
        let referrers = self.empty_set();
        self.graph.blocks.par_outside(not_lost).for_each(|block| {
            for Pointer { target, .. } in self.graph.pointers_in_block(block) {
                if target.id != block.id && !not_lost.contains(target.id) {
                    targets.insert(target.id);
                    referrers.insert(block.id);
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
    fn cycle_leader_candidates(&self, referrers: &BlockSet, marked: &BlockSet) -> Vec<Block> {
        let marks = marked.clone();
        let mut phase = self.phase_with_any_pointer(&marks);
        let mut search_starts = Vec::new();
        for block in self.graph.blocks.inside(referrers) {
            if phase.push_block(block) {
                phase.run();
                search_starts.push(block);
            }
        }
        search_starts.reverse();
        search_starts
    }

    /// A mark phase that follows weak pointers too.
    fn phase_with_any_pointer<'p>(&'p self, marks: &'p BlockSet) -> MarkPhase<'p> {
        let rules = MarkRules {
            graph: self.graph,
            marks,
            weakly_held: None,
        };
        MarkPhase::new(rules, self.thresholds, self.progress)
    }

    fn empty_set(&self) -> BlockSet {
        BlockSet::new(self.graph.blocks.len())
    }
}

/// Makes `block` definite unless `phase` has marked it, and credits it with the unmarked blocks that
/// it leads to.
fn make_definite_if_unmarked(
    block: Block,
    phase: &mut MarkPhase<'_>,
    classification: &mut Classification,
) {
    if phase.push_block(block) {
        classification.indirect.remove(block.id);
        classification
            .retained_bytes
            .insert(block.id, phase.run().bytes - block.size);
    }
}
