//! The steps of a scan, and what they leave for the questions about it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::census::all_signatures;
use super::classify::{Classification, Classifier};
use super::coverage::Coverage;
use super::edges::EdgeTable;
use super::graph::HeapGraph;
use super::locals::with_locals;
use super::mark::Thresholds;
use super::marking::Marking;
use super::names::BlockNamer;
use super::owners::{Owner, are_stacks_notable, list_owners};
use super::ownership::SetLimits;
use super::root_edges::RootEdges;
use super::suppressions::Suppressions;
use super::verdict::Verdict;
use crate::Warning;
use crate::diagnostic::MissingPart;
use crate::heap::blocks::BlockRun;
use crate::heap::{Heap, Tally};
use crate::process::{ThreadStack, thread_stacks};
use crate::profile::Profile;

/// A heap whose pointers have been read, and whose blocks each have a verdict and an owner.
pub(super) struct MarkedHeap<'a> {
    pub heap: &'a Heap<'a>,
    pub graph: HeapGraph<'a>,
    pub edges: EdgeTable,
    pub roots: RootEdges,
    /// Whether the stacks among the `roots` have been divided into local variables and frames.
    pub has_named_locals: bool,
    pub stacks: Vec<ThreadStack>,
    pub classification: Classification,
    pub totals: VerdictTotals,
    /// The one with the most bytes is first.
    pub owners: Vec<Owner>,
    pub coverage: Coverage,
    /// What is missing that could hold the only pointer to any block.
    pub missing: Option<MissingPart>,
    pub warnings: Vec<Warning>,
    /// The paths of the suppression files, which an output must not replace.
    suppression_files: Vec<PathBuf>,
}

impl<'a> MarkedHeap<'a> {
    /// Runs a whole scan: chooses the roots, reads every pointer, gives each block its verdict and
    /// its owner, applies `suppressions`, and gathers the totals and warnings. `progress` is told
    /// the share of the blocks' bytes that has been read.
    pub(super) fn new(
        heap: &'a Heap<'a>,
        suppressions: &Suppressions,
        progress: impl Fn(f64) + Sync,
    ) -> Self {
        let mut graph = HeapGraph::new(heap.process, &heap.findings);
        let live_bytes = heap.findings.used().bytes;
        let read_bytes = AtomicU64::new(0);
        let mut edges = EdgeTable::read(&graph, |bytes| {
            let done = read_bytes.fetch_add(bytes, Relaxed) + bytes;
            progress((done as f64 / live_bytes.max(1) as f64).min(1.0));
        });

        let mut stacks = thread_stacks(heap.process, &heap.process.variable_memory());
        let mut marking = Marking::new(heap, &graph, &edges, &stacks);
        if marking.find_overlooked_pointers(&mut graph, &mut stacks) {
            drop(marking);
            edges.add_unaligned(&graph);
            marking = Marking::new(heap, &graph, &edges, &stacks);
        }
        let Marking {
            survey,
            roots,
            mut classification,
            ownership,
        } = marking;

        let classifier = Classifier {
            graph: &graph,
            edges: &edges,
            thresholds: Thresholds::for_heap(graph.blocks.len()),
        };
        let unused_suppressions =
            suppressions.suppress_matches(&classifier, &heap.modules, &mut classification);
        classifier.find_indirect(&mut classification);
        let owners = list_owners(&ownership, &roots.named, graph.blocks, &classification);

        let mut warnings = heap.warnings().to_vec();
        withdraw_unused_binaries(heap, &graph, &classification, &mut warnings);
        // What is missing does not matter if the roots that there are lead to every block.
        let may_matter =
            classification.has_lost_blocks(graph.blocks.len()) || !heap.knows_every_block();
        let of_missing = survey.warnings.into_iter().filter(|_| may_matter);
        for warning in of_missing.chain(unused_suppressions) {
            warnings.push(warning.about(heap.process.name()));
        }
        warnings.extend_from_slice(suppressions.warnings());
        drop(ownership);
        let mut marked = Self {
            has_named_locals: false,
            totals: VerdictTotals::of_heap(&graph, &classification),
            owners,
            coverage: survey.coverage,
            missing: survey.missing,
            suppression_files: suppressions.paths().to_vec(),
            warnings,
            heap,
            graph,
            edges,
            roots,
            stacks,
            classification,
        };
        if are_stacks_notable(&marked.owners, &marked.roots.named) {
            (marked.roots, marked.owners) = marked.with_named_locals();
            marked.has_named_locals = true;
        }
        marked
    }

