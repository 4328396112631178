//! The notes of a core: threads, mapped files and the auxiliary vector.

use std::io::Cursor;
use std::ops::Range;

use binrw::BinRead;
use object::LittleEndian;
use object::elf::{self, FileHeader32, NT_AUXV, NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NoteType};
use object::read::elf::NoteIterator;

use super::kernel_values::KernelValues;
use super::machine::Machine;
use super::records::{AuxiliaryEntry, FileEntry, FileTable, ProcessInfo, ThreadStatus};
use super::signal::Signal;
use super::thread::{OTHER_REGISTER_SETS, Thread};
use crate::address::{RuntimeAddress, Width};
use crate::format::maps::{DELETED_SUFFIX, MAX_MAPPINGS, Mapping, without_deleted_suffix};
use crate::{Error, ErrorKind, Result};

const MAX_THREADS: usize = 1 << 17;
/// The owner's name and the contents of a note are each padded to a multiple of this.
pub(super) const NOTE_ALIGNMENT: u32 = 4;

/// The owner of the notes that only a saved snapshot has. Other tools pass over them.
pub(super) const SNAPSHOT_OWNER: &[u8] = b"GMONFIX";
// gdb tells the notes of an unknown owner by their types alone, so these are none that Linux uses.
/// The note of one [`KernelValues`].
pub(super) const NT_KERNEL_VALUES: NoteType = NoteType(u32::from_be_bytes(*b"KVAL"));
/// The note of the memory that could not be read, as pairs of a start and an end, of 64 bits each.
pub(super) const NT_UNREAD_MEMORY: NoteType = NoteType(u32::from_be_bytes(*b"UNRD"));

// The keys of the auxiliary vector, from `elf.h`.
const AT_BASE: u64 = 7;
const AT_ENTRY: u64 = 9;
const AT_RANDOM: u64 = 25;
const AT_SYSINFO_EHDR: u64 = 33;

/// What a core says about its process, besides the memory.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub threads: Vec<Thread>,
    /// The signal of the first thread, which is the one that made the process dump its core.
    pub signal: Option<Signal>,
    /// Where the vDSO starts.
    pub vdso: Option<u64>,
    /// The mappings that have a file behind them, without their permissions.
    pub files: Vec<Mapping>,
    /// The kernel's name for the process, which is usually the start of its executable's name.
    pub command: Option<String>,
    /// The program's entry point.
    pub entry_point: Option<u64>,
    /// Where the dynamic loader starts, unless the program is static.
    pub loader: Option<u64>,
    /// An address on the first thread's stack.
    pub main_stack: Option<u64>,
    /// What the kernel held for the process. Only a snapshot knows.
    pub kernel_values: Vec<KernelValues>,
    /// All the memory that held data and was not copied. Only a snapshot knows.
    pub unread_memory: Option<Vec<Range<u64>>>,
    /// Whether some notes are missing or cannot be read. They may have been a thread's.
    pub is_incomplete: bool,
}

impl Notes {
    /// Adds what the notes of Linux and of a snapshot in one `PT_NOTE` segment say, and skips all others.
    /// A damaged note ends the reading, and sets `is_incomplete`. Too many threads are an error.
    pub(super) fn read(&mut self, bytes: &[u8], machine: Machine) -> Result<()> {
        // A core's notes have the layout of 32-bit ELF in both classes.
        let notes =
            NoteIterator::<FileHeader32<LittleEndian>>::new(LittleEndian, NOTE_ALIGNMENT, bytes)
                .expect("four is a valid alignment");
        for note in notes {
            let Ok(note) = note else {
                self.is_incomplete = true;
                break;
            };
            if matches!(note.name(), elf::ELF_NOTE_CORE | elf::ELF_NOTE_LINUX) {
                self.add(note.n_type(LittleEndian), note.desc(), machine)?;
            } else if note.name() == SNAPSHOT_OWNER {
                self.add_of_snapshot(note.n_type(LittleEndian), note.desc());
            }
        }
        Ok(())
    }

    /// Records one of the notes that only a saved snapshot has. An unreadable one sets `is_incomplete`.
    fn add_of_snapshot(&mut self, kind: NoteType, contents: &[u8]) {
        let mut contents = Cursor::new(contents);
        match kind {
            NT_KERNEL_VALUES => match KernelValues::read_le(&mut contents) {
                Ok(values) => self.kernel_values.push(values),
                Err(_) => self.is_incomplete = true,
            },
            NT_UNREAD_MEMORY => {
                let unread = self.unread_memory.get_or_insert_default();
                while let Ok([start, end]) = <[u64; 2]>::read_le(&mut contents) {
                    unread.push(start..end);
                }
            }
            _ => {}
        }
    }

