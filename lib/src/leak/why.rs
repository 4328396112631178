//! The shortest chain of pointers that leads to a block.

use serde::Serialize;

use super::edges::Edge;
use super::graph::HeapGraph;
use super::links::{Link, LinkDescriber};
use super::mark::Follow;
use super::marked_heap::MarkedHeap;
use super::shortest_path::shortest_path;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::{Error, ErrorKind, Hint, Result};

/// The chain of pointers that explains a block's verdict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// The verdict on the block. A suppressed block has none.
    pub verdict: Option<Verdict>,
    /// The name of the root that points at the first link, if any root does.
    pub root: Option<String>,
    /// Each block points at the next, and the last is the one that was asked about.
    pub links: Vec<Link>,
    /// The number of blocks that are left out between the two halves of `links`, under
    /// [`abridge_why`](crate::export::leaks::LeakOptions::abridge_why).
    #[serde(skip_serializing_if = "is_zero")]
    pub omitted_links: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Finds the shortest chain to the block that holds `address`, and describes no more than
/// `links_at_each_end` of it. It starts at a root for a block that may be in use, and at a definite
/// leak for an indirect one; any other block is alone in it. An address in no live block is an
/// error.
pub(super) fn find_chain(
    marked: &MarkedHeap<'_>,
    address: RuntimeAddress,
    links_at_each_end: usize,
) -> Result<Chain> {
    let goal = marked
        .graph
        .blocks
        .containing(address.0)
        .ok_or_else(|| no_block_error(&marked.graph, address))?;
    let verdict = marked.classification.verdict(goal.id);
    let follow = match verdict {
        Some(Verdict::Reachable) => Follow::ExactEdges,
        _ => Follow::AllEdges,
    };
    let path = match verdict {
        Some(Verdict::Reachable | Verdict::Possible) => path_from_roots(marked, goal.id, follow),
        Some(Verdict::Indirect) => shortest_path(
            &marked.edges,
            follow,
            &edges_to_definite_leaks(marked),
            goal.id,
        ),
        Some(Verdict::Definite) | None => vec![goal.id as u32],
    };

    let kept = links_at_each_end.max(1);
    let omitted = kept..path.len().saturating_sub(kept).max(kept);
    let described = (0..path.len().min(kept)).chain(omitted.end..path.len());
    let ids = described.clone().map(|position| path[position] as usize);
    let mut describer = LinkDescriber::new(marked, follow, ids);
    let (root, first) = describer.first_link(
        path[0] as usize,
        marked.classification.may_be_in_use(goal.id),
    );
    let mut links = vec![first];
    for position in described.skip(1) {
        links.push(describer.next_link(path[position - 1] as usize, path[position] as usize));
    }
    Ok(Chain {
        verdict,
        root,
        links,
        omitted_links: omitted.len(),
    })
}

/// A shortest path to the block with `id` from a variable or, if none leads to it, from any root.
///
/// A stack often has an old pointer into a structure. That is nearer, but is not what keeps the
/// structure alive, and it has no type to name the fields by.
fn path_from_roots(marked: &MarkedHeap<'_>, id: usize, follow: Follow) -> Vec<u32> {
    let parts = marked.roots.parts.iter().zip(&marked.roots.edges_of_parts);
    let from_variables = parts
        .filter(|(root, _)| root.kind.is_variable())
        .flat_map(|(_, edges)| edges);
    let path = shortest_path(&marked.edges, follow, from_variables, id);
    // A block that a variable points at has the same path in the second search.
    if path.len() > 1 {
        return path;
    }
    shortest_path(&marked.edges, follow, marked.roots.all().flatten(), id)
}

/// An edge to each definitely lost block that leads to others, in the order of their ids.
fn edges_to_definite_leaks(marked: &MarkedHeap<'_>) -> Vec<Edge> {
    let mut ids = Vec::from_iter(marked.classification.indirect_bytes.keys());
    ids.sort_unstable();
    ids.into_iter().map(|&id| Edge::new(id, false)).collect()
}

/// The error for an address that is in no live block, which says whether it is free, damaged or
/// outside the heap.
fn no_block_error(graph: &HeapGraph<'_>, address: RuntimeAddress) -> Error {
    let findings = graph.findings;
    let place = if findings.unwalked_memory().contains(address.0) {
        "it is in a part of the heap that is damaged or missing"
    } else if findings.owned_memory().contains(address.0) {
        "it is free, or the allocator's own"
    } else {
        "it is not in the heap"
    };
    Error::new(
        ErrorKind::NotFound,
        format!("no live block holds {address}: {place}"),
    )
    .with_hint(Hint::ListBlocks)
    .in_file(graph.process.name())
}
