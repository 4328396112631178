//! Marking from the roots, and a second look before any block is called lost.

use super::classify::{Classification, Classifier};
use super::coverage::RootSurvey;
use super::edges::{EdgeTable, edges_in_memory};
use super::graph::HeapGraph;
use super::mark::Thresholds;
use super::ownership::{Ownership, SetLimits};
use super::root_edges::RootEdges;
use super::{roots, unaligned};
use crate::heap::Heap;
use crate::process::{Ranges, ThreadStack, thread_stacks};

/// The roots of a scan, the blocks that they lead to, and which root leads to which.
pub(super) struct Marking<'e> {
    pub survey: RootSurvey,
    pub roots: RootEdges,
    pub classification: Classification,
    pub ownership: Ownership<'e>,
}

impl<'e> Marking<'e> {
    /// Chooses the roots, with the parts of `stacks` that are in use, and marks from them.
    pub(super) fn new(
        heap: &Heap<'_>,
        graph: &HeapGraph<'_>,
        edges: &'e EdgeTable,
        stacks: &[ThreadStack],
    ) -> Self {
        let survey = RootSurvey::new(graph, stacks, heap.findings.used().bytes);
        let parts = roots::divide_and_name(graph, &heap.modules, stacks, &survey.root_memory);
        let mut roots = RootEdges::read(graph, parts);
        let thresholds = Thresholds::for_heap(graph.blocks.len());
        let classifier = Classifier {
            graph,
            edges,
            thresholds,
        };
        let (classification, mut ownership) = rayon::join(
            || {
                classifier.mark_from_roots(
                    &roots.edges_of_parts,
                    &survey.generated_code,
                    survey.missing.is_some(),
                )
            },
            || roots.ownership(edges, thresholds, SetLimits::for_heap(edges)),
        );
        ownership.add_root(roots.add_generated_code(&classification.code_pointers));
        Self {
            survey,
            roots,
            classification,
            ownership,
        }
    }

    /// Runs the searches that are only worth their time if blocks would be lost otherwise: for the
    /// callers of coroutines, which puts more of the `stacks` in use, and for unaligned pointers,
    /// which `graph` is given. Returns whether it found either, and so the marking must be repeated.
    pub(super) fn find_overlooked_pointers(
        &self,
        graph: &mut HeapGraph<'_>,
        stacks: &mut Vec<ThreadStack>,
    ) -> bool {
        if !self.classification.has_lost_blocks(graph.blocks.len()) {
            return false;
        }
        let not_lost = &self.classification.not_lost;
        let unused: Ranges = stacks.iter().map(ThreadStack::unused).collect();
        let pieces = unused
            .iter()
            .flat_map(|range| graph.memory.aligned_pieces(range));
        let left_behind = edges_in_memory(graph, pieces);
        if left_behind
            .iter()
            .any(|edge| !not_lost.contains(edge.target()))
        {
            let everywhere = graph.memory.segments_where(|segment| segment.writable);
            *stacks = thread_stacks(graph.process, &everywhere);
        }
        let regained = unused.without(&stacks.iter().map(ThreadStack::unused).collect());
        let root_memory = self.survey.root_memory.iter().chain(regained.iter());
        graph.unaligned = unaligned::find_pointers(graph, &root_memory.collect(), not_lost);
        regained.size() > 0 || !graph.unaligned.is_empty()
    }
}
