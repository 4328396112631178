//! Writing the headers and the notes of a core, laid out as the kernel's are.

use super::machine::Machine;
use super::note_type::{NT_AUXV, NT_FILE, NT_FPREGSET, NT_PRPSINFO, NT_PRSTATUS};
use super::records::{ELF_MAGIC, ET_CORE, PF_R, PF_W, PF_X, PN_XNUM, PT_LOAD, PT_NOTE};
use super::segment::CoreSegment;
use crate::address::Width;
use crate::format::maps::Mapping;

/// Segments start at multiples of this in the file, so that an unwritten page can be a hole.
const SEGMENT_ALIGNMENT: u64 = 4096;
const NOTE_ALIGNMENT: usize = 4;

// These are from `elf.h`.
const ELFDATA2LSB: u8 = 1;
const EV_CURRENT: u8 = 1;
const EI_NIDENT: usize = 16;

// The sizes of `pr_fname` and `pr_psargs` in `elf_prpsinfo`.
const COMMAND_SIZE: usize = 16;
const ARGUMENTS_SIZE: usize = 80;

/// The sizes and the offsets of the kernel's structures for one width of word.
struct StructureLayouts {
    elf_class: u8,
    file_header_size: u16,
    program_header_size: u16,
    section_header_size: u16,
    /// The offset of `sh_info` in a section header.
    section_info: usize,
    /// The offsets of `pr_pid` and `pr_reg` in `elf_prstatus`.
    thread_id: usize,
    thread_registers: usize,
    /// The offsets of `pr_pid` and `pr_fname` in `elf_prpsinfo`.
    process_id: usize,
    process_command: usize,
}

const LAYOUTS_32: StructureLayouts = StructureLayouts {
    elf_class: 1,
    file_header_size: 52,
    program_header_size: 32,
    section_header_size: 40,
    section_info: 28,
    thread_id: 24,
    thread_registers: 72,
    process_id: 12,
    process_command: 28,
};

