//! The memory of a process, as its core file holds it.

use std::path::Path;

use super::memory::{FileExtent, MIN_PAGE_SIZE, Memory};
use super::ranges::Ranges;
use crate::files::Input;
use crate::format::Format;
use crate::format::detect::is_core;
use crate::format::elf_core::{Core, CoreSegment, Machine, window};
use crate::{ErrorKind, Result};

/// The most that a compressed core may unpack to. Its zeros take no room.
const MAX_UNPACKED: u64 = 4 << 40;
/// The most that a compressed minidump may unpack to.
const MAX_UNPACKED_MINIDUMP: u64 = 64 << 30;
/// The room that is allowed for notes after the memory, where `gcore` puts them.
const MAX_NOTES: u64 = 1 << 30;

/// Opens the core or the minidump at `path`, and unpacks it if it is compressed.
pub(crate) fn open(path: &Path) -> Result<Input> {
    Input::open_core(path, unpacked_limit)
}

/// The memory that `input` holds of `segments`. The holes of a sparse file were never written.
pub(super) fn read_memory(input: Input, machine: Machine, segments: Vec<CoreSegment>) -> Memory {
    let holes = holes(&input);
    let (mut extents, mut written) = (Vec::new(), Vec::new());
    for segment in &segments {
        let length = window(input.bytes(), segment.offset, segment.dumped).len();
        if length == 0 {
            continue;
        }
        let offset = segment.offset;
        extents.push(FileExtent {
            address: segment.start,
            bytes: offset as usize..offset as usize + length,
        });
        for data in holes.outside(offset..offset + length as u64) {
            written
                .push(segment.start + (data.start - offset)..segment.start + (data.end - offset));
        }
    }
    let present = extents.iter().map(FileExtent::addresses).collect();
    Memory::new(
        input,
        machine,
        segments,
        extents,
        present,
        Ranges::from_iter(written),
    )
}

/// Whether the core has holes in place of whole pages, as the kernel's cores and saved ones have.
/// `gcore` does not align its segments in the file, and leaves a hole only where it fails to read.
pub(super) fn has_holes_for_pages(memory: &Memory) -> bool {
    let mut dumped = memory.segments.iter().filter(|segment| segment.dumped > 0);
    memory.written.size() < memory.present.size()
        && dumped.all(|segment| segment.offset.is_multiple_of(MIN_PAGE_SIZE))
}

/// The most that a compressed core may unpack to: the length that its headers state and 1 GiB for
/// notes, but no more than 4 TiB, which is also the limit if `head` is too short to tell. What is
/// no core is an error.
fn unpacked_limit(head: &[u8]) -> Result<u64> {
    match Core::parse(head) {
        Ok(core) => Ok((core.length() + MAX_NOTES).min(MAX_UNPACKED)),
        Err(error) if error.kind() == ErrorKind::Truncated && is_core(head) => Ok(MAX_UNPACKED),
        Err(_) if Format::detect(head) == Some(Format::Minidump) => Ok(MAX_UNPACKED_MINIDUMP),
        Err(error) => Err(error),
    }
}

/// The holes of a sparse file. Reading one through the map would fill memory with zeros.
#[cfg(target_os = "linux")]
fn holes(input: &Input) -> Ranges {
    use nix::errno::Errno;
    use nix::unistd::{Whence, lseek64};

    let length = input.bytes().len() as i64;
    let mut place = 0;
    let next_hole = || {
        let start = lseek64(input.file()?, place, Whence::SeekHole).ok()?;
        place = match lseek64(input.file()?, start, Whence::SeekData) {
            Err(Errno::ENXIO) => length,
            data => data.ok()?,
        };
        (start < place).then_some(start as u64..place as u64)
    };
    std::iter::from_fn(next_hole).collect()
}

/// Finds no holes, since only Linux is asked for them.
#[cfg(not(target_os = "linux"))]
fn holes(_: &Input) -> Ranges {
    Ranges::default()
}
