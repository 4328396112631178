//! A whole scan, and its totals.

use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use super::classify::{Classification, Classifier};
use super::coverage::{Coverage, RootSurvey};
use super::edges::EdgeTable;
use super::graph::HeapGraph;
use super::mark::Thresholds;
use super::memory::MemoryUse;
use super::names::BlockNamer;
use super::owners::{Owner, list_owners};
use super::ownership::SetLimits;
use super::root_edges::RootEdges;
use super::roots;
use super::suppressions::Suppressions;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::heap::blocks::BlockRun;
use crate::heap::{Heap, Tally};
use crate::profile::Profile;
use crate::{Error, ErrorKind, Result, Warning};

/// A block that is not reachable.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Leak {
    /// The address that `malloc` returned.
    pub address: RuntimeAddress,
    /// The block's size in bytes.
    pub size: u64,
    /// What became of the block.
    pub verdict: Verdict,
}

/// A root, and the reachable blocks that no earlier root leads to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// The name of a variable or a mapping, or of a thread's stack, local storage or registers.
    pub name: String,
    /// The blocks that the root keeps alive.
    #[serde(flatten)]
    pub tally: Tally,
}

/// The verdict on every block of a heap. It is the same for any number of threads.
pub struct Scan<'a> {
    pub(super) heap: &'a Heap<'a>,
    pub(super) graph: HeapGraph<'a>,
    pub(super) edges: EdgeTable,
    pub(super) roots: RootEdges,
    pub(super) classification: Classification,
    /// The paths of the suppression files, which an output must not replace.
    suppression_files: Vec<PathBuf>,
    totals: VerdictTotals,
    owners: Vec<Owner>,
    coverage: Coverage,
    warnings: Vec<Warning>,
}

impl<'a> Scan<'a> {
    /// Scans a heap, on the threads of the current rayon pool.
    pub fn new(heap: &'a Heap<'a>) -> Self {
        Self::with(heap, &Suppressions::default(), |_| {})
    }

    /// Scans a heap, and sets aside the leaks that `suppressions` match. Now and then, any thread
    /// tells `progress` how much is done, from 0 to 1.
    pub fn with(
        heap: &'a Heap<'a>,
        suppressions: &Suppressions,
        progress: impl Fn(f64) + Sync,
    ) -> Self {
        let graph = HeapGraph::new(heap.process, heap.walker, &heap.findings);
        let live_bytes = heap.findings.used().bytes;
        let stacks = heap.process.stacks();
        let survey = RootSurvey::new(&graph, &stacks, live_bytes);
        let roots = roots::divide_and_name(&graph, &heap.modules, &stacks, &survey.root_memory);

        let read_bytes = AtomicU64::new(0);
        let edges = EdgeTable::read(&graph, |bytes| {
            let done = read_bytes.fetch_add(bytes, Relaxed) + bytes;
            progress((done as f64 / live_bytes.max(1) as f64).min(1.0));
        });
        let mut roots = RootEdges::read(&graph, roots);

        let thresholds = Thresholds::for_heap(graph.blocks.len());
        let classifier = Classifier {
            graph: &graph,
            edges: &edges,
            thresholds,
        };
        let (mut classification, mut ownership) = rayon::join(
            || {
                classifier.mark_from_roots(
                    &roots.edges_of_parts,
                    &survey.generated_code,
                    survey.is_uncertain,
                )
            },
            || roots.ownership(&edges, thresholds, SetLimits::for_heap(&edges)),
        );
        ownership.add_root(roots.add_generated_code(&classification.code_pointers));
        let unused_suppressions =
            suppressions.apply(&classifier, &heap.modules, &mut classification);
        classifier.find_indirect(&mut classification);
        let owners = list_owners(&ownership, &roots.named, graph.blocks, &classification);

        let mut warnings = heap.warnings().to_vec();
        for warning in survey.warnings.into_iter().chain(unused_suppressions) {
            warnings.push(warning.about(heap.process.name()));
        }
        warnings.extend_from_slice(suppressions.warnings());
        Self {
            totals: VerdictTotals::of_heap(&graph, &classification),
            owners,
            coverage: survey.coverage,
            suppression_files: suppressions.paths().to_vec(),
            warnings,
            heap,
            graph,
            edges,
            roots,
            classification,
        }
    }

    /// The heap that was scanned.
    pub fn heap(&self) -> &'a Heap<'a> {
        self.heap
    }

