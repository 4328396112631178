//! The heaps of a Windows process, as the hook has listed them for the snapshot.
//! `runtime/heap/windows_heaps.c` writes that list.

use binrw::BinRead;

use super::tables::NotedBlock;
use crate::heap::findings::{Findings, runtime_range};
use crate::heap::statistics::{Pool, Tally};
use crate::process::{Memory, Ranges};

const PROCESS_HEAP_ENTRY_BUSY: u32 = 4;
const HEADER_SIZE: u64 = 32;
const ENTRY_SIZE: u64 = 16;
const MOST_ENTRIES_IN_PART: u64 = 1 << 16;

/// The start of a `struct part`, which is that of a mapping.
#[derive(BinRead)]
#[br(magic = b"gmfxheap")]
struct PartHeader {
    address: u64,
    #[br(pad_before = 8)]
    count: u64,
}

/// `struct heap_entry`: a block of the program's or of the system's, some free memory, or a heap's records.
#[derive(BinRead)]
struct Entry {
    start: u64,
    size: u32,
    /// Those of a `PROCESS_HEAP_ENTRY`. Free memory has none.
    flags: u32,
}

/// Adds the heaps in `memory` to `findings`, with the blocks that are not among the noted `blocks` as
/// roots. A noted block that is in a heap and in no busy entry has been freed unseen, and is dropped.
pub(super) fn add_heaps(memory: &Memory, blocks: &mut Vec<NotedBlock>, findings: &mut Findings) {
    let (list, mut entries) = read_list(memory);
    // Without a list, free memory is a root and may hide a leak.
    findings.lacks_blocks |= entries.is_empty();
    entries.sort_unstable_by_key(|entry| entry.start);
    let segments = entries.iter().filter_map(|it| memory.segment_at(it.start));
    let mut segments = Vec::from_iter(segments.map(|segment| segment.range()));
    segments.dedup();
    let heaps = Ranges::from_iter(segments);
    findings
        .owned
        .extend(heaps.iter().chain(list.iter()).map(runtime_range));
    let mut pool = Pool::new("Windows heaps");
    let free = entries.iter().filter(|entry| entry.flags == 0);
    pool.free = free.map(|entry| Tally::one(entry.size.into())).sum();
    findings.pools.push(pool);

    // The runtime's `_aligned_malloc`, and its `malloc` for debugging, give a part of an entry.
    entries.retain(|entry| entry.flags & PROCESS_HEAP_ENTRY_BUSY != 0);
    let mut has_block = vec![false; entries.len()];
    blocks.retain(|block| {
        let later = entries.partition_point(|entry| entry.start <= block.start);
        let position = later.checked_sub(1).filter(|&position| {
            let entry = &entries[position];
            block.start - entry.start <= entry.size.into()
        });
        if let Some(position) = position {
            has_block[position] = true;
        }
        position.is_some() || !heaps.contains(block.start)
    });
    for (entry, has_block) in entries.iter().zip(has_block) {
        if !has_block {
            let end = entry.start.saturating_add(entry.size.into());
            findings.roots.push(runtime_range(entry.start..end));
        }
    }
}

/// The memory of the list, and its entries.
fn read_list(memory: &Memory) -> (Ranges, Vec<Entry>) {
    let (mut parts, mut entries) = (Vec::new(), Vec::new());
    for segment in &memory.segments {
        let header = memory.record::<PartHeader>(segment.start, ());
        if let Some(header) = header.filter(|it| it.address == segment.start) {
            let positions = 0..header.count.min(MOST_ENTRIES_IN_PART);
            let addresses = positions.map(|it| segment.start + HEADER_SIZE + it * ENTRY_SIZE);
            entries.extend(addresses.map_while(|address| memory.record::<Entry>(address, ())));
            parts.push(segment.range());
        }
    }
    (Ranges::from_iter(parts), entries)
}
