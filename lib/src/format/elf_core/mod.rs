//! ELF core files, as Linux and `gcore` write them.

mod headers;
mod kernel_values;
mod machine;
mod notes;
mod records;
mod segment;
mod signal;
mod thread;
// Only Linux has every kind of note to write.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod write;

use object::elf::{PT_LOAD, PT_NOTE};

pub(crate) use headers::ELF_MAGIC;
use headers::ElfHeader;
pub(crate) use kernel_values::{KernelStore, KernelValues};
pub(crate) use machine::Machine;
pub(crate) use notes::Notes;
#[cfg(windows)]
pub(crate) use notes::auxiliary_vector_with_entry;
pub(crate) use segment::{ADDRESS_CEILING, CoreSegment};
pub(crate) use signal::Signal;
#[cfg(target_os = "linux")]
pub(crate) use thread::OTHER_REGISTER_SETS;
pub(crate) use thread::Thread;
pub(crate) use write::CoreWriter;

use crate::{Error, ErrorKind, Hint, Result};

/// Everything in a core but the memory itself.
#[derive(Debug)]
pub(crate) struct Core {
    pub machine: Machine,
    /// The segments are disjoint, and in the order of their addresses.
    pub segments: Vec<CoreSegment>,
    pub notes: Notes,
    /// Whether the notes follow the memory, as they do only in the cores of gdb's `gcore`.
    pub is_from_gdb: bool,
}

/// The processor that an ELF file of any kind is for, or an error if its cores cannot be read.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) fn machine_of(bytes: &[u8]) -> Result<Machine> {
    ElfHeader::parse(bytes)?.machine()
}

impl Core {
    /// Reads the segments, sorted by address, and the notes. The memory may be cut short. Refuses a
    /// file that is no core, an unsupported processor, and segments that overlap.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let header = ElfHeader::parse(bytes)?;
        if !header.is_of_core() {
            let cause = "this is a binary, not a core file";
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::UseAsBinary));
        }
        let machine = header.machine()?;
        let mut segments = Vec::new();
        let mut notes = Notes::default();
        let (mut note_bytes, mut notes_at) = (0, 0);
        for entry in header.segment_headers(bytes)? {
            match entry.kind {
                PT_LOAD if entry.memory_size > 0 => {
                    segments.push(CoreSegment::from_header(&entry)?);
                }
                PT_NOTE => {
                    let data = window(bytes, entry.offset, entry.file_size);
                    notes_at = entry.offset;
                    note_bytes += data.len();
                    if note_bytes > bytes.len() {
                        return Err(Error::malformed("its notes overlap").at_byte(entry.position));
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
        let precedes_notes =
            |segment: &CoreSegment| segment.dumped > 0 && segment.offset < notes_at;
        Ok(Self {
            is_from_gdb: segments.iter().any(precedes_notes),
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

/// Refuses sorted segments that share an address or a byte of the file. This bounds the work of a
/// scan by the length of the file.
fn check_disjoint(segments: &[CoreSegment]) -> Result<()> {
    for pair in segments.windows(2) {
        if pair[0].end > pair[1].start {
            return Err(overlap_error(&pair[0], &pair[1], "memory"));
        }
    }
    let mut dumped = Vec::from_iter(segments.iter().filter(|segment| segment.dumped > 0));
    dumped.sort_by_key(|segment| segment.offset);
    for pair in dumped.windows(2) {
        if pair[0].offset + pair[0].dumped > pair[1].offset {
            return Err(overlap_error(pair[0], pair[1], "the file"));
        }
    }
    Ok(())
}

fn overlap_error(first: &CoreSegment, second: &CoreSegment, place: &str) -> Error {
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
