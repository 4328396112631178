//! Copying a process's pages to a sparse temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rayon::prelude::*;

use super::page_table::{PageTable, page_size};
use super::pages::{MappingPages, PagePlan};
use super::procfs::{ProcFolder, no_such_process};
use crate::files::Input;
use crate::format::elf_core::{CoreSegment, Machine};
use crate::process::memory::{FileExtent, Memory};
use crate::process::ranges::Ranges;
use crate::{Error, Result};

/// The unit of work, in bytes: small enough to stay in the cache between the read and the write.
const PIECE: u64 = 256 << 10;
/// The fewest pieces that one thread takes, as threads that write side by side wait for each other.
const PIECES_PER_TASK: usize = 64;
/// How much untouched memory on either side of a page also gets a place in the file, as a hole.
/// A structure that reaches into such memory can then be read in one piece.
const MARGIN: u64 = 1 << 20;
/// A slot has a spare byte for this many, since a heap may grow before the process is stopped.
const BYTES_PER_SPARE_BYTE: u64 = 8;

/// The temporary file. It has room only for the neighbourhoods of pages that hold data, so its
/// length does not depend on how much address space the process has reserved.
pub(super) struct Spool {
    file: File,
    length: u64,
    /// The parts of the file that have been set aside, by the first address that each can hold.
    slots: BTreeMap<u64, Range<u64>>,
    /// Where the pages of the latest plan go, in the order of their addresses.
    extents: Vec<FileExtent>,
}

/// Some pages of the process, and their position in the file.
struct Piece {
    addresses: Range<u64>,
    position: u64,
}

impl Spool {
    /// Creates the temporary file. If the usual folder is a tmpfs or fails, and `TMPDIR` is not
    /// set, `/var/tmp` is preferred.
    pub(super) fn new() -> Result<Self> {
        // A file in a tmpfs would be a second copy in memory. /var/tmp is on a disk by convention.
        let is_on_disk =
            |file: &File| fstatfs(file).is_ok_and(|fs| fs.filesystem_type() != TMPFS_MAGIC);
        let mut file = tempfile::tempfile();
        if !file.as_ref().is_ok_and(is_on_disk) && std::env::var_os("TMPDIR").is_none() {
            file = tempfile::tempfile_in("/var/tmp").or(file);
        }
        Ok(Self {
            file: file.map_err(spool_error)?,
            // The first page stays empty, so that nothing takes the file for a compressed one.
            length: page_size(),
            slots: BTreeMap::new(),
            extents: Vec::new(),
        })
    }

    /// Writes zeros where the pages will go. Finding room for them costs more than the copy, and
    /// is better done, or found impossible, while the process still runs.
    pub(super) fn reserve(&mut self, plan: &PagePlan) -> Result<()> {
        let pieces = self.lay_out(plan);
        self.write_pieces(&pieces, |_, _| Ok(Vec::new()))?;
        Ok(())
    }

    /// Copies the pages of `plan` from the process to the file. Those that cannot be read become
    /// zeros, and are returned if the kernel has them in memory.
    pub(super) fn fill(&mut self, folder: &ProcFolder, plan: &PagePlan) -> Result<Vec<Range<u64>>> {
        let pieces = self.lay_out(plan);
        let memory_file = folder.open("mem")?;
        let thread = Pid::from_raw(folder.living_thread.cast_signed());
        let mut unreadable = self.write_pieces(&pieces, |address, buffer| {
            read_pages(thread, &memory_file, address, buffer)
        })?;
        // Guard regions, and pages past the end of a file, are unreadable because they hold nothing.
        let table = PageTable::open(folder);
        unreadable.retain(|page| table.is_present(page.start));
        Ok(unreadable)
    }

    /// Maps the file as the process's memory, once `fill` has copied `plan`. The pages outside the
    /// plan count as never written, and the `unreadable` ones as missing.
    pub(super) fn into_memory(
        self,
        machine: Machine,
        plan: &PagePlan,
        unreadable: &Ranges,
    ) -> Result<Memory> {
        self.file.set_len(self.length).map_err(spool_error)?;
        let input = Input::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        let segments = Vec::from_iter(plan.mappings.iter().map(segment_of));
        let present = segments.iter().map(CoreSegment::range).collect();
        let written = plan
            .mappings
            .iter()
            .flat_map(|mapping| mapping.pages.iter())
            .collect();
        let mut memory = Memory::new(input, machine, segments, self.extents, present, written);
        memory.discard(unreadable);
        Ok(memory)
    }

