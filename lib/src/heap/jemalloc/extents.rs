//! Extents, which are runs of pages: each is a slab of small blocks, one large block, or free.

use std::ops::Range;

use binrw::BinRead;
use rayon::prelude::*;

use super::layout::{ExtentBits, ExtentState, JemallocLayout, TINY_SIZE};
use crate::address::Width;
use crate::format::elf_core::ADDRESS_CEILING;
use crate::format::word;
use crate::process::Memory;

/// Layouts are tried on about this many extents.
const SAMPLED_EXTENTS: usize = 1000;
/// A layout is refused unless it explains this share of the active extents.
const MIN_EXPLAINED_PERCENT: usize = 70;
/// The largest number of pages in a slab.
const MAX_SLAB_PAGES: u64 = 512;

/// The start of `edata_t`, which was `extent_t` before 5.3.
#[derive(BinRead)]
#[br(import(width: Width))]
struct ExtentRecord {
    bits: u64,
    #[br(parse_with = word::read, args(width))]
    address: u64,
    /// The bits below a page are the record's serial number.
    #[br(parse_with = word::read, args(width))]
    size: u64,
}

pub(super) struct Extent<'a> {
    /// The address of the extent's record.
    pub record: u64,
    pub pages: Range<u64>,
    pub arena: u16,
    pub contents: ExtentContents<'a>,
}

pub(super) enum ExtentContents<'a> {
    Slab(Slab<'a>),
    /// One block, which is large or was sampled by the profiler. It may start anywhere in the first
    /// page, and then has a page more than it needs.
    Single {
        start: u64,
        class_size: u64,
    },
    Free,
    Retained,
    /// The extent is active and has no class. It is being purged or resized, or is kept in reserve.
    Unassigned,
    /// The extent is active, but its class does not fit it. It is changing hands, or damaged.
    Unreadable,
}

pub(super) struct Slab<'a> {
    pub region_size: u64,
    pub regions: u64,
    /// Whether the record's count of free regions agrees with the bitmap.
    pub is_consistent: bool,
    /// A bit for each region, which is set if that is free.
    bitmap: &'a [u8],
}

impl Slab<'_> {
    pub(super) fn is_free(&self, region: u64) -> bool {
        self.bitmap[region as usize / 8] & (1 << (region % 8)) != 0
    }

    /// How many regions of the slab are free, by the bits that are set in its bitmap.
    pub(super) fn free_regions(&self) -> u64 {
        self.bitmap
            .iter()
            .map(|byte| u64::from(byte.count_ones()))
            .sum()
    }

    /// Whether the bitmap has `count` free regions, and none of them past the end of the slab.
    fn has_free_regions(&self, count: u64) -> bool {
        let mut spare_bits = self.regions..self.regions.next_multiple_of(8);
        self.free_regions() == count && !spare_bits.any(|region| self.is_free(region))
    }
}

impl<'a> Extent<'a> {
    /// Reads the extent whose record is at the address `record`: its pages, its arena and what it
    /// holds. `None` if the record cannot be read, or its pages are out of range.
    pub(super) fn read(memory: &'a Memory, layout: &JemallocLayout, record: u64) -> Option<Self> {
        let fields: ExtentRecord = memory.record(record, (layout.width,))?;
        let page_size = layout.page_size();
        let start = fields.address / page_size * page_size;
        let size = fields.size / page_size * page_size;
        let end = start
            .checked_add(size)
            .filter(|&end| end <= ADDRESS_CEILING)?;
        let bits = layout.decode(fields.bits);
        let contents = match bits.state {
            ExtentState::Free => Some(ExtentContents::Free),
            ExtentState::Retained => Some(ExtentContents::Retained),
            _ if !layout.is_class(bits.size_class) => Some(ExtentContents::Unassigned),
            _ if size == 0 || memory.segment_at(end - 1).is_none() => None,
            ExtentState::Active if bits.is_slab => read_slab(memory, layout, record, &bits, size),
            ExtentState::Active => read_single_block(layout, &bits, fields.address, size),
        };
        Some(Self {
            record,
            pages: start..end,
            arena: bits.arena,
            contents: contents.unwrap_or(ExtentContents::Unreadable),
        })
    }

    /// Reads the extents that have `records`, and leaves out those that are not in the core.
    pub(super) fn read_all(
        memory: &'a Memory,
        layout: &JemallocLayout,
        records: &[u64],
    ) -> Vec<Self> {
        let records = records.par_iter();
        records
            .filter_map(|&record| Self::read(memory, layout, record))
            .collect()
    }

