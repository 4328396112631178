//! Copying the pages that a process has written to a sparse temporary file.

use std::collections::HashMap;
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

use super::Target;
use crate::files::Input;
use crate::format::elf_core::Segment;
use crate::format::maps::Mapping;
use crate::{Error, Result};

/// The unit of work, in bytes: small enough to stay in the cache between the read and the write.
const PIECE: u64 = 256 << 10;
/// The pages whose state is asked for at once.
const BATCH: u64 = 4096;

pub(super) struct Spool {
    file: File,
    page: u64,
    /// The part of the file for the mapping that starts at each address.
    slots: HashMap<u64, Range<u64>>,
    length: u64,
}

pub(super) struct Copied {
    pub segments: Vec<Segment>,
    pub unreadable: u64,
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        // A file in a tmpfs would be a second copy in memory. /var/tmp is on a disk by convention.
        let is_on_disk =
            |file: &File| fstatfs(file).is_ok_and(|fs| fs.filesystem_type() != TMPFS_MAGIC);
        let mut file = tempfile::tempfile();
        if !file.as_ref().is_ok_and(is_on_disk) && std::env::var_os("TMPDIR").is_none() {
            file = tempfile::tempfile_in("/var/tmp").or(file);
        }
        let page = page_size();
        Ok(Self {
            file: file.map_err(no_room)?,
            page,
            slots: HashMap::new(),
            // The first page stays empty, so that nothing takes the file for a compressed one.
            length: page,
        })
    }

    /// Writes zeros where the pages will go. Finding room for them costs more than the copy, and
    /// is better done, or found impossible, while the process still runs.
    pub(super) fn reserve(&mut self, target: &Target, mappings: &[Mapping]) -> Result<()> {
        let segments = self.place(mappings);
        self.for_each_piece(target, mappings, &segments, |_, _| Ok(0))
            .map(drop)
    }

    pub(super) fn fill(&mut self, target: &Target, mappings: &[Mapping]) -> Result<Copied> {
        let segments = self.place(mappings);
        let fallback = target.open("mem")?;
        let read = |address: u64, buffer: &mut [u8]| {
            let (base, len) = (address as usize, buffer.len());
            let (local, remote) = (&mut [IoSliceMut::new(buffer)], &[RemoteIoVec { base, len }]);
            let done =
                match process_vm_readv(Pid::from_raw(target.thread.cast_signed()), local, remote) {
                    Err(Errno::ESRCH) => return Err(super::gone()),
                    done => done.unwrap_or(0),
                };
            // The slower way also reads pages that the process itself may not.
            let mut unreadable = 0;
            for (index, page) in buffer[done..].chunks_mut(self.page as usize).enumerate() {
                let address = address + done as u64 + index as u64 * self.page;
                if fallback.read_exact_at(page, address).is_err() {
                    page.fill(0);
                    unreadable += self.page;
                }
            }
            Ok(unreadable)
        };
        let unreadable = self.for_each_piece(target, mappings, &segments, read)?;
        Ok(Copied {
            segments,
            unreadable,
        })
    }

    pub(super) fn into_input(self) -> Result<Input> {
        self.file.set_len(self.length).map_err(no_room)?;
        Input::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
    }

    /// One segment for each mapping, with a place in the file for what a core would hold of it.
    fn place(&mut self, mappings: &[Mapping]) -> Vec<Segment> {
        let place = |mapping: &Mapping| {
            let (start, end) = (mapping.range.start.0, mapping.range.end.0);
            let writable = mapping.permissions.contains('w');
            let dumped = if mapping.path.starts_with("[v") {
                0
            } else if mapping.is_executable() && !writable {
                self.page * u64::from(has_header(mapping))
            } else {
                mapping.len()
            };
            let slot = self.slots.entry(start).or_default();
            if slot.end - slot.start < dumped {
                // A heap may grow between the two passes.
                *slot =
                    self.length..self.length + dumped + (dumped / 8).next_multiple_of(self.page);
                self.length = slot.end;
            }
            Segment {
                start,
                end,
                writable,
                executable: mapping.is_executable(),
                offset: slot.start,
                dumped,
            }
        };
        mappings.iter().map(place).collect()
    }

    /// Writes what `read` puts in a buffer for each run of written pages, and sums what it returns.
    fn for_each_piece(
        &self,
        target: &Target,
        mappings: &[Mapping],
        segments: &[Segment],
        read: impl Fn(u64, &mut [u8]) -> Result<u64> + Sync,
    ) -> Result<u64> {
        let pagemap = target.open("pagemap").ok();
        let step = BATCH * self.page;
        let batches: Vec<_> = std::iter::zip(mappings, segments)
            .flat_map(|(mapping, segment)| {
                let end = segment.start + segment.dumped;
                let starts = (segment.start..end).step_by(step as usize);
                starts.map(move |start| (mapping, segment, start..end.min(start + step)))
            })
            .collect();
        let copy = |buffer: &mut Vec<u8>, (mapping, segment, batch): (_, &Segment, _)| {
            let mut sum = 0;
            for piece in self.written_pieces(pagemap.as_ref(), mapping, batch) {
                let buffer = &mut buffer[..(piece.end - piece.start) as usize];
                sum += read(piece.start, buffer)?;
                let offset = segment.offset + (piece.start - segment.start);
                self.file.write_all_at(buffer, offset).map_err(no_room)?;
            }
            Ok(sum)
        };
        batches
            .into_par_iter()
            .map_init(|| vec![0; PIECE as usize], copy)
            .sum()
    }

    /// Without `pagemap`, every page counts as written.
    fn written_pieces(
        &self,
        pagemap: Option<&File>,
        mapping: &Mapping,
        batch: Range<u64>,
    ) -> Vec<Range<u64>> {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        const SAME_AS_IN_FILE: u64 = 1 << 61;
        let mut entries = vec![0; ((batch.end - batch.start) / self.page * 8) as usize];
        let place = batch.start / self.page * 8;
        let is_known = pagemap.is_some_and(|file| file.read_exact_at(&mut entries, place).is_ok());
        let is_shared = mapping.permissions.starts_with("rw") && mapping.permissions.ends_with('s');
        let mut pieces: Vec<Range<u64>> = Vec::new();
        for (start, &entry) in batch.step_by(self.page as usize).zip(entries.as_chunks().0) {
            let entry = u64::from_ne_bytes(entry);
            let is_written =
                entry & PRESENT_OR_SWAPPED != 0 && (is_shared || entry & SAME_AS_IN_FILE == 0);
            let is_header = has_header(mapping) && start == mapping.range.start.0;
            match pieces.last_mut() {
                _ if is_known && !is_written && !is_header => {}
                Some(last) if last.end == start && last.end - last.start < PIECE => {
                    last.end += self.page
                }
                _ => pieces.push(start..start + self.page),
            }
        }
        pieces
    }
}

/// Whether its first page may be that of a binary, with the build ID.
fn has_header(mapping: &Mapping) -> bool {
    mapping.is_file() && mapping.offset == 0 && mapping.permissions.ends_with('p')
}

#[expect(unsafe_code)]
fn page_size() -> u64 {
    // SAFETY: the call only returns a number.
    unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) as u64 }
}

fn no_room(error: io::Error) -> Error {
    Error::io(
        "copy its memory to a temporary file (TMPDIR chooses the folder)",
        error,
    )
}