    /// Records what one note says of a thread, its registers, the command, the auxiliary vector or the
    /// mapped files, and skips other kinds. An unreadable thread sets `is_incomplete`, and too many are
    /// an error.
    fn add(&mut self, kind: NoteType, contents: &[u8], machine: Machine) -> Result<()> {
        let width = machine.word().width;
        match kind {
            NT_PRSTATUS if self.threads.len() == MAX_THREADS => {
                let cause = "it has more threads than the limit of 131,072";
                return Err(Error::new(ErrorKind::Limit, cause));
            }
            NT_PRSTATUS => match parse_thread(contents, machine) {
                Some(thread) => {
                    if self.threads.is_empty() {
                        self.signal = Signal::of_status(thread.id, contents);
                    }
                    self.threads.push(thread);
                }
                None => self.is_incomplete = true,
            },
            elf::NT_SIGINFO => {
                // gdb writes one after each thread.
                if let (Some(signal), 1) = (&mut self.signal, self.threads.len()) {
                    signal.read_address(contents, machine);
                }
            }
            NT_PRPSINFO => self.command = parse_command(contents, width),
            NT_AUXV => self.read_auxiliary_vector(contents, width),
            NT_FILE => self.files = parse_files(contents, width).unwrap_or_default(),
            set if OTHER_REGISTER_SETS.contains(&set) => {
                if let Some(thread) = self.threads.last_mut() {
                    thread.add_register_set(machine, set, contents);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the loader's base, the entry point and an address on the main stack from the auxiliary
    /// vector, which is a note or `/proc/PID/auxv`.
    pub(crate) fn read_auxiliary_vector(&mut self, bytes: &[u8], width: Width) {
        let mut bytes = Cursor::new(bytes);
        while let Ok(entry) = AuxiliaryEntry::read_le_args(&mut bytes, (width,)) {
            match entry.key {
                AT_BASE if entry.value != 0 => self.loader = Some(entry.value),
                AT_SYSINFO_EHDR => self.vdso = Some(entry.value),
                AT_ENTRY => self.entry_point = Some(entry.value),
                // The kernel puts the process's random bytes on its first stack.
                AT_RANDOM => self.main_stack = Some(entry.value),
                _ => {}
            }
        }
    }
}

/// Reads an `NT_PRSTATUS` note: a thread's id and its general registers.
fn parse_thread(bytes: &[u8], machine: Machine) -> Option<Thread> {
    let mut cursor = Cursor::new(bytes);
    let status = ThreadStatus::read_le_args(&mut cursor, (machine.word().width,)).ok()?;
    let registers = bytes.get(cursor.position() as usize..)?;
    Thread::new(status.thread, machine, registers)
}

/// Reads the process's name from an `NT_PRPSINFO` note.
fn parse_command(bytes: &[u8], width: Width) -> Option<String> {
    let info = ProcessInfo::read_le_args(&mut Cursor::new(bytes), (width,)).ok()?;
    let name = info.name.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// Reads the mappings in an `NT_FILE` note, with offsets in bytes and paths without ` (deleted)`. `None` if
/// any part of it is damaged, or it lists more than `MAX_MAPPINGS`.
fn parse_files(bytes: &[u8], width: Width) -> Option<Vec<Mapping>> {
    const WORDS_PER_ENTRY: usize = 3;
    let mut cursor = Cursor::new(bytes);
    let table = FileTable::read_le_args(&mut cursor, (width,)).ok()?;
    if table.count > MAX_MAPPINGS as u64 {
        return None;
    }
    let count = table.count as usize;
    let paths_at = cursor.position() as usize + count * WORDS_PER_ENTRY * width.bytes();
    let mut mappings = Vec::new();
    for path in bytes.get(paths_at..)?.split(|&byte| byte == 0).take(count) {
        let entry = FileEntry::read_le_args(&mut cursor, (width,)).ok()?;
        let path = String::from_utf8_lossy(path);
        mappings.push(Mapping {
            range: RuntimeAddress(entry.start)..RuntimeAddress(entry.end.max(entry.start)),
            offset: entry.offset.checked_mul(table.unit)?,
            is_deleted: path.ends_with(DELETED_SUFFIX),
            path: without_deleted_suffix(&path).to_owned(),
            ..Mapping::default()
        });
    }
    Some(mappings)
}

/// An auxiliary vector that says only where the executable is, for a process that has none.
#[cfg(windows)]
pub(crate) fn auxiliary_vector_with_entry(entry_point: u64, machine: Machine) -> Vec<u8> {
    let size = machine.word().width.bytes();
    let bytes = |word: u64| word.to_le_bytes().into_iter().take(size);
    Vec::from_iter([AT_ENTRY, entry_point, 0, 0].into_iter().flat_map(bytes))
}
