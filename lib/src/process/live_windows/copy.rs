//! Copies the memory of a process that can hold its data.

use std::io::{self, Read};
use std::ops::Range;

use super::handle::{ProcessHandle, Region};
use crate::Result;
use crate::files::Input;
use crate::format::elf_core::CoreSegment;
use crate::format::maps::Mapping;
use crate::process::memory::{FileExtent, MIN_PAGE_SIZE, Memory};
use crate::process::ranges::Ranges;

const PAGE: usize = MIN_PAGE_SIZE as usize;
/// The most that is read at a time.
const PIECE: usize = 256 << 10;

/// Reads ranges of a process, one after the other.
struct RangeReader<'a> {
    process: &'a ProcessHandle,
    /// What is still to be read, the next range last.
    rest: Vec<Range<u64>>,
    piece: io::Cursor<Vec<u8>>,
    /// The pages that are not all zeros. Windows does not say which were never written.
    written: Vec<Range<u64>>,
    unreadable: Vec<Range<u64>>,
}

/// The memory of `process`, without the allocations that hold the addresses `left_out`, and the part of
/// it that could not be read. Of the read-only parts of its `modules`, only the headers are copied.
pub(super) fn copy_memory(
    process: &ProcessHandle,
    modules: &[Mapping],
    left_out: &[u64],
) -> Result<(Memory, Ranges)> {
    let left_out = left_out
        .iter()
        .filter_map(|&it| process.regions_from(it).next());
    let left_out = Vec::from_iter(left_out.map(Region::allocation));
    let is_listed = |base| modules.iter().any(|module| module.range.start.0 == base);
    // The rest is a view of a file that the program only reads, or a module of the system's other width.
    let is_known = |region: &Region| {
        let is_programs = if region.is_in_module() {
            is_listed(region.allocation())
        } else {
            region.is_private() || region.is_writable()
        };
        is_programs && region.is_readable() && !left_out.contains(&region.allocation())
    };
    // The first page stays empty, so that nothing takes the copy for a compressed file.
    let (mut segments, mut extents, mut position) = (Vec::new(), Vec::new(), PAGE);
    for region in process.regions_from(0).filter(is_known) {
        let (range, length) = (region.range(), copied_length(region));
        segments.push(CoreSegment {
            start: range.start,
            end: range.end,
            writable: region.is_writable(),
            executable: region.is_executable(),
            offset: position as u64,
            dumped: length,
        });
        if length > 0 {
            extents.push(FileExtent {
                address: range.start,
                bytes: position..position + length as usize,
            });
            position += length as usize;
        }
    }
    let mut reader = RangeReader {
        process,
        rest: extents.iter().rev().map(FileExtent::addresses).collect(),
        piece: io::Cursor::new(vec![0; PAGE]),
        written: Vec::new(),
        unreadable: Vec::new(),
    };
    let input = Input::copy_of_memory(&mut reader)?;
    let present = extents.iter().map(FileExtent::addresses).collect();
    let (written, machine) = (Ranges::from_iter(reader.written), process.machine());
    let mut memory = Memory::new(input, machine, segments, extents, present, written);
    let unreadable = Ranges::from_iter(reader.unreadable);
    memory.discard(&unreadable);
    Ok((memory, unreadable))
}

/// How many bytes at the start of `region` are copied.
fn copied_length(region: Region) -> u64 {
    let range = region.range();
    if !region.is_in_module() || region.is_writable() {
        range.end - range.start
    } else if range.start == region.allocation() {
        MIN_PAGE_SIZE
    } else {
        0
    }
}

impl RangeReader<'_> {
    /// Reads the next piece, with zeros for a page that cannot be read. It is empty at the end.
    fn next_piece(&mut self) -> Vec<u8> {
        let Some(range) = self.rest.pop() else {
            return Vec::new();
        };
        let mut piece = vec![0; PIECE.min((range.end - range.start) as usize)];
        let length = self.process.read(range.start, &mut piece);
        piece.truncate(length);
        if length == 0 {
            piece.resize(PAGE, 0);
            self.unreadable
                .push(range.start..range.start + MIN_PAGE_SIZE);
        }
        for (start, page) in (range.start..).step_by(PAGE).zip(piece.chunks(PAGE)) {
            if page != [0; PAGE] {
                self.written.push(start..start + MIN_PAGE_SIZE);
            }
        }
        let rest = range.start + piece.len() as u64..range.end;
        if !rest.is_empty() {
            self.rest.push(rest);
        }
        piece
    }
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = io::Cursor::new(self.next_piece());
        }
        self.piece.read(buffer)
    }
}