    pub(super) fn size(&self) -> u64 {
        self.pages.end - self.pages.start
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(
            self.contents,
            ExtentContents::Free | ExtentContents::Retained
        )
    }

    /// Whether the extent is a slab or a single block just as jemalloc would have made it, by
    /// default, under `layout`. A free or unassigned extent is no evidence, and gives false.
    fn is_as_expected_under(&self, layout: &JemallocLayout) -> bool {
        match &self.contents {
            ExtentContents::Slab(slab) => {
                slab.is_consistent && self.size() == slab.regions * slab.region_size
            }
            &ExtentContents::Single { class_size, .. } => {
                layout.is_small(class_size) || self.size() <= class_size + layout.page_size()
            }
            ExtentContents::Free
            | ExtentContents::Retained
            | ExtentContents::Unassigned
            | ExtentContents::Unreadable => false,
        }
    }

    /// Whether the extent is unreadable, or is a slab whose count of free regions contradicts its
    /// bitmap.
    fn is_implausible(&self) -> bool {
        match &self.contents {
            ExtentContents::Slab(slab) => !slab.is_consistent,
            ExtentContents::Unreadable => true,
            ExtentContents::Single { .. }
            | ExtentContents::Free
            | ExtentContents::Unassigned
            | ExtentContents::Retained => false,
        }
    }
}

/// Reads the extent of `size` bytes that has `record` as a slab of small blocks, and notes whether
/// its bitmap agrees with its count of free ones. `None` if no slab has such a class or size, or if
/// the bitmap is not in the core.
fn read_slab<'a>(
    memory: &'a Memory,
    layout: &JemallocLayout,
    record: u64,
    bits: &ExtentBits,
    size: u64,
) -> Option<ExtentContents<'a>> {
    let region_size = layout.class_size(bits.size_class);
    let regions = size / region_size;
    if !layout.is_small(region_size)
        || !(1..=layout.max_regions()).contains(&regions)
        || size > MAX_SLAB_PAGES * layout.page_size()
    {
        return None;
    }
    let bitmap = memory.bytes_from(record + layout.extent_union_offset());
    let mut slab = Slab {
        region_size,
        regions,
        is_consistent: false,
        bitmap: bitmap.get(..regions.div_ceil(8) as usize)?,
    };
    slab.is_consistent = slab.has_free_regions(bits.free_regions);
    Some(ExtentContents::Slab(slab))
}

/// Reads the extent of `size` bytes as one block at `start`, if its size class allows that.
fn read_single_block<'a>(
    layout: &JemallocLayout,
    bits: &ExtentBits,
    start: u64,
    size: u64,
) -> Option<ExtentContents<'a>> {
    // From 5.3.1 on, a large block has only as many pages as it needs, and the class that is next up.
    let next_smaller = bits.size_class.checked_sub(1);
    let fits = next_smaller.is_none_or(|class| layout.class_size(class) < size);
    (fits && start.is_multiple_of(TINY_SIZE)).then(|| ExtentContents::Single {
        start,
        class_size: layout.class_size(bits.size_class),
    })
}

/// Chooses the known layout that best fits a sample of about 1,000 of the extents that have
/// `records`. `None` if no layout explains 70% of the active ones.
pub(super) fn fitting_layout(
    memory: &Memory,
    page_shift: u32,
    records: &[u64],
) -> Option<JemallocLayout> {
    let sample = records.iter().step_by(records.len() / SAMPLED_EXTENTS + 1);
    let sample = Vec::from_iter(sample.copied());
    let (mut best, mut best_score) = (None, 0);
    for layout in JemallocLayout::known(memory.width(), page_shift) {
        let extents = Extent::read_all(memory, &layout, &sample);
        let confirming = extents
            .iter()
            .filter(|extent| extent.is_as_expected_under(&layout))
            .count();
        let contradicting = extents
            .iter()
            .filter(|extent| extent.is_implausible())
            .count();
        let score = confirming.saturating_sub(contradicting);
        let explains_most =
            100 * confirming >= MIN_EXPLAINED_PERCENT * (confirming + contradicting);
        if score > best_score && explains_most {
            (best, best_score) = (Some(layout), score);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_bit_past_the_last_region_of_a_slab_is_damage() {
        let slab_with = |bitmap: &'static [u8]| Slab {
            region_size: 1024,
            regions: 4,
            is_consistent: false,
            bitmap,
        };
        assert!(slab_with(&[0b0000_1001]).has_free_regions(2));
        assert!(!slab_with(&[0b0000_1001]).has_free_regions(1));
        assert!(!slab_with(&[0b0001_0001]).has_free_regions(2));
    }
}
