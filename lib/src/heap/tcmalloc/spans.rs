//! Spans, which are runs of pages, and the page map that lists them. They follow `span.h` and `pagemap.h`.

use std::collections::BTreeSet;
use std::ops::Range;

use binrw::BinRead;

use super::size_map::SizeMap;
use crate::address::{RuntimeAddress, Width};
use crate::format::elf_core::ADDRESS_CEILING;
use crate::format::word;
use crate::heap::findings::RecordedStack;
use crate::process::{Memory, Ranges, search_words};

/// The number of words in a `Span`.
pub(super) const SPAN_WORDS: u64 = 6;
/// The value of `location` for a span that is in use. The others are free.
const IN_USE: u8 = 0;
/// The value of `location` for a free span whose pages were given back to the system.
const ON_RETURNED_FREELIST: u8 = 2;
const LOCATION_MASK: u8 = 0b11;
const SAMPLE_FLAG: u8 = 0b100;
/// `kAddressBits` on x86-64 and AArch64.
const ADDRESS_BITS_64: u32 = 48;
/// `PageHeapAllocator` takes memory for records in pieces of this size.
const ALLOCATION_INCREMENT: u64 = 128 << 10;
/// A thread that is splitting or joining spans has up to this many that the page map lacks.
const MAX_UNLISTED_SPANS: u64 = 4;
/// A span that more variables than this lead to is of no use in finding the page map.
const MAX_CANDIDATE_ROOTS: usize = 64;

/// `Span`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct SpanRecord {
    #[br(parse_with = word::read, args(width))]
    first_page: u64,
    #[br(parse_with = word::read, args(width))]
    pages: u64,
    #[br(parse_with = word::read, args(width))]
    pub next: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    /// The first free object or, in a sampled span, its stack.
    #[br(parse_with = word::read, args(width))]
    pub objects: u64,
    /// The number of objects that are not on the span's own free list.
    pub handed_out: u16,
    pub size_class: u8,
    flags: u8,
}

impl SpanRecord {
    pub(super) fn read(memory: &Memory, address: u64) -> Option<Self> {
        memory.record(address, (memory.width(),))
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.flags & LOCATION_MASK == IN_USE
    }

    /// Whether the span is free, and its pages have been given back to the system.
    pub(super) fn is_returned(&self) -> bool {
        self.flags & LOCATION_MASK == ON_RETURNED_FREELIST
    }

    /// The requested size and the stack of the span's object, if that was sampled under
    /// `TCMALLOC_SAMPLE_PARAMETER`.
    pub(super) fn sample(&self, memory: &Memory) -> Option<(u64, RecordedStack)> {
        if self.flags & SAMPLE_FLAG == 0 {
            return None;
        }
        let trace: StackTrace = memory.record(self.objects, (memory.width(),))?;
        let stack = RecordedStack {
            frames: RuntimeAddress(self.objects + 2 * memory.word_size()),
            depth: u8::try_from(trace.depth).ok()?.into(),
        };
        Some((trace.size, stack))
    }
}

/// The start of a `StackTrace`. Its frames follow.
#[derive(BinRead)]
#[br(import(width: Width))]
struct StackTrace {
    #[br(parse_with = word::read, args(width))]
    size: u64,
    #[br(parse_with = word::read, args(width))]
    depth: u64,
}

pub(super) struct Span {
    /// The address of the span's record.
    pub address: u64,
    pub pages: Range<u64>,
    pub record: SpanRecord,
}

impl Span {
    pub(super) fn size(&self) -> u64 {
        self.pages.end - self.pages.start
    }
}

/// `TCMalloc_PageMap2`: an array among the library's variables, of leaves that have a span for each page.
pub(super) struct PageMap<'a> {
    memory: &'a Memory,
    page_shift: u32,
    /// The leaves, in the order of their pages.
    pub leaves: Vec<PageMapLeaf>,
}

pub(super) struct PageMapLeaf {
    /// The number of the page that the first entry is for.
    first_page: u64,
    /// The memory of the entries, each of which is the address of a span's record, or zero.
    pub entries: Range<u64>,
}

