//! A breadth-first search, which comes to each block by a shortest chain of edges.

use super::edges::{Edge, EdgeTable};
use super::mark::Follow;
use crate::heap::blocks::BlockSet;

/// The referrer of a block that a search starts from.
const NO_REFERRER: u32 = u32::MAX;

/// Returns the ids of the blocks on a shortest path from a target of the edges `starts` to the block
/// `goal`, which is last. If no path leads to `goal`, it is the only one.
pub(super) fn shortest_path<'e>(
    table: &EdgeTable,
    follow: Follow,
    starts: impl IntoIterator<Item = &'e Edge>,
    goal: usize,
) -> Vec<u32> {
    let mut search = BreadthFirstSearch {
        follow,
        seen: BlockSet::new(table.block_count()),
        found: Vec::new(),
        referrers: Vec::new(),
    };
    search.push_targets(starts, NO_REFERRER);
    let mut scanned = 0;
    while !search.seen.contains(goal) && scanned < search.found.len() {
        table.prefetch_for_queue(&search.found[scanned..]);
        search.push_targets(table.of(search.found[scanned] as usize), scanned as u32);
        scanned += 1;
    }
    match search.found.iter().rposition(|&id| id as usize == goal) {
        Some(position) => search.path_to(position as u32),
        None => vec![goal as u32],
    }
}

struct BreadthFirstSearch {
    follow: Follow,
    seen: BlockSet,
    /// The ids of the blocks in the order in which they were found. Those not yet scanned are the queue.
    found: Vec<u32>,
    /// For each of those, the position in `found` of the block that led to it.
    referrers: Vec<u32>,
}

impl BreadthFirstSearch {
    /// Queues the new blocks that `edges` lead to. The edges are those of the block at the position
    /// `referrer`.
    #[inline(always)]
    fn push_targets<'e>(&mut self, edges: impl IntoIterator<Item = &'e Edge>, referrer: u32) {
        for &edge in edges {
            if self.follow.includes(edge) && self.seen.add(edge.target()) {
                self.found.push(edge.target() as u32);
                self.referrers.push(referrer);
            }
        }
    }

    /// The ids of the blocks by which the search came to the one at `position`, and then its own.
    fn path_to(&self, mut position: u32) -> Vec<u32> {
        let mut path = Vec::new();
        while position != NO_REFERRER {
            path.push(self.found[position as usize]);
            position = self.referrers[position as usize];
        }
        path.reverse();
        path
    }
}
