//! ELF core files, as Linux and `gcore` write them.

mod machine;
mod notes;
mod records;

use std::io::Cursor;

use binrw::BinRead;

pub(crate) use machine::{Machine, Thread};
pub(crate) use notes::{Notes, kind};
use records::{FileHeader, ProgramHeader, SectionHeader};

use crate::format::maps::MAX_MAPPINGS;
use crate::text::grouped;
use crate::{Error, ErrorKind, Hint, Result};

const ET_CORE: u16 = 4;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
/// In place of the number of segments: the number is in section header 0.
const PN_XNUM: u16 = 0xffff;

/// Everything in a core but the memory itself.
#[derive(Debug)]
pub(crate) struct Core {
    pub machine: Machine,
    /// In the order of their addresses, and disjoint.
    pub segments: Vec<Segment>,
    pub notes: Notes,
}

/// One mapping of the process.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub start: u64,
    pub end: u64,
    pub writable: bool,
    pub executable: bool,
    /// Where its bytes are in the file.
    pub offset: u64,
    /// How many of its bytes were written to the file, which may have been cut short since.
    pub dumped: u64,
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
    if !bytes.starts_with(b"\x7fELF") {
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
                    segments.push(Segment::of(&entry).map_err(|error| error.at_byte(place))?);
                }
                PT_NOTE => {
                    let data = window(bytes, entry.offset, entry.file_size);
                    note_bytes += data.len();
                    if note_bytes > bytes.len() {
                        return Err(Error::malformed("its notes overlap").at_byte(place));
                    }
                    notes.cut_short |= (data.len() as u64) < entry.file_size;
                    notes.read(data, machine)?;
                }
                _ => {}
            }
        }
        check_disjoint(&mut segments)?;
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

impl Segment {
    fn of(entry: &ProgramHeader) -> Result<Self> {
        // Half the range keeps every sum of an address and a size from overflowing. Only the
        // kernel's own page of `vsyscall` is above it, and that is never the process's data.
        const CEILING: u64 = 1 << 62;
        let start = entry.address.min(CEILING);
        let size = entry.memory_size.min(CEILING - start);
        if entry.file_size > entry.memory_size || entry.offset > CEILING {
            return Err(Error::malformed(format!(
                "the segment at {:#x} has an impossible size or offset",
                entry.address
            )));
        }
        Ok(Self {
            start,
            end: start + size,
            writable: entry.flags() & 2 != 0,
            executable: entry.flags() & 1 != 0,
            offset: entry.offset,
            dumped: entry.file_size.min(size),
        })
    }
}

/// Each entry, with its place in the file.
fn program_headers(bytes: &[u8], header: &FileHeader) -> Result<Vec<(u64, ProgramHeader)>> {
    let at = |offset| Cursor::new(window(bytes, offset, u64::MAX));
    let count = match header.segment_count {
        PN_XNUM => match SectionHeader::read_le_args(&mut at(header.sections), (header.width,)) {
            Ok(section) => section.info.into(),
            // The kernel writes that header last. Its first segment follows the table.
            Err(_) => ProgramHeader::read_le_args(&mut at(header.segments), (header.width,))
                .map_or(0, |first| first.offset.saturating_sub(header.segments))
                .checked_div(header.segment_size.into())
                .unwrap_or(0),
        },
        count => u64::from(count),
    };
    if count > MAX_MAPPINGS as u64 {
        let cause = format!(
            "it has {} segments, more than the limit of {}",
            grouped(count),
            grouped(MAX_MAPPINGS as u64)
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    (0..count)
        .map(|index| {
            let place = (header.segments).saturating_add(index * u64::from(header.segment_size));
            let entry = ProgramHeader::read_le_args(&mut at(place), (header.width,));
            Ok((
                place,
                entry.map_err(|_| cut_short("table of segments", bytes))?,
            ))
        })
        .collect()
}

/// Sorts the segments. No two may share an address or a byte of the file, so that the work of a
/// scan is bounded by the length of the file.
fn check_disjoint(segments: &mut Vec<Segment>) -> Result<()> {
    let overlap = |pair: &[&Segment], place| {
        Err(Error::malformed(format!(
            "the segments at {:#x} and {:#x} overlap in {place}",
            pair[0].start, pair[1].start
        )))
    };
    segments.retain(|segment| segment.start < segment.end);
    segments.sort_by_key(|segment| segment.start);
    let mut order: Vec<&Segment> = segments.iter().collect();
    if let Some(pair) = order.windows(2).find(|pair| pair[0].end > pair[1].start) {
        return overlap(pair, "memory");
    }
    order.retain(|segment| segment.dumped > 0);
    order.sort_by_key(|segment| segment.offset);
    let collide = |pair: &&[&Segment]| pair[0].offset + pair[0].dumped > pair[1].offset;
    match order.windows(2).find(collide) {
        Some(pair) => overlap(pair, "the file"),
        None => Ok(()),
    }
}

/// As much of `length` bytes from `offset` as there is.
pub(crate) fn window(bytes: &[u8], offset: u64, length: u64) -> &[u8] {
    let clamp = |place: u64| place.min(bytes.len() as u64) as usize;
    &bytes[clamp(offset)..clamp(offset.saturating_add(length))]
}

#[cfg(test)]
pub(crate) mod tests;
