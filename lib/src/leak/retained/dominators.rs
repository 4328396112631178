//! The dominator tree, by the Semi-NCA algorithm.
//!
//! That is from Georgiadis, Tarjan and Werneck, "Finding Dominators in Practice" (2006). A
//! depth-first search gives each node a *rank*, its position in preorder. A node's *semidominator*
//! is the lowest rank from which a path of higher ranks than its own leads to it. Its dominator is
//! then the nearest dominator of its parent whose rank is no higher than that.

use rayon::prelude::*;

use super::nodes::NodeGraph;
use crate::heap::blocks::BlockSet;
use crate::process::prefetch;

/// The rank of the node that leads to every root.
pub(super) const TOP_RANK: u32 = 0;
/// How many edges ahead the forest is prefetched.
const EDGES_AHEAD: usize = 16;

/// The nodes that the roots lead to. Each list has an entry for each rank.
pub(super) struct DominatorTree {
    /// The number of the node.
    pub nodes: Vec<u32>,
    /// The rank of the node from which the search came to it.
    pub parents: Vec<u32>,
    /// The rank of its immediate dominator, which is lower than its own.
    pub dominators: Vec<u32>,
}

/// An edge from a node that has a rank. The target is first a node's number, and later its rank.
#[derive(Clone, Copy)]
struct RankedEdge {
    source: u32,
    target: u32,
}

impl DominatorTree {
    pub(super) fn new(graph: &NodeGraph<'_>) -> Self {
        let mut tree = Self {
            nodes: Vec::new(),
            parents: Vec::new(),
            dominators: Vec::new(),
        };
        let mut other_edges = tree.search_depth_first(graph);
        tree.sort_by_rank_of_target(&mut other_edges, graph.len());
        let semidominators = find_semidominators(&tree.parents, &other_edges);
        drop(other_edges);
        tree.dominators = find_dominators(&tree.parents, semidominators);
        tree
    }

    /// Fills in the nodes and their parents. Returns the edges that the search did not go along.
    fn search_depth_first(&mut self, graph: &NodeGraph<'_>) -> Vec<RankedEdge> {
        let mut seen = BlockSet::new(graph.len());
        let mut other_edges = Vec::new();
        let mut stack = vec![RankedEdge {
            source: TOP_RANK,
            target: graph.top() as u32,
        }];
        while let Some(edge) = stack.pop() {
            let node = edge.target as usize;
            if !seen.add(node) {
                other_edges.push(edge);
                continue;
            }
            let rank = self.nodes.len() as u32;
            self.nodes.push(edge.target);
            self.parents.push(edge.source);
            if node < graph.top() {
                graph.edges.prefetch_trail(node);
            }
            // The first edge is pushed last, so that the search goes along it first.
            let targets = graph.edges_from(node).iter().map(|edge| edge.target());
            for target in targets.rev() {
                let edge = RankedEdge {
                    source: rank,
                    target: target as u32,
                };
                if seen.contains(target) {
                    other_edges.push(edge);
                    continue;
                }
                stack.push(edge);
                if target < graph.top() {
                    graph.edges.prefetch_by_estimate(target);
                }
            }
        }
        other_edges
    }

    /// Replaces the target of each of `edges` with its rank, and puts the highest first.
    fn sort_by_rank_of_target(&self, edges: &mut [RankedEdge], node_count: usize) {
        let mut ranks = vec![0; node_count];
        for (&node, rank) in self.nodes.iter().zip(0..) {
            ranks[node as usize] = rank;
        }
        edges
            .par_iter_mut()
            .for_each(|edge| edge.target = ranks[edge.target as usize]);
        edges.par_sort_unstable_by_key(|edge| std::cmp::Reverse(edge.target));
    }
}

/// A compressed path up the search's tree, from a node whose semidominator is known.
#[derive(Clone, Copy)]
struct CompressedPath {
    /// The rank at which the path ends.
    ancestor: u32,
    /// The lowest semidominator of the nodes on the path, without that ancestor.
    lowest: u32,
}

/// The semidominator of each rank, given the `edges` that are not the tree's, highest target first.
fn find_semidominators(parents: &[u32], edges: &[RankedEdge]) -> Vec<u32> {
    let mut semidominators = parents.to_vec();
    let mut forest = Vec::from_iter(parents.iter().map(|&parent| CompressedPath {
        ancestor: parent,
        lowest: parent,
    }));
    for (position, &RankedEdge { source, target }) in edges.iter().enumerate() {
        if let Some(later) = edges.get(position + 2 * EDGES_AHEAD) {
            prefetch(&forest[later.source as usize]);
            let soon = edges[position + EDGES_AHEAD];
            prefetch(&forest[forest[soon.source as usize].ancestor as usize]);
        }
        let candidate = if source <= target {
            source
        } else {
            lowest_semidominator_above(&mut forest, source, target)
        };
        let semidominator = &mut semidominators[target as usize];
        *semidominator = candidate.min(*semidominator);
        forest[target as usize].lowest = *semidominator;
    }
    semidominators
}

/// The lowest semidominator of `rank` and of those of its ancestors whose ranks are higher than
/// `limit`. It halves the path to them, for later calls.
#[inline(always)]
fn lowest_semidominator_above(forest: &mut [CompressedPath], mut rank: u32, limit: u32) -> u32 {
    let mut lowest = u32::MAX;
    while rank > limit {
        let mut path = forest[rank as usize];
        if path.ancestor > limit {
            let next = forest[path.ancestor as usize];
            path = CompressedPath {
                ancestor: next.ancestor,
                lowest: path.lowest.min(next.lowest),
            };
            forest[rank as usize] = path;
        }
        lowest = lowest.min(path.lowest);
        rank = path.ancestor;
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
