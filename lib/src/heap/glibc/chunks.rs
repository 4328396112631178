//! Reading a row of chunks, each of which gives the way to the next.

use std::ops::Range;

use super::arena::Layout;
use super::cached;
use crate::heap::Tally;
use crate::heap::blocks::{Run, Runs};
use crate::process::Memory;

pub(super) const PREV_INUSE: u64 = 1;
pub(super) const IS_MMAPPED: u64 = 2;
const NON_MAIN_ARENA: u64 = 4;
pub(super) const FLAGS: u64 = 7;
/// The smallest page of any target.
pub(super) const PAGE: u64 = 4096;
/// How many good headers in a row make it safe to believe the first.
const CONVINCING: usize = 16;

/// A stretch of an arena's memory that is filled with chunks.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub memory: &'a Memory,
    pub layout: Layout,
    pub is_main: bool,
    /// The first chunk.
    pub start: u64,
    pub end: u64,
    /// The arena's last chunk, which is free and may be in another row. Unknown without the arena.
    pub top: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The chunk is past the part that was asked for.
    Beyond,
    Top,
    /// What glibc leaves where it could not extend a row, and where that ends.
    Fence(u64),
    /// A header that is needed is not in the core.
    Absent,
    Damaged(&'static str),
}

/// What lies between two chunks of a row.
pub(super) struct Stretch {
    pub end: u64,
    pub stop: Stop,
    pub runs: Vec<Run>,
    pub used: Tally,
    pub free: Tally,
    /// The blocks that have the size of a thread's cache.
    pub caches: Vec<u64>,
}

impl Row<'_> {
    /// The size of the chunk at `address` and whether it is in use. `bytes` are the memory there.
    #[inline(always)]
    fn chunk(&self, address: u64, bytes: &[u8]) -> Result<(u64, bool), Stop> {
        let word = self.layout.word();
        let read = |offset: u64| {
            let near = bytes
                .get(offset as usize..)
                .and_then(|bytes| self.memory.machine.word().read(bytes));
            near.or_else(|| self.memory.word(address + offset))
                .ok_or(Stop::Absent)
        };
        if Some(address) == self.top {
            return Err(Stop::Top);
        }
        let room = self.end - address;
        if !self.is_main && room < 2 * self.layout.smallest_chunk() && !self.holds_top() {
            return Err(Stop::Fence(self.end));
        }
        let head = read(word)?;
        let size = head & !FLAGS;
        let is_shaped = size >= self.layout.smallest_chunk()
            && size & (self.layout.alignment - 1) == 0
            && head & IS_MMAPPED == 0;
        if !is_shaped || size >= room {
            return Err(self.odd_chunk(address, size));
        }
        let is_used = read(size + word)? & PREV_INUSE != 0;
        if is_used && (head & NON_MAIN_ARENA == 0) != self.is_main {
            Err(Stop::Damaged("its header names the wrong arena"))
        } else if !is_used && read(size)? != size {
            Err(Stop::Damaged("its size disagrees with the header after it"))
        } else {
            Ok((size, is_used))
        }
    }

    pub(super) fn holds_top(&self) -> bool {
        self.top
            .is_some_and(|top| (self.start..self.end).contains(&top))
    }

    #[cold]
    fn odd_chunk(&self, address: u64, size: u64) -> Stop {
        if self.top.is_none() && size == self.end - address {
            return Stop::Top;
        }
        // Two or three chunks that are all header, at the end of a page.
        let header = self.layout.header();
        let is_post = |post: &u64| {
            self.memory
                .word_at(address + post * header, 1)
                .map(|head| head & !FLAGS)
                == Some(header)
        };
        let posts = (0..4).take_while(is_post).count() as u64;
        let end = (address + posts * header).next_multiple_of(self.layout.alignment);
        if self.is_main && posts >= 2 && end.is_multiple_of(PAGE) && end <= self.end {
            Stop::Fence(end)
        } else {
            Stop::Damaged("its header has an impossible size")
        }
    }

    /// Walks from the chunk at `start` to the first at or past `until`.
    pub(super) fn walk(&self, start: u64, until: u64) -> Stretch {
        let mut runs = Runs::new(self.layout.alignment);
        let (mut used, mut free) = (Tally::default(), Tally::default());
        let mut caches = Vec::new();
        let cache_sizes = cached::thread_cache_sizes(&self.layout);
        let (mut address, mut bytes) = (start, self.memory.starting_at(start));
        let stop = loop {
            if address >= until {
                break Stop::Beyond;
            }
            let (size, is_used) = match self.chunk(address, bytes) {
                Ok(chunk) => chunk,
                Err(stop) => break stop,
            };
            // A block in use also has the first word of the next header.
            let (block, usable) = (address + self.layout.header(), size - self.layout.word());
            if is_used {
                runs.push(block, usable);
                used += Tally::one(usable);
                if cache_sizes.contains(&usable) {
                    caches.push(block);
                }
            } else {
                free += Tally::one(usable);
            }
            address += size;
            bytes = bytes
                .get(size as usize..)
                .unwrap_or_else(|| self.memory.starting_at(address));
            if let Some(ahead) = bytes.get(1024) {
                crate::process::prefetch(ahead);
            }
        };
        Stretch {
            end: address,
            stop,
            runs: runs.finish(),
            used,
            free,
            caches,
        }
    }

    /// The first place in `range` from which the headers make sense.
    pub(super) fn find_chunk(&self, range: Range<u64>) -> Option<u64> {
        let places = |part: Range<u64>| {
            (self.layout.first_chunk(part.start)..part.end).step_by(self.layout.alignment as usize)
        };
        let written = self
            .memory
            .written
            .inside(range.start..range.end.min(self.end));
        written
            .flat_map(places)
            .find(|&address| self.is_convincing(address))
    }

    /// Whether it starts as a piece of the main heap does, with no chunk before the first.
    pub(super) fn starts_piece(&self) -> bool {
        let head = self.memory.word_at(self.start, 1);
        self.start < self.end
            && head.is_some_and(|head| head & FLAGS == PREV_INUSE)
            && self.memory.word(self.start) == Some(0)
            && self.is_convincing(self.start)
    }

    fn is_convincing(&self, mut address: u64) -> bool {
        for count in 0..CONVINCING {
            match self.chunk(address, &[]) {
                Ok((size, _)) => address += size,
                Err(Stop::Damaged(_)) => return false,
                Err(Stop::Absent) => return count >= 3,
                Err(_) => break,
            }
        }
        true
    }
}
