//! Where the offset of a pointer tells a block from its siblings.

use rayon::prelude::*;

use super::nodes::{Node, NodeGraph};
use super::search::SearchTree;
use crate::heap::blocks::{BlockIndex, BlockSet};

/// An object of no known type that dominates no more blocks than this directly is taken for a structure,
/// whose offsets tell them apart. One with more may be an array.
const MAX_CHILDREN_OF_STRUCTURE: u8 = 4;
/// In any object, a pointer gets a row for its offset if it keeps one byte in this many alive.
const NOTABLE_ONE_IN: u64 = 4;
/// How many ranks ahead the size of a block is prefetched.
const RANKS_AHEAD: usize = 32;

/// The ranks of the nodes that are told from their siblings by the offset of the pointer to them,
/// if that has no name. The others are taken for the elements of one array or one container. They
/// are those whose dominator looks like a small structure, and any that keeps a quarter of its
/// dominator's `bytes` alive.
pub(super) fn ranks_that_show_offsets(
    tree: &SearchTree,
    dominators: &[u32],
    bytes: &[u64],
) -> BlockSet {
    // A container dominates nodes that it does not point at, or more than a structure has fields.
    let mut is_container = BlockSet::new(bytes.len());
    let mut child_counts = vec![0u8; bytes.len()];
    for rank in (1..bytes.len()).rev() {
        let dominator = dominators[rank] as usize;
        child_counts[dominator] = child_counts[dominator].saturating_add(1);
        if tree.parents[rank] as usize != dominator
            || child_counts[dominator] > MAX_CHILDREN_OF_STRUCTURE
        {
            is_container.add(dominator);
        }
    }
    let mut shows_offset = BlockSet::new(bytes.len());
    for (rank, &dominator) in dominators.iter().enumerate() {
        let dominator = dominator as usize;
        if !is_container.contains(dominator) || bytes[rank] >= bytes[dominator] / NOTABLE_ONE_IN {
            shows_offset.add(rank);
        }
    }
    shows_offset
}

/// For each rank, the bytes of its block and of all that it dominates.
pub(super) fn dominated_bytes(
    blocks: &BlockIndex,
    nodes: &NodeGraph<'_>,
    tree: &SearchTree,
    dominators: &[u32],
) -> Vec<u64> {
    let block_at = |rank: usize| match nodes.node(*tree.nodes.get(rank)? as usize) {
        Node::Block(id) => Some(id),
        _ => None,
    };
    let sizes = (0..tree.nodes.len()).into_par_iter().map(|rank| {
        if let Some(later) = block_at(rank + RANKS_AHEAD) {
            blocks.prefetch_size(later);
        }
        block_at(rank).map_or(0, |id| blocks.size_of(id))
    });
    let mut bytes: Vec<u64> = sizes.collect();
    for rank in (1..bytes.len()).rev() {
        bytes[dominators[rank] as usize] += bytes[rank];
    }
    bytes
}
