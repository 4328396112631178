//! A search of the graph, which gives each node a *rank*: its position in the order of their visits.
//!
//! The depth-first search learns of each node only from the one before, so it waits for memory at nearly every
//! step. In the table of edges it would wait twice: for where a node's edges are, and then for the
//! edges. So it first copies each node's first few targets to a record of one size.

use rayon::prelude::*;

use super::nodes::{Node, NodeGraph};
use crate::heap::blocks::BlockSet;
use crate::leak::edges::Edge;
use crate::process::prefetch;

/// The rank of the node that leads to every root.
pub(super) const TOP_RANK: u32 = 0;

/// The number of targets in a [`NodeRecord`].
const TARGETS_IN_RECORD: usize = 3;
/// Fills the record of a node that has fewer targets.
const NO_TARGET: u32 = u32::MAX;
/// Ends the record of a node that has more targets, and stands for the rest of them.
const MORE_TARGETS: u32 = u32::MAX - 1;

/// The nodes that the roots lead to. Each list has an entry for each rank.
pub(super) struct SearchTree {
    /// The number of the node.
    pub nodes: Vec<u32>,
    /// The rank of the node from which the search came to it.
    pub parents: Vec<u32>,
}

/// An edge from a node that has a rank. The target is a node's number until the search has ended,
/// and then its rank.
#[derive(Clone, Copy)]
pub(super) struct RankedEdge {
    pub source: u32,
    pub target: u32,
}

/// A node's first targets until the search has come to it, and then its rank.
struct NodeRecord([u32; TARGETS_IN_RECORD]);

impl NodeRecord {
    /// Keeps the targets of the first `edges`. If not all fit, the last place holds `MORE_TARGETS`.
    fn new(edges: &[Edge]) -> Self {
        let mut targets = std::array::from_fn(|position| {
            let edge = edges.get(position);
            edge.map_or(NO_TARGET, |edge| edge.target() as u32)
        });
        if edges.len() > TARGETS_IN_RECORD {
            targets[TARGETS_IN_RECORD - 1] = MORE_TARGETS;
        }
        Self(targets)
    }

    /// Returns the first targets, and keeps `rank` in their place.
    fn exchange_for_rank(&mut self, rank: u32) -> [u32; TARGETS_IN_RECORD] {
        std::mem::replace(&mut self.0, [rank; TARGETS_IN_RECORD])
    }

    fn rank(&self) -> u32 {
        self.0[0]
    }
}

impl SearchTree {
    /// Searches `graph` from its top. Also returns the edges that the search did not go along.
    pub(super) fn new(graph: &NodeGraph<'_>) -> (Self, Vec<RankedEdge>) {
        let all_nodes = (0..graph.len()).into_par_iter();
        let records = all_nodes.map(|node| NodeRecord::new(graph.edges_from(node)));
        let mut search = DepthFirstSearch {
            graph,
            records: records.collect(),
            seen: BlockSet::new(graph.len()),
            stack: Vec::new(),
            tree: Self {
                nodes: Vec::new(),
                parents: Vec::new(),
            },
            other_edges: Vec::new(),
        };
        search.run();
        let (records, mut other_edges) = (search.records, search.other_edges);
        other_edges
            .par_iter_mut()
            .for_each(|edge| edge.target = records[edge.target as usize].rank());
        (search.tree, other_edges)
    }

    /// Searches `graph` breadth first from each root in turn. `order` has their positions.
    pub(super) fn breadth_first(graph: &NodeGraph<'_>, order: &[usize]) -> Self {
        let mut tree = Self {
            nodes: vec![graph.top() as u32],
            parents: vec![TOP_RANK],
        };
        let mut seen = BlockSet::new(graph.len());
        for &root in order {
            let mut rank = tree.nodes.len();
            tree.nodes.push(graph.node_of_root(root) as u32);
            tree.parents.push(TOP_RANK);
            while let Some(&node) = tree.nodes.get(rank) {
                for edge in graph.edges_from(node as usize) {
                    if seen.add(edge.target()) {
                        tree.nodes.push(edge.target() as u32);
                        tree.parents.push(rank as u32);
                    }
                }
                rank += 1;
            }
        }
        tree
    }

    /// The node of the root or the block that has the pointer by which the search came to `rank`.
    pub(super) fn holder_of(&self, rank: usize, graph: &NodeGraph<'_>) -> usize {
        let parent = self.nodes[self.parents[rank] as usize] as usize;
        match graph.node(parent) {
            Node::Field { holder, .. } => holder,
            _ => parent,
        }
    }
}

struct DepthFirstSearch<'a> {
    graph: &'a NodeGraph<'a>,
    records: Vec<NodeRecord>,
    seen: BlockSet,
    /// The edges that wait their turn. A node's first edge is pushed last, and so is taken first.
    stack: Vec<RankedEdge>,
    tree: SearchTree,
    other_edges: Vec<RankedEdge>,
}

impl DepthFirstSearch<'_> {
    /// Goes along every edge that the top leads to, and ranks each node when it first comes to it.
    fn run(&mut self) {
        self.push_edge(TOP_RANK, self.graph.top() as u32);
        while let Some(edge) = self.stack.pop() {
            if edge.target == MORE_TARGETS {
                self.push_later_edges(edge.source);
            } else if self.seen.add(edge.target as usize) {
                self.visit(edge);
            } else {
                self.other_edges.push(edge);
            }
        }
    }

    /// Gives the target of `edge` the next rank, and pushes the edges in its record.
    #[inline(always)]
    fn visit(&mut self, edge: RankedEdge) {
        let (node, rank) = (edge.target as usize, self.tree.nodes.len() as u32);
        self.tree.nodes.push(edge.target);
        self.tree.parents.push(edge.source);
        let targets = self.records[node].exchange_for_rank(rank);
        self.prefetch_records(&targets);
        if node < self.graph.top()
            && let Some(shortcut) = self.graph.edges.shortcut_from(node)
        {
            self.prefetch_records(&shortcut.blocks);
        }
        for target in targets.into_iter().rev() {
            match target {
                NO_TARGET => {}
                MORE_TARGETS => self.stack.push(RankedEdge {
                    source: rank,
                    target,
                }),
                _ => self.push_edge(rank, target),
            }
        }
    }

    /// Pushes the edges for which there was no room in the record of the node with `rank`.
    fn push_later_edges(&mut self, rank: u32) {
        let node = self.tree.nodes[rank as usize] as usize;
        let later = &self.graph.edges_from(node)[TARGETS_IN_RECORD - 1..];
        for edge in later.iter().rev() {
            prefetch(&self.records[edge.target()]);
            self.push_edge(rank, edge.target() as u32);
        }
    }

    /// Queues the edge from the rank `source` to the node `target`, or sets it aside if that node has
    /// a rank.
    #[inline(always)]
    fn push_edge(&mut self, source: u32, target: u32) {
        let edge = RankedEdge { source, target };
        if self.seen.contains(target as usize) {
            self.other_edges.push(edge);
        } else {
            self.stack.push(edge);
        }
    }

    #[inline(always)]
    fn prefetch_records(&self, nodes: &[u32]) {
        for &node in nodes {
            if let Some(record) = self.records.get(node as usize) {
                prefetch(record);
            }
        }
    }
}
