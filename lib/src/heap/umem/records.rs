//! The parts of libumem's structures that a walk needs.

use std::io::SeekFrom::Start;

use binrw::BinRead;

use super::layout::{CACHE_NAME_SIZE, UmemLayout};
use crate::address::Width;
use crate::format::word;
use crate::process::Memory;

/// Every buffer starts at a multiple of this.
pub(super) const BUFFER_ALIGNMENT: u64 = 8;
/// Far more CPUs than any port allows.
const MAX_CPUS: u32 = 1 << 14;

// The flags of a cache, from `umem_impl.h`.
const UMF_AUDIT: u32 = 0x1;
const UMF_DEADBEEF: u32 = 0x2;
const UMF_REDZONE: u32 = 0x4;
const UMF_HASH: u32 = 0x200;
const UMC_QCACHE: u32 = 0x0010_0000;

// The kinds of segment and the size of an arena's name, from `sys/vmem.h`.
pub(super) const VMEM_ALLOC: u8 = 0x01;
pub(super) const VMEM_FREE: u8 = 0x02;
pub(super) const VMEM_SPAN: u8 = 0x10;
const VMEM_NAMELEN: usize = 30;

/// Reads the pointer or the `size_t` that is `offset` bytes from the start of the structure.
#[binrw::parser(reader, endian)]
fn word_at(offset: u64, width: Width) -> binrw::BinResult<u64> {
    reader.seek(Start(offset))?;
    word::read(reader, endian, (width,))
}

/// Reads a name that is padded with zeros.
fn c_string<const N: usize>(bytes: [u8; N]) -> String {
    let end = memchr::memchr(0, &bytes).unwrap_or(N);
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

/// `umem_cache_t`.
#[derive(BinRead)]
#[br(import(address: u64, layout: &UmemLayout))]
pub(super) struct Cache {
    #[br(calc = address)]
    pub address: u64,
    /// The number of buffers in all of its slabs.
    #[br(seek_before = Start(layout.cache_buftotal))]
    pub buffers: u64,
    #[br(seek_before = Start(layout.cache_name), map = c_string::<CACHE_NAME_SIZE>)]
    pub name: String,
    #[br(parse_with = word_at, args(layout.cache_bufsize, layout.width))]
    pub buffer_size: u64,
    #[br(parse_with = word_at, args(layout.cache_constructor, layout.width))]
    pub constructor: u64,
    #[br(parse_with = word_at, args(layout.cache_arena, layout.width))]
    pub arena: u64,
    #[br(seek_before = Start(layout.cache_cflags))]
    creation_flags: u32,
    flags: u32,
    #[br(parse_with = word_at, args(layout.cache_next, layout.width))]
    pub next: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub previous: u64,
    #[br(seek_before = Start(layout.cache_cpu_mask))]
    pub cpu_mask: u32,
    #[br(parse_with = word_at, args(layout.cache_chunksize, layout.width))]
    pub chunk_size: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub slab_size: u64,
    /// Where a free buffer has its link, in a cache that is not hashed.
    #[br(parse_with = word::read, args(layout.width))]
    pub link_at: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub tag_at: u64,
    /// How much of a free buffer holds the free pattern.
    #[br(parse_with = word::read, args(layout.width))]
    pub pattern_size: u64,
    #[br(parse_with = word_at, args(layout.cache_hash_mask, layout.width))]
    pub hash_mask: u64,
    #[br(parse_with = word_at, args(layout.cache_hash_table, layout.width))]
    pub hash_table: u64,
    #[br(parse_with = word_at, args(layout.cache_magtype, layout.width))]
    pub magazine_type: u64,
    #[br(parse_with = word_at, args(layout.cache_full, layout.width))]
    pub full_magazines: u64,
}

impl Cache {
    /// Whether it records the stack of each allocation, as under `UMEM_DEBUG=audit`.
    pub(super) fn is_audited(&self) -> bool {
        self.flags & UMF_AUDIT != 0
    }

    /// Whether it fills its free buffers with a pattern, which a write after free destroys.
    pub(super) fn has_free_pattern(&self) -> bool {
        self.flags & UMF_DEADBEEF != 0
    }

    /// Whether each of its buffers is followed by a tag that says whether the buffer is free.
    pub(super) fn has_tags(&self) -> bool {
        self.flags & (UMF_DEADBEEF | UMF_REDZONE) != 0
    }

    /// Whether its buffers' control records are apart from them, in a hash table.
    pub(super) fn is_hashed(&self) -> bool {
        self.flags & UMF_HASH != 0
    }

    /// Whether `umem_alloc`, and so `malloc`, takes from this cache, as its name shows.
    pub(super) fn serves_malloc(&self) -> bool {
        self.name.starts_with("umem_alloc_")
    }

    /// Whether it holds libumem's own records, or only backs an arena.
    pub(super) fn is_internal(&self) -> bool {
        const OWN: [&str; 3] = ["umem_magazine_", "umem_slab_cache", "umem_bufctl"];
        OWN.iter().any(|own| self.name.starts_with(own)) || self.creation_flags & UMC_QCACHE != 0
    }

    /// The address of each CPU's [`CpuCache`].
    pub(super) fn cpu_addresses(&self, layout: &UmemLayout) -> impl Iterator<Item = u64> {
        let first = self.address + layout.cache_cpu + layout.cc_loaded;
        (0..=self.cpu_mask.min(MAX_CPUS))
            .map(move |cpu| first + u64::from(cpu) * layout.cpu_cache_size)
    }
}

/// `umem_cpu_cache_t`, from `cc_loaded` on.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct CpuCache {
    #[br(parse_with = word::read, args(width))]
    pub loaded: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    /// The number of buffers in the loaded magazine, or -1 where there is none.
    pub rounds: i32,
    pub previous_rounds: i32,
    pub magazine_size: i32,
}

