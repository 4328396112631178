//! ELF core files, as Linux and `gcore` write them.

mod machine;
pub(crate) mod note_type;
mod notes;
mod records;
mod segment;
mod thread;
// Only Linux has a running process to write the notes of.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod write;

use std::io::Cursor;

use binrw::BinRead;

pub(crate) use machine::Machine;
pub(crate) use notes::Notes;
pub(crate) use records::ELF_MAGIC;
use records::{ET_CORE, FileHeader, PN_XNUM, PT_LOAD, PT_NOTE, ProgramHeader, SectionHeader};
pub(crate) use segment::{ADDRESS_CEILING, CoreSegment};
pub(crate) use thread::Thread;
pub(crate) use write::CoreWriter;

use crate::format::apport;
use crate::format::maps::MAX_MAPPINGS;
use crate::text::grouped;
use crate::{Error, ErrorKind, Hint, Result};

/// Everything in a core but the memory itself.
#[derive(Debug)]
pub(crate) struct Core {
    pub machine: Machine,
    /// The segments are disjoint, and in the order of their addresses.
    pub segments: Vec<CoreSegment>,
    pub notes: Notes,
}

/// Whether `bytes` start as a core does.
pub(crate) fn is_core(bytes: &[u8]) -> bool {
    FileHeader::read(&mut Cursor::new(bytes)).is_ok_and(|header| header.kind == ET_CORE)
}

/// The processor that an ELF file of any kind is for.
pub(crate) fn machine_of(bytes: &[u8]) -> Result<Machine> {
    Machine::of(&file_header(bytes)?)
}

fn file_header(bytes: &[u8]) -> Result<FileHeader> {
    if apport::is_report(bytes) {
        return Err(Error::new(ErrorKind::Unsupported, apport::EXPLANATION));
    }
    if !bytes.starts_with(ELF_MAGIC) {
        let cause = "this is not an ELF core file";
        return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::Describe));
    }
    FileHeader::read(&mut Cursor::new(bytes)).map_err(|error| {
        if error.is_eof() {
            cut_short("ELF header", bytes)
        } else {
            Error::malformed("the ELF header has no valid class and byte order").at_byte(4)
        }
    })
}

fn cut_short(part: &str, bytes: &[u8]) -> Error {
    let cause = format!("the file ends inside its {part}; was the disk full, or `ulimit -c` low?");
    Error::new(ErrorKind::Truncated, cause).at_byte(bytes.len() as u64)
}

impl Core {
    /// Reads the headers and the notes. The memory may be cut short.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let header = file_header(bytes)?;
        if header.kind != ET_CORE {
            let cause = "this is a binary, not a core file";
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::UseAsBinary));
        }
        let machine = Machine::of(&header)?;
        let mut segments = Vec::new();
        let mut notes = Notes::default();
        let mut note_bytes = 0;
        for (place, entry) in program_headers(bytes, &header)? {
            match entry.kind {
                PT_LOAD if entry.memory_size > 0 => {
                    segments.push(CoreSegment::of(&entry).map_err(|error| error.at_byte(place))?);
                }
                PT_NOTE => {
                    let data = window(bytes, entry.offset, entry.file_size);
                    note_bytes += data.len();
                    if note_bytes > bytes.len() {
                        return Err(Error::malformed("its notes overlap").at_byte(place));
                    }
                    notes.is_incomplete |= (data.len() as u64) < entry.file_size;
                    notes.read(data, machine)?;
                }
                _ => {}
            }
        }
        segments.retain(|segment| segment.start < segment.end);
        segments.sort_by_key(|segment| segment.start);
        check_disjoint(&segments)?;
        Ok(Self {
            machine,
            segments,
            notes,
        })
    }

    /// The length that the file had when it was whole, as far as memory goes.
    pub(crate) fn length(&self) -> u64 {
        let dumped = self.segments.iter().filter(|segment| segment.dumped > 0);
        dumped
            .map(|segment| segment.offset + segment.dumped)
            .max()
            .unwrap_or(0)
    }
}

/// Reads the program headers, each with its position in the file.
fn program_headers(bytes: &[u8], header: &FileHeader) -> Result<Vec<(u64, ProgramHeader)>> {
    let count = program_header_count(bytes, header);
    if count > MAX_MAPPINGS as u64 {
        let cause = format!(
            "it has {} segments, more than the limit of {}",
            grouped(count),
            grouped(MAX_MAPPINGS as u64)
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    let mut entries = Vec::new();
    for index in 0..count {
        let distance = index * u64::from(header.program_header_size);
        let position = header.program_headers_at.saturating_add(distance);
        let entry = ProgramHeader::read_le_args(&mut cursor_at(bytes, position), (header.width,))
            .map_err(|_| cut_short("table of segments", bytes))?;
        entries.push((position, entry));
    }
    Ok(entries)
}

fn program_header_count(bytes: &[u8], header: &FileHeader) -> u64 {
    if header.program_header_count != PN_XNUM {
        return header.program_header_count.into();
    }
    let mut section = cursor_at(bytes, header.section_headers_at);
    if let Ok(section) = SectionHeader::read_le_args(&mut section, (header.width,)) {
        return section.info.into();
    }
    // The kernel writes the section header last, so a cut core lacks it. But the first segment
    // starts where the table of program headers ends.
    let mut table = cursor_at(bytes, header.program_headers_at);
    ProgramHeader::read_le_args(&mut table, (header.width,))
        .map_or(0, |first| {
            first.offset.saturating_sub(header.program_headers_at)
        })
        .checked_div(header.program_header_size.into())
        .unwrap_or(0)
}

fn cursor_at(bytes: &[u8], position: u64) -> Cursor<&[u8]> {
    Cursor::new(window(bytes, position, u64::MAX))
}

/// Refuses sorted segments that share an address or a byte of the file. This bounds the work of a
/// scan by the length of the file.
fn check_disjoint(segments: &[CoreSegment]) -> Result<()> {
    for pair in segments.windows(2) {
        if pair[0].end > pair[1].start {
            return Err(overlap(&pair[0], &pair[1], "memory"));
        }
    }
    let mut dumped = Vec::from_iter(segments.iter().filter(|segment| segment.dumped > 0));
    dumped.sort_by_key(|segment| segment.offset);
    for pair in dumped.windows(2) {
        if pair[0].offset + pair[0].dumped > pair[1].offset {
            return Err(overlap(pair[0], pair[1], "the file"));
        }
    }
    Ok(())
}

fn overlap(first: &CoreSegment, second: &CoreSegment, place: &str) -> Error {
    Error::malformed(format!(
        "the segments at {:#x} and {:#x} overlap in {place}",
        first.start, second.start
    ))
}

/// Returns `length` bytes from `offset` on, or as many of them as there are.
pub(crate) fn window(bytes: &[u8], offset: u64, length: u64) -> &[u8] {
    let clamp = |place: u64| place.min(bytes.len() as u64) as usize;
    &bytes[clamp(offset)..clamp(offset.saturating_add(length))]
}

#[cfg(test)]
pub(crate) mod tests;
