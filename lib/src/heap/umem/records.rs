//! The parts of libumem's structures that a walk needs.

use std::io::SeekFrom::Start;

use binrw::BinRead;

use super::layout::Layout;
use crate::address::Width;
use crate::format::word;

/// A pointer or a `size_t` at `offset`.
#[binrw::parser(reader, endian)]
fn at(offset: u64, width: Width) -> binrw::BinResult<u64> {
    reader.seek(Start(offset))?;
    word::read(reader, endian, (width,))
}

fn name<const N: usize>(bytes: [u8; N]) -> String {
    let end = memchr::memchr(0, &bytes).unwrap_or(N);
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

/// `umem_cache_t`.
#[derive(BinRead)]
#[br(import(address: u64, layout: &Layout))]
pub(super) struct Cache {
    #[br(calc = address)]
    pub address: u64,
    #[br(seek_before = Start(layout.cache_buftotal))]
    pub buffers: u64,
    #[br(seek_before = Start(layout.cache_name), map = name::<32>)]
    pub name: String,
    #[br(parse_with = at, args(layout.cache_bufsize, layout.width))]
    pub buffer_size: u64,
    #[br(parse_with = at, args(layout.cache_constructor, layout.width))]
    pub constructor: u64,
    #[br(parse_with = at, args(layout.cache_arena, layout.width))]
    pub arena: u64,
    #[br(seek_before = Start(layout.cache_cflags))]
    creation_flags: u32,
    flags: u32,
    #[br(parse_with = at, args(layout.cache_next, layout.width))]
    pub next: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub previous: u64,
    #[br(seek_before = Start(layout.cache_cpu_mask))]
    pub cpu_mask: u32,
    #[br(parse_with = at, args(layout.cache_chunksize, layout.width))]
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
    #[br(parse_with = at, args(layout.cache_hash_mask, layout.width))]
    pub hash_mask: u64,
    #[br(parse_with = at, args(layout.cache_hash_table, layout.width))]
    pub hash_table: u64,
    #[br(parse_with = at, args(layout.cache_magtype, layout.width))]
    pub magazine_type: u64,
    #[br(parse_with = at, args(layout.cache_full, layout.width))]
    pub full_magazines: u64,
}

impl Cache {
    pub(super) fn is_audited(&self) -> bool {
        self.flags & 0x1 != 0
    }

    pub(super) fn has_free_pattern(&self) -> bool {
        self.flags & 0x2 != 0
    }

    pub(super) fn has_tags(&self) -> bool {
        self.flags & 0x6 != 0
    }

    /// Whether its buffers' control records are apart from them, in a hash table.
    pub(super) fn is_hashed(&self) -> bool {
        self.flags & 0x200 != 0
    }

    /// Whether `umem_alloc`, and so `malloc`, takes from it.
    pub(super) fn serves_malloc(&self) -> bool {
        self.name.starts_with("umem_alloc_")
    }

    /// Whether it holds libumem's own records, or only backs an arena.
    pub(super) fn is_internal(&self) -> bool {
        const QCACHE: u32 = 0x0010_0000;
        let is_own = ["umem_magazine_", "umem_slab_cache", "umem_bufctl"]
            .map(|own| self.name.starts_with(own));
        is_own.contains(&true) || self.creation_flags & QCACHE != 0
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
    /// -1 where there is no magazine.
    pub rounds: i32,
    pub previous_rounds: i32,
    pub magazine_size: i32,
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
pub(super) struct Control {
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
    /// With the tags.
    pub size: u32,
    pub status: u32,
}

/// `vmem_t`.
#[derive(BinRead)]
#[br(import(layout: &Layout))]
pub(super) struct Arena {
    #[br(map = name::<30>)]
    pub name: String,
    #[br(parse_with = at, args(layout.vm_source, layout.width))]
    pub source: u64,
    #[br(parse_with = word::read, args(layout.width))]
    pub next: u64,
}

/// `vmem_seg_t`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct Segment {
    #[br(parse_with = word::read, args(width))]
    pub start: u64,
    #[br(parse_with = word::read, args(width))]
    pub end: u64,
    #[br(parse_with = at, args(4 * width.bytes() as u64, width))]
    pub next: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    pub kind: u8,
    /// The frames in its allocation stack.
    #[br(pad_before = 1)]
    pub depth: u8,
}

impl Segment {
    pub(super) const ALLOCATED: u8 = 0x01;
    pub(super) const FREE: u8 = 0x02;
    pub(super) const SPAN: u8 = 0x10;
}
