//! What differs between releases and builds of jemalloc 5.

use crate::address::Width;

/// The page sizes that jemalloc is built for, as powers of two: 4, 16 and 64 KiB.
pub(super) const PAGE_SHIFTS: [u32; 3] = [12, 14, 16];
/// The step between small size classes in an ordinary build.
const DEFAULT_QUANTUM: u64 = 16;
/// The steps that builds have. Redis builds its own copy with 8.
const QUANTA: [u64; 2] = [DEFAULT_QUANTUM, 8];
/// The smallest size class.
pub(super) const TINY_SIZE: u64 = 8;
/// Each doubling of the size has this many classes.
const CLASSES_PER_DOUBLING: u64 = 4;
/// Blocks of this many pages or more are large, and never in slabs.
const LARGE_PAGES: u64 = 4;

/// The releases that differ in what a walk reads. 5.1 is like 5.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    V5_0,
    V5_2,
    V5_3,
}

/// How one build lays out its extents and sizes its blocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct JemallocLayout {
    pub width: Width,
    pub release: Release,
    page_shift: u32,
    quantum: u64,
}

/// The fields of an extent's `e_bits`.
pub(super) struct ExtentBits {
    pub arena: u16,
    pub is_slab: bool,
    pub state: ExtentState,
    pub size_class: u64,
    pub free_regions: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExtentState {
    /// The extent is a slab or a large block.
    Active,
    /// The extent is free, and its pages may still be resident.
    Free,
    /// The extent is free, and its pages were given back to the system.
    Retained,
}

impl JemallocLayout {
    /// Every layout that a build with such pages can have, the commonest first.
    pub(super) fn known(width: Width, page_shift: u32) -> impl Iterator<Item = Self> {
        let releases = [Release::V5_3, Release::V5_2, Release::V5_0];
        releases.into_iter().flat_map(move |release| {
            QUANTA.map(|quantum| Self {
                width,
                release,
                page_shift,
                quantum,
            })
        })
    }

    pub(super) fn word_size(&self) -> u64 {
        self.width.bytes() as u64
    }

    pub(super) fn page_size(&self) -> u64 {
        1 << self.page_shift
    }

    /// The offset in an extent of the union of a slab's bitmap and a large block's profiling data.
    pub(super) fn extent_union_offset(&self) -> u64 {
        match self.release {
            // `e_bits`, the address, the size, two words of a list and three of a heap.
            Release::V5_0 | Release::V5_2 => 8 + 7 * self.word_size(),
            // `e_bits`, the address, the size, `e_ps`, `e_sn` and three words of a heap.
            Release::V5_3 => 16 + 6 * self.word_size(),
        }
    }

    /// The size of an extent's record, up to the end of the largest bitmap.
    pub(super) fn max_extent_record_size(&self) -> u64 {
        self.extent_union_offset() + self.max_regions() / u64::from(u8::BITS)
    }

    /// Takes `e_bits` apart, as `edata.h` does, and `extent_structs.h` before it.
    pub(super) fn decode(&self, bits: u64) -> ExtentBits {
        const ARENA_BITS: u32 = 12;
        const STATE_ACTIVE: u64 = 0;
        const STATE_RETAINED: u64 = 3;
        // The state follows the arena and some flags, of which each release has one more.
        let (state_shift, state_bits) = match self.release {
            Release::V5_0 => (15, 2),
            Release::V5_2 => (16, 2),
            Release::V5_3 => (17, 3),
        };
        let class_shift = state_shift + state_bits;
        let class_bits = if self.width == Width::Bits64 { 8 } else { 7 };
        let count_bits = self.page_shift - TINY_SIZE.ilog2() + 1;
        ExtentBits {
            arena: bit_field(bits, 0, ARENA_BITS) as u16,
            is_slab: bit_field(bits, ARENA_BITS, 1) == 1,
            state: match bit_field(bits, state_shift, state_bits) {
                STATE_ACTIVE => ExtentState::Active,
                STATE_RETAINED => ExtentState::Retained,
                _ => ExtentState::Free,
            },
            size_class: bit_field(bits, class_shift, class_bits),
            free_regions: bit_field(bits, class_shift + class_bits, count_bits),
        }
    }

    /// The size of the blocks in class number `class`, as `sc.h` computes it. A number that is no
    /// class gives more than any extent has.
    pub(super) fn class_size(&self, class: u64) -> u64 {
        let tiny_classes = u64::from(self.quantum > TINY_SIZE);
        let Some(index) = class.checked_sub(tiny_classes) else {
            return TINY_SIZE;
        };
        let (group, position) = (index / CLASSES_PER_DOUBLING, index % CLASSES_PER_DOUBLING);
        if group == 0 {
            return (position + 1) * self.quantum;
        }
        let step = self
            .quantum
            .saturating_mul(2u64.saturating_pow(group as u32 - 1));
        step.saturating_mul(CLASSES_PER_DOUBLING + position + 1)
    }

    /// Whether `number` is that of a class. `SC_NSIZES`, which stands for none, would have half of
    /// all addresses.
    pub(super) fn is_class(&self, number: u64) -> bool {
        self.class_size(number) < 1 << (8 * self.word_size() - 1)
    }

    /// Whether blocks of `size` bytes are kept in slabs.
    pub(super) fn is_small(&self, size: u64) -> bool {
        size < LARGE_PAGES * self.page_size()
    }

    /// The most regions that a slab's bitmap has room for.
    pub(super) fn max_regions(&self) -> u64 {
        self.page_size() / TINY_SIZE
    }
}

/// The most by which a block of `size` bytes can be larger than the request for it: one less than
/// the step between size classes there, and at least 15 bytes.
pub(super) fn max_padding(size: u64) -> u64 {
    let step = size.next_power_of_two() / 2 / CLASSES_PER_DOUBLING;
    step.max(DEFAULT_QUANTUM) - 1
}

fn bit_field(bits: u64, shift: u32, count: u32) -> u64 {
    (bits >> shift) & ((1 << count) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_are_those_of_jemallocs_manual() {
        let layouts = Vec::from_iter(JemallocLayout::known(Width::Bits64, 12));
        let sizes = |layout: JemallocLayout| [0, 1, 2, 5, 9, 35, 36].map(|n| layout.class_size(n));
        assert_eq!(sizes(layouts[0]), [8, 16, 32, 80, 160, 14 << 10, 16 << 10]);
        assert_eq!(sizes(layouts[1]), [8, 16, 24, 48, 96, 8 << 10, 10 << 10]);
        assert_eq!(layouts[0].class_size(255), u64::MAX);
    }
}
