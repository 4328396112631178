//! The sizes and offsets of glibc's structures, which depend on the target and the release.

use crate::address::Width;

/// The number of bins in `malloc_state`. No size belongs to the last, so it is always empty.
pub(super) const BINS: u64 = 127;

// The flags in the low bits of a chunk's size field, from `malloc.c`.
pub(super) const PREV_INUSE: u64 = 1;
pub(super) const IS_MMAPPED: u64 = 2;
pub(super) const NON_MAIN_ARENA: u64 = 4;
pub(super) const SIZE_FLAGS: u64 = PREV_INUSE | IS_MMAPPED | NON_MAIN_ARENA;

/// What differs between releases of `malloc_state`, up to its bins.
#[derive(Clone, Copy, Debug)]
pub(super) struct MallocLayout {
    pub width: Width,
    /// The alignment of what `malloc` returns.
    pub alignment: u64,
    /// The offset of the fastbins in `malloc_state`.
    pub fastbins_at: u64,
    pub fastbin_count: usize,
}

/// The layouts of 64-bit targets, the commonest first.
const LAYOUTS_64: [MallocLayout; 3] = [
    // 2.27 added `have_fastchunks` before the fastbins.
    MallocLayout {
        width: Width::Bits64,
        alignment: 16,
        fastbins_at: 16,
        fastbin_count: 10,
    },
    MallocLayout {
        width: Width::Bits64,
        alignment: 16,
        fastbins_at: 8,
        fastbin_count: 10,
    },
    // 2.43 dropped the fastbins.
    MallocLayout {
        width: Width::Bits64,
        alignment: 16,
        fastbins_at: 8,
        fastbin_count: 0,
    },
];

/// The layouts of i386: from 2.27, in 2.26, before 2.26, and from 2.43.
const LAYOUTS_32: [MallocLayout; 4] = [
    MallocLayout {
        width: Width::Bits32,
        alignment: 16,
        fastbins_at: 12,
        fastbin_count: 11,
    },
    MallocLayout {
        width: Width::Bits32,
        alignment: 16,
        fastbins_at: 8,
        fastbin_count: 11,
    },
    MallocLayout {
        width: Width::Bits32,
        alignment: 8,
        fastbins_at: 8,
        fastbin_count: 10,
    },
    MallocLayout {
        width: Width::Bits32,
        alignment: 16,
        fastbins_at: 8,
        fastbin_count: 0,
    },
];

impl MallocLayout {
    /// The layouts of every release, the commonest first.
    pub(super) fn known(width: Width) -> &'static [Self] {
        match width {
            Width::Bits64 => &LAYOUTS_64,
            Width::Bits32 => &LAYOUTS_32,
        }
    }

    pub(super) fn word_size(&self) -> u64 {
        self.width.bytes() as u64
    }

    /// The size of the two words, `prev_size` and `size`, that come before what `malloc` returns.
    pub(super) fn header_size(&self) -> u64 {
        2 * self.word_size()
    }

    /// The size in bytes of the smallest chunk, with its header: four words.
    pub(super) fn smallest_chunk(&self) -> u64 {
        4 * self.word_size()
    }

    /// The first address from `address` on at which a chunk can start.
    pub(super) fn align_chunk(&self, address: u64) -> u64 {
        (address + self.header_size()).next_multiple_of(self.alignment) - self.header_size()
    }

    /// The offset in an arena of the chunk that a bin pretends to be, two words before its links.
    pub(super) fn bin_offset(&self, index: u64) -> u64 {
        let top = self.fastbins_at + self.fastbin_count as u64 * self.word_size();
        top + index * self.header_size()
    }
}
