//! Writing the headers and the notes of a core, laid out as the kernel's are.

mod records;

use std::io::Cursor;
use std::ops::Range;

use binrw::BinWrite;
use object::elf::{
    NT_AUXV, NT_FILE, NT_FPREGSET, NT_PRPSINFO, NT_PRSTATUS, NoteType, PF_R, PF_W, PF_X, PN_XNUM,
    PT_LOAD, PT_NOTE,
};

use records::{
    FileHeader, HeaderSizes, NoteHeader, ProgramHeader, SectionHeader, WholeProcessInfo,
};

use super::kernel_values::KernelValues;
use super::machine::Machine;
use super::notes::{NOTE_ALIGNMENT, NT_KERNEL_VALUES, NT_UNREAD_MEMORY, SNAPSHOT_OWNER};
use super::records::{FileEntry, FileTable, ThreadStatus};
use super::segment::CoreSegment;
use crate::address::Width;
use crate::format::maps::{DELETED_SUFFIX, Mapping};

/// Segments start at multiples of this in the file, so that an unwritten page can be a hole.
const SEGMENT_ALIGNMENT: u64 = 4096;

/// Gathers the notes of a core, and then makes all that comes before its memory.
#[derive(Debug)]
pub(crate) struct CoreWriter {
    machine: Machine,
    notes: Vec<u8>,
}

impl CoreWriter {
    pub(crate) fn new(machine: Machine) -> Self {
        Self {
            machine,
            notes: Vec::new(),
        }
    }

    /// Adds the `NT_PRSTATUS` note of a thread that has these general `registers`. Its other sets must be
    /// added next.
    pub(crate) fn add_thread(&mut self, id: u32, registers: &[u8]) {
        let mut status = bytes_of(&ThreadStatus { thread: id }, (self.width(),));
        status.extend(registers);
        // `pr_fpvalid` is last, and no debugger reads it.
        status.resize(status.len() + self.width().bytes(), 0);
        self.add_note(NT_PRSTATUS, &status);
    }

    /// Adds one of the latest thread's [other sets](super::thread::OTHER_REGISTER_SETS).
    pub(crate) fn add_register_set(&mut self, set: NoteType, registers: &[u8]) {
        self.add_note(set, registers);
    }

    /// Adds the notes of the whole process: its ID, command and arguments, cut to fit their fields, and
    /// its auxiliary vector. `arguments` have a zero byte after each.
    pub(crate) fn add_process(
        &mut self,
        pid: u32,
        command: &[u8],
        arguments: &[u8],
        auxiliary_vector: &[u8],
    ) {
        let arguments = Vec::from_iter(arguments.split(|&byte| byte == 0)).join(&b' ');
        let info = WholeProcessInfo {
            pid,
            command: c_string(command),
            arguments: c_string(arguments.trim_ascii_end()),
        };
        self.add_note(NT_PRPSINFO, &bytes_of(&info, (self.width(),)));
        self.add_note(NT_AUXV, auxiliary_vector);
    }

    /// Adds the `NT_FILE` note, with the range, offset and path of each of `mappings`. All of them must
    /// have a file behind them.
    pub(crate) fn add_files(&mut self, mappings: &[Mapping]) {
        let table = FileTable {
            count: mappings.len() as u64,
            unit: SEGMENT_ALIGNMENT,
        };
        let mut contents = bytes_of(&table, (self.width(),));
        for mapping in mappings {
            let entry = FileEntry {
                start: mapping.range.start.0,
                end: mapping.range.end.0,
                offset: mapping.offset / table.unit,
            };
            contents.extend(bytes_of(&entry, (self.width(),)));
        }
        for mapping in mappings {
            contents.extend(mapping.path.bytes());
            if mapping.is_deleted {
                contents.extend(DELETED_SUFFIX.bytes());
            }
            contents.push(0);
        }
        self.add_note(NT_FILE, &contents);
    }

    /// Adds a note with `values` that the kernel holds for the process.
    pub(crate) fn add_kernel_values(&mut self, values: &KernelValues) {
        self.add_note(NT_KERNEL_VALUES, &bytes_of(values, ()));
    }

