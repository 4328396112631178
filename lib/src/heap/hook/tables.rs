//! Reads the tables that the heap hook keeps in a process. `runtime/heap/heap.h` describes them.

use std::ops::Range;

use binrw::BinRead;
use foldhash::HashSet;

use crate::format::hook::{UNKNOWN_CALLERS, is_hook, parse_module};
use crate::format::maps::Mapping;
use crate::process::{Memory, Process, Ranges};

const MAGIC: &[u8] = b"gmfhook1";
const MOST_AREAS: usize = 48;
const ZONE_BITS: u32 = 32;
const ZONE_COUNT: u64 = 1 << 16;
const REGION_SIZE: u64 = 1 << 16;
const REGIONS_PER_ZONE: u64 = 1 << 16;
/// The low bits of a table's address have the logarithm of its capacity.
const TABLE_ALIGNMENT: u64 = 64;
const MOST_CAPACITY_BITS: u64 = 17;
const NODES_PER_PAGE: u32 = 1024;
const MOST_FRAMES: usize = 2048;
const MOST_MODULE_TEXT: u64 = 4096;
// The sizes of the C structures.
const ADDRESS_SIZE: u64 = 8;
const REGION_RECORD_SIZE: u64 = 24;
const ENTRY_SIZE: usize = 8;
const NODE_SIZE: u64 = 24;
const MODULE_SIZE: u64 = 40;

/// `struct hook`.
#[derive(BinRead)]
#[br(magic = b"gmfhook1")]
struct Header {
    zones: u64,
    node_pages: u64,
    modules: u64,
    histories: u64,
    shared: u64,
    shared_size: u64,
    #[br(pad_before = 4)]
    is_on: u32,
    #[br(pad_before = 4)]
    first_own_node: u32,
    missed_calls: u32,
    #[br(pad_before = 4)]
    area_count: u32,
    threads_at_fork: u32,
    can_be_bypassed: u64,
    /// The start and the size of each, and how much of it is used.
    areas: [[u64; 3]; MOST_AREAS],
}

/// A block that the hook has noted.
#[derive(Clone, Copy)]
pub(super) struct NotedBlock {
    pub start: u64,
    /// The size that was asked for.
    pub size: u64,
    /// The number of its stack.
    pub node: u32,
}

/// The hook's tables in one process.
pub(super) struct Tables<'a> {
    memory: &'a Memory,
    header: Header,
    /// The hook's own variables.
    variables: Ranges,
}

impl<'a> Tables<'a> {
    /// `None` unless the hook has started in `process`.
    pub(super) fn find(process: &'a Process) -> Option<Self> {
        let memory = &process.memory;
        let variables = memory.segments_where(|segment| {
            segment.writable && process.files.path_at(segment.start).is_some_and(is_hook)
        });
        let mut pieces = variables.iter().flat_map(|range| memory.pieces(range));
        let header: Header = pieces.find_map(|(start, bytes)| {
            memory.record(start + memchr::memmem::find(bytes, MAGIC)? as u64, ())
        })?;
        drop(pieces);
        (header.shared != 0).then_some(Self {
            memory,
            header,
            variables,
        })
    }

    /// The hook's own memory, with that which it shares with the recorder.
    pub(super) fn own_memory(&self) -> Ranges {
        let header = &self.header;
        let areas = header.areas.iter().take(header.area_count as usize);
        let areas = areas.map(|&[start, size, _]| (start, size));
        let all = areas.chain([(header.shared, header.shared_size)]);
        all.map(|(start, size)| range_at(start, size))
            .chain(self.variables.iter())
            .collect()
    }

    /// Whether the hook is still noting. If not, its tables are out of date.
    pub(super) fn is_on(&self) -> bool {
        self.header.is_on != 0
    }

    pub(super) fn has_missed_calls(&self) -> bool {
        self.header.missed_calls > 0
    }

    /// Whether the tables may lack a live block: a call was missed, or a thread is inside `realloc`.
    pub(super) fn may_lack_blocks(&self) -> bool {
        let is_resizing = |history: u64| {
            let flag = self
                .memory
                .record::<u32>(history.wrapping_add(ADDRESS_SIZE), ());
            flag != Some(0)
        };
        self.has_missed_calls() || self.list(self.header.histories).any(is_resizing)
    }

    /// Whether a process that this one was forked from has allocated the block that has this `note`.
    pub(super) fn is_inherited(&self, note: NotedBlock) -> bool {
        note.node < self.header.first_own_node
    }

    /// Whether this is the child of a fork, and can have inherited so many blocks with no note: another
    /// thread of its parent may just have been given one. More show an allocator that the hook does not see.
    pub(super) fn has_inherited_unnoted(&self, count: usize) -> bool {
        let header = &self.header;
        header.first_own_node > 0
            && (header.can_be_bypassed == 0 || count <= header.threads_at_fork as usize)
    }

