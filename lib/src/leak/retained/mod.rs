//! What each root and each block keeps alive on its own.
//!
//! A block *dominates* another if every chain from a root to that other goes through it, so that
//! freeing the one would lose the other. The steps are:
//!
//! 1. `nodes` makes a graph of the blocks, the roots and the fields of structures.
//! 2. `search` goes through it depth first, and `dominators` finds its dominator tree from that.
//! 3. `facts` reads what tells blocks apart, and `kinds` finds their types and names from that.
//! 4. `rows` puts the blocks that are alike in one row of a `tree` that is short enough to read.
//!    `offsets` says where the offset of a pointer is worth a row.

mod dominators;
mod facts;
mod kinds;
mod nodes;
mod offsets;
mod rows;
mod search;
#[cfg(test)]
pub(super) mod tests;
mod tree;

use dominators::immediate_dominators;
use facts::BlockFacts;
use nodes::NodeGraph;
use offsets::ranks_that_show_offsets;
use rows::DominatorTree;
use search::SearchTree;
pub use tree::{Retained, RetainedRow};

use super::fields::FieldFinder;
use super::marked_heap::MarkedHeap;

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
        let shows_offset = ranks_that_show_offsets(graph.blocks, &nodes, &search, &dominators);
        DominatorTree {
            search: &search,
            dominators,
            shows_offset,
        }
    };
    let (tree, facts) = rayon::join(find_dominators, || {
        BlockFacts::read(graph, roots, &nodes, &search)
    });
    rows::group_blocks(marked, &nodes, &tree, facts, fields).finish(marked)
}
