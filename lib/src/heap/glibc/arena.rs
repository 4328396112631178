//! Finding the arenas by their shape, with no help from symbols.

use std::collections::HashSet;
use std::io::SeekFrom;
use std::ops::Range;

use binrw::{BinRead, BinResult};

use crate::address::Width;
use crate::format::word;
use crate::process::{Memory, Process};

/// The bins that `malloc_state` has room for. No size belongs to the last, so it is always empty.
pub(super) const BINS: u64 = 127;

/// What differs between releases of `malloc_state`, up to its bins.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    width: Width,
    /// Of what `malloc` returns.
    pub alignment: u64,
    fastbins_at: u64,
    fastbins: usize,
}

impl Layout {
    /// The commonest first.
    pub(super) fn all(width: Width) -> impl Iterator<Item = Self> {
        // 2.26 aligned i386 to 16, 2.27 added `have_fastchunks`, and 2.43 dropped the fastbins.
        let known: &[_] = match width {
            Width::Bits64 => &[(16, 16, 10), (16, 8, 10), (16, 8, 0)],
            Width::Bits32 => &[(16, 12, 11), (16, 8, 11), (8, 8, 10), (16, 8, 0)],
        };
        known
            .iter()
            .map(move |&(alignment, fastbins_at, fastbins)| Self {
                width,
                alignment,
                fastbins_at,
                fastbins,
            })
    }

    pub(super) fn word(&self) -> u64 {
        self.width.bytes() as u64
    }

    /// The two words before what `malloc` returns.
    pub(super) fn header(&self) -> u64 {
        2 * self.word()
    }

    pub(super) fn smallest_chunk(&self) -> u64 {
        4 * self.word()
    }

    /// The first place from `address` on where a chunk can start.
    pub(super) fn first_chunk(&self, address: u64) -> u64 {
        (address + self.header()).next_multiple_of(self.alignment) - self.header()
    }

    /// From the arena to the chunk that a bin pretends to be: the two words before its links.
    fn bin(&self, index: u64) -> u64 {
        self.fastbins_at + self.fastbins as u64 * self.word() + index * self.header()
    }
}

#[binrw::parser(reader, endian)]
pub(super) fn words(width: Width, count: usize) -> BinResult<Vec<u64>> {
    (0..count)
        .map(|_| word::read(reader, endian, (width,)))
        .collect()
}

/// `malloc_state`.
#[derive(BinRead, Debug)]
#[br(import(address: u64, layout: Layout))]
pub(super) struct Arena {
    #[br(calc = address)]
    pub address: u64,
    #[br(calc = layout)]
    pub layout: Layout,
    #[br(map = |mutex: u32| mutex != 0)]
    pub is_locked: bool,
    #[br(map = |flags: u32| flags & 2 == 0)]
    pub is_contiguous: bool,
    #[br(seek_before = SeekFrom::Start(layout.fastbins_at))]
    #[br(parse_with = words, args(layout.width, layout.fastbins))]
    pub fastbins: Vec<u64>,
    #[br(parse_with = word::read, args(layout.width))]
    pub top: u64,
    // After the bins come 16 bytes of bitmap.
    #[br(seek_before = SeekFrom::Start(layout.bin(BINS + 1) + 16))]
    #[br(parse_with = word::read, args(layout.width))]
    next: u64,
    /// `attached_threads` (from 2.23), `system_mem` and `max_system_mem`.
    #[br(pad_before = layout.word() as i64, parse_with = words, args(layout.width, 3))]
    counters: Vec<u64>,
}

/// `heap_info`, at the start of each heap of an arena but the main one.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct HeapInfo {
    #[br(parse_with = word::read, args(width))]
    pub arena: u64,
    #[br(parse_with = word::read, args(width))]
    pub previous: u64,
    #[br(parse_with = word::read, args(width))]
    pub size: u64,
}

impl Arena {
    fn at(memory: &Memory, address: u64, layout: Layout) -> Option<Self> {
        let last_bin = address.checked_add(layout.bin(BINS - 1))?;
        is_last_bin(memory, last_bin).then(|| memory.record(address, (address, layout)))?
    }

    fn counts_threads(&self) -> bool {
        // The memory of an arena is at least a page, and at most its own peak.
        !(4096..=self.counters[1]).contains(&self.counters[0])
            || self.counters[1] == self.counters[2]
    }

    /// The bytes that it has from the system.
    pub(super) fn system_memory(&self) -> u64 {
        self.counters[usize::from(self.counts_threads())]
    }

    pub(super) fn range(&self) -> Range<u64> {
        let words = 4 + u64::from(self.counts_threads());
        self.address..self.bin(BINS + 1) + 16 + words * self.layout.word()
    }

    /// Bin 0 is the unsorted one.
    pub(super) fn bin(&self, index: u64) -> u64 {
        self.address + self.layout.bin(index)
    }

    /// The start of the heap that this arena is in. The main arena is in none.
    pub(super) fn first_heap(&self, memory: &Memory) -> Option<u64> {
        let heap = self.address & !0xfff;
        (self.address - heap <= 64 && memory.word(heap) == Some(self.address)).then_some(heap)
    }
}

fn is_empty_bin(memory: &Memory, bin: u64) -> bool {
    memory.word_at(bin, 2) == Some(bin) && memory.word_at(bin, 3) == Some(bin)
}

fn is_last_bin(memory: &Memory, bin: u64) -> bool {
    is_empty_bin(memory, bin) && !is_empty_bin(memory, bin + 2 * memory.word_size())
}

/// Every arena, each main one before its others. `dlmopen` can give a process several glibcs.
pub(super) fn find(process: &Process) -> Vec<Arena> {
    let memory = &process.memory;
    let header = 2 * memory.word_size();
    let mains = (process.data().flat_map(|range| memory.words(range)))
        .filter(|&(address, word)| {
            address.wrapping_sub(header) == word && is_last_bin(memory, word)
        })
        .filter_map(|(_, bin)| main_arena(memory, bin));
    let mut arenas = Vec::new();
    let mut seen = HashSet::new();
    for main in mains {
        let mut next = Some(main);
        while let Some(arena) = next.take_if(|arena| seen.insert(arena.address)) {
            next = Arena::at(memory, arena.next, arena.layout);
            arenas.push(arena);
        }
    }
    // Those that a broken ring, or a missing main arena, does not lead to.
    for heap in memory.segments.iter().map(|segment| segment.start) {
        let address = memory
            .word(heap)
            .filter(|address| (heap + 1..=heap + 64).contains(address));
        if let Some(address) = address.filter(|&address| seen.insert(address)) {
            arenas.extend(
                Layout::all(memory.width()).find_map(|layout| Arena::at(memory, address, layout)),
            );
        }
    }
    arenas
}

/// Only under the right layout does `next` lead to an arena, which may be the same one.
fn main_arena(memory: &Memory, last_bin: u64) -> Option<Arena> {
    Layout::all(memory.width()).find_map(|layout| {
        let arena = Arena::at(memory, last_bin.checked_sub(layout.bin(BINS - 1))?, layout)?;
        Arena::at(memory, arena.next, layout)?;
        arena.first_heap(memory).is_none().then_some(arena)
    })
}