const LAYOUTS_64: StructureLayouts = StructureLayouts {
    elf_class: 2,
    file_header_size: 64,
    program_header_size: 56,
    section_header_size: 64,
    section_info: 44,
    thread_id: 32,
    thread_registers: 112,
    process_id: 24,
    process_command: 40,
};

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

    /// Adds a thread that has these general `registers`. Its other sets must be added next.
    pub(crate) fn add_thread(&mut self, id: u32, registers: &[u8]) {
        let mut status = vec![0; self.layouts().thread_id];
        status.extend(id.to_le_bytes());
        status.resize(self.layouts().thread_registers, 0);
        status.extend(registers);
        // `pr_fpvalid` is last, and no debugger reads it.
        status.extend(self.words(&[0]));
        self.add_note(NT_PRSTATUS, &status);
    }

    /// Adds one of the latest thread's [other sets](super::note_type::OTHER_REGISTER_SETS).
    pub(crate) fn add_register_set(&mut self, set: u32, registers: &[u8]) {
        self.add_note(set, registers);
    }

    /// Adds what belongs to the whole process. `arguments` have a zero byte after each.
    pub(crate) fn add_process(
        &mut self,
        pid: u32,
        command: &[u8],
        arguments: &[u8],
        auxiliary_vector: &[u8],
    ) {
        let mut info = vec![0; self.layouts().process_id];
        info.extend(pid.to_le_bytes());
        info.resize(self.layouts().process_command, 0);
        info.extend(terminated(command, COMMAND_SIZE));
        let spaced = Vec::from_iter(
            arguments
                .iter()
                .map(|&byte| if byte == 0 { b' ' } else { byte }),
        );
        info.extend(terminated(spaced.trim_ascii_end(), ARGUMENTS_SIZE));
        self.add_note(NT_PRPSINFO, &info);
        self.add_note(NT_AUXV, auxiliary_vector);
    }

    /// Adds the list of the `mappings` that have a file behind them.
    pub(crate) fn add_files(&mut self, mappings: &[Mapping]) {
        let mut table = self.words(&[mappings.len() as u64, SEGMENT_ALIGNMENT]);
        for Mapping { range, offset, .. } in mappings {
            table.extend(self.words(&[range.start.0, range.end.0, offset / SEGMENT_ALIGNMENT]));
        }
        for mapping in mappings {
            table.extend(mapping.path.bytes().chain([0]));
        }
        self.add_note(NT_FILE, &table);
    }

    /// Gives each of the `segments` its offset in the file, and returns the bytes before the first.
    pub(crate) fn start_of_file(&self, segments: &mut [CoreSegment]) -> Vec<u8> {
        let layouts = self.layouts();
        let count = 1 + segments.len() as u64;
        let section_at =
            u64::from(layouts.file_header_size) + count * u64::from(layouts.program_header_size);
        // A count that is too large for the file's header goes into that of a section.
        let mut section = Vec::new();
        if count >= PN_XNUM.into() {
            section.resize(layouts.section_info, 0);
            section.extend((count as u32).to_le_bytes());
            section.resize(layouts.section_header_size.into(), 0);
        }
        let (notes_at, notes_size) = (section_at + section.len() as u64, self.notes.len() as u64);

        let mut bytes = self.file_header(count, (!section.is_empty()).then_some(section_at));
        bytes.extend(self.program_header(
            PT_NOTE,
            0,
            [notes_at, 0, 0, notes_size, 0],
            NOTE_ALIGNMENT as u64,
        ));
        let mut end = notes_at + notes_size;
        for segment in segments {
            segment.offset = end.next_multiple_of(SEGMENT_ALIGNMENT);
            end = segment.offset + segment.dumped;
            let write = if segment.writable { PF_W } else { 0 };
            let execute = if segment.executable { PF_X } else { 0 };
            let fields = [
                segment.offset,
                segment.start,
                0,
                segment.dumped,
                segment.end - segment.start,
            ];
            bytes.extend(self.program_header(
                PT_LOAD,
                PF_R | write | execute,
                fields,
                SEGMENT_ALIGNMENT,
            ));
        }
        [&bytes[..], &section, &self.notes].concat()
    }

    /// `Elf32_Ehdr` or `Elf64_Ehdr`, for `count` program headers that follow it.
    fn file_header(&self, count: u64, section_at: Option<u64>) -> Vec<u8> {
        let layouts = self.layouts();
        let mut header = [ELF_MAGIC, &[layouts.elf_class, ELFDATA2LSB, EV_CURRENT]].concat();
        header.resize(EI_NIDENT, 0);
        header.extend(
            [ET_CORE, self.machine.elf_number()]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        header.extend(u32::from(EV_CURRENT).to_le_bytes());
        let (entry_point, flags, section_names) = (0, 0u32, 0);
        header.extend(self.words(&[
            entry_point,
            layouts.file_header_size.into(),
            section_at.unwrap_or(0),
        ]));
        header.extend(flags.to_le_bytes());
        let sizes_and_counts = [
            layouts.file_header_size,
            layouts.program_header_size,
            count.min(PN_XNUM.into()) as u16,
            layouts.section_header_size,
            section_at.is_some().into(),
            section_names,
        ];
        header.extend(sizes_and_counts.map(u16::to_le_bytes).as_flattened());
        header
    }

    /// `Elf32_Phdr` or `Elf64_Phdr`. `fields` are those from `p_offset` to `p_memsz`.
    fn program_header(&self, kind: u32, flags: u32, fields: [u64; 5], alignment: u64) -> Vec<u8> {
        let (kind, flags) = (kind.to_le_bytes(), flags.to_le_bytes());
        let (fields, alignment) = (self.words(&fields), self.words(&[alignment]));
        match self.machine.word().width {
            Width::Bits32 => [&kind[..], &fields, &flags, &alignment].concat(),
            Width::Bits64 => [&kind[..], &flags, &fields, &alignment].concat(),
        }
    }

    fn add_note(&mut self, kind: u32, contents: &[u8]) {
        let owner: &[u8] = match kind {
            NT_PRSTATUS | NT_FPREGSET | NT_PRPSINFO | NT_AUXV | NT_FILE => b"CORE\0",
            _ => b"LINUX\0",
        };
        let header = [owner.len() as u32, contents.len() as u32, kind].map(u32::to_le_bytes);
        for part in [header.as_flattened(), owner, contents] {
            self.notes.extend(part);
            self.notes
                .resize(self.notes.len().next_multiple_of(NOTE_ALIGNMENT), 0);
        }
    }

    fn words(&self, words: &[u64]) -> Vec<u8> {
        let size = self.machine.word().width.bytes();
        words
            .iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(size))
            .collect()
    }

    fn layouts(&self) -> &'static StructureLayouts {
        match self.machine.word().width {
            Width::Bits32 => &LAYOUTS_32,
            Width::Bits64 => &LAYOUTS_64,
        }
    }
}

/// As much of `text` as fits in a C string of `size` bytes.
fn terminated(text: &[u8], size: usize) -> Vec<u8> {
    let mut field = text[..text.len().min(size - 1)].to_vec();
    field.resize(size, 0);
    field
}