impl<'a> PageMap<'a> {
    /// Finds the page map that has the span whose record is at `span`: one of `variables` points at
    /// a leaf that has the span just where its page belongs. Of several candidates, the one with
    /// the most spans wins. `None` if there is none, or more than 64.
    pub(super) fn find(
        memory: &'a Memory,
        variables: &Ranges,
        sizes: &SizeMap,
        span: u64,
    ) -> Option<Self> {
        let address_bits = match memory.width() {
            Width::Bits32 => u32::BITS,
            Width::Bits64 => ADDRESS_BITS_64,
        };
        let key_bits = address_bits - sizes.page_shift;
        let (root_bits, leaf_bits) = (key_bits / 2, key_bits.div_ceil(2));
        let page = SpanRecord::read(memory, span)?.first_page;
        let (root_index, leaf_index) = (page >> leaf_bits, page % (1 << leaf_bits));
        let roots = search_words(memory, variables, |slot, leaf| {
            if root_index >> root_bits != 0 || memory.nth_word(leaf, leaf_index)? != span {
                return None;
            }
            slot.checked_sub(root_index * memory.word_size())
        });
        if roots.len() > MAX_CANDIDATE_ROOTS {
            return None;
        }
        let mut maps = roots.into_iter().map(|root| Self {
            memory,
            page_shift: sizes.page_shift,
            leaves: read_leaves(memory, root, root_bits, leaf_bits),
        });
        if maps.len() == 1 {
            return maps.next();
        }
        // Where the page has a low index, a stray pointer can pass too. The real map has most spans.
        maps.max_by_key(|map| map.spans().count())
    }

    /// The spans, in the order of their addresses. Only the entry of a span's first page counts, as
    /// those inside a free or a large one are stale.
    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        self.leaves.iter().flat_map(move |leaf| {
            let entries = self.memory.words(leaf.entries.clone());
            entries
                .filter(|&(_, record)| record != 0)
                .filter_map(move |(entry, record)| {
                    let index = (entry - leaf.entries.start) / self.memory.word_size();
                    self.span_starting_at(leaf.first_page + index, record)
                })
        })
    }

    /// Reads the span whose record is at `address`. `None` unless it starts at `page`, has some
    /// pages, and ends within the address space.
    fn span_starting_at(&self, page: u64, address: u64) -> Option<Span> {
        if self.memory.word(address)? != page {
            return None;
        }
        let record = SpanRecord::read(self.memory, address)?;
        let start = page << self.page_shift;
        let end = start.checked_add(record.pages.checked_mul(1 << self.page_shift)?)?;
        if start == end || end > ADDRESS_CEILING {
            return None;
        }
        Some(Span {
            address,
            pages: start..end,
            record,
        })
    }

    /// Whether the last page of `span` leads to its record, as the last page of every span does.
    pub(super) fn has_last_page(&self, span: &Span) -> bool {
        self.record_of_page((span.pages.end - 1) >> self.page_shift) == Some(span.address)
    }

    /// The map's entry for `page`.
    fn record_of_page(&self, page: u64) -> Option<u64> {
        let after = self.leaves.partition_point(|leaf| leaf.first_page <= page);
        let leaf = self.leaves[..after].last()?;
        let entry = leaf.entries.start + (page - leaf.first_page) * self.memory.word_size();
        if !leaf.entries.contains(&entry) {
            return None;
        }
        self.memory.word(entry)
    }
}

