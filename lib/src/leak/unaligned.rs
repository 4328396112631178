//! Pointers that do not start at a whole word, as in packed structures and in serialized messages.
//!
//! They are looked for last, and only if they could save a block from being called lost. To try every
//! byte of a heap would take longer than the rest of the scan, so most bytes are ruled out in bulk: a
//! pointer to a lost block has a top byte that is known, and a zero after it.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::graph::{Disguise, HeapGraph, Pointer};
use super::interior::counts_as_start;
use crate::heap::blocks::BlockSet;
use crate::process::{Ranges, overlapping_pieces};

/// The number of places that are ruled out together.
const BATCH: usize = 64;

/// The highest byte that is not zero, in the addresses of some blocks.
struct TopByte {
    /// The byte's position in a pointer.
    position: usize,
    values: RangeInclusive<u8>,
}

/// Finds the unaligned pointers, in `root_memory` and in any block, to the blocks that are not in
/// `not_lost`. They come in the order of their locations.
pub(super) fn find_pointers(
    graph: &HeapGraph<'_>,
    root_memory: &Ranges,
    not_lost: &BlockSet,
) -> Vec<Pointer> {
    let runs = graph.blocks.runs().iter().map(|run| run.start..run.end);
    let pieces = overlapping_pieces(graph.memory, &root_memory.iter().chain(runs).collect());
    let top_bytes = top_bytes_of_lost_blocks(graph, not_lost);
    let mut pointers = Vec::from_par_iter(pieces.into_par_iter().flat_map_iter(|piece| {
        let offsets = top_bytes
            .iter()
            .flat_map(move |top| likely_offsets(graph, piece, top));
        offsets.filter_map(move |offset| pointer_at(graph, piece, offset, not_lost))
    }));
    pointers.retain(|pointer| {
        let word = pointer.location..pointer.location + graph.memory.word_size();
        match graph.blocks.containing(word.start) {
            Some(holder) => word.end <= holder.range().end,
            None => root_memory.covers(word),
        }
    });
    pointers.sort_unstable_by_key(|pointer| pointer.location);
    pointers.dedup_by_key(|pointer| pointer.location);
    pointers
}

/// The top bytes that the addresses of lost blocks have, with one entry for each position.
fn top_bytes_of_lost_blocks(graph: &HeapGraph<'_>, not_lost: &BlockSet) -> Vec<TopByte> {
    let mut tops: Vec<TopByte> = Vec::new();
    let lost = graph.blocks.outside(not_lost);
    // The addresses ascend, and so do the values at each position.
    for address in lost.flat_map(|block| [block.start, block.start + block.size.saturating_sub(1)])
    {
        let position = address.checked_ilog2().unwrap_or(0) as usize / 8;
        let value = address.to_le_bytes()[position];
        match tops.last_mut() {
            Some(top) if top.position == position => top.values = *top.values.start()..=value,
            _ => tops.push(TopByte {
                position,
                values: value..=value,
            }),
        }
    }
    tops
}

/// The offsets in a piece of memory at which an unaligned word has the byte `top`, and a zero after
/// that unless the word ends there.
fn likely_offsets(
    graph: &HeapGraph<'_>,
    (start, bytes): (u64, &[u8]),
    top: &TopByte,
) -> Vec<usize> {
    let word_size = graph.memory.word_size() as usize;
    let (lowest, span) = (*top.values.start(), top.values.end() - top.values.start());
    let next_mask = if top.position + 1 < word_size {
        u8::MAX
    } else {
        0
    };
    let is_unaligned: [u8; BATCH] = std::array::from_fn(|offset| {
        u8::from(!(start + offset as u64).is_multiple_of(word_size as u64))
    });
    // This has no branch, so that the compiler tests many places in one instruction.
    let is_likely = |byte: u8, next: u8, is_unaligned: u8| {
        u8::from(byte.wrapping_sub(lowest) <= span) & u8::from(next & next_mask == 0) & is_unaligned
    };

    let mut offsets = Vec::new();
    let tops = bytes.get(top.position..).unwrap_or_default();
    for first in (0..tops.len()).step_by(BATCH) {
        let rest = &tops[first..];
        if let Some(batch) = rest.first_chunk::<{ BATCH + 1 }>() {
            let places = (0..BATCH).map(|at| is_likely(batch[at], batch[at + 1], is_unaligned[at]));
            if places.fold(0, |any, place| any | place) == 0 {
                continue;
            }
        }
        for (at, &byte) in rest.iter().take(BATCH).enumerate() {
            if is_likely(
                byte,
                rest.get(at + 1).copied().unwrap_or(0),
                is_unaligned[at],
            ) != 0
            {
                offsets.push(first + at);
            }
        }
    }
    offsets
}

/// The pointer at `offset` in a piece of memory, if it leads to a lost block. Too many plain numbers
/// look like an address below 4 GiB, so one of those must point at the block's start.
fn pointer_at(
    graph: &HeapGraph<'_>,
    (start, bytes): (u64, &[u8]),
    offset: usize,
    not_lost: &BlockSet,
) -> Option<Pointer> {
    let address = graph.memory.machine.word().read(&bytes[offset..])?;
    if !graph.bounds.contains(&address) {
        return None;
    }
    let target = graph.blocks.containing(address)?;
    let is_credible = || {
        address > u32::MAX.into()
            || address == target.start
            || counts_as_start(graph, target, address)
    };
    (!not_lost.contains(target.id) && is_credible()).then_some(Pointer {
        location: start + offset as u64,
        address,
        target,
        disguise: Some(Disguise::Unaligned),
    })
}
