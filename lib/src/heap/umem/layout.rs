//! Where libumem's structures keep their fields, which depends on the port's locks.

use super::dwarf::DwarfStructures;
use crate::address::Width;

/// Offsets in bytes, by the names in `umem_impl.h` and `vmem_impl_user.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct UmemLayout {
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

// In the portable libumem, a cache starts with eleven 64-bit statistics, and then its name.
const CACHE_BUFTOTAL_OFFSET: u64 = 5 * 8;
pub(super) const CACHE_NAME_OFFSET: u64 = 11 * 8;
pub(super) const CACHE_NAME_SIZE: usize = 32;
/// The room that an arena's name takes, with its padding.
const ARENA_NAME_SIZE: u64 = 32;
/// The sizes of `pthread_mutex_t` on x86-64, AArch64, i386 and x32.
const MUTEX_SIZES: [u64; 4] = [40, 48, 24, 32];
/// The size of `pthread_cond_t` on every target.
const CONDITION_SIZE: u64 = 48;

/// A field whose place the walk takes for granted, as it is the same in every known port.
struct FixedField {
    structure: &'static str,
    name: &'static str,
    /// The field that it is counted from, unless that is the start of the structure.
    after: Option<&'static str>,
    /// How many words later it comes.
    words: u64,
}

#[rustfmt::skip]
const FIXED_FIELDS: [FixedField; 8] = [
    FixedField { structure: "umem_cpu_cache", name: "cc_ploaded", after: Some("cc_loaded"), words: 1 },
    FixedField { structure: "umem_cpu_cache", name: "cc_rounds", after: Some("cc_loaded"), words: 2 },
    FixedField { structure: "umem_cache", name: "cache_prev", after: Some("cache_next"), words: 1 },
    FixedField { structure: "umem_cache", name: "cache_verify", after: Some("cache_chunksize"), words: 4 },
    FixedField { structure: "umem_maglist", name: "ml_list", after: None, words: 0 },
    FixedField { structure: "umem_slab", name: "slab_chunks", after: None, words: 6 },
    FixedField { structure: "vmem", name: "vm_next", after: Some("vm_source"), words: 1 },
    FixedField { structure: "vmem_seg", name: "vs_type", after: None, words: 6 },
];

/// The name of the first field with a fixed place that the DWARF lacks, or has elsewhere than the
/// walk would read it.
pub(super) fn misplaced_field(structures: &DwarfStructures, width: Width) -> Option<&'static str> {
    let misplaced = FIXED_FIELDS.iter().find(|field| {
        let base = field
            .after
            .map_or(Some(0), |after| structures.offset(field.structure, after));
        let expected = base.map(|base| base + field.words * width.bytes() as u64);
        expected.is_none() || structures.offset(field.structure, field.name) != expected
    });
    misplaced.map(|field| field.name)
}

impl UmemLayout {
    /// Takes the offsets of the fields from libumem's DWARF, if that has them all.
    pub(super) fn from_dwarf(structures: &DwarfStructures, width: Width) -> Option<Self> {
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
        MUTEX_SIZES.into_iter().flat_map(move |mutex| {
            // A CPU's cache is a lock, two pointers and six `int`s, and may be padded to cache lines.
            let unpadded = mutex + 2 * word + 24;
            [128, 64, unpadded].map(|cpu_cache_size| Self::portable(width, mutex, cpu_cache_size))
        })
    }

    /// Adds up the fields of the portable libumem's structures: pointers, locks, and `int`s of four bytes.
    fn portable(width: Width, mutex: u64, cpu_cache_size: u64) -> Self {
        let word = width.bytes() as u64;
        let cache_bufsize = CACHE_NAME_OFFSET + CACHE_NAME_SIZE as u64;
        let cache_next = cache_bufsize + 7 * word + 16;
        let cache_chunksize = cache_next + 5 * word + mutex;
        let cache_magtype = cache_chunksize + 21 * word + mutex;
        let vm_source = ARENA_NAME_SIZE + CONDITION_SIZE + mutex + 16 + 4 * word;
        Self {
            width,
            cache_buftotal: CACHE_BUFTOTAL_OFFSET,
            cache_name: CACHE_NAME_OFFSET,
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
