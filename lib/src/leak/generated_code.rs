//! Pointers in code that the program made, which are operands of instructions and so not aligned.

use std::ops::Range;

use rayon::prelude::*;

use super::graph::{Disguise, HeapGraph, Pointer};
use crate::heap::blocks::BlockSet;
use crate::process::{Ranges, overlapping_pieces};

/// Finds the pointers to blocks that are not `reachable`, at every byte of `code` and of the
/// reachable blocks that the program has made executable. They come in the order of their locations.
pub(super) fn find_pointers(
    graph: &HeapGraph<'_>,
    code: &Ranges,
    reachable: &BlockSet,
) -> Vec<Pointer> {
    let searched: Ranges = code
        .iter()
        .chain(executable_blocks(graph, reachable))
        .collect();
    let pieces = overlapping_pieces(graph.memory, &searched);
    let pointers = pieces.into_par_iter().flat_map_iter(|(start, bytes)| {
        (0..bytes.len()).filter_map(move |offset| {
            pointer_at_start_of(graph, &bytes[offset..], start + offset as u64)
        })
    });
    pointers
        .filter(|pointer| !reachable.contains(pointer.target.id))
        .collect()
}

/// The addresses of the `reachable` blocks that are in executable memory.
fn executable_blocks(graph: &HeapGraph<'_>, reachable: &BlockSet) -> Vec<Range<u64>> {
    let executable = graph.memory.segments_where(|segment| segment.executable);
    let mut ranges = Vec::new();
    for run in graph.blocks.runs() {
        if executable.inside(run.start..run.end).next().is_some() {
            let blocks = run.select(reachable.members(run.ids()));
            ranges.extend(blocks.flat_map(|block| executable.inside(block.range())));
        }
    }
    ranges
}

/// The pointer into a block that `bytes` of code, which are at `location`, start with: a whole word
/// or else a 32-bit operand, which counts only if it is the very start of a block.
#[inline]
fn pointer_at_start_of(graph: &HeapGraph<'_>, bytes: &[u8], location: u64) -> Option<Pointer> {
    let pointer = |address, target| Pointer {
        location,
        address,
        target,
        disguise: Some(Disguise::InCode),
    };
    let bounds = graph.blocks.bounds();
    if let Some(address) = graph.memory.machine.word().read(bytes)
        && bounds.contains(&address)
    {
        return Some(pointer(address, graph.blocks.containing(address)?));
    }
    // An address below 4 GiB fits in a shorter operand. So much else does too that only the very
    // start of a block counts.
    let address = u32::from_le_bytes(*bytes.first_chunk()?).into();
    if !bounds.contains(&address) {
        return None;
    }
    Some(pointer(address, graph.blocks.starting_at(address)?))
}
