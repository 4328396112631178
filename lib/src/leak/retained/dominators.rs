//! The dominator tree, by the Semi-NCA algorithm.
//!
//! That is from Georgiadis, Tarjan and Werneck, "Finding Dominators in Practice" (2006). It works on
//! the ranks of a depth-first search. A node's *semidominator* is the lowest rank from which a path
//! of higher ranks than its own leads to it. Its dominator is then the nearest dominator of its
//! parent whose rank is no higher than that.

use rayon::prelude::*;

use super::search::{RankedEdge, SearchTree};
use crate::process::prefetch;

/// The number of steps of each path up the forest that are prefetched.
const PREFETCHED_STEPS: usize = 5;
/// The number of edges that are handled while one of those steps arrives from memory.
const EDGES_PER_STEP: usize = 16;
/// The number of edges that are used and then freed together. Tests take a few, to reach the seams.
const EDGES_PER_BATCH: usize = if cfg!(test) { 7 } else { 1 << 18 };

/// For each rank of `tree`, the rank of its immediate dominator, which is lower than its own.
/// `other_edges` are those that the search did not go along.
pub(super) fn immediate_dominators(tree: &SearchTree, other_edges: Vec<RankedEdge>) -> Vec<u32> {
    let semidominators = find_semidominators(&tree.parents, other_edges);
    find_dominators(&tree.parents, semidominators)
}

/// A compressed path up the search's tree, from a node whose semidominator is known: the rank at
/// which it ends, and the lowest semidominator of the nodes on it without that last one.
///
/// It is an array, because a list of zeroed arrays takes no memory until it is written to.
type CompressedPath = [u32; 2];

/// The semidominator of each rank, given the `edges` that are not the tree's.
///
/// It works from the highest rank down, and frees the edges as fast as its own lists fill.
fn find_semidominators(parents: &[u32], mut edges: Vec<RankedEdge>) -> Vec<u32> {
    edges.par_sort_unstable_by_key(|edge| edge.target);
    let mut semidominators = vec![0; parents.len()];
    let mut forest: Vec<CompressedPath> = vec![[0; 2]; parents.len()];
    let mut lowest_filled = parents.len();
    while !edges.is_empty() {
        let mut batch = edges.split_off(edges.len().saturating_sub(EDGES_PER_BATCH));
        edges.shrink_to_fit();
        let lowest_target = batch[0].target as usize;
        for rank in lowest_target..lowest_filled {
            semidominators[rank] = parents[rank];
            forest[rank] = [parents[rank]; 2];
        }
        lowest_filled = lowest_target;
        batch.reverse();
        lower_semidominators(&batch, &mut forest, &mut semidominators);
    }
    semidominators[..lowest_filled].copy_from_slice(&parents[..lowest_filled]);
    semidominators
}

/// Lowers the semidominator of the target of each of `edges`, which have the highest target first.
fn lower_semidominators(
    edges: &[RankedEdge],
    forest: &mut [CompressedPath],
    semidominators: &mut [u32],
) {
    for (position, &RankedEdge { source, target }) in edges.iter().enumerate() {
        prefetch_paths(&edges[position..], forest);
        let candidate = if source <= target {
            source
        } else {
            lowest_semidominator_above(forest, source, target)
        };
        let semidominator = &mut semidominators[target as usize];
        *semidominator = candidate.min(*semidominator);
        let [_, lowest] = &mut forest[target as usize];
        *lowest = *semidominator;
    }
}

/// Prefetches a step of the path from the source of each of a few later `edges`. The nearer an edge
/// is, the further up that step is, since the steps below it have arrived by then.
#[inline(always)]
fn prefetch_paths(edges: &[RankedEdge], forest: &[CompressedPath]) {
    if edges.len() <= PREFETCHED_STEPS * EDGES_PER_STEP {
        return;
    }
    for step in 0..PREFETCHED_STEPS {
        let edge = edges[(PREFETCHED_STEPS - step) * EDGES_PER_STEP];
        // Below the edge's target, the forest may not be filled yet.
        let mut rank = edge.source.max(edge.target);
        for _ in 0..step {
            let [ancestor, _] = forest[rank as usize];
            rank = ancestor.max(edge.target);
        }
        prefetch(&forest[rank as usize]);
    }
}

/// The lowest semidominator of `rank` and of those of its ancestors whose ranks are higher than
/// `limit`. It halves the path to them, for later calls.
#[inline(always)]
fn lowest_semidominator_above(forest: &mut [CompressedPath], mut rank: u32, limit: u32) -> u32 {
    let mut lowest = u32::MAX;
    while rank > limit {
        let [mut ancestor, mut lowest_on_path] = forest[rank as usize];
        if ancestor > limit {
            let [next_ancestor, next_lowest] = forest[ancestor as usize];
            (ancestor, lowest_on_path) = (next_ancestor, lowest_on_path.min(next_lowest));
            forest[rank as usize] = [ancestor, lowest_on_path];
        }
        lowest = lowest.min(lowest_on_path);
        rank = ancestor;
    }
    lowest
}

/// A long step up the dominator tree, as in Myers' random-access stack (1983).
///
/// Without these, a list whose nodes point at objects that a table also holds takes quadratic time.
#[derive(Clone, Copy, Default)]
struct Jump {
    ancestor: u32,
    /// The number of levels that it goes up.
    length: u32,
}

/// Turns the `semidominators` into the immediate dominators, from the top down.
fn find_dominators(parents: &[u32], semidominators: Vec<u32>) -> Vec<u32> {
    let mut dominators = semidominators;
    let mut jumps = vec![Jump::default(); parents.len()];
    for rank in 1..parents.len() {
        let (semidominator, mut dominator) = (dominators[rank], parents[rank]);
        while dominator > semidominator {
            let far = jumps[dominator as usize].ancestor;
            dominator = if far > semidominator {
                far
            } else {
                dominators[dominator as usize]
            };
        }
        dominators[rank] = dominator;
        let first = jumps[dominator as usize];
        let second = jumps[first.ancestor as usize];
        // Two jumps of one length make a longer one.
        jumps[rank] = if first.length == second.length {
            Jump {
                ancestor: second.ancestor,
                length: 2 * first.length + 1,
            }
        } else {
            Jump {
                ancestor: dominator,
                length: 1,
            }
        };
    }
    dominators
}
