//! `SizeMap`, the table of size classes. It is the one record whose contents give it away.

use std::ops::Range;

use binrw::BinRead;

use crate::address::Width;
use crate::format::word;
use crate::process::{Memory, Ranges};

/// The size of the largest class: `kMaxSize`.
const MAX_SIZE: u64 = 256 << 10;
/// The size of the smallest class. Every object is aligned to this.
pub(super) const MIN_SIZE: u64 = 8;
/// The values of `kClassSizesMax`: from 2.8 on, and before.
const TABLE_LENGTHS: [usize; 2] = [128, 96];
/// How `class_to_size_` starts: class 0 is unused, and the sizes 8 and 16 follow.
const FIRST_SIZES: &[u8] = &[0, 0, 0, 0, 8, 0, 0, 0, 16, 0, 0, 0];
/// No span of small objects has more pages.
const MAX_SPAN_PAGES: u64 = 512;
/// A span counts its objects in 16 bits.
const MAX_OBJECTS_IN_SPAN: u64 = 1 << 16;
/// The smallest page that tcmalloc is built for, as a power of two.
const MIN_PAGE_SHIFT: u32 = 12;

/// The last fields of `SizeMap`, from 2.6 on.
#[derive(BinRead)]
#[br(import(address: u64, length: usize, width: Width))]
struct ClassTables {
    #[br(count = length)]
    sizes: Vec<u32>,
    /// On 64-bit targets, the sizes may end in the middle of a word.
    #[br(pad_before = (address % width.bytes() as u64) as i64)]
    #[br(parse_with = word::read_array, args(width, length))]
    pages: Vec<u64>,
    /// The number of classes is one of these. Later releases have another field before it.
    #[br(parse_with = word::read_array, args(width, 2))]
    last_fields: Vec<u64>,
}

pub(super) struct SizeMap {
    /// The size of each class's objects. Class 0 stands for large objects.
    pub sizes: Vec<u64>,
    /// The number of pages in each class's spans.
    pages: Vec<u64>,
    /// The length of the arrays that have an entry for each class.
    pub table_length: u64,
    /// The size of tcmalloc's own pages, as a power of two.
    pub page_shift: u32,
}

impl SizeMap {
    /// The addresses in `variables` of tcmalloc's tables of size classes, which are found by their
    /// first sizes and kept only if the whole table is plausible.
    pub(super) fn search(memory: &Memory, variables: &Ranges) -> Vec<u64> {
        let finder = memchr::memmem::Finder::new(FIRST_SIZES);
        let mut found = Vec::new();
        for (start, bytes) in variables.iter().flat_map(|range| memory.pieces(range)) {
            let addresses = finder.find_iter(bytes).map(|offset| start + offset as u64);
            found.extend(addresses.filter(|&address| Self::read(memory, address).is_some()));
        }
        found
    }

    /// Reads the map whose table of sizes is at `address`, trying each length that releases give
    /// the table. `None` if it is plausible under none.
    pub(super) fn read(memory: &Memory, address: u64) -> Option<Self> {
        TABLE_LENGTHS.into_iter().find_map(|length| {
            Self::from_tables(memory.record(address, (address, length, memory.width()))?)
        })
    }

    /// Makes a map of the `tables` that were read, if their sizes and pages are ones that tcmalloc
    /// would choose.
    fn from_tables(tables: ClassTables) -> Option<Self> {
        let classes = 1 + tables
            .sizes
            .iter()
            .position(|&size| u64::from(size) == MAX_SIZE)?;
        let sizes = Vec::from_iter(
            tables
                .sizes
                .get(..classes)?
                .iter()
                .map(|&size| u64::from(size)),
        );
        let pages = tables.pages.get(1..classes)?;
        let is_plausible = sizes.is_sorted_by(|smaller, larger| smaller < larger)
            && sizes.iter().all(|size| size.is_multiple_of(MIN_SIZE))
            && tables.last_fields.contains(&(classes as u64))
            && pages
                .iter()
                .all(|count| (1..=MAX_SPAN_PAGES).contains(count));
        if !is_plausible {
            return None;
        }
        // A span of the largest class is one object.
        let page_shift = (MAX_SIZE / pages.last()?).ilog2();
        (page_shift >= MIN_PAGE_SHIFT).then_some(Self {
            sizes,
            table_length: tables.sizes.len() as u64,
            pages: tables.pages,
            page_shift,
        })
    }

    /// Whether a span of `class` can have `span_size` bytes. Only those of large objects vary.
    pub(super) fn fits_span(&self, class: usize, span_size: u64) -> bool {
        match self.sizes.get(class) {
            Some(0) => true,
            Some(size) => {
                span_size == self.pages[class] << self.page_shift
                    && (1..=MAX_OBJECTS_IN_SPAN).contains(&(span_size / size))
            }
            None => false,
        }
    }

    /// The size of the class that serves a request for `size` bytes, unless that is large.
    pub(super) fn round_up(&self, size: u64) -> Option<u64> {
        self.sizes[1..]
            .iter()
            .copied()
            .find(|&class_size| class_size >= size)
    }

    /// The numbers of the classes of small objects.
    pub(super) fn classes(&self) -> Range<usize> {
        1..self.sizes.len()
    }
}

/// The most by which an object of `size` bytes is taken to be larger than the request for it: just
/// under a quarter of the size, and at least 15 bytes. Classes are an eighth apart, but neighbours
/// are merged where that costs no page.
pub(super) fn max_padding(size: u64) -> u64 {
    (size / 4).max(2 * MIN_SIZE) - 1
}