impl CpuCache {
    pub(super) fn at(memory: &Memory, address: u64) -> Option<Self> {
        memory.record(address, (memory.width(),))
    }
}

/// `umem_slab_t`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct Slab {
    #[br(parse_with = word::read, args(width))]
    pub cache: u64,
    #[br(parse_with = word::read, args(width))]
    pub base: u64,
    #[br(parse_with = word::read, args(width))]
    pub next: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    #[br(parse_with = word::read, args(width))]
    pub first_free: u64,
    #[br(parse_with = word::read, args(width))]
    pub used: u64,
    #[br(parse_with = word::read, args(width))]
    pub buffers: u64,
}

/// `umem_bufctl_t`. In a cache that is not hashed, only `next` is there.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct BufferControl {
    #[br(parse_with = word::read, args(width))]
    pub next: u64,
    #[br(parse_with = word::read, args(width))]
    pub buffer: u64,
}

/// `umem_buftag_t`, after each buffer under `UMEM_DEBUG`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct BufferTag {
    pub redzone: [u32; 2],
    #[br(parse_with = word::read, args(width))]
    pub control: u64,
    #[br(parse_with = word::read, args(width))]
    pub status: u64,
}

/// `malloc_data_t`, before what `malloc` returns. The two fields add up to a magic number.
#[derive(BinRead, Clone, Copy)]
pub(super) struct MallocTag {
    /// The size of the request, with the tags.
    pub size: u32,
    pub status: u32,
}

/// `vmem_t`.
#[derive(BinRead)]
#[br(import(layout: &UmemLayout))]
pub(super) struct VmemArena {
    #[br(map = c_string::<VMEM_NAMELEN>)]
    pub name: String,
    #[br(parse_with = word_at, args(layout.vm_source, layout.width))]
    pub source: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub next: u64,
}

impl VmemArena {
    /// Whether this is `umem_oversize` or `umem_memalign`, whose segments are the blocks that are
    /// too large, or too strictly aligned, for a cache.
    pub(super) fn holds_blocks(&self) -> bool {
        matches!(&*self.name, "umem_oversize" | "umem_memalign")
    }

    /// Whether libumem made this arena, and not the program, as far as the start of its name shows.
    pub(super) fn is_libumems_own(&self) -> bool {
        const OWN: [&str; 4] = ["umem_", "vmem_", "mmap_", "sbrk_"];
        OWN.iter().any(|own| self.name.starts_with(own))
    }
}

/// `vmem_seg_t`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct VmemSegment {
    #[br(parse_with = word::read, args(width))]
    pub start: u64,
    #[br(parse_with = word::read, args(width))]
    pub end: u64,
    #[br(parse_with = word_at, args(4 * width.bytes() as u64, width))]
    pub next: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    pub kind: u8,
    /// The frames in its allocation stack.
    #[br(pad_before = 1)]
    pub depth: u8,
}