    /// Counts the blocks that have `verdict`.
    pub fn total(&self, verdict: Verdict) -> Tally {
        self.totals.by_verdict[verdict as usize]
    }

    /// Counts the leaks that suppressions match, and the lost blocks that they lead to. They have no verdict.
    pub fn suppressed(&self) -> Tally {
        self.totals.suppressed
    }

    /// Whether any block has `verdict` or a worse one.
    ///
    /// A scan that lacks memory calls no block definite. If it finds none only for that reason, or
    /// may not know of every block, the question is open, and that is an error.
    pub fn finds(&self, verdict: Verdict) -> Result<bool> {
        let mut as_bad = Verdict::ALL.into_iter().filter(|&other| other >= verdict);
        let has_found = as_bad.any(|other| self.total(other).blocks > 0);
        if !has_found && self.may_hide_leaks() {
            let cause = format!(
                "cannot decide whether there are {verdict} leaks, because memory or records are missing"
            );
            return Err(Error::new(ErrorKind::Ambiguous, cause).in_file(self.heap.process.name()));
        }
        Ok(has_found)
    }

    /// Whether the scan might find definite leaks if it had what is missing. More roots alone cannot
    /// make a block lost that a known root leads to.
    pub(crate) fn may_hide_leaks(&self) -> bool {
        let knows_every_block = self.heap.is_complete() && !self.heap.process.is_cut_short;
        self.classification.is_uncertain
            && (!knows_every_block || self.classification.has_lost_blocks(self.graph.blocks.len()))
    }

    /// Says how much memory was scanned, and how much was skipped.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// Says what is missing, damaged or guessed, in the process and its heap too.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Every block that is neither reachable nor suppressed, in the order of their addresses.
    pub fn blocks(&self) -> impl Iterator<Item = Leak> {
        let unreachable = self.graph.blocks.outside(&self.classification.reachable);
        unreachable.filter_map(|block| {
            Some(Leak {
                address: RuntimeAddress(block.start),
                size: block.size,
                verdict: self.classification.verdict(block.id)?,
            })
        })
    }

    /// The reachable and possible blocks, by the roots that lead to them. Each block counts once,
    /// and the owner with the most bytes is first.
    pub fn owners(&self) -> &[Owner] {
        &self.owners
    }

    /// Says how much of the process's memory is live blocks, and how much is free.
    pub fn memory(&self) -> MemoryUse {
        MemoryUse::of(&self.graph, self.heap.pools())
    }

    /// The roots that keep blocks alive, the one with the most bytes first. A block that several
    /// share counts for the first, which [`owners`](Self::owners) avoids.
    pub fn holders(&self) -> Vec<Holder> {
        let mut by_name: IndexMap<&str, Tally> = IndexMap::new();
        for (root, &held) in self
            .roots
            .parts
            .iter()
            .zip(&self.classification.held_by_root)
        {
            if held.blocks > 0 {
                *by_name.entry(&root.name).or_default() += held;
            }
        }
        let mut holders = Vec::from_iter(by_name.into_iter().map(|(name, tally)| Holder {
            name: name.to_owned(),
            tally,
        }));
        holders.sort_by_key(|holder| Reverse(holder.tally.bytes));
        holders
    }

    /// The contents of the live block that starts at `address`, as far as they are in the core.
    pub fn contents(&self, address: RuntimeAddress) -> &[u8] {
        self.heap.contents(address)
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

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(Verdict::ALL.into_iter().zip(self.totals.by_verdict))
            .finish()
    }
}

#[derive(Default)]
struct VerdictTotals {
    /// The tallies are in the order of [`Verdict::ALL`].
    by_verdict: [Tally; Verdict::ALL.len()],
    suppressed: Tally,
}

impl VerdictTotals {
    fn of_heap(graph: &HeapGraph<'_>, classification: &Classification) -> Self {
        let runs = graph.blocks.runs().par_iter();
        let mut totals = runs
            .map(|run| Self::of_unreachable(run, classification))
            .reduce(Self::default, Self::plus);
        // The reachable blocks are the most, and were counted as they were marked.
        totals.by_verdict[Verdict::Reachable as usize] =
            classification.held_by_root.iter().copied().sum();
        totals
    }

    fn of_unreachable(run: &BlockRun, classification: &Classification) -> Self {
        let mut totals = Self::default();
        for block in run.outside(&classification.reachable) {
            match classification.verdict(block.id) {
                Some(verdict) => totals.by_verdict[verdict as usize] += Tally::one(block.size),
                None => totals.suppressed += Tally::one(block.size),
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
