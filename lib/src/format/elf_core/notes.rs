//! The notes of a core: threads, mapped files and the auxiliary vector.

use std::io::Cursor;

use binrw::BinRead;

use super::records::{Auxiliary, FileEntry, FileTable, NoteHeader, Status};
use super::{Machine, Thread};
use crate::address::{RuntimeAddress, Width};
use crate::format::maps::{MAX_MAPPINGS, Mapping};
use crate::{Error, ErrorKind, Result};

const MAX_THREADS: usize = 1 << 17;

/// The `NT_` numbers. `ptrace` names register sets by the same ones.
pub(crate) mod kind {
    pub(crate) const STATUS: u32 = 1;
    pub(super) const AUXILIARY: u32 = 6;
    pub(super) const FILES: u32 = 0x4649_4c45;
    pub(crate) const I386_TLS: u32 = 0x200;
    pub(crate) const ARM_TLS: u32 = 0x401;
    const FLOATING_POINT: u32 = 2;
    const I386_SSE: u32 = 0x46e6_2b7f;
    const X86_XSTATE: u32 = 0x202;
    const ARM_SVE: u32 = 0x405;

    /// What a thread may have besides its general registers.
    pub(crate) const REGISTER_SETS: [u32; 6] = [
        FLOATING_POINT,
        I386_SSE,
        X86_XSTATE,
        ARM_SVE,
        I386_TLS,
        ARM_TLS,
    ];
}

#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub threads: Vec<Thread>,
    /// The mappings that have a file behind them, without their permissions.
    pub files: Vec<Mapping>,
    /// The program's entry point.
    pub entry: Option<u64>,
    /// An address on the first thread's stack.
    pub first_stack: Option<u64>,
    /// Whether some notes are missing or cannot be read, a thread's perhaps.
    pub cut_short: bool,
}

impl Notes {
    /// Takes in the contents of a `PT_NOTE` segment.
    pub(super) fn read(&mut self, mut bytes: &[u8], machine: Machine) -> Result<()> {
        let width = machine.word().width;
        while !bytes.is_empty() {
            let Some(note) = Note::split_off(&mut bytes) else {
                self.cut_short = true;
                break;
            };
            match note.kind {
                _ if !matches!(note.owner, b"CORE\0" | b"LINUX\0") => {}
                kind::STATUS if self.threads.len() == MAX_THREADS => {
                    let cause = "it has more threads than the limit of 131,072";
                    return Err(Error::new(ErrorKind::Limit, cause));
                }
                kind::STATUS => match thread(note.contents, machine) {
                    Some(thread) => self.threads.push(thread),
                    None => self.cut_short = true,
                },
                kind::AUXILIARY => self.read_auxiliary(note.contents, width),
                kind::FILES => self.files = files(note.contents, width).unwrap_or_default(),
                set if kind::REGISTER_SETS.contains(&set) => {
                    if let Some(thread) = self.threads.last_mut() {
                        thread.add(machine, set, note.contents);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes in the auxiliary vector, from a note or from `/proc/PID/auxv`.
    pub(crate) fn read_auxiliary(&mut self, bytes: &[u8], width: Width) {
        const AT_ENTRY: u64 = 9;
        const AT_RANDOM: u64 = 25;
        let mut bytes = Cursor::new(bytes);
        while let Ok(Auxiliary { key, value }) = Auxiliary::read_le_args(&mut bytes, (width,)) {
            match key {
                AT_ENTRY => self.entry = Some(value),
                AT_RANDOM => self.first_stack = Some(value),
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
    fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let header = NoteHeader::read_le(&mut Cursor::new(bytes.split_off(..12)?)).ok()?;
        let mut padded = |size: u32| {
            let field = bytes.split_off(..size as usize)?;
            *bytes = bytes.get(size.wrapping_neg() as usize % 4..).unwrap_or(&[]);
            Some(field)
        };
        Some(Self {
            owner: padded(header.name_size)?,
            kind: header.kind,
            contents: padded(header.size)?,
        })
    }
}

fn thread(bytes: &[u8], machine: Machine) -> Option<Thread> {
    let mut cursor = Cursor::new(bytes);
    let status = Status::read_le_args(&mut cursor, (machine.word().width,)).ok()?;
    let registers = bytes.get(cursor.position() as usize..)?;
    Thread::new(status.thread, machine, registers)
}

fn files(bytes: &[u8], width: Width) -> Option<Vec<Mapping>> {
    let mut cursor = Cursor::new(bytes);
    let table = FileTable::read_le_args(&mut cursor, (width,)).ok()?;
    let count = usize::try_from(table.count)
        .ok()
        .filter(|&count| count <= MAX_MAPPINGS)?;
    let paths = bytes.get((2 + 3 * count) * width.bytes()..)?;
    let paths = paths.split(|&byte| byte == 0).take(count);
    paths
        .map(|path| {
            let entry = FileEntry::read_le_args(&mut cursor, (width,)).ok()?;
            let path = String::from_utf8_lossy(path);
            Some(Mapping {
                range: RuntimeAddress(entry.start)..RuntimeAddress(entry.end.max(entry.start)),
                offset: entry.offset.checked_mul(table.unit)?,
                path: path.strip_suffix(" (deleted)").unwrap_or(&path).to_owned(),
                ..Mapping::default()
            })
        })
        .collect()
}
