//! A breadth-first search, which comes to each block by a shortest chain of edges.

use super::edges::{Edge, EdgeTable};
use super::mark::Follow;
use crate::heap::blocks::BlockSet;

/// A search that can be traced back.
///
/// It may visit every block, so it does not keep the referrer of each. Blocks are scanned in the
/// order in which they were found, and so two bits for each position in that order say as much.
pub(super) struct PathSearch<'a> {
    edges: &'a EdgeTable,
    follow: Follow,
    seen: BlockSet,
    /// The blocks in the order in which they were found. Those not yet scanned are the queue.
    found: Vec<u32>,
    /// The positions in `found` of the blocks whose scan found any others.
    referrers: BlockSet,
    /// The position of the first block that each of those found.
    first_finds: BlockSet,
}

impl<'a> PathSearch<'a> {
    pub(super) fn new(edges: &'a EdgeTable, follow: Follow) -> Self {
        let empty_set = BlockSet::new(edges.block_count());
        Self {
            edges,
            follow,
            found: Vec::new(),
            seen: empty_set.clone(),
            referrers: empty_set.clone(),
            first_finds: empty_set,
        }
    }

    /// Adds to the queue the targets of the `edges` that the search follows, unless it has come to
    /// them before.
    #[inline(always)]
    pub(super) fn push_targets(&mut self, edges: &[Edge]) {
        for &edge in edges {
            if self.follow.includes(edge) && self.seen.add(edge.target()) {
                self.found.push(edge.target() as u32);
            }
        }
    }

    /// The ids of the blocks on a shortest chain to `goal` from one that was pushed, `goal` last.
    /// If none leads to it, it is the only one.
    pub(super) fn path_to(mut self, goal: usize) -> Vec<u32> {
        let start_count = self.found.len();
        let mut scanned = 0;
        while !self.seen.contains(goal) && scanned < self.found.len() {
            let first_find = self.found.len();
            self.edges.prefetch_for_queue(&self.found[scanned..]);
            self.push_targets(self.edges.of(self.found[scanned] as usize));
            if self.found.len() > first_find {
                self.referrers.add(scanned);
                self.first_finds.add(first_find);
            }
            scanned += 1;
        }
        match self.found.iter().rposition(|&id| id as usize == goal) {
            Some(position) => self.trace_back(position, start_count, scanned),
            None => vec![goal as u32],
        }
    }

    /// The path to the block at `goal` in `found`, whose first `start_count` blocks were pushed and
    /// whose first `scanned` were scanned. The last of those found the goal.
    fn trace_back(mut self, goal: usize, start_count: usize, scanned: usize) -> Vec<u32> {
        // The path is written over the end of `found`, which has been passed by then.
        let (mut path_start, mut wanted) = (goal, goal);
        let mut referrer = scanned.saturating_sub(1);
        for position in (start_count..=goal).rev() {
            while !self.referrers.contains(referrer) {
                referrer -= 1;
            }
            if position == wanted {
                wanted = referrer;
                path_start -= 1;
                self.found[path_start] = self.found[referrer];
            }
            if self.first_finds.contains(position) {
                referrer = referrer.saturating_sub(1);
            }
        }
        self.found.truncate(goal + 1);
        self.found.drain(..path_start);
        self.found
    }
}
