//! What the memory of a process is used for.

use rayon::prelude::*;
use serde::Serialize;

use super::graph::HeapGraph;
use crate::heap::{Pool, Tally};
use crate::process::{MIN_PAGE_SIZE, Ranges};

const PAGE: usize = MIN_PAGE_SIZE as usize;

/// The memory that a process has written to, in bytes. The code and the other pages that it only
/// reads from files are no part of it, and what is in swap is.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The sum of `live`, `free` and `other`.
    pub resident: u64,
    /// The live blocks, lost or not, without their pages that were never written.
    pub live: u64,
    /// The free memory that the allocator has not returned to the system.
    pub free: u64,
    /// The rest: variables, stacks, the program's own mappings, and the allocator's records.
    pub other: u64,
    /// The part of `free` that the allocator's own call, such as `malloc_trim(0)`, would return.
    pub returnable: u64,
}

impl MemoryUse {
    /// Divides the written memory of the process into live blocks, the free memory of `pools`, and
    /// the rest.
    pub(super) fn of(graph: &HeapGraph<'_>, pools: &[Pool]) -> Self {
        let written = graph.memory.written.without(&graph.findings.hook_memory);
        let heap = graph.findings.owned_memory();
        let resident_in_heap = resident_bytes(graph, &written.intersection(&heap));
        let live = written_bytes_of_blocks(graph);
        // The allocator also counts as free the pages that it has returned, or never touched.
        let all_free = pools.iter().map(|pool| pool.free).sum::<Tally>().bytes;
        let free = resident_in_heap.saturating_sub(live).min(all_free);
        let resident_outside_heap = resident_bytes(graph, &written.without(&heap));
        let resident = (resident_in_heap + resident_outside_heap).max(live + free);
        let idle = written.intersection(&graph.findings.idle_memory());
        Self {
            resident,
            live,
            free,
            other: resident - live - free,
            returnable: resident_bytes(graph, &idle).min(free),
        }
    }
}

/// The number of bytes of `written` that took up memory.
///
/// A core may hold the pages that were never touched as zeros, as `gcore`'s do. So a page of zeros
/// in such a core counts only if a live block is in it.
pub(super) fn resident_bytes(graph: &HeapGraph<'_>, written: &Ranges) -> u64 {
    if !graph.process.may_store_untouched_pages {
        return written.size();
    }
    let pieces = Vec::from_iter(written.iter().flat_map(|range| graph.memory.pieces(range)));
    let pages = pieces.into_par_iter().flat_map(|(start, bytes)| {
        let pages = bytes.par_chunks(PAGE).enumerate();
        pages.map(move |(number, page)| (start + (number * PAGE) as u64, page))
    });
    pages
        .filter(|&(start, page)| {
            graph.blocks.overlaps(start..start + page.len() as u64)
                || page != &[0; PAGE][..page.len()]
        })
        .map(|(_, page)| page.len() as u64)
        .sum()
}

/// The size of the live blocks, without their pages that were never written.
fn written_bytes_of_blocks(graph: &HeapGraph<'_>) -> u64 {
    let written = &graph.memory.written;
    let of_runs = graph.blocks.runs().par_iter().map(|run| {
        if written.covers(run.start..run.end) {
            return run.ids().map(|id| run.size_of(id)).sum();
        }
        let parts = run.iter().flat_map(|block| written.inside(block.range()));
        parts.map(|part| part.end - part.start).sum::<u64>()
    });
    of_runs.sum()
}
