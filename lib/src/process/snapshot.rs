//! The snapshot of a running process, and saving one as a core file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::time::Duration;

use super::files::MappedFiles;
use super::memory::Memory;
use super::ranges::Ranges;
use crate::Result;
use crate::files::{Input, Output};
use crate::format::elf_core::{CoreSegment, CoreWriter, Notes};

/// The largest mapping whose unwritten pages become holes in the file. Holes take no room, but a
/// file system limits the length of a file, and a process can reserve more than that.
const MAX_MAPPING_WITH_HOLES: u64 = 64 << 30;

/// What has been copied from a running process.
pub(super) struct Snapshot {
    pub memory: Memory,
    pub files: MappedFiles,
    /// What a core's notes would say, but for the list of files.
    pub notes: Notes,
    /// The binaries that their paths do not lead to, by those paths.
    pub unreachable_binaries: HashMap<String, Input>,
    /// The names of the threads, by their ids.
    pub thread_names: HashMap<u32, String>,
    /// How long the process was stopped.
    pub pause: Duration,
    /// A writer that has all the notes, should the snapshot be saved.
    pub core_writer: CoreWriter,
}

/// Writes the `memory` of a snapshot as a sparse core file, with the notes that `writer` has. The
/// `output` must not be one of the mapped `files`.
pub(super) fn save_as_core(
    memory: &Memory,
    files: &MappedFiles,
    writer: &CoreWriter,
    output: Output,
) -> Result<()> {
    let mappings = memory.segments.iter();
    let segments = Vec::from_iter(mappings.flat_map(|mapping| segments_of(mapping, memory, files)));
    output
        .sparing(files.mappings().iter().map(|mapping| &mapping.path))?
        .write_private(|file| write_core(file, writer, segments, memory))
}

/// Divides `mapping` into segments that are dumped whole, and segments that are not dumped.
fn segments_of(mapping: &CoreSegment, memory: &Memory, files: &MappedFiles) -> Vec<CoreSegment> {
    let dumped = dumped_parts_of(mapping, memory, files);
    let mut segments = Vec::new();
    for range in dumped.iter().chain(dumped.outside(mapping.range())) {
        let size = range.end - range.start;
        segments.push(CoreSegment {
            start: range.start,
            end: range.end,
            dumped: if dumped.contains(range.start) {
                size
            } else {
                0
            },
            ..mapping.clone()
        });
    }
    segments.sort_by_key(|segment| segment.start);
    segments
}

/// The parts of `mapping` that get a place in the file. An unwritten page is a hole there if it
/// holds zeros. If it holds a file's bytes it is left out, and a debugger reads that file. In a
/// mapping of over 64 GiB, or one that is only reserved, just the written pages get a place.
fn dumped_parts_of(mapping: &CoreSegment, memory: &Memory, files: &MappedFiles) -> Ranges {
    let written = Ranges::from_iter(memory.written.inside(mapping.range()));
    let is_only_reserved = !mapping.writable && written.size() == 0;
    if is_only_reserved
        || mapping.end - mapping.start > MAX_MAPPING_WITH_HOLES
        || !files.is_anonymous(mapping.start)
    {
        return written;
    }
    memory.present.inside(mapping.range()).collect()
}

/// Writes the core's headers and notes, then the bytes of each segment. What `memory` lacks is left
/// as holes in the file.
fn write_core(
    mut file: &File,
    writer: &CoreWriter,
    mut segments: Vec<CoreSegment>,
    memory: &Memory,
) -> io::Result<()> {
    file.write_all(&writer.start_of_file(&mut segments))?;
    for segment in &segments {
        for (address, bytes) in memory.pieces(segment.range()) {
            file.seek(SeekFrom::Start(segment.offset + (address - segment.start)))?;
            file.write_all(bytes)?;
        }
    }
    match segments.last() {
        Some(last) => file.set_len(last.offset + last.dumped),
        None => Ok(()),
    }
}
