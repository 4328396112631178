//! Which blocks of a heap nothing points to any more.
//!
//! ```no_run
//! use gmonfix::{heap::Heap, image::Binaries, leak::Scan, process::Process};
//!
//! let (process, binaries) = (Process::open("core")?, Binaries::default());
//! let heap = Heap::walk(&process, &binaries)?;
//! for group in Scan::new(&heap).leaks().list {
//!     println!("{}: {} bytes, {}", group.name, group.retained_bytes, group.verdict);
//! }
//! # Ok::<(), gmonfix::Error>(())
//! ```

mod coverage;
mod flood;
mod graph;
mod groups;
mod interior;
mod marker;
mod marks;
mod names;
mod reader;
mod roots;
mod suppressions;
#[cfg(test)]
mod tests;
mod why;

use std::cmp::Reverse;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use coverage::Coverage;
use graph::Graph;
pub use groups::{Group, Groups, Growth};
use indexmap::IndexMap;
use marks::Marks;
use rayon::prelude::*;
use roots::Root;
use serde::Serialize;
pub use suppressions::Suppressions;
pub use why::{Chain, Link};

use crate::Warning;
use crate::address::RuntimeAddress;
use crate::heap::blocks::Run;
use crate::heap::{Heap, Tally};

/// What became of a block, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A chain of pointers to the starts of blocks leads to it from a root.
    Reachable,
    /// Every chain has an interior pointer in it, or what is missing may hold one.
    Possible,
    /// Only lost blocks point to it.
    Indirect,
    /// Nothing points to it, or it stands for a lost cycle.
    Definite,
}

impl Verdict {
    /// All four, from best to worst.
    pub const ALL: [Self; 4] = [
        Self::Reachable,
        Self::Possible,
        Self::Indirect,
        Self::Definite,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Reachable => "reachable",
            Self::Possible => "possible",
            Self::Indirect => "indirect",
            Self::Definite => "definite",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A block that is not reachable.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Leak {
    /// What `malloc` returned.
    pub address: RuntimeAddress,
    /// Its size.
    pub size: u64,
    /// What became of it.
    pub verdict: Verdict,
}

/// A root, and the reachable blocks that no earlier root leads to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// A variable, a thread's stack, storage or registers, or a mapping.
    pub name: String,
    /// The blocks.
    #[serde(flatten)]
    pub tally: Tally,
}

/// The verdict on every block of a heap. It is the same for any number of threads.
pub struct Scan<'a> {
    heap: &'a Heap<'a>,
    graph: Graph<'a>,
    roots: Vec<Root>,
    marks: Marks,
    /// By verdict, and then the suppressed.
    totals: [Tally; 5],
    coverage: Coverage,
    warnings: Vec<Warning>,
}

impl<'a> Scan<'a> {
    /// Scans a heap, on the threads of the current rayon pool.
    pub fn new(heap: &'a Heap<'a>) -> Self {
        Self::with(heap, &Suppressions::default(), |_| {})
    }

    /// As [`new`](Self::new), without the leaks that `suppressions` match. Now and then, any thread
    /// tells `progress` how much is done, from 0 to 1.
    pub fn with(
        heap: &'a Heap<'a>,
        suppressions: &Suppressions,
        progress: impl Fn(f64) + Sync,
    ) -> Self {
        let graph = Graph::new(heap.process, &heap.found);
        let live = heap
            .pools()
            .iter()
            .map(|pool| pool.used)
            .sum::<Tally>()
            .bytes;
        let stacks = heap.process.stacks();
        let survey = coverage::survey(&graph, &stacks, live);
        let roots = roots::name(&graph, &heap.modules, &stacks, &survey.roots);
        let done = AtomicU64::new(0);
        let advance =
            |bytes| progress((done.fetch_add(bytes, Relaxed) as f64 / live.max(1) as f64).min(1.0));

        let mut marks = Marks::new(&graph, &roots, survey.is_uncertain, &advance);
        let unused = suppressions.apply(&graph, &heap.modules, &mut marks);
        marks.judge(&graph, &advance);
        let warnings = survey.warnings.into_iter().chain(unused);
        let warnings: Vec<_> = warnings
            .map(|warning| heap.process.about(warning))
            .collect();
        Self {
            totals: totals(&graph, &marks),
            warnings: [heap.warnings(), &warnings].concat(),
            coverage: survey.coverage,
            heap,
            graph,
            roots,
            marks,
        }
    }

    /// The blocks that have `verdict`.
    pub fn total(&self, verdict: Verdict) -> Tally {
        self.totals[verdict as usize]
    }

    /// The leaks that suppressions match, and those that only they lead to. They have no verdict.
    pub fn suppressed(&self) -> Tally {
        self.totals[SUPPRESSED]
    }

    /// What was scanned and what was skipped.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// What is missing, damaged or guessed, in the process and its heap too.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Every block that is not reachable, in the order of their addresses.
    pub fn blocks(&self) -> impl Iterator<Item = Leak> {
        self.graph
            .blocks
            .outside(&self.marks.reachable)
            .filter_map(|block| {
                Some(Leak {
                    address: RuntimeAddress(block.start),
                    size: block.size,
                    verdict: self.marks.verdict(block.id)?,
                })
            })
    }

    /// The roots that keep blocks alive, by the bytes that they do.
    pub fn holders(&self) -> Vec<Holder> {
        let mut by_name: IndexMap<&str, Tally> = IndexMap::new();
        for (root, &held) in self
            .roots
            .iter()
            .zip(&self.marks.held)
            .filter(|(_, held)| held.blocks > 0)
        {
            *by_name.entry(&root.name).or_default() += held;
        }
        let mut holders: Vec<_> = by_name
            .into_iter()
            .map(|(name, tally)| Holder {
                name: name.to_owned(),
                tally,
            })
            .collect();
        holders.sort_by_key(|holder| Reverse(holder.tally.bytes));
        holders
    }

    /// The contents of the live block at `address`, as far as they are in the core.
    pub fn contents(&self, address: RuntimeAddress) -> &[u8] {
        let block = self.graph.blocks.at(address.0);
        block.map_or(&[], |block| {
            self.graph.memory.up_to(block.start, block.size)
        })
    }
}

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(Verdict::ALL.into_iter().zip(self.totals))
            .finish()
    }
}

const SUPPRESSED: usize = Verdict::ALL.len();

fn totals(graph: &Graph<'_>, marks: &Marks) -> [Tally; 5] {
    let count = |run: &Run| {
        let mut totals = [Tally::default(); 5];
        for block in run.outside(&marks.reachable) {
            totals[marks
                .verdict(block.id)
                .map_or(SUPPRESSED, |verdict| verdict as usize)] += Tally::one(block.size);
        }
        totals
    };
    let by_run: Vec<_> = graph.blocks.runs().par_iter().map(count).collect();
    let mut totals = std::array::from_fn(|index| by_run.iter().map(|totals| totals[index]).sum());
    totals[Verdict::Reachable as usize] = marks.held.iter().copied().sum();
    totals
}
