//! The ring of all caches, which is the first test of a layout.

use super::layout::UmemLayout;
use super::records::{Cache, CpuCache};
use crate::address::RuntimeAddress;
use crate::process::Memory;

const MAX_CACHES: usize = 1 << 16;

pub(super) struct CacheRing {
    pub layout: UmemLayout,
    pub caches: Vec<Cache>,
    /// Where the ring leads instead of to a cache, if it does not close.
    pub bad_link: Option<u64>,
}

impl CacheRing {
    /// Follows the ring from `umem_null_cache`. Returns `None` if the data do not have `layout`.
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
        // One cache may be in the middle of changing the size of its magazines.
        let uneven = caches
            .iter()
            .filter(|cache| has_uneven_magazines(memory, cache, &layout));
        if uneven.count() > 1 || (bad_link.is_some() && caches.is_empty()) {
            return None;
        }
        Some(Self {
            layout,
            caches,
            bad_link,
        })
    }
}

fn read_cache(memory: &Memory, address: u64, layout: &UmemLayout) -> Option<Cache> {
    let cache: Cache = memory.record(address, (address, layout))?;
    // A cache's list of slabs starts with an empty one that names the cache.
    (memory.word(address + layout.cache_nullslab)? == address).then_some(cache)
}

/// Whether the first two CPUs of `cache` differ in the size of their magazines, which should be one.
fn has_uneven_magazines(memory: &Memory, cache: &Cache, layout: &UmemLayout) -> bool {
    let mut cpus = cache
        .cpu_addresses(layout)
        .map(|address| CpuCache::at(memory, address));
    match (cpus.next(), cpus.next()) {
        (Some(first), Some(second)) => {
            first.map(|cpu| cpu.magazine_size) != second.map(|cpu| cpu.magazine_size)
        }
        _ => false,
    }
}
