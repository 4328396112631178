//! Checking the doubly linked lists of an arena's free chunks.

use binrw::BinRead;

use super::arena::Arena;
use super::layout::{BINS, PREV_INUSE, SIZE_FLAGS};
use crate::address::{RuntimeAddress, Width};
use crate::format::word;
use crate::heap::findings::Findings;
use crate::process::Memory;

const BAD_LINK: &str = "it is in a bin and a link is overwritten; was it written after free?";
const NOT_FREE: &str = "it is in a bin but is not marked free";

/// glibc's `malloc_chunk`, while it is in a bin.
#[derive(BinRead)]
#[br(import(width: Width))]
struct FreeChunk {
    #[br(pad_before = width.bytes() as i64, parse_with = word::read, args(width))]
    size_field: u64,
    #[br(parse_with = word::read, args(width))]
    forward: u64,
    #[br(parse_with = word::read, args(width))]
    back: u64,
}

/// Why a bin cannot be followed to its end.
enum BinFault {
    Damaged { chunk: u64, message: &'static str },
    NotInCore,
}

/// Follows each bin of `arena`, and records in `findings` the bad links and whether the core lacks
/// part of a bin. It is damage too if the bins do not hold `expected` chunks, which is the number
/// of free ones that the walk of the heap met, if it met them all.
pub(super) fn verify(
    memory: &Memory,
    arena: &Arena,
    expected: Option<u64>,
    findings: &mut Findings,
) {
    let (mut listed, mut are_all_counted) = (0, true);
    for index in 0..BINS {
        let length = bin_length(memory, arena.bin(index));
        are_all_counted &= length.is_ok();
        match length {
            Ok(length) => listed += length,
            Err(BinFault::NotInCore) => findings.is_partly_unchecked = true,
            Err(BinFault::Damaged { chunk, message }) => {
                let block = chunk.wrapping_add(arena.layout.header_size());
                findings.add_problem(RuntimeAddress(block), message);
            }
        }
    }
    if let Some(expected) = expected
        && are_all_counted
        && listed != expected
    {
        let message =
            format!("this arena's bins hold {listed} chunks, but {expected} are marked free");
        findings.add_problem(RuntimeAddress(arena.address), message);
    }
}

/// Counts the chunks of a bin. Fails at the first that is not in the core, does not point back at
/// the one before it, or is not marked free.
fn bin_length(memory: &Memory, bin: u64) -> Result<u64, BinFault> {
    let damaged = |chunk, message| Err(BinFault::Damaged { chunk, message });
    let (mut address, mut chunk) = (bin, follow_link(memory, bin, bin)?);
    let mut length = 0;
    loop {
        let next = follow_link(memory, address, chunk.forward)?;
        if chunk.forward == bin {
            return if next.back == address {
                Ok(length)
            } else {
                damaged(address, BAD_LINK)
            };
        }
        if next.back != address {
            return damaged(chunk.forward, BAD_LINK);
        }
        (address, chunk) = (chunk.forward, next);
        let next_size_field = address
            .wrapping_add(chunk.size_field & !SIZE_FLAGS)
            .wrapping_add(memory.word_size());
        match memory.word(next_size_field) {
            Some(size_field) if size_field & PREV_INUSE == 0 => length += 1,
            None if memory.is_missing(next_size_field) => return Err(BinFault::NotInCore),
            _ => return damaged(address, NOT_FREE),
        }
    }
}

/// Reads the chunk at `target`, to which the chunk at `source` links. If that cannot be read, the
/// fault is damage to `source`, unless the core merely lacks `target`.
fn follow_link(memory: &Memory, source: u64, target: u64) -> Result<FreeChunk, BinFault> {
    let last_field = target.wrapping_add(3 * memory.word_size());
    match memory.record(target, (memory.width(),)) {
        Some(chunk) => Ok(chunk),
        None if memory.is_missing(last_field) => Err(BinFault::NotInCore),
        None => Err(BinFault::Damaged {
            chunk: source,
            message: BAD_LINK,
        }),
    }
}
