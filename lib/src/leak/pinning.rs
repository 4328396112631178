//! The live blocks that keep an allocator from returning the free memory around them.

use std::sync::Arc;

use foldhash::HashMap;

use super::marked_heap::MarkedHeap;
use super::names::{BlockNamer, BlockSignature};
use crate::heap::Tally;

/// A narrower gap between two blocks is a header or padding.
const SMALLEST_GAP: u64 = 32;

/// The kind of block that borders on the most free memory which cannot be returned.
pub(crate) struct PinningBlocks {
    /// The name of their group.
    pub name: Arc<str>,
    /// How many of them border on free memory.
    pub count: u64,
    /// The bytes of that memory.
    pub pinned: u64,
}

/// Charges each gap between two neighbouring blocks to the second, and returns the kind that gets the most.
pub(super) fn find_pinning_blocks(marked: &MarkedHeap<'_>) -> Option<PinningBlocks> {
    let (graph, findings) = (&marked.graph, marked.graph.findings);
    let resident = graph.memory.written.intersection(&findings.owned_memory());
    let kept = resident.without(&findings.idle_memory());
    let mut gaps = HashMap::<BlockSignature<'_>, Tally>::default();
    for run in graph.blocks.runs() {
        for (before, block) in run.iter().zip(run.iter().skip(1)) {
            let gap = before.range().end..block.start;
            if gap.end - gap.start >= SMALLEST_GAP {
                let bytes = kept.inside(gap).map(|part| part.end - part.start).sum();
                *gaps.entry(BlockSignature::of(graph, block)).or_default() += Tally::one(bytes);
            }
        }
    }
    let (signatures, tallies): (Vec<_>, Vec<_>) = gaps.into_iter().unzip();
    let descriptions = BlockNamer::new(graph, &marked.heap.modules).describe_all(&signatures);
    let mut by_name = HashMap::<Arc<str>, Tally>::default();
    for (description, tally) in descriptions.into_iter().zip(tallies) {
        *by_name.entry(description.name).or_default() += tally;
    }
    let (name, tally) = (by_name.into_iter()).max_by_key(|(name, it)| (it.bytes, name.clone()))?;
    Some(PinningBlocks {
        name,
        count: tally.blocks,
        pinned: tally.bytes,
    })
}
