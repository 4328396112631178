use object::elf::{ET_CORE, NT_PRSTATUS, PN_XNUM};

use super::*;

/// Makes the cores that no real producer will.
pub(crate) struct CoreBuilder {
    machine: Machine,
    notes: Vec<u8>,
    /// The address, size and dumped bytes of each.
    segments: Vec<(u64, u64, Vec<u8>)>,
    counts_in_section: bool,
}

impl CoreBuilder {
    pub(crate) fn new(machine: Machine) -> Self {
        Self {
            machine,
            notes: Vec::new(),
            segments: Vec::new(),
            counts_in_section: false,
        }
    }

    pub(crate) fn words(&self, words: &[u64]) -> Vec<u8> {
        let size = self.machine.word().width.bytes();
        let bytes = |word: &u64| word.to_le_bytes().into_iter().take(size);
        words.iter().flat_map(bytes).collect()
    }

    pub(crate) fn memory(mut self, address: u64, bytes: Vec<u8>) -> Self {
        self.segments.push((address, bytes.len() as u64, bytes));
        self
    }

    fn note(mut self, kind: u32, contents: &[u8]) -> Self {
        let header = [5, contents.len() as u32, kind].map(u32::to_le_bytes);
        self.notes
            .extend([header.as_flattened(), b"CORE\0\0\0\0", contents].concat());
        self.notes.resize(self.notes.len().next_multiple_of(4), 0);
        self
    }

    /// Register number N holds `0x100 + N`.
    fn thread(self, id: u32) -> Self {
        let (id_at, registers_at) = if self.is_wide() { (32, 112) } else { (24, 72) };
        let mut status = vec![0; registers_at];
        status[id_at..][..4].copy_from_slice(&id.to_le_bytes());
        status.extend(self.words(&Vec::from_iter(0x100..0x122)));
        self.note(NT_PRSTATUS.0, &status)
    }

    fn is_wide(&self) -> bool {
        self.machine != Machine::I386
    }

    fn program_header(&self, kind: u32, [offset, address, dumped, size]: [u64; 4]) -> Vec<u8> {
        let (kind, flags) = (kind.to_le_bytes(), 6u32.to_le_bytes());
        let (fields, alignment) = (
            self.words(&[offset, address, 0, dumped, size]),
            self.words(&[1]),
        );
        if self.is_wide() {
            [&kind[..], &flags, &fields, &alignment].concat()
        } else {
            [&kind[..], &fields, &flags, &alignment].concat()
        }
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let (class, header, entry, section) = if self.is_wide() {
            (2, 64, 56, 64)
        } else {
            (1, 52, 32, 40)
        };
        let count = 1 + self.segments.len() as u64;
        let data_at = header + count * entry;
        let mut data = self.notes.clone();
        let mut table = self.program_header(PT_NOTE.0, [data_at, 0, data.len() as u64, 0]);
        for (address, size, bytes) in &self.segments {
            let offset = data_at + data.len() as u64;
            table.extend(
                self.program_header(PT_LOAD.0, [offset, *address, bytes.len() as u64, *size]),
            );
            data.extend(bytes);
        }
        let machine: u16 = match self.machine {
            Machine::X86_64 => 62,
            Machine::I386 => 3,
            Machine::AArch64 => 183,
        };
        let mut file = [&b"\x7fELF"[..], &[class, 1, 1], &[0; 9]].concat();
        file.extend([ET_CORE.0, machine, 1, 0].map(u16::to_le_bytes).concat());
        file.extend(self.words(&[0, header, data_at + data.len() as u64]));
        let stated = if self.counts_in_section {
            data.extend(vec![0; if self.is_wide() { 44 } else { 28 }]);
            data.extend((count as u32).to_le_bytes());
            data.extend(self.words(&[0, 0]));
            PN_XNUM
        } else {
            count as u16
        };
        let sizes = [0, 0, header as u16, entry as u16, stated, section, 0, 0];
        [file, sizes.map(u16::to_le_bytes).concat(), table, data].concat()
    }
}

const MACHINES: [Machine; 3] = [Machine::X86_64, Machine::I386, Machine::AArch64];

fn two_pages(machine: Machine) -> CoreBuilder {
    CoreBuilder::new(machine)
        .thread(7)
        .memory(0x9000, vec![9; 4096])
        .memory(0x1000, vec![1; 4096])
}

fn refusal(bytes: &[u8]) -> String {
    Core::parse(bytes).unwrap_err().to_string()
}

#[test]
fn each_machine_has_its_own_place_for_the_stack_pointer() {
    for (machine, register) in MACHINES.into_iter().zip([19, 15, 31]) {
        let core = Core::parse(&two_pages(machine).thread(8).bytes()).unwrap();
        let threads = core.notes.threads.iter();
        let threads = Vec::from_iter(threads.map(|thread| (thread.id, thread.stack_pointer)));
        assert_eq!(core.machine, machine);
        assert_eq!(threads, [(7, 0x100 + register), (8, 0x100 + register)]);
    }
}

