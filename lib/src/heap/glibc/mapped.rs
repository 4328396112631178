//! Large blocks, which are mappings of their own and on no list.

use std::ops::Range;

use super::arena::Layout;
use super::chunks::{FLAGS, IS_MMAPPED, PAGE};
use crate::process::{Memory, Ranges};

pub(super) struct Mapped {
    pub mapping: Range<u64>,
    /// What `malloc` returned.
    pub block: u64,
}

/// Looks at every page of `ranges`, as the kernel merges these mappings with their neighbours.
pub(super) fn find(memory: &Memory, layout: &Layout, ranges: &Ranges) -> Vec<Mapped> {
    let mut found = Vec::new();
    for range in ranges.iter() {
        let mut page = 0;
        for written in memory.written.inside(range.clone()) {
            page = written.start.next_multiple_of(PAGE).max(page);
            while page < written.end {
                let mapped = at(memory, layout, page..range.end);
                page = mapped
                    .as_ref()
                    .map_or(page + PAGE, |mapped| mapped.mapping.end);
                found.extend(mapped);
            }
        }
    }
    found
}

/// The mapped chunk at the start of `room`.
fn at(memory: &Memory, layout: &Layout, room: Range<u64>) -> Option<Mapped> {
    let header = layout.header();
    // The first word of a chunk is its distance from the start of the mapping.
    let end_of = |chunk: u64| {
        let head = memory
            .word_at(chunk, 1)
            .filter(|head| head & FLAGS == IS_MMAPPED)?;
        let end = chunk.checked_add(head & !FLAGS)?;
        // From 2.43 the size leaves out one header, and the distance has a flag in its lowest bit.
        let end = [end, end.checked_add(header)?]
            .into_iter()
            .find(|end| end.is_multiple_of(PAGE))?;
        (memory.word(chunk)? & !1 == chunk - room.start && end > chunk + header).then_some(end)
    };
    let first = layout.first_chunk(room.start);
    let first_end = end_of(first)?;
    // `memalign` writes a second header further in. After `realloc` only that one is right.
    let aligned = (5..32)
        .map(|bits| 1 << bits)
        .take_while(|alignment| room.start + alignment < first_end);
    let chunks = aligned.flat_map(|alignment: u64| {
        let chunk = (first + header).next_multiple_of(alignment) - header;
        [chunk, chunk + alignment]
    });
    let (chunk, end) = (chunks.filter(|&chunk| chunk != first))
        .find_map(|chunk| Some((chunk, end_of(chunk)?)))
        .unwrap_or((first, first_end));
    (end <= room.end).then_some(Mapped {
        mapping: room.start..end,
        block: chunk + header,
    })
}
