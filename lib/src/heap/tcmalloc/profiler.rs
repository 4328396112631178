//! The memory of gperftools' heap profiler and heap checker.
//!
//! Under `HEAPPROFILE` or `HEAPCHECK` a table has the address of every block, lost or not, so it is no
//! root. It is in the memory of `LowLevelAlloc`, which maps whole pages and fills them with regions.
//! Each region starts with its size and a magic number.

use std::ops::Range;

use crate::process::{Memory, Ranges};

/// `kMagicAllocated`. A header has this or its complement, combined with its own address.
const MAGIC_ALLOCATED: u64 = 0x4c83_3e95;

/// Finds the memory of `LowLevelAlloc` in `ranges`.
pub(super) fn find_memory(memory: &Memory, ranges: &Ranges) -> Vec<Range<u64>> {
    let mut found: Vec<Range<u64>> = Vec::new();
    for page in memory.written_pages(ranges) {
        if found.last().is_some_and(|last| page < last.end) {
            continue;
        }
        let mut end = page;
        while let Some(region) = region_at(memory, end).filter(|it| ranges.covers(it.clone())) {
            end = region.end;
        }
        if end > page {
            found.push(page..end);
        }
    }
    found
}

/// The region, used or free, whose header is at `address`.
fn region_at(memory: &Memory, address: u64) -> Option<Range<u64>> {
    let magic = memory.nth_word(address, 1)? ^ address;
    if magic != MAGIC_ALLOCATED && magic != memory.width().wrap(!MAGIC_ALLOCATED) {
        return None;
    }
    let size = memory.word(address).filter(|&size| size > 0)?;
    Some(address..address.checked_add(size)?)
}