#[test]
fn segments_are_sorted_and_keep_their_bytes() {
    for machine in MACHINES {
        let bytes = two_pages(machine).bytes();
        let core = Core::parse(&bytes).unwrap();
        let first_byte = |segment: &CoreSegment| (segment.start, bytes[segment.offset as usize]);
        let firsts = Vec::from_iter(core.segments.iter().map(first_byte));
        assert_eq!(firsts, [(0x1000, 1), (0x9000, 9)]);
        assert_eq!(core.length(), bytes.len() as u64);
    }
}

#[test]
fn vector_registers_belong_to_the_thread_before_them() {
    let builder = two_pages(Machine::X86_64).thread(8).note(2, &[5; 16]);
    let threads = Core::parse(&builder.bytes()).unwrap().notes.threads;
    assert!(threads[0].vector_registers.is_empty());
    assert_eq!(threads[1].vector_registers, [5; 16]);
}

#[test]
fn mapped_files_have_offsets_in_bytes_and_no_deleted_mark() {
    let builder = two_pages(Machine::I386);
    let mut table = builder.words(&[1, 4096, 0x1000, 0x2000, 3]);
    table.extend(b"/opt/my app (deleted)\0");
    let core = Core::parse(&builder.note(0x4649_4c45, &table).bytes()).unwrap();
    let file = &core.notes.files[0];
    assert_eq!((&*file.path, file.offset), ("/opt/my app", 3 * 4096));
}

#[test]
fn more_segments_than_the_header_can_count_are_read_even_if_the_file_is_cut() {
    let mut builder = CoreBuilder::new(Machine::X86_64).thread(7);
    builder.counts_in_section = true;
    let builder = (1..=70_000).fold(builder, |builder, page| {
        builder.memory(page << 12, vec![0; 8])
    });
    let bytes = builder.bytes();
    for bytes in [&bytes[..], &bytes[..bytes.len() - 1000]] {
        assert_eq!(Core::parse(bytes).unwrap().segments.len(), 70_000);
    }
}

#[test]
fn a_cut_is_an_error_in_the_headers_and_is_noted_after_them() {
    let bytes = two_pages(Machine::X86_64).bytes();
    let (notes_at, memory_at) = (64 + 3 * 56, bytes.len() - 8192);
    for length in 4..memory_at + 10 {
        match Core::parse(&bytes[..length]) {
            Ok(core) => {
                assert_eq!(core.notes.is_incomplete, length < memory_at, "{length}");
                assert_eq!(core.length(), bytes.len() as u64);
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Truncated, "{length}");
                assert!(length < notes_at);
            }
        }
    }
}

#[test]
fn headers_and_notes_are_read_at_any_alignment_and_whatever_the_elf_version() {
    const VERSION_AT: usize = 6;
    let mut bytes = [vec![0], two_pages(Machine::X86_64).bytes()].concat();
    let misaligned = &mut bytes[1..];
    misaligned[VERSION_AT] = 0;
    let core = Core::parse(misaligned).unwrap();
    assert_eq!((core.segments.len(), core.notes.threads[0].id), (2, 7));
}

#[test]
fn segments_that_overlap_are_refused() {
    let bytes = two_pages(Machine::I386).memory(0x1800, vec![0; 8]).bytes();
    assert!(refusal(&bytes).contains("0x1000 and 0x1800 overlap in memory"));
}

#[test]
fn another_machine_or_a_binary_is_named() {
    let mut bytes = two_pages(Machine::X86_64).bytes();
    bytes[18] = 243;
    assert!(refusal(&bytes).contains("ELF machine 243"));
    bytes[16] = 3;
    assert!(refusal(&bytes).contains("a binary, not a core"));
}

#[test]
fn a_written_core_is_read_back_even_with_more_segments_than_its_header_can_count() {
    for machine in MACHINES {
        for count in [2, u64::from(PN_XNUM)] {
            let mut writer = CoreWriter::new(machine);
            writer.add_process(7, b"a-name-that-is-too-long", b"app\0-v\0", &[]);
            writer.add_thread(8, &[1; 512]);
            let mut segments = Vec::from_iter((1..=count).map(|page| CoreSegment {
                start: page << 12,
                end: (page + 1) << 12,
                writable: page % 2 == 0,
                executable: page % 2 == 1,
                offset: 0,
                dumped: page % 2 * 4096,
            }));
            let core = Core::parse(&writer.start_of_file(&mut segments)).unwrap();
            assert_eq!(core.machine, machine);
            assert_eq!(core.notes.command.as_deref(), Some("a-name-that-is-"));
            assert_eq!(core.notes.threads[0].id, 8);
            assert_eq!(format!("{:?}", core.segments), format!("{segments:?}"));
        }
    }
}
