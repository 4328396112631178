//! The dominators in a form that the property test of the scan can check.

use super::dominators::immediate_dominators;
use super::nodes::NodeGraph;
use super::search::SearchTree;
use crate::leak::edges::EdgeTable;
use crate::leak::root_edges::RootEdges;

/// The number of each block's immediate dominator, if a root leads to the block. The blocks have the
/// first numbers, the node above all roots has the next, and the roots follow.
pub(in crate::leak) fn dominator_of_each_block(
    edges: &EdgeTable,
    roots: &RootEdges,
) -> Vec<Option<usize>> {
    let (tree, other_edges) = SearchTree::new(&NodeGraph::new(edges, roots));
    let mut dominators = vec![None; edges.block_count()];
    for (&node, &rank) in tree
        .nodes
        .iter()
        .zip(&immediate_dominators(&tree, other_edges))
    {
        if let Some(dominator) = dominators.get_mut(node as usize) {
            *dominator = Some(tree.nodes[rank as usize] as usize);
        }
    }
    dominators
}
