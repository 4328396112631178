//! Reads the memory in which the call counter counts. `runtime/counter.h` defines its layout.
//!
//! The recorded programs write to it, so nothing in it is trusted: a field that is out of range reads
//! as zero.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::binaries::{Binaries, Loaded};
use super::system::{self, SharedMemory};
use crate::Result;
use crate::files::Input;
use crate::image::first_page::FirstPage;

/// The variable that tells a program where that memory is.
pub(super) const VARIABLE: &str = "GMONFIX_COUNTS";

const MAGIC: u32 = 0x3163_6d67;
const CHUNK_SIZE: usize = 4096;
const CHUNK_COUNT: usize = 65536;
const FIRST_CHUNK: usize = 65;

// The offsets of fields, in `struct arena`,
const CHUNKS_IN_USE: usize = 4;
const PROGRAMS_STARTED: usize = 8;
const LOST_CALLS: usize = 12;
const OWNERS: usize = CHUNK_SIZE;
// in `struct block`,
const KIND: usize = 0;
const CHUNKS: usize = 4;
// in `struct program`,
const PROCESS_ID: usize = 16;
const NUMBER: usize = 20;
const IS_PAUSED: usize = 24;
const EXECUTABLE: usize = 28;
// in `struct module`,
const MODULE_START: usize = 16;
const MODULE_FIRST_SEEN: usize = 32;
const MODULE_PATH: usize = 64;
const MODULE_FIRST_PAGE: usize = CHUNK_SIZE;
// and in `struct table` and its slots.
const SLOTS: usize = 64;
const SLOT_SIZE: usize = 32;
const SLOT_FROM: usize = 0;
const SLOT_COUNT: usize = 16;
const SLOT_CALLEE_OFFSET: usize = 24;
const SLOT_MODULES: usize = 28;

// The kinds of block.
const PROGRAM: u32 = 1;
const MODULE: u32 = 2;
const TABLE: u32 = 3;

/// The counts of all programs of a recording.
pub(super) struct Counts {
    pub memory: SharedMemory,
}

/// A program that has counted calls.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    chunk: usize,
    /// The ID that its process has for itself.
    pub process: u32,
    /// Each later program has a higher one.
    pub number: u32,
}

/// The calls of one program.
pub(super) struct CountedProgram {
    pub number: u32,
    pub executable: Option<String>,
    pub arcs: Vec<CountedArc>,
}

pub(super) struct CountedArc {
    pub from: CallEnd,
    pub to: CallEnd,
    pub calls: u64,
}

/// An address, and the binary that was there when the call was counted.
pub(super) struct CallEnd {
    pub address: u64,
    pub binary: Option<Loaded>,
}

impl Counts {
    pub(super) fn new() -> Result<Self> {
        let memory = SharedMemory::new(CHUNK_COUNT * CHUNK_SIZE)?;
        memory.words()[0].store(MAGIC, Ordering::Release);
        Ok(Self { memory })
    }

    /// Every program that has started to count, the earliest first.
    pub(super) fn counters(&self) -> Vec<Counter> {
        let is_program =
            |&chunk: &usize| self.owner(chunk) == chunk && self.field(chunk, KIND) == PROGRAM;
        let counter = |chunk| Counter {
            chunk,
            process: self.field(chunk, PROCESS_ID),
            number: self.field(chunk, NUMBER),
        };
        let mut counters = Vec::from_iter(self.chunks().filter(is_program).map(counter));
        counters.sort_by_key(|counter| counter.number);
        counters
    }

    /// Whether the process that knows itself by this ID has paused the recording with `moncontrol`.
    pub(super) fn is_paused(&self, process: u32) -> bool {
        let last = self
            .counters()
            .into_iter()
            .rfind(|it| it.process == process);
        last.is_some_and(|counter| self.field(counter.chunk, IS_PAUSED) != 0)
    }

    /// The number of the last program that has started to count.
    pub(super) fn last_number(&self) -> u32 {
        self.field(0, PROGRAMS_STARTED)
    }

    /// How many calls found no room.
    pub(super) fn lost_calls(&self) -> u64 {
        self.field(0, LOST_CALLS).into()
    }

    /// What `counter` has counted so far.
    pub(super) fn read(&self, counter: Counter, binaries: &mut Binaries) -> CountedProgram {
        let blocks = self.blocks_of(counter);
        let of_kind =
            |kind| (blocks.iter().copied()).filter(move |&it| self.field(it, KIND) == kind);
        let modules: HashMap<u32, Loaded> = of_kind(MODULE)
            .filter_map(|chunk| Some((chunk as u32, self.read_module(chunk, binaries)?)))
            .collect();
        let mut arcs = Vec::new();
        for table in of_kind(TABLE) {
            let slots = (SLOTS..self.size_of(table) * CHUNK_SIZE).step_by(SLOT_SIZE);
            arcs.extend(slots.filter_map(|slot| self.read_slot(table, slot, &modules)));
        }
        let executable = modules.get(&self.field(counter.chunk, EXECUTABLE));
        CountedProgram {
            number: counter.number,
            executable: executable.map(|it| it.binary.path.clone()),
            arcs,
        }
    }