    /// Gives the pages of `plan` their places in the file, the same ones as before where it can. It
    /// replaces the extents, and returns the pieces to copy.
    fn lay_out(&mut self, plan: &PagePlan) -> Vec<Piece> {
        self.extents.clear();
        let mut pieces = Vec::new();
        for mapping in &plan.mappings {
            for neighbourhood in neighbourhoods(mapping).iter() {
                let position = self.position_for(&neighbourhood);
                let length = neighbourhood.end - neighbourhood.start;
                self.extents.push(FileExtent {
                    address: neighbourhood.start,
                    bytes: position as usize..(position + length) as usize,
                });
                for run in mapping.pages.inside(neighbourhood.clone()) {
                    pieces.extend(run.clone().step_by(PIECE as usize).map(|start| Piece {
                        addresses: start..run.end.min(start + PIECE),
                        position: position + (start - neighbourhood.start),
                    }));
                }
            }
        }
        pieces
    }

    /// The position in the file of `addresses`: in a slot that holds them all, or in a new one at
    /// the end of the file, which has an eighth to spare.
    fn position_for(&mut self, addresses: &Range<u64>) -> u64 {
        if let Some((&first, slot)) = self.slots.range(..=addresses.start).next_back()
            && addresses.end - first <= slot.end - slot.start
        {
            return slot.start + (addresses.start - first);
        }
        let length = addresses.end - addresses.start;
        let spare = (length / BYTES_PER_SPARE_BYTE).next_multiple_of(page_size());
        let slot = self.length..self.length + length + spare;
        self.length = slot.end;
        self.slots.insert(addresses.start, slot.clone());
        slot.start
    }

    /// Writes to each piece what `read` puts in a buffer for its address. `read` returns the pages
    /// that it failed on, and this returns all of those.
    fn write_pieces(
        &self,
        pieces: &[Piece],
        read: impl Fn(u64, &mut [u8]) -> Result<Vec<Range<u64>>> + Sync,
    ) -> Result<Vec<Range<u64>>> {
        let tasks = pieces.par_chunks(PIECES_PER_TASK).map(|pieces| {
            let (mut buffer, mut failed) = (vec![0; PIECE as usize], Vec::new());
            for Piece {
                addresses,
                position,
            } in pieces
            {
                let buffer = &mut buffer[..(addresses.end - addresses.start) as usize];
                failed.extend(read(addresses.start, buffer)?);
                self.file
                    .write_all_at(buffer, *position)
                    .map_err(spool_error)?;
            }
            Ok(failed)
        });
        Ok(tasks.collect::<Result<Vec<_>>>()?.concat())
    }
}

/// The pages of a mapping with a [`MARGIN`] around them, as far as that is inside the mapping. A
/// read-only mapping of a file gets no margin.
fn neighbourhoods(MappingPages { mapping, pages }: &MappingPages) -> Ranges {
    let (start, end) = (mapping.range.start.0, mapping.range.end.0);
    // The margin of a file's pages holds the file's bytes, not zeros.
    let margin = if mapping.is_writable() || !mapping.is_file() {
        MARGIN
    } else {
        0
    };
    pages
        .iter()
        .map(|run| run.start.saturating_sub(margin).max(start)..(run.end + margin).min(end))
        .collect()
}

/// The segment that a core would have for a mapping. Its place in the file is in the extents.
fn segment_of(MappingPages { mapping, .. }: &MappingPages) -> CoreSegment {
    CoreSegment {
        start: mapping.range.start.0,
        end: mapping.range.end.0,
        writable: mapping.is_writable(),
        executable: mapping.is_executable(),
        offset: 0,
        dumped: mapping.len(),
    }
}

/// Fills `buffer` from the process's memory at `address`. Returns the pages that cannot be read,
/// for which the buffer gets zeros.
fn read_pages(
    thread: Pid,
    memory_file: &File,
    address: u64,
    buffer: &mut [u8],
) -> Result<Vec<Range<u64>>> {
    let remote = RemoteIoVec {
        base: address as usize,
        len: buffer.len(),
    };
    let done = match process_vm_readv(thread, &mut [IoSliceMut::new(buffer)], &[remote]) {
        Err(Errno::ESRCH) => return Err(no_such_process()),
        done => done.unwrap_or(0),
    };
    // `/proc/PID/mem` is slower, but also reads pages that the process itself may not.
    let mut unreadable = Vec::new();
    let mut start = address + done as u64;
    for page in buffer[done..].chunks_mut(page_size() as usize) {
        let end = start + page.len() as u64;
        if memory_file.read_exact_at(page, start).is_err() {
            page.fill(0);
            unreadable.push(start..end);
        }
        start = end;
    }
    Ok(unreadable)
}

/// The error for a failure to make or to fill the temporary file.
fn spool_error(error: io::Error) -> Error {
    Error::io(
        "copy its memory to a temporary file (TMPDIR chooses the folder)",
        error,
    )
}
