//! The notes of a core: threads, mapped files and the auxiliary vector.

use std::io::Cursor;

use binrw::BinRead;

use super::machine::Machine;
use super::note_type::{NT_AUXV, NT_FILE, NT_PRPSINFO, NT_PRSTATUS, OTHER_REGISTER_SETS};
use super::records::{
    AuxiliaryEntry, FileEntry, FileTable, NOTE_ALIGNMENT, NoteHeader, ProcessInfo, ThreadStatus,
};
use super::thread::Thread;
use crate::address::{RuntimeAddress, Width};
use crate::format::maps::{MAX_MAPPINGS, Mapping, without_deleted_suffix};
use crate::{Error, ErrorKind, Result};

const MAX_THREADS: usize = 1 << 17;
const NOTE_HEADER_SIZE: usize = 12;

// The keys of the auxiliary vector, from `elf.h`.
const AT_BASE: u64 = 7;
const AT_ENTRY: u64 = 9;
const AT_RANDOM: u64 = 25;

/// What a core says about its process, besides the memory.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub threads: Vec<Thread>,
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
    /// Whether some notes are missing or cannot be read. They may have been a thread's.
    pub is_incomplete: bool,
}

impl Notes {
    /// Adds the notes of one `PT_NOTE` segment.
    pub(super) fn read(&mut self, mut bytes: &[u8], machine: Machine) -> Result<()> {
        while !bytes.is_empty() {
            let Some(note) = Note::split_off(&mut bytes) else {
                self.is_incomplete = true;
                break;
            };
            if matches!(note.owner, b"CORE\0" | b"LINUX\0") {
                self.add(&note, machine)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, note: &Note<'_>, machine: Machine) -> Result<()> {
        let width = machine.word().width;
        match note.kind {
            NT_PRSTATUS if self.threads.len() == MAX_THREADS => {
                let cause = "it has more threads than the limit of 131,072";
                return Err(Error::new(ErrorKind::Limit, cause));
            }
            NT_PRSTATUS => match parse_thread(note.contents, machine) {
                Some(thread) => self.threads.push(thread),
                None => self.is_incomplete = true,
            },
            NT_PRPSINFO => self.command = parse_command(note.contents, width),
            NT_AUXV => self.read_auxiliary_vector(note.contents, width),
            NT_FILE => self.files = parse_files(note.contents, width).unwrap_or_default(),
            set if OTHER_REGISTER_SETS.contains(&set) => {
                if let Some(thread) = self.threads.last_mut() {
                    thread.add_register_set(machine, set, note.contents);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads the auxiliary vector, from a note or from `/proc/PID/auxv`.
    pub(crate) fn read_auxiliary_vector(&mut self, bytes: &[u8], width: Width) {
        let mut bytes = Cursor::new(bytes);
        while let Ok(entry) = AuxiliaryEntry::read_le_args(&mut bytes, (width,)) {
            match entry.key {
                AT_BASE if entry.value != 0 => self.loader = Some(entry.value),
                AT_ENTRY => self.entry_point = Some(entry.value),
                // The kernel puts the process's random bytes on its first stack.
                AT_RANDOM => self.main_stack = Some(entry.value),
                _ => {}
            }
        }
    }
}

struct Note<'a> {
    owner: &'a [u8],
    kind: u32,
    contents: &'a [u8],
}

impl<'a> Note<'a> {
    /// Takes one note off the start of `bytes`. Returns `None` if it is cut short.
    fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let header = bytes.split_off(..NOTE_HEADER_SIZE)?;
        let header = NoteHeader::read_le(&mut Cursor::new(header)).ok()?;
        Some(Self {
            owner: split_off_padded(bytes, header.name_size as usize)?,
            kind: header.kind,
            contents: split_off_padded(bytes, header.size as usize)?,
        })
    }
}

/// Takes `size` bytes off the start of `bytes`, and drops the padding after them.
fn split_off_padded<'a>(bytes: &mut &'a [u8], size: usize) -> Option<&'a [u8]> {
    let field = bytes.split_off(..size)?;
    let padding = size.next_multiple_of(NOTE_ALIGNMENT) - size;
    *bytes = bytes.get(padding..).unwrap_or(&[]);
    Some(field)
}

fn parse_thread(bytes: &[u8], machine: Machine) -> Option<Thread> {
    let mut cursor = Cursor::new(bytes);
    let status = ThreadStatus::read_le_args(&mut cursor, (machine.word().width,)).ok()?;
    let registers = bytes.get(cursor.position() as usize..)?;
    Thread::new(status.thread, machine, registers)
}

fn parse_command(bytes: &[u8], width: Width) -> Option<String> {
    let info = ProcessInfo::read_le_args(&mut Cursor::new(bytes), (width,)).ok()?;
    let name = info.name.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(name).into_owned())
}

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
            path: without_deleted_suffix(&path).to_owned(),
            ..Mapping::default()
        });
    }
    Some(mappings)
}