    /// The modules of all stacks, at the addresses that those have for them.
    pub(super) fn mappings(&self) -> Vec<Mapping> {
        let mut names = HashSet::default();
        let modules = self.list(self.header.modules).filter_map(|module| {
            let [_, _, _, name, text_size] = self.memory.record::<[u64; 5]>(module, ())?;
            let text =
                (self.memory).bytes_at(module + MODULE_SIZE, text_size.min(MOST_MODULE_TEXT));
            names
                .insert(name)
                .then(|| parse_module(&String::from_utf8_lossy(text)))
        });
        let mut mappings = Vec::from_iter(modules.flatten());
        mappings.sort_by_key(|mapping| mapping.range.start);
        mappings
    }

    /// The return addresses of the stack with the number `node`, innermost first.
    pub(super) fn stack(&self, node: u32) -> impl Iterator<Item = u64> {
        let read = move |node: u32| {
            let page = u64::from(node / NODES_PER_PAGE) * ADDRESS_SIZE;
            let page: u64 = (self.memory).record(self.header.node_pages.checked_add(page)?, ())?;
            let address = page.checked_add(u64::from(node % NODES_PER_PAGE) * NODE_SIZE)?;
            let (name, caller) = self.memory.record::<(u64, u32)>(address, ())?;
            (name > UNKNOWN_CALLERS).then_some((name, caller))
        };
        let nodes = std::iter::successors(read(node), move |&(_, caller)| read(caller));
        nodes.take(MOST_FRAMES).map(|(name, _)| name)
    }

    /// The live blocks in the order of their addresses, and each region that has ever had a block.
    pub(super) fn blocks(&self) -> (Vec<NotedBlock>, Ranges) {
        let (mut blocks, mut regions) = (Vec::new(), Vec::new());
        let zone_count = if self.memory.word_size() == 4 {
            1
        } else {
            ZONE_COUNT
        };
        // In a core that is damaged, tables may overlap. Otherwise they fit in the memory that it has.
        let mut seen = HashSet::default();
        let mut room = self.memory.present.size();
        for (zone, records) in self.first_words(self.header.zones, zone_count, ADDRESS_SIZE) {
            if !seen.insert(records) {
                continue;
            }
            for (region, table) in self.first_words(records, REGIONS_PER_ZONE, REGION_RECORD_SIZE) {
                let start = (zone << ZONE_BITS) + region * REGION_SIZE;
                let record = records + region * REGION_RECORD_SIZE;
                let entries = entries_of(table);
                if let Some(left) = room.checked_sub(entries.end - entries.start) {
                    room = left;
                    regions.push(start..start + REGION_SIZE);
                    self.add_region(start, record, entries, &mut blocks);
                }
            }
        }
        // An entry is in its table twice while it is being moved.
        blocks.dedup_by_key(|block| block.start);
        (blocks, Ranges::from_iter(regions))
    }

    /// Adds in order the blocks of the region at `start`, whose `record` leads to `entries`.
    fn add_region(
        &self,
        start: u64,
        record: u64,
        entries: Range<u64>,
        blocks: &mut Vec<NotedBlock>,
    ) {
        let large_size = self.memory.record::<u64>(record + ADDRESS_SIZE, ());
        let first = blocks.len();
        for (_, bytes) in self.memory.pieces(entries) {
            for &[a, b, c, d, node @ ..] in bytes.as_chunks::<ENTRY_SIZE>().0 {
                let (node, size) = (u32::from_le_bytes(node), u16::from_le_bytes([c, d]));
                let size = if size == u16::MAX {
                    large_size
                } else {
                    Some(size.into())
                };
                if let Some(size) = size.filter(|_| node != 0) {
                    let start = start + u64::from(u16::from_le_bytes([a, b]));
                    blocks.push(NotedBlock { start, size, node });
                }
            }
        }
        blocks[first..].sort_unstable_by_key(|block| block.start);
    }

    /// The position and the first 64 bits of each of the `count` records of `size` bytes at `start`, for
    /// those in which they are not zero. Most pages of such an array were never written.
    fn first_words(&self, start: u64, count: u64, size: u64) -> impl Iterator<Item = (u64, u64)> {
        let pieces = self.memory.pieces(range_at(start, count * size));
        pieces.flat_map(move |(address, bytes)| {
            let positions = (address - start).div_ceil(size)..;
            let words = positions.map_while(move |position| {
                let offset = (position * size - (address - start)) as usize;
                Some((
                    position,
                    u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?),
                ))
            });
            words.filter(|&(_, word)| word != 0)
        })
    }

    /// The addresses of the records of the list that starts at `first`, each of which starts with that
    /// of the next.
    fn list(&self, first: u64) -> impl Iterator<Item = u64> {
        let mut seen = HashSet::default();
        let records = std::iter::successors(Some(first), |&it| self.memory.record(it, ()));
        records.take_while(move |&record| record != 0 && seen.insert(record))
    }
}

/// Where the entries are of the region whose record starts with `table`.
fn entries_of(table: u64) -> Range<u64> {
    let bits = table % TABLE_ALIGNMENT;
    range_at(
        table - bits,
        (ENTRY_SIZE as u64) << bits.min(MOST_CAPACITY_BITS),
    )
}

fn range_at(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}