    /// The roots and the owners, with the stacks divided into local variables and frames. That takes
    /// unwinding and DWARF, and changes no verdict.
    pub(super) fn with_named_locals(&self) -> (RootEdges, Vec<Owner>) {
        let (graph, edges) = (&self.graph, &self.edges);
        let parts = with_locals(graph, &self.heap.modules, &self.roots.parts);
        let mut roots = RootEdges::read(graph, parts);
        let thresholds = Thresholds::for_heap(graph.blocks.len());
        roots.drop_copies_of_locals(edges, thresholds);
        roots.add_generated_code(&self.classification.code_pointers);
        let ownership = roots.ownership(edges, thresholds, SetLimits::for_heap(edges));
        let owners = list_owners(&ownership, &roots.named, graph.blocks, &self.classification);
        (roots, owners)
    }

    /// The profile that `namer` has gathered, with the scan's warnings and the files that it read.
    pub(super) fn finish_profile(&self, mut namer: BlockNamer<'_>) -> Profile {
        let builder = &mut namer.builder;
        builder.warnings.extend(self.warnings.iter().cloned());
        builder.inputs.push(self.graph.process.name().into());
        builder.inputs.extend_from_slice(&self.suppression_files);
        namer.into_profile()
    }
}

/// Takes out of `warnings` those about an unused binary that is in fact a library which was unloaded.
/// Only the allocation stacks show that, and the walk of the heap does not read them.
fn withdraw_unused_binaries(
    heap: &Heap<'_>,
    graph: &HeapGraph<'_>,
    classification: &Classification,
    warnings: &mut Vec<Warning>,
) {
    if !heap.findings.has_stacks() || warnings.iter().all(|it| it.unused_binary().is_none()) {
        return;
    }
    let mut namer = BlockNamer::new(graph, &heap.modules);
    namer.describe_all(&all_signatures(graph, classification));
    let unused = namer.unused_binary_warnings();
    let is_unused = |binary: &Path| unused.iter().any(|it| it.unused_binary() == Some(binary));
    warnings.retain(|warning| warning.unused_binary().is_none_or(is_unused));
}

/// The number and the size of the blocks that have each verdict.
#[derive(Default)]
pub(super) struct VerdictTotals {
    /// The tallies are in the order of [`Verdict::ALL`].
    pub by_verdict: [Tally; Verdict::ALL.len()],
    pub suppressed: Tally,
}

impl VerdictTotals {
    /// Counts every block under its verdict, on the threads of the current rayon pool.
    fn of_heap(graph: &HeapGraph<'_>, classification: &Classification) -> Self {
        let runs = graph.blocks.runs().par_iter();
        runs.map(|run| Self::of_run(run, classification))
            .reduce(Self::default, Self::plus)
    }

    /// Tallies the blocks of `run` by verdict, and those that are suppressed apart.
    fn of_run(run: &BlockRun, classification: &Classification) -> Self {
        let mut totals = Self::default();
        for id in run.ids() {
            let block = Tally::one(run.size_of(id));
            match classification.verdict(id) {
                Some(verdict) => totals.by_verdict[verdict as usize] += block,
                None => totals.suppressed += block,
            }
        }
        totals
    }

    fn plus(mut self, other: Self) -> Self {
        for (sum, tally) in self.by_verdict.iter_mut().zip(other.by_verdict) {
            *sum += tally;
        }
        self.suppressed += other.suppressed;
        self
    }
}
