//! Searches a process's memory for pointers, on several threads.

use rayon::prelude::*;

use super::memory::Memory;
use super::ranges::Ranges;
use crate::format::elf_core::ADDRESS_CEILING;

/// Memory is searched in pieces of this size, by several threads.
const SEARCH_PIECE: usize = 1 << 20;

/// Calls `find`, on several threads, with the address and the value of each written word in
/// `ranges` that is neither zero nor too large for an address. Returns what it finds, in the order
/// of the addresses.
pub(crate) fn search_words<T: Send>(
    memory: &Memory,
    ranges: &Ranges,
    find: impl Fn(u64, u64) -> Option<T> + Sync,
) -> Vec<T> {
    let mut pieces = Vec::new();
    for (start, bytes) in ranges.iter().flat_map(|range| memory.aligned_pieces(range)) {
        pieces.extend(
            (start..)
                .step_by(SEARCH_PIECE)
                .zip(bytes.chunks(SEARCH_PIECE)),
        );
    }
    let word_size = memory.word_size() as usize;
    let found = pieces.into_par_iter().flat_map_iter(|(start, bytes)| {
        let words = (start..)
            .step_by(word_size)
            .zip(memory.split_into_words(bytes));
        // tcmalloc fills half a megabyte of its variables with a pattern that is no address.
        words
            .filter(|(_, word)| (1..ADDRESS_CEILING).contains(word))
            .filter_map(|(address, word)| find(address, word))
    });
    found.collect()
}

/// Cuts the written parts of `ranges` into pieces for several threads, each with its address. The
/// pieces overlap by a word less one byte, so that a word at any byte is whole in just one.
pub(crate) fn overlapping_pieces<'a>(memory: &'a Memory, ranges: &Ranges) -> Vec<(u64, &'a [u8])> {
    let length = SEARCH_PIECE + memory.word_size() as usize - 1;
    let mut pieces = Vec::new();
    for (start, bytes) in ranges.iter().flat_map(|range| memory.pieces(range)) {
        for offset in (0..bytes.len()).step_by(SEARCH_PIECE) {
            let end = bytes.len().min(offset + length);
            pieces.push((start + offset as u64, &bytes[offset..end]));
        }
    }
    pieces
}
