//! The questions that a scan answers.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::census::Population;
use super::coverage::Coverage;
use super::groups::Groups;
use super::holdings::Holdings;
use super::marked_heap::MarkedHeap;
use super::memory::MemoryUse;
use super::other_memory::{self, OtherMemory, own_heap_if_larger};
use super::owners::{Owner, largest_stripped_variable};
use super::pinning::{PinningBlocks, find_pinning_blocks};
use super::pointer_names::PointerNamer;
use super::retained::{Retained, find_retained, profile_of};
use super::suppressions::Suppressions;
use super::verdict::Verdict;
use super::why::{Chain, find_chain};
use crate::address::RuntimeAddress;
use crate::heap::{Heap, Tally};
use crate::profile::{Module, Profile};
use crate::text::rounded_size;
use crate::{Error, ErrorKind, Hint, Result, Warning};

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

/// The verdict on every block of a heap. It is the same for any number of threads.
pub struct Scan<'a> {
    marked: MarkedHeap<'a>,
    // Each of these takes a pass over the process's memory, and so is found once and only on demand.
    holdings: OnceLock<Arc<Holdings>>,
    why_undecided: OnceLock<Option<String>>,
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
        Self {
            marked: MarkedHeap::new(heap, suppressions, progress),
            holdings: OnceLock::new(),
            why_undecided: OnceLock::new(),
        }
    }

    /// Lets no function be a site that `is_hidden` by its name or its module, so that the blocks of a
    /// wrapper such as `xmalloc` go by its callers.
    #[must_use]
    pub fn hiding(
        mut self,
        is_hidden: impl Fn(&str, Option<&Module>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.marked.graph.is_hidden = Box::new(is_hidden);
        // The holdings go by the names of blocks.
        self.holdings.take();
        self
    }

    /// The heap that was scanned.
    pub(crate) fn heap(&self) -> &'a Heap<'a> {
        self.marked.heap
    }

    /// Counts the blocks that have `verdict`.
    pub fn total(&self, verdict: Verdict) -> Tally {
        self.marked.totals.by_verdict[verdict as usize]
    }

    /// Counts the leaks that suppressions match, and the lost blocks that they lead to. They have no verdict.
    pub fn suppressed(&self) -> Tally {
        self.marked.totals.suppressed
    }

    /// Whether any block has `verdict` or a worse one.
    ///
    /// If none has, that is an answer only if the scan has seen the whole heap. It is an error, with
    /// the reason, if memory or records are missing that could show a leak, if damage hides some
    /// blocks, or if most of the heap is not from an allocator that was walked.
    pub fn finds(&self, verdict: Verdict) -> Result<bool> {
        let has_found = self.total_from(verdict).blocks > 0;
        if !has_found {
            self.check_whole()?;
        }
        Ok(has_found)
    }

    /// Fails, with the reason, if there may be leaks that the scan has not found.
    pub(crate) fn check_whole(&self) -> Result<()> {
        let undecided = |reason| {
            Error::new(ErrorKind::Ambiguous, reason).in_file(self.marked.heap.process.name())
        };
        let reason = self.why_undecided.get_or_init(|| self.find_why_undecided());
        reason.clone().map(undecided).map_or(Ok(()), Err)
    }

    /// Counts the blocks that have `verdict` or a worse one.
    pub(crate) fn total_from(&self, verdict: Verdict) -> Tally {
        let as_bad = Verdict::ALL.into_iter().filter(|&other| other >= verdict);
        as_bad.map(|other| self.total(other)).sum()
    }

    /// Says why there may be leaks that the scan has not found, if there is a reason.
    fn find_why_undecided(&self) -> Option<String> {
        if let Some(part) = self
            .marked
            .missing
            .filter(|_| self.may_miss_definite_leaks())
        {
            return Some(part.words());
        }
        let findings = &self.marked.heap.findings;
        if findings.lacks_blocks {
            return Some("some of the heap's blocks were not found".into());
        }
        if !self.marked.heap.problems().is_empty() && !findings.unwalked.is_empty() {
            return Some("the heap is damaged, and the blocks in part of it are not known".into());
        }
        let own = own_heap_if_larger(&self.marked)?;
        let remedy = if own.has_python_pools {
            "; run CPython with PYTHONMALLOC=malloc"
        } else {
            ""
        };
        Some(format!(
            "most of the heap is not from malloc: the program has mapped {} itself, and {} has {}{remedy}",
            rounded_size(own.bytes),
            self.marked.heap.walker.title,
            rounded_size(own.walked_bytes)
        ))
    }

    /// Whether the scan might find definite leaks if it had what is missing: it is uncertain, and
    /// either may not know of every block or has some that nothing known leads to.
    pub(crate) fn may_miss_definite_leaks(&self) -> bool {
        let classification = &self.marked.classification;
        classification.is_uncertain
            && (!self.marked.heap.knows_every_block()
                || classification.has_lost_blocks(self.marked.graph.blocks.len()))
    }

    /// Says how much memory was scanned, and how much was skipped.
    pub(crate) fn coverage(&self) -> &Coverage {
        &self.marked.coverage
    }

    /// Says what is missing, damaged or guessed, in the process and its heap too.
    pub fn warnings(&self) -> &[Warning] {
        &self.marked.warnings
    }

    /// Every block that is neither reachable nor suppressed, in the order of their addresses.
    pub fn blocks(&self) -> impl Iterator<Item = Leak> {
        let unreachable = self
            .marked
            .graph
            .blocks
            .outside(&self.marked.classification.reachable);
        unreachable.filter_map(|block| {
            Some(Leak {
                address: RuntimeAddress(block.start),
                size: block.size,
                verdict: self.marked.classification.verdict(block.id)?,
            })
        })
    }

    /// The reachable and possible blocks, by the roots that lead to them. Each block counts once,
    /// and the owner with the most bytes is first.
    pub fn owners(&self) -> &[Owner] {
        &self.marked.owners
    }

    /// Says how much of the process's memory is live blocks, and how much is free.
    pub(crate) fn memory(&self) -> MemoryUse {
        MemoryUse::of(&self.marked.graph, self.marked.heap.pools())
    }

    /// Divides what `memory` calls other into its parts, the largest first.
    pub(crate) fn other_memory(&self, memory: &MemoryUse) -> Vec<OtherMemory> {
        other_memory::divide(&self.marked, memory.other)
    }

    /// Finds the kind of block that pins the most free memory.
    pub(crate) fn pinning_blocks(&self) -> Option<PinningBlocks> {
        find_pinning_blocks(&self.marked)
    }

    /// Groups the blocks that are not reachable.
    pub fn leaks(&self) -> Groups {
        Groups::new(&self.marked, Population::Unreachable)
    }

    /// Groups the reachable blocks too.
    pub fn groups_with_reachable(&self) -> Groups {
        Groups::new(&self.marked, Population::All)
    }

    /// Groups all blocks, and notes what each owner and field holds, so that another scan can be compared with
    /// this one. That takes a few times as long as the scan.
    pub fn all_groups(&self) -> Groups {
        let mut groups = self.groups_with_reachable();
        groups.holdings = Some(Arc::clone(self.holdings()));
        groups
    }

    /// Groups all blocks, for a comparison with the groups of an earlier scan. A `baseline` of another
    /// program, kind of machine or allocator is refused, and the profile warns of another build.
    /// [`all_groups`](Self::all_groups) compares nothing.
    pub fn groups_to_compare_with(&self, baseline: &Groups) -> Result<Groups> {
        let mut groups = self.all_groups();
        groups.check_baseline(baseline)?;
        Ok(groups)
    }

    /// Finds what each [owner](Self::owners) keeps alive, down through the blocks below it. This
    /// takes a few times as long as the scan.
    pub fn retained(&self) -> Retained {
        find_retained(&self.marked)
    }

    /// What each root holds, as a profile to compare with that of another scan. Each block is under the
    /// first root that leads to it, so a register that comes or goes changes nothing, as it does in
    /// the [retained](Self::retained) tree.
    pub fn held(&self) -> Profile {
        profile_of(&self.holdings().trees.tops, &self.marked)
    }

    fn holdings(&self) -> &Arc<Holdings> {
        self.holdings
            .get_or_init(|| Arc::new(Holdings::of(&self.marked)))
    }

    /// Finds the shortest chain to the block that holds `address`. It starts at a variable if any
    /// leads to the block, or else at another root. For a block that is lost, it starts at one that
    /// is definitely so.
    pub fn why(&self, address: RuntimeAddress) -> Result<Chain> {
        find_chain(&self.marked, address, usize::MAX)
    }

    /// Does what [`why`](Self::why) does, but describes no more than `links_at_each_end` of the
    /// chain. The chain to the end of a list has every block of the list.
    pub(crate) fn why_abridged(
        &self,
        address: RuntimeAddress,
        links_at_each_end: usize,
    ) -> Result<Chain> {
        find_chain(&self.marked, address, links_at_each_end)
    }

    /// If at least half of what is in use, and at least 1 MiB, is under a variable that a stripped
    /// binary has no name for, returns what that variable is called instead, and how to get its
    /// name.
    pub(crate) fn nameless_owner(&self) -> Option<(&str, Hint)> {
        largest_stripped_variable(
            &self.marked.owners,
            &self.marked.roots.parts,
            &self.marked.heap.modules,
        )
    }

    /// Returns a namer that says what any word of this process points at.
    pub(crate) fn pointer_namer(&self) -> PointerNamer<'_> {
        PointerNamer::new(&self.marked.graph, &self.marked.heap.modules)
    }
}

impl fmt::Debug for Scan<'_> {
    /// Writes only the tally of each verdict.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(Verdict::ALL.into_iter().zip(self.marked.totals.by_verdict))
            .finish()
    }
}