    /// Adds the note that lists all the memory which held data and could not be read. It shows that
    /// whatever else the core lacks was never written.
    pub(crate) fn add_unread_memory(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let bounds = Vec::from_iter(ranges.flat_map(|range| [range.start, range.end]));
        self.add_note(NT_UNREAD_MEMORY, &bytes_of(&bounds, ()));
    }

    /// Gives each of the `segments` its offset in the file, and returns the bytes before the first:
    /// the file's header, the program headers, perhaps a section header, and the notes.
    pub(crate) fn start_of_file(&self, segments: &mut [CoreSegment]) -> Vec<u8> {
        let width = self.width();
        let sizes = HeaderSizes::of(width);
        // The notes have a program header too.
        let header_count = 1 + segments.len() as u64;
        let end_of_headers = u64::from(sizes.file) + header_count * u64::from(sizes.program);
        let mut file_header = FileHeader {
            machine: self.machine.to_elf().0,
            program_headers_at: sizes.file.into(),
            section_headers_at: 0,
            program_header_count: header_count.min(PN_XNUM.into()) as u16,
            section_header_count: 0,
        };
        // A count that is too large for the file's header goes into that of a section.
        let mut section = Vec::new();
        if file_header.program_header_count == PN_XNUM {
            file_header.section_headers_at = end_of_headers;
            file_header.section_header_count = 1;
            let program_header_count = header_count as u32;
            section = bytes_of(
                &SectionHeader {
                    program_header_count,
                },
                (width,),
            );
        }
        let notes_header = ProgramHeader {
            kind: PT_NOTE.0,
            offset: end_of_headers + section.len() as u64,
            file_size: self.notes.len() as u64,
            alignment: NOTE_ALIGNMENT.into(),
            ..ProgramHeader::default()
        };

        let mut bytes = bytes_of(&file_header, (width,));
        bytes.extend(bytes_of(&notes_header, (width,)));
        let mut end_of_file = notes_header.offset + notes_header.file_size;
        for segment in segments {
            segment.offset = end_of_file.next_multiple_of(SEGMENT_ALIGNMENT);
            end_of_file = segment.offset + segment.dumped;
            bytes.extend(bytes_of(&program_header_of(segment), (width,)));
        }
        bytes.extend(section);
        bytes.extend(&self.notes);
        bytes
    }

    /// Appends a padded ELF note, under the name of the owner that its kind has.
    fn add_note(&mut self, kind: NoteType, contents: &[u8]) {
        let owner: &[u8] = match kind {
            NT_PRSTATUS | NT_FPREGSET | NT_PRPSINFO | NT_AUXV | NT_FILE => b"CORE",
            NT_KERNEL_VALUES | NT_UNREAD_MEMORY => SNAPSHOT_OWNER,
            _ => b"LINUX",
        };
        let owner = &[owner, b"\0"].concat();
        let header = NoteHeader {
            name_size: owner.len() as u32,
            size: contents.len() as u32,
            kind: kind.0,
        };
        for part in [&bytes_of(&header, ())[..], owner, contents] {
            self.notes.extend(part);
            let padded_length = self.notes.len().next_multiple_of(NOTE_ALIGNMENT as usize);
            self.notes.resize(padded_length, 0);
        }
    }

    fn width(&self) -> Width {
        self.machine.word().width
    }
}

/// The `PT_LOAD` header for `segment`, which is always marked readable.
fn program_header_of(segment: &CoreSegment) -> ProgramHeader {
    let write = if segment.writable { PF_W.0 } else { 0 };
    let execute = if segment.executable { PF_X.0 } else { 0 };
    ProgramHeader {
        kind: PT_LOAD.0,
        flags: PF_R.0 | write | execute,
        offset: segment.offset,
        address: segment.start,
        file_size: segment.dumped,
        memory_size: segment.end - segment.start,
        alignment: SEGMENT_ALIGNMENT,
    }
}

/// Lays out `record` in little-endian order.
fn bytes_of<T: BinWrite>(record: &T, arguments: T::Args<'_>) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    record
        .write_le_args(&mut bytes, arguments)
        .expect("writing to memory cannot fail");
    bytes.into_inner()
}

/// As much of `text` as fits in a C string of `SIZE` bytes.
fn c_string<const SIZE: usize>(text: &[u8]) -> [u8; SIZE] {
    let length = text.len().min(SIZE - 1);
    let mut field = [0; SIZE];
    field[..length].copy_from_slice(&text[..length]);
    field
}