/// The leaves that the array at `root` points at. Real leaves never overlap, so one that overlaps an
/// earlier one is left out. That bounds the work on a damaged map by the size of the core.
fn read_leaves(memory: &Memory, root: u64, root_bits: u32, leaf_bits: u32) -> Vec<PageMapLeaf> {
    let word_size = memory.word_size();
    let leaf_size = word_size << leaf_bits;
    let mut starts = BTreeSet::new();
    let mut leaves = Vec::new();
    for (slot, start) in memory.words(root..root + (word_size << root_bits)) {
        if memory.segment_at(start).is_none() {
            continue;
        }
        let entries = start..start + leaf_size;
        let overlapping_starts = start.saturating_sub(leaf_size - 1)..entries.end;
        if starts.range(overlapping_starts).next().is_none() {
            starts.insert(start);
            let first_page = ((slot - root) / word_size) << leaf_bits;
            leaves.push(PageMapLeaf {
                first_page,
                entries,
            });
        }
    }
    leaves
}

/// `PageHeapAllocator<Span>`.
#[derive(BinRead)]
#[br(import(width: Width))]
struct SpanAllocator {
    /// The start of the unused room comes first.
    #[br(pad_before = width.bytes(), parse_with = word::read, args(width))]
    room: u64,
    #[br(parse_with = word::read, args(width))]
    free_list: u64,
    in_use: u32,
}

/// The addresses of the records of spans that no longer exist, which still point at objects. Their
/// allocator is among `variables`, and counts about `span_count` records in use. There are none
/// unless exactly one place looks like that allocator.
pub(super) fn deleted_records(memory: &Memory, variables: &Ranges, span_count: u64) -> Vec<u64> {
    let record_size = SPAN_WORDS * memory.word_size();
    let lists = search_words(memory, variables, |address, room_start| {
        memory.segment_at(room_start)?;
        let allocator: SpanAllocator = memory.record(address, (memory.width(),))?;
        let is_allocator = ALLOCATION_INCREMENT
            .checked_sub(allocator.room)?
            .is_multiple_of(record_size)
            && span_count.abs_diff(allocator.in_use.into()) <= MAX_UNLISTED_SPANS;
        is_allocator.then_some(allocator.free_list)
    });
    let mut seen = foldhash::HashSet::default();
    if let [first] = lists[..] {
        let mut record = first;
        while let Some(next) = memory.word(record)
            && seen.insert(record)
        {
            record = next;
        }
    }
    seen.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Input;
    use crate::format::elf_core::Machine;
    use crate::format::elf_core::tests::CoreBuilder;
    use crate::process::Process;

    const ROOT: u64 = 0x1000;
    const LEAF: u64 = 0x2000;
    const RECORD: u64 = 0x3000;

    /// A process whose map has the slots of `root`, and a leaf with a free span in pages 1 and 2.
    /// The span's record says that it has `stated_pages`.
    fn process_with(root: [u64; 4], stated_pages: u64) -> Process {
        let builder = CoreBuilder::new(Machine::X86_64);
        let flags = u64::from_le_bytes([0, 0, 0, ON_RETURNED_FREELIST, 0, 0, 0, 0]);
        let root = builder.words(&root);
        let leaf = builder.words(&[0, RECORD, RECORD, 0]);
        let record = builder.words(&[1, stated_pages, 0, 0, 0, flags]);
        let core = builder
            .memory(ROOT, root)
            .memory(LEAF, leaf)
            .memory(RECORD, record);
        Process::from_input(Input::from_bytes("core", core.bytes()).unwrap()).unwrap()
    }

    fn page_map(process: &Process) -> PageMap<'_> {
        PageMap {
            memory: &process.memory,
            page_shift: 13,
            leaves: read_leaves(&process.memory, ROOT, 2, 2),
        }
    }

    #[test]
    fn a_span_that_is_longer_than_the_map_says_lacks_its_last_page() {
        for (stated_pages, expected) in [(2, true), (3, false), (1 << 40, false)] {
            let process = process_with([LEAF, 0, 0, 0], stated_pages);
            let map = page_map(&process);
            let found = Vec::from_iter(map.spans().map(|span| map.has_last_page(&span)));
            assert_eq!(found, [expected]);
        }
    }

    #[test]
    fn a_leaf_that_many_slots_point_into_is_read_once() {
        let process = process_with([LEAF, LEAF, LEAF + 8, LEAF], 2);
        assert_eq!(page_map(&process).leaves.len(), 1);
    }
}
