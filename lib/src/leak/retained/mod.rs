//! What each root and each block keeps alive on its own.
//!
//! A block *dominates* another if every chain from a root to that other goes through it, so that
//! freeing the one would lose the other. The steps are:
//!
//! 1. `nodes` makes a graph of the blocks, the roots and the fields of structures, without `leftovers`.
//! 2. `search` goes through it depth first, and `dominators` finds its dominator tree from that.
//! 3. `facts` reads what tells blocks apart, and `kinds` finds their types and names from that.
//! 4. `rows` puts the blocks that are alike in one row of a `tree` that is short enough to read.
//!    `offsets` says where the offset of a pointer is worth a row.

mod containers;
mod dominators;
mod facts;
mod kinds;
mod leftovers;
mod nodes;
mod offsets;
mod rows;
mod search;
#[cfg(test)]
pub(super) mod tests;
mod tree;

use std::sync::Arc;

use foldhash::HashMap;

pub use containers::Container;
pub(super) use containers::Head;
use containers::{heads_of, largest_containers};
use dominators::immediate_dominators;
use facts::BlockFacts;
use nodes::NodeGraph;
use offsets::{dominated_bytes, ranks_that_show_offsets};
use rows::DominatorTree;
use search::SearchTree;
pub use tree::{Retained, RetainedRow};
pub(super) use tree::{RowKind, profile_of};

use super::fields::FieldFinder;
use super::marked_heap::MarkedHeap;
use super::root_edges::RootEdges;

/// Finds what each owner keeps alive, down through the blocks below it.
pub(super) fn find_retained(marked: &MarkedHeap<'_>) -> Retained {
    let (graph, roots) = (&marked.graph, &marked.roots);
    let mut fields = FieldFinder::new(graph, &marked.heap.modules);
    let mut nodes = NodeGraph::new(&marked.edges, roots);
    nodes.add_fields(graph, roots, &mut fields);
    let (search, other_edges) = SearchTree::new(&nodes);
    // Dominators keep only one thread busy, so the others read the heap meanwhile.
    let find_dominators = || {
        let dominators = immediate_dominators(&search, other_edges);
        let bytes = dominated_bytes(graph.blocks, &nodes, &search, &dominators);
        DominatorTree {
            search: &search,
            shows_offset: ranks_that_show_offsets(&search, &dominators, &bytes),
            dominators,
        }
    };
    let (tree, facts) = rayon::join(find_dominators, || {
        BlockFacts::read(graph, roots, &nodes, &search)
    });
    let names = Vec::from_iter(roots.named.iter().map(|root| &*root.name));
    rows::group_blocks(marked, (roots, &names), &nodes, &tree, facts, fields).finish(marked)
}

/// A tree for each root, of the blocks that no root before it leads to.
#[derive(Debug, Default)]
pub(super) struct HeldTrees {
    pub tops: Vec<RetainedRow>,
    /// The largest blocks that point at many others, each with the root of its tree.
    pub containers: Vec<(Arc<str>, Container)>,
    /// The blocks that the roots themselves point at, by their addresses and sizes.
    pub heads: HashMap<(u64, u64), Head>,
}

/// Finds a tree for each of `roots` under its lasting name, and the largest containers in those. The roots
/// take their turns in the given `order`, and each block is under the shortest chain from the first that leads to
/// it. Dominators would not do: one more pointer into a structure takes it from its root.
pub(super) fn find_held(marked: &MarkedHeap<'_>, roots: &RootEdges, order: &[usize]) -> HeldTrees {
    let graph = &marked.graph;
    let mut fields = FieldFinder::new(graph, &marked.heap.modules);
    let mut nodes = NodeGraph::new(&marked.edges, roots);
    nodes.add_fields(graph, roots, &mut fields);
    let search = SearchTree::breadth_first(&nodes, order);
    let bytes = dominated_bytes(graph.blocks, &nodes, &search, &search.parents);
    let containers = largest_containers(graph.blocks, &roots.named, &nodes, &search, &bytes);
    let heads = heads_of(graph.blocks, &roots.named, &nodes, &search, &bytes);
    // In a tree, each node's parent is its dominator.
    let tree = DominatorTree {
        search: &search,
        shows_offset: ranks_that_show_offsets(&search, &search.parents, &bytes),
        dominators: search.parents.clone(),
    };
    drop(bytes);
    let facts = BlockFacts::read(graph, roots, &nodes, &search);
    let names = Vec::from_iter(roots.named.iter().map(|root| &*root.lasting_name));
    let rows = rows::group_blocks(marked, (roots, &names), &nodes, &tree, facts, fields);
    HeldTrees {
        tops: rows.into_tops(),
        containers,
        heads,
    }
}
