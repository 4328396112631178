//! Saving the snapshot of a running process as a core file.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use super::memory::Memory;
use super::ranges::Ranges;
use super::state::Process;
use crate::files::Output;
use crate::format::elf_core::{CoreSegment, CoreWriter};
use crate::{Error, Result};

/// The largest mapping whose unwritten pages become holes in the file. Holes take no room, but a
/// file system limits the length of a file, and a process can reserve more than that.
const MAX_MAPPING_WITH_HOLES: u64 = 64 << 30;

impl Process {
    /// Writes a snapshot from [`attach`](Self::attach) as a sparse ELF core file, which a debugger
    /// and [`open`](Self::open) can read. Only its owner may read the file, since it has all of the
    /// process's secrets.
    pub fn save(&self, output: Output) -> Result<()> {
        let Some(writer) = &self.core_writer else {
            return Err(Error::usage(
                "only a running process can be saved; this is a core file already",
            )
            .in_file(self.name()));
        };
        let mapped_files = self.files.mappings().iter().map(|mapping| &mapping.path);
        let segments = self
            .memory
            .segments
            .iter()
            .flat_map(|mapping| self.segments_of(mapping));
        let segments = Vec::from_iter(segments);
        output
            .sparing(mapped_files)?
            .write_private(|file| write_core(file, writer, segments, &self.memory))
    }

    /// Divides `mapping` into segments that are dumped whole, and segments that are not dumped.
    fn segments_of(&self, mapping: &CoreSegment) -> Vec<CoreSegment> {
        let dumped = self.dumped_parts_of(mapping);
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
    /// holds zeros. If it holds a file's bytes it is left out, and a debugger reads that file.
    fn dumped_parts_of(&self, mapping: &CoreSegment) -> Ranges {
        let memory = &self.memory;
        let written = Ranges::from_iter(memory.written.inside(mapping.range()));
        let is_only_reserved = !mapping.writable && written.size() == 0;
        if is_only_reserved
            || mapping.end - mapping.start > MAX_MAPPING_WITH_HOLES
            || !self.files.is_anonymous(mapping.start)
        {
            return written;
        }
        memory.present.inside(mapping.range()).collect()
    }
}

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