    /// Gives back the memory of `counter`, whose program must have ended.
    pub(super) fn free(&self, counter: Counter) {
        let words = self.memory.words();
        // Its own chunk goes last, since whoever gets that also owns all that still bears its number.
        let others = self
            .chunks()
            .filter(|&it| it != counter.chunk && self.owner(it) == counter.chunk);
        for chunk in others.chain([counter.chunk]) {
            let clear = |word: &AtomicU32| word.store(0, Ordering::Release);
            words[chunk * CHUNK_SIZE / 4..][..CHUNK_SIZE / 4]
                .iter()
                .for_each(clear);
            clear(&words[OWNERS / 4 + chunk]);
        }
    }

    /// The first chunk of each block that `counter` has finished making.
    fn blocks_of(&self, counter: Counter) -> Vec<usize> {
        let (mut blocks, mut next) = (Vec::new(), 0);
        for chunk in self.chunks().filter(|&it| self.owner(it) == counter.chunk) {
            if chunk >= next {
                blocks.push(chunk);
                next = chunk + self.size_of(chunk);
            }
        }
        blocks
    }

    fn read_module(&self, chunk: usize, binaries: &mut Binaries) -> Option<Loaded> {
        let path = self.bytes(chunk, MODULE_PATH, CHUNK_SIZE - MODULE_PATH);
        let path = path.split(|&byte| byte == 0).next()?;
        let first_page = self.bytes(chunk, MODULE_FIRST_PAGE, FirstPage::SIZE);
        let mut path = String::from_utf8_lossy(path).into_owned();
        if let Some(header) = FirstPage::parse(&first_page) {
            path = system::path_as_mapped(path, header.width);
        }
        let file = std::iter::once_with(|| Input::open_regular(Path::new(&path)).ok()).flatten();
        let seen = Duration::from_nanos(self.wide_field(chunk, MODULE_FIRST_SEEN));
        Some(Loaded {
            binary: binaries.get(&path, &first_page, SystemTime::UNIX_EPOCH + seen, file)?,
            base: self.wide_field(chunk, MODULE_START),
        })
    }

    /// The arc in the slot at this offset of `table`, unless that is empty.
    fn read_slot(
        &self,
        table: usize,
        slot: usize,
        modules: &HashMap<u32, Loaded>,
    ) -> Option<CountedArc> {
        let calls = Some(self.wide_field(table, slot + SLOT_COUNT)).filter(|&it| it > 0)?;
        let both = self.field(table, slot + SLOT_MODULES);
        let (caller, callee) = (modules.get(&(both & 0xffff)), modules.get(&(both >> 16)));
        let callee_offset = self.field(table, slot + SLOT_CALLEE_OFFSET);
        Some(CountedArc {
            from: CallEnd {
                address: self.wide_field(table, slot + SLOT_FROM),
                binary: caller.cloned(),
            },
            to: CallEnd {
                address: callee
                    .map_or(0, |it| it.base)
                    .wrapping_add(callee_offset.into()),
                binary: callee.cloned(),
            },
            calls,
        })
    }

    /// The chunks that some program has ever had.
    fn chunks(&self) -> std::ops::Range<usize> {
        FIRST_CHUNK..(self.field(0, CHUNKS_IN_USE) as usize).min(CHUNK_COUNT)
    }

    /// The chunk of the program that has `chunk`, or 0.
    fn owner(&self, chunk: usize) -> usize {
        self.field(0, OWNERS + 4 * chunk) as usize
    }

    /// The number of chunks in the block that starts at `chunk`.
    fn size_of(&self, chunk: usize) -> usize {
        (self.field(chunk, CHUNKS) as usize).min(self.chunks().end - chunk)
    }

    fn field(&self, chunk: usize, offset: usize) -> u32 {
        let word = self.memory.words().get((chunk * CHUNK_SIZE + offset) / 4);
        word.map_or(0, |word| word.load(Ordering::Acquire))
    }

    fn wide_field(&self, chunk: usize, offset: usize) -> u64 {
        u64::from(self.field(chunk, offset)) | u64::from(self.field(chunk, offset + 4)) << 32
    }

    fn bytes(&self, chunk: usize, offset: usize, length: usize) -> Vec<u8> {
        let offsets = (offset..offset + length).step_by(4);
        offsets
            .flat_map(|at| self.field(chunk, at).to_le_bytes())
            .collect()
    }
}
