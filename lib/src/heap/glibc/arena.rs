//! Finding the arenas by their shape, with no help from symbols.

use std::collections::HashSet;
use std::io::SeekFrom;
use std::ops::Range;

use binrw::BinRead;

use super::layout::{BINS, MallocLayout};
use crate::address::{RuntimeAddress, Width};
use crate::format::word;
use crate::process::{MIN_PAGE_SIZE, Memory, Process};

/// The flag of an arena whose heap is not in one piece, from `malloc.c`.
const NONCONTIGUOUS_BIT: u32 = 2;
/// The size of the bitmap that follows the bins.
const BINMAP_SIZE: u64 = 16;
/// No release has a larger `heap_info`. The arena follows it in its first heap.
const MAX_HEAP_INFO: u64 = 64;
// The positions of a free chunk's links, in words.
const FORWARD_LINK: u64 = 2;
const BACK_LINK: u64 = 3;

/// glibc's `malloc_state`.
#[derive(BinRead, Debug)]
#[br(import(address: u64, layout: MallocLayout))]
pub(super) struct Arena {
    #[br(calc = address)]
    pub address: u64,
    #[br(calc = layout)]
    pub layout: MallocLayout,
    #[br(map = |mutex: u32| mutex != 0)]
    pub is_locked: bool,
    #[br(map = |flags: u32| flags & NONCONTIGUOUS_BIT == 0)]
    pub is_contiguous: bool,
    #[br(seek_before = SeekFrom::Start(layout.fastbins_at))]
    #[br(parse_with = word::read_array, args(layout.width, layout.fastbin_count))]
    pub fastbins: Vec<u64>,
    /// The arena's last chunk, which is free.
    #[br(parse_with = word::read, args(layout.width))]
    pub top: u64,
    #[br(seek_before = SeekFrom::Start(layout.bin_offset(BINS + 1) + BINMAP_SIZE))]
    #[br(parse_with = word::read, args(layout.width))]
    pub next: u64,
    /// `attached_threads` (from 2.23), `system_mem` and `max_system_mem`, which follow `next_free`.
    #[br(pad_before = layout.word_size() as i64, parse_with = word::read_array, args(layout.width, 3))]
    counters: Vec<u64>,
}

/// glibc's `heap_info`, which starts each heap of every arena but the main one.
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
    /// Reads the arena at `address`, if its last bin is where `layout` says.
    fn read(memory: &Memory, address: u64, layout: MallocLayout) -> Option<Self> {
        if !is_last_bin(memory, address.checked_add(layout.bin_offset(BINS - 1))?) {
            return None;
        }
        memory.record(address, (address, layout))
    }

    /// Reads the main arena at `address`. Only under the right layout does its `next` lead to an
    /// arena, which may be the same one.
    fn read_main(memory: &Memory, address: u64, layout: MallocLayout) -> Option<Self> {
        let arena = Self::read(memory, address, layout)?;
        Self::read(memory, arena.next, layout)?;
        arena.is_main(memory).then_some(arena)
    }

    /// Guesses from their values whether the counters start with `attached_threads`, as they do
    /// from glibc 2.23 on, and not with `system_mem`.
    fn counts_threads(&self) -> bool {
        // The memory of an arena is at least a page, and at most its own peak.
        let first_may_be_memory = (MIN_PAGE_SIZE..=self.counters[1]).contains(&self.counters[0]);
        !first_may_be_memory || self.counters[1] == self.counters[2]
    }

    /// The number of bytes that the arena has from the system: glibc's `system_mem`, whose place
    /// among the counters is guessed from their values.
    pub(super) fn system_memory(&self) -> u64 {
        self.counters[usize::from(self.counts_threads())]
    }

    /// The addresses of the structure itself.
    pub(super) fn range(&self) -> Range<u64> {
        // These are `next`, `next_free` and the counters.
        let last_words = if self.counts_threads() { 5 } else { 4 };
        self.address..self.bin(BINS + 1) + BINMAP_SIZE + last_words * self.layout.word_size()
    }

    /// The address of the chunk that a bin pretends to be. Bin 0 is the unsorted one.
    pub(super) fn bin(&self, index: u64) -> u64 {
        self.address + self.layout.bin_offset(index)
    }

    /// The start of the heap that this arena is in. The main arena is in none.
    pub(super) fn first_heap(&self, memory: &Memory) -> Option<u64> {
        let heap = self.address / MIN_PAGE_SIZE * MIN_PAGE_SIZE;
        (arena_in_heap(memory, heap) == Some(self.address)).then_some(heap)
    }

    /// Whether this is a main arena, which is taken to be any that has no heap header just before
    /// it.
    pub(super) fn is_main(&self, memory: &Memory) -> bool {
        self.first_heap(memory).is_none()
    }
}

/// Whether both links of the bin at the address `bin` point back at it.
fn is_empty_bin(memory: &Memory, bin: u64) -> bool {
    memory.nth_word(bin, FORWARD_LINK) == Some(bin) && memory.nth_word(bin, BACK_LINK) == Some(bin)
}

/// Whether `bin` looks like an arena's last: it is empty, and no other empty bin follows it.
fn is_last_bin(memory: &Memory, bin: u64) -> bool {
    is_empty_bin(memory, bin) && !is_empty_bin(memory, bin + 2 * memory.word_size())
}

/// The address of the arena that follows the `heap_info` at `heap`, if that names one there.
fn arena_in_heap(memory: &Memory, heap: u64) -> Option<u64> {
    memory
        .word(heap)
        .filter(|arena| (heap + 1..=heap + MAX_HEAP_INFO).contains(arena))
}

/// Searches the binaries' variables for main arenas, which are recognized by an empty last bin and
/// a link to an arena under a known layout. `dlmopen` can give a process several glibcs.
pub(super) fn find_main_arenas(process: &Process) -> Vec<RuntimeAddress> {
    let memory = &process.memory;
    let link_offset = FORWARD_LINK * memory.word_size();
    let mut found = Vec::new();
    for (address, bin) in process
        .data_segments()
        .flat_map(|range| memory.words(range))
    {
        // The links of an empty bin point at the bin.
        if address.wrapping_sub(link_offset) == bin && is_last_bin(memory, bin) {
            let main = MallocLayout::known(memory.width())
                .iter()
                .find_map(|&layout| {
                    Arena::read_main(
                        memory,
                        bin.checked_sub(layout.bin_offset(BINS - 1))?,
                        layout,
                    )
                });
            found.extend(main.map(|arena| RuntimeAddress(arena.address)));
        }
    }
    found
}

/// Reads every arena, each of the `mains` before the others of its ring. Then come the arenas that
/// no ring leads to, which are found by the heap header at the start of a mapping.
pub(super) fn read_all(memory: &Memory, mains: &[RuntimeAddress]) -> Vec<Arena> {
    let layouts = MallocLayout::known(memory.width());
    let (mut arenas, mut seen) = (Vec::new(), HashSet::new());
    for main in mains {
        let mut next = layouts
            .iter()
            .find_map(|&layout| Arena::read_main(memory, main.0, layout));
        while let Some(arena) = next.take_if(|arena| seen.insert(arena.address)) {
            next = Arena::read(memory, arena.next, arena.layout);
            arenas.push(arena);
        }
    }
    // A broken ring, or a missing main arena, does not lead to all of them.
    for segment in &memory.segments {
        if let Some(address) = arena_in_heap(memory, segment.start)
            && seen.insert(address)
        {
            arenas.extend(
                layouts
                    .iter()
                    .find_map(|&layout| Arena::read(memory, address, layout)),
            );
        }
    }
    arenas
}
