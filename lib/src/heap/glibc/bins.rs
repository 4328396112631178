//! Checking the doubly linked lists of an arena's free chunks.

use binrw::BinRead;

use super::arena::{Arena, BINS};
use super::chunks::{FLAGS, PREV_INUSE};
use crate::address::Width;
use crate::format::word;
use crate::heap::Findings;
use crate::process::Memory;

/// `malloc_chunk`.
#[derive(BinRead)]
#[br(import(width: Width))]
struct Chunk {
    #[br(pad_before = width.bytes() as i64, parse_with = word::read, args(width))]
    head: u64,
    #[br(parse_with = word::read, args(width))]
    forward: u64,
    #[br(parse_with = word::read, args(width))]
    back: u64,
}

/// `expected` is the number of free chunks that the walk of the heap met, if it met them all.
pub(super) fn verify(
    memory: &Memory,
    arena: &Arena,
    expected: Option<u64>,
    findings: &mut Findings,
) {
    let mut listed = Some(0);
    for index in 0..BINS {
        match length(memory, arena.bin(index)) {
            Ok(length) => listed = listed.map(|listed| listed + length),
            Err((chunk, what)) => {
                findings.problem(chunk.wrapping_add(arena.layout.header()), what);
                listed = None;
            }
        }
    }
    if let Some((listed, expected)) = listed
        .zip(expected)
        .filter(|(listed, expected)| listed != expected)
    {
        let what =
            format!("this arena's bins hold {listed} chunks, but {expected} are marked free");
        findings.problem(arena.address, what);
    }
}

/// No chunk can come twice, as each must point back at the one before it.
fn length(memory: &Memory, bin: u64) -> Result<u64, (u64, &'static str)> {
    const LINK: &str = "it is in a bin and a link is overwritten; was it written after free?";
    let read = |address| memory.record::<Chunk>(address, (memory.width(),));
    let (mut address, mut chunk) = (bin, read(bin).ok_or((bin, LINK))?);
    let mut length = 0;
    loop {
        let next = read(chunk.forward).ok_or((address, LINK))?;
        if next.back != address {
            return Err((
                if chunk.forward == bin {
                    address
                } else {
                    chunk.forward
                },
                LINK,
            ));
        }
        (address, chunk) = (chunk.forward, next);
        if address == bin {
            return Ok(length);
        }
        let after = address.wrapping_add(chunk.head & !FLAGS);
        if memory
            .word_at(after, 1)
            .is_none_or(|head| head & PREV_INUSE != 0)
        {
            return Err((address, "it is in a bin but is not marked free"));
        }
        length += 1;
    }
}
