//! The blocks by which a structure is known: the one that its root points at, and those that hold many others.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::nodes::{Node, NodeGraph};
use super::search::SearchTree;
use crate::address::RuntimeAddress;
use crate::heap::Tally;
use crate::heap::blocks::BlockIndex;
use crate::leak::roots::NamedRoot;

/// A container is the nearest block to the roots that points at this many others.
const FEWEST_ELEMENTS: u32 = 32;
/// So many of the largest are kept.
const MOST_CONTAINERS: usize = 1024;

/// A block that points at many others.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Container {
    /// The address that `malloc` returned.
    pub address: RuntimeAddress,
    /// The block's size in bytes.
    pub size: u64,
    /// The number of blocks that it points at, and that no shorter chain leads to.
    pub blocks: u64,
    /// Its bytes, and those of all that is under it.
    pub bytes: u64,
}

/// The largest containers of `tree`, each with the lasting name of its root. `bytes` has those under each rank.
pub(super) fn largest_containers(
    blocks: &BlockIndex,
    roots: &[NamedRoot],
    nodes: &NodeGraph<'_>,
    tree: &SearchTree,
    bytes: &[u64],
) -> Vec<(Arc<str>, Container)> {
    let mut child_counts = vec![0u32; tree.nodes.len()];
    for &parent in &tree.parents {
        child_counts[parent as usize] += 1;
    }
    let (mut root, mut found) = (0, Vec::new());
    for (rank, &node) in tree.nodes.iter().enumerate() {
        match nodes.node(node as usize) {
            Node::Root(position) => root = position,
            Node::Block(id) if child_counts[rank] >= FEWEST_ELEMENTS => {
                found.push((rank, root, id))
            }
            _ => {}
        }
    }
    found.sort_by_key(|&(rank, ..)| Reverse(bytes[rank]));
    let largest = found
        .into_iter()
        .take(MOST_CONTAINERS)
        .map(|(rank, root, id)| {
            let block = blocks.with_id(id);
            let container = Container {
                address: RuntimeAddress(block.start),
                size: block.size,
                blocks: child_counts[rank].into(),
                bytes: bytes[rank],
            };
            (Arc::clone(&roots[root].lasting_name), container)
        });
    largest.collect()
}

/// A block that a root points at.
#[derive(Debug)]
pub(in crate::leak) struct Head {
    /// The lasting name of the root.
    pub root: Arc<str>,
    /// The block, and all that is under it.
    pub tally: Tally,
}

/// The largest blocks of `tree` that a root points at, by their addresses and sizes. `bytes` has those under each rank.
pub(super) fn heads_of(
    blocks: &BlockIndex,
    roots: &[NamedRoot],
    nodes: &NodeGraph<'_>,
    tree: &SearchTree,
    bytes: &[u64],
) -> HashMap<(u64, u64), Head> {
    const MOST_HEADS: usize = 1 << 16;
    let (mut counts, mut found) = (vec![0u32; tree.nodes.len()], Vec::new());
    for rank in (1..tree.nodes.len()).rev() {
        if let Node::Block(id) = nodes.node(tree.nodes[rank] as usize) {
            counts[rank] += 1;
            if let Node::Root(root) = nodes.node(tree.holder_of(rank, nodes)) {
                found.push((rank, root, id));
            }
        }
        counts[tree.parents[rank] as usize] += counts[rank];
    }
    found.sort_by_key(|&(rank, ..)| Reverse(bytes[rank]));
    let largest = found.into_iter().take(MOST_HEADS).map(|(rank, root, id)| {
        let (block, root) = (blocks.with_id(id), Arc::clone(&roots[root].lasting_name));
        let tally = Tally {
            blocks: counts[rank].into(),
            bytes: bytes[rank],
        };
        ((block.start, block.size), Head { root, tally })
    });
    largest.collect()
}
