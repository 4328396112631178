//! The blocks that the extents hold, and each arena's totals.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::extents::{Extent, ExtentContents};
use super::layout::JemallocLayout;
use crate::Result;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{Block, BlockIndex, BlockRun, RunBuilder, check_block_count};
use crate::heap::findings::{Findings, common_alignment, runtime_range};
use crate::heap::statistics::{Pool, Tally};

/// The number of extents that one thread turns into blocks at a time.
const EXTENTS_PER_TASK: usize = 4096;

/// The extents of all arenas, in the order of their addresses. No two overlap.
pub(super) struct Arenas<'a> {
    pub extents: Vec<Extent<'a>>,
    /// The bytes that a large block has beyond its size, so that it can start at a random offset.
    large_pad: u64,
    pools: BTreeMap<u16, Pool>,
}

impl<'a> Arenas<'a> {
    /// Keeps the sound ones of `all` extents and totals them by arena. In `findings`, the pages of
    /// each become the allocator's, a free one's idle, and a faulty or unassigned one's unwalked. A
    /// fault is also damage, unless the record is `in_use` by a thread that may be changing it.
    pub(super) fn new(
        layout: &JemallocLayout,
        all: Vec<Extent<'a>>,
        in_use: &HashSet<u64>,
        findings: &mut Findings,
    ) -> Self {
        let has_pad = all.iter().any(|extent| shows_large_pad(layout, extent));
        let mut arenas = Self {
            extents: Vec::with_capacity(all.len()),
            large_pad: if has_pad { layout.page_size() } else { 0 },
            pools: BTreeMap::new(),
        };
        for extent in all {
            let overlaps = arenas
                .extents
                .last()
                .is_some_and(|last| last.pages.end > extent.pages.start);
            let fault = fault_of_extent(&extent, overlaps);
            if let Some(fault) = fault {
                findings.unwalked.push(runtime_range(extent.pages.clone()));
                if !in_use.contains(&extent.record) {
                    let message = format!("the extent at {:#x} {fault}", extent.pages.start);
                    findings.add_problem(RuntimeAddress(extent.record), message);
                }
            }
            if matches!(extent.contents, ExtentContents::Unassigned) {
                findings.unwalked.push(runtime_range(extent.pages.clone()));
            }
            if matches!(extent.contents, ExtentContents::Free) {
                findings.idle.push(runtime_range(extent.pages.clone()));
            }
            findings.own(extent.pages.clone());
            if fault.is_none() && !overlaps {
                arenas.count(&extent);
                arenas.extents.push(extent);
            }
        }
        arenas
    }

    /// Adds `extent` to the used, free and reserved totals of its arena, whose pool is made if it
    /// is new. A retained, unassigned or unreadable extent adds nothing.
    fn count(&mut self, extent: &Extent<'_>) {
        let single = self.single_block(extent);
        let pool = self.pools.entry(extent.arena);
        let pool = pool.or_insert_with(|| Pool::new(format!("arena {}", extent.arena)));
        match &extent.contents {
            ExtentContents::Retained | ExtentContents::Unassigned | ExtentContents::Unreadable => {
                return;
            }
            ExtentContents::Free => pool.free += Tally::one(extent.size()),
            ExtentContents::Single { .. } => {
                pool.used += single.map(|(_, size)| Tally::one(size)).unwrap_or_default()
            }
            ExtentContents::Slab(slab) => {
                let free = slab.free_regions();
                pool.free += Tally::many(free, slab.region_size);
                pool.used += Tally::many(slab.regions - free, slab.region_size);
            }
        }
        pool.reserved += extent.size();
    }

    /// The start and the usable size of the block that has `extent` to itself, if one does. The
    /// size is that of its class, cut to what the extent has room for without its padding page.
    pub(super) fn single_block(&self, extent: &Extent<'_>) -> Option<(u64, u64)> {
        let ExtentContents::Single { start, class_size } = extent.contents else {
            return None;
        };
        // From 5.3.1 on, a sampled small block may have no more than a page.
        let room = match extent.size().checked_sub(self.large_pad) {
            Some(0) | None => extent.size(),
            Some(unpadded) => unpadded,
        };
        Some((start, class_size.min(room).min(extent.pages.end - start)))
    }

    /// Every block that the arenas have handed out. Those in threads' caches are among them. More
    /// than 2 billion are an error.
    pub(super) fn allocated_blocks(&self) -> Result<BlockIndex> {
        check_block_count(self.pools.values().map(|pool| pool.used.blocks).sum())?;
        let tasks = self.extents.par_chunks(EXTENTS_PER_TASK);
        let runs = tasks.flat_map_iter(|extents| self.block_runs_of(extents));
        Ok(BlockIndex::new(runs.collect()))
    }

    /// Lists the allocated blocks of `extents`, which are in the order of their addresses.
    fn block_runs_of(&self, extents: &[Extent<'_>]) -> Vec<BlockRun> {
        let offsets = extents.iter().filter_map(|extent| match &extent.contents {
            ExtentContents::Slab(slab) => Some(slab.region_size),
            ExtentContents::Single { start, .. } => Some(*start),
            _ => None,
        });
        let mut runs = RunBuilder::new(common_alignment(offsets));
        for extent in extents {
            self.for_each_block(extent, |start, size| runs.push(RuntimeAddress(start), size));
        }
        runs.finish()
    }

    /// Calls `visit` with the start and the size of each allocated block in `extent`.
    pub(super) fn for_each_block(&self, extent: &Extent<'_>, mut visit: impl FnMut(u64, u64)) {
        if let ExtentContents::Slab(slab) = &extent.contents {
            for region in (0..slab.regions).filter(|&region| !slab.is_free(region)) {
                visit(
                    extent.pages.start + region * slab.region_size,
                    slab.region_size,
                );
            }
        } else if let Some((start, size)) = self.single_block(extent) {
            visit(start, size);
        }
    }

    /// The totals of the arena that `block` is in.
    pub(super) fn pool_of(&mut self, block: Block) -> Option<&mut Pool> {
        let index = self
            .extents
            .partition_point(|extent| extent.pages.end <= block.start);
        self.pools.get_mut(&self.extents.get(index)?.arena)
    }

    pub(super) fn into_pools(self) -> impl Iterator<Item = Pool> {
        self.pools.into_values()
    }
}

/// Whether `extent` is a large block that has a page to spare.
fn shows_large_pad(layout: &JemallocLayout, extent: &Extent<'_>) -> bool {
    let ExtentContents::Single { start, class_size } = extent.contents else {
        return false;
    };
    !layout.is_small(class_size) && (start > extent.pages.start || extent.size() > class_size)
}

/// Says why `extent` cannot be divided into blocks. `None` if it can be, or if it is free or has no
/// class.
fn fault_of_extent(extent: &Extent<'_>, overlaps: bool) -> Option<&'static str> {
    match &extent.contents {
        ExtentContents::Free | ExtentContents::Retained | ExtentContents::Unassigned => None,
        _ if overlaps => Some("overlaps the one before it"),
        ExtentContents::Unreadable => Some("has a size class that does not fit it"),
        ExtentContents::Slab(slab) if !slab.is_consistent => {
            Some("has a count of free blocks that its bitmap contradicts; was one freed twice?")
        }
        ExtentContents::Slab(_) | ExtentContents::Single { .. } => None,
    }
}
