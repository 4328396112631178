//! The variables of a process's binaries, among which an allocator has the records that lead to all others.

use std::ops::Range;

use rayon::prelude::*;

use crate::format::elf_core::ADDRESS_CEILING;
use crate::process::{Memory, Process, Ranges};

/// How far a binary's zeroed variables are taken to reach if its header is not in the core.
const GUESSED_BSS_SIZE: u64 = 16 << 20;
/// Memory is searched in pieces of this size, by several threads.
const SEARCH_PIECE: usize = 1 << 20;

/// The variables of every binary, with the zeroed ones that go on past its file.
pub(super) fn variable_memory(process: &Process) -> Ranges {
    process
        .data_segments()
        .map(|segment| segment.start..end_of_variables(process, segment))
        .collect()
}

fn end_of_variables(process: &Process, segment: Range<u64>) -> u64 {
    let Some(mapping) = process.files.mapping_at(segment.start) else {
        return segment.end;
    };
    let end = process.files.end_of_binary(mapping);
    end.unwrap_or(segment.end + GUESSED_BSS_SIZE)
        .max(segment.end)
}

/// The path of the binary that has a variable at `address`.
pub(super) fn module_of_variable(process: &Process, address: u64) -> Option<&str> {
    let mappings = process.files.mappings();
    let after = mappings.partition_point(|mapping| mapping.range.start.0 <= address);
    Some(&mappings[..after].last()?.path)
}

/// Calls `find` with the address and the value of each word in `ranges` that is neither zero nor
/// too large for an address. Returns what it finds, in the order of the addresses.
pub(super) fn search_words<T: Send>(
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
