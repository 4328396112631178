//! The ring of all caches, which is the first test of a layout.

use super::layout::UmemLayout;
use super::records::{Cache, CpuCache};
use crate::address::RuntimeAddress;
use crate::process::Memory;

const MAX_CACHES: usize = 1 << 16;
/// One cache in this many may not fit the layout, since it may be damaged or in the middle of a change.
const CACHES_PER_ODD_CACHE: usize = 4;
/// The number of rounds that a CPU records where it has no magazine.
const NO_MAGAZINE: i32 = -1;

pub(super) struct CacheRing {
    pub layout: UmemLayout,
    pub caches: Vec<Cache>,
    /// Where the ring leads instead of to a cache, if it does not close.
    pub bad_link: Option<u64>,
}

impl CacheRing {
    /// Follows the ring of caches from `umem_null_cache`, up to any bad link, which is kept. `None`
    /// if the data do not have `layout`: the head or the first link is bad, or more than a quarter
    /// of the caches have implausible CPUs.
    pub(super) fn read(
        memory: &Memory,
        null_cache: RuntimeAddress,
        layout: UmemLayout,
    ) -> Option<Self> {
        let head = null_cache.0;
        let (mut previous, mut address) = (head, read_cache(memory, head, &layout)?.next);
        let mut caches = Vec::new();
        while address != head
            && caches.len() < MAX_CACHES
            && let Some(cache) = read_cache(memory, address, &layout)
            && cache.previous == previous
        {
            (previous, address) = (address, cache.next);
            caches.push(cache);
        }
        let bad_link = (address != head).then_some(address);
        let odd = caches
            .iter()
            .filter(|cache| !has_plausible_cpus(memory, cache, &layout));
        if odd.count() > caches.len().div_ceil(CACHES_PER_ODD_CACHE)
            || (bad_link.is_some() && caches.is_empty())
        {
            return None;
        }
        Some(Self {
            layout,
            caches,
            bad_link,
        })
    }
}

/// Reads the record of the cache at `address`, if it looks like one under `layout`.
fn read_cache(memory: &Memory, address: u64, layout: &UmemLayout) -> Option<Cache> {
    let cache: Cache = memory.record(address, (address, layout))?;
    // A cache's list of slabs starts with an empty one that names the cache.
    (memory.word(address + layout.cache_nullslab)? == address).then_some(cache)
}

/// Whether the magazines of the first two CPUs of `cache` make sense under `layout`. What the core
/// lacks passes. Even an unused cache has these CPUs, so they test a layout in the smallest
/// process.
fn has_plausible_cpus(memory: &Memory, cache: &Cache, layout: &UmemLayout) -> bool {
    let Some(capacity) = memory.record::<i32>(cache.magazine_type, ()) else {
        return memory.is_missing(cache.magazine_type);
    };
    cache
        .cpu_addresses(layout)
        .take(2)
        .all(|address| match CpuCache::at(memory, address) {
            // The size is zero while magazines are turned off.
            Some(cpu) => {
                [0, capacity].contains(&cpu.magazine_size)
                    && is_plausible_magazine(memory, cpu.loaded, cpu.rounds, capacity)
                    && is_plausible_magazine(memory, cpu.previous, cpu.previous_rounds, capacity)
            }
            None => memory.is_missing(address + layout.cpu_cache_size),
        })
}

/// Whether a CPU can have the magazine at `address`, with `rounds` buffers in it.
fn is_plausible_magazine(memory: &Memory, address: u64, rounds: i32, capacity: i32) -> bool {
    if address == 0 {
        return rounds == NO_MAGAZINE;
    }
    memory.segment_at(address).is_some() && (0..=capacity).contains(&rounds)
}
