//! Where libumem's structures keep their fields, which depends on the port's locks.

use super::dwarf::Structures;
use crate::address::Width;

/// Offsets in bytes, by the names in `umem_impl.h` and `vmem_impl_user.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub width: Width,
    pub cache_buftotal: u64,
    pub cache_name: u64,
    pub cache_bufsize: u64,
    pub cache_constructor: u64,
    pub cache_private: u64,
    pub cache_arena: u64,
    pub cache_cflags: u64,
    pub cache_next: u64,
    pub cache_cpu_mask: u64,
    pub cache_chunksize: u64,
    pub cache_hash_mask: u64,
    pub cache_nullslab: u64,
    pub cache_hash_table: u64,
    pub cache_magtype: u64,
    pub cache_full: u64,
    pub cache_cpu: u64,
    pub cc_loaded: u64,
    pub cpu_cache_size: u64,
    pub vm_source: u64,
    pub vm_seg0: u64,
    pub vs_stack: u64,
    pub bc_depth: u64,
}

/// The statistics before a cache's name are the same in every port.
pub(super) const CACHE_NAME: u64 = 88;

impl Layout {
    pub(super) fn from_dwarf(structures: &Structures, width: Width) -> Option<Self> {
        let cache = |member| structures.offset("umem_cache", member);
        Some(Self {
            width,
            cache_buftotal: cache("cache_buftotal")?,
            cache_name: cache("cache_name")?,
            cache_bufsize: cache("cache_bufsize")?,
            cache_constructor: cache("cache_constructor")?,
            cache_private: cache("cache_private")?,
            cache_arena: cache("cache_arena")?,
            cache_cflags: cache("cache_cflags")?,
            cache_next: cache("cache_next")?,
            cache_cpu_mask: cache("cache_cpu_mask")?,
            cache_chunksize: cache("cache_chunksize")?,
            cache_hash_mask: cache("cache_hash_mask")?,
            cache_nullslab: cache("cache_nullslab")?,
            cache_hash_table: cache("cache_hash_table")?,
            cache_magtype: cache("cache_magtype")?,
            cache_full: cache("cache_full")?,
            cache_cpu: cache("cache_cpu")?,
            cc_loaded: structures.offset("umem_cpu_cache", "cc_loaded")?,
            cpu_cache_size: structures.size("umem_cpu_cache")?,
            vm_source: structures.offset("vmem", "vm_source")?,
            vm_seg0: structures.offset("vmem", "vm_seg0")?,
            vs_stack: structures.offset("vmem_seg", "vs_stack")?,
            bc_depth: structures.offset("umem_bufctl_audit", "bc_depth")?,
        })
    }

    /// The portable libumem, for each size of `pthread_mutex_t` and each padding of a CPU's cache.
    pub(super) fn known(width: Width) -> impl Iterator<Item = Self> {
        let word = width.bytes() as u64;
        [40, 48, 24, 32].into_iter().flat_map(move |mutex| {
            [128, 64, mutex + 24 + 2 * word]
                .map(|cpu_cache_size| Self::portable(width, mutex, cpu_cache_size))
        })
    }

    fn portable(width: Width, mutex: u64, cpu_cache_size: u64) -> Self {
        const CONDITION: u64 = 48;
        let word = width.bytes() as u64;
        let cache_bufsize = CACHE_NAME + 32;
        let cache_next = cache_bufsize + 7 * word + 16;
        let cache_chunksize = cache_next + 5 * word + mutex;
        let cache_magtype = cache_chunksize + 21 * word + mutex;
        let vm_source = 32 + CONDITION + mutex + 16 + 4 * word;
        Self {
            width,
            cache_buftotal: 40,
            cache_name: CACHE_NAME,
            cache_bufsize,
            cache_constructor: cache_bufsize + 2 * word,
            cache_private: cache_bufsize + 5 * word,
            cache_arena: cache_bufsize + 6 * word,
            cache_cflags: cache_bufsize + 7 * word,
            cache_next,
            cache_cpu_mask: cache_next + 4 * word,
            cache_chunksize,
            cache_hash_mask: cache_chunksize + 10 * word,
            cache_nullslab: cache_chunksize + 12 * word,
            cache_hash_table: cache_chunksize + 20 * word,
            cache_magtype,
            cache_full: cache_magtype + word,
            cache_cpu: cache_magtype + 9 * word + 16,
            cc_loaded: mutex + 8,
            cpu_cache_size,
            vm_source,
            vm_seg0: vm_source + 8 * word,
            vs_stack: 8 * word + 8,
            bc_depth: 7 * word + 8,
        }
    }
}
