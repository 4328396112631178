//! The threads, modules and memory of a minidump, which the crate `minidump` reads.

use std::ops::Range;

use minidump::format::MINIDUMP_STREAM_TYPE;
use minidump::system_info::{Cpu, Os};
use minidump::{
    CodeView, MinidumpContext, MinidumpException, MinidumpModule, MinidumpModuleList,
    MinidumpRawContext, MinidumpSystemInfo, MinidumpThreadList, MinidumpThreadNames,
};

use super::elf_core::Machine;
use super::limit::check_limit;
use super::maps::{MAX_MAPPINGS, Mapping};
use crate::address::RuntimeAddress;
use crate::text::bytes_of_hex;
use crate::{Error, ErrorKind, Result};

const MAX_THREADS: usize = 1 << 17;

/// What a minidump says about its process.
pub(crate) struct Minidump {
    pub machine: Machine,
    pub threads: Vec<DumpedThread>,
    /// One mapping for each whole module, the executable first.
    pub modules: Vec<Mapping>,
    pub exception: Option<Exception>,
    /// The address of each piece of memory and where the file has it, in order of address.
    memory: Vec<(u64, Range<usize>)>,
}

pub(crate) struct DumpedThread {
    pub id: u32,
    pub name: Option<String>,
    /// The general registers in DWARF's order, and then the program counter. It is empty if the dump
    /// lacks them.
    pub registers: Vec<u64>,
}

pub(crate) struct Exception {
    pub thread: u32,
    /// Such as `EXCEPTION_ACCESS_VIOLATION_READ`.
    pub name: String,
    /// The address that could not be accessed, or else that of the instruction.
    pub address: RuntimeAddress,
}

impl Minidump {
    /// Reads a minidump of an x86 or x86-64 process. Memory that is cut off is left out.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let damaged = |part: &'static str| {
            move |error| Error::malformed(format!("the minidump's {part} cannot be read: {error}"))
        };
        let dump = minidump::Minidump::read(bytes).map_err(damaged("header"))?;
        let system: MinidumpSystemInfo =
            dump.get_stream().map_err(damaged("system information"))?;
        let machine = match system.cpu {
            Cpu::X86 => Machine::I386,
            Cpu::X86_64 => Machine::X86_64,
            other => {
                let cause = format!("it is for {other}; only minidumps of x86 and x86-64 are read");
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
        };
        let list: MinidumpThreadList<'_> = dump.get_stream().map_err(damaged("list of threads"))?;
        check_limit(list.threads.len(), MAX_THREADS, "threads")?;
        let raw = |kind: MINIDUMP_STREAM_TYPE| dump.get_raw_stream(kind.into()).unwrap_or_default();
        check_names(
            bytes,
            raw(MINIDUMP_STREAM_TYPE::ModuleListStream),
            MODULE_ENTRY,
        )?;
        check_names(
            bytes,
            raw(MINIDUMP_STREAM_TYPE::ThreadNamesStream),
            THREAD_NAME_ENTRY,
        )?;
        let modules: MinidumpModuleList = dump.get_stream().map_err(damaged("list of modules"))?;
        check_limit(modules.iter().count(), MAX_MAPPINGS, "modules")?;
        let names: MinidumpThreadNames = dump.get_stream().unwrap_or_default();
        let exception = match dump.get_stream::<MinidumpException<'_>>() {
            Err(minidump::Error::StreamNotFound) => None,
            stream => Some(stream.map_err(damaged("record of the crash"))?),
        };
        let exception = exception.filter(|it| it.raw.exception_record.exception_code != 0);

        let pieces = dump.get_memory().unwrap_or_default();
        let stacks = list
            .threads
            .iter()
            .filter_map(|it| it.stack_memory(&pieces));
        let memory = pieces.iter().chain(stacks).map(|piece| {
            let start = piece.bytes().as_ptr().addr() - bytes.as_ptr().addr();
            (piece.base_address(), start..start + piece.bytes().len())
        });
        let threads = list.threads.iter().map(|thread| {
            let id = thread.raw.thread_id;
            // The thread has gone on since its exception, and may be the one that wrote the dump.
            let own = exception.as_ref().filter(|it| it.thread_id == id);
            let at_fault = own.and_then(|it| it.context(&system, None));
            let context = at_fault.or_else(|| thread.context(&system, None));
            DumpedThread {
                id,
                name: names
                    .get_name(id)
                    .filter(|it| !it.is_empty())
                    .map(String::from),
                registers: context.map(|it| registers_of(&it)).unwrap_or_default(),
            }
        });
        Ok(Self {
            machine,
            threads: threads.collect(),
            modules: modules
                .iter()
                .filter_map(|it| mapping_of(it, system.os))
                .collect(),
            memory: outermost(memory.collect()),
            exception: exception.map(|it| Exception {
                thread: it.thread_id,
                name: it.get_crash_reason(system.os, system.cpu).to_string(),
                address: RuntimeAddress(it.get_crash_address(system.os, system.cpu)),
            }),
        })
    }

    /// The process's bytes from `address` on, as far as `file`, which is the dump, has them in one piece.
    pub(crate) fn bytes_from<'a>(&self, address: u64, file: &'a [u8]) -> &'a [u8] {
        let before = &self.memory[..self.memory.partition_point(|it| it.0 <= address)];
        let bytes = before.last().and_then(|(start, in_file)| {
            file.get(in_file.clone())?
                .get(usize::try_from(address - start).ok()?..)
        });
        bytes.unwrap_or_default()
    }
}

/// The size of an entry in a list, and where in it the position of its name is.
struct NamedEntry {
    size: usize,
    name_at: usize,
}

const MODULE_ENTRY: NamedEntry = NamedEntry {
    size: 108,
    name_at: 20,
};
const THREAD_NAME_ENTRY: NamedEntry = NamedEntry {
    size: 12,
    name_at: 4,
};

/// Refuses a `list` whose names add up to more than the whole `file`, as they can if many entries share one.
fn check_names(file: &[u8], list: &[u8], entry: NamedEntry) -> Result<()> {
    let number_at =
        |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    // The entries come last, after a count that may be padded.
    let lengths = (list.rchunks_exact(entry.size))
        .filter_map(|it| number_at(file, number_at(it, entry.name_at)? as usize));
    let total: u64 = lengths
        .map(u64::from)
        .filter(|&it| it < file.len() as u64)
        .sum();
    if total > file.len() as u64 {
        return Err(Error::malformed(
            "the minidump's names are longer than the file",
        ));
    }
    Ok(())
}

/// Sorts `pieces` by address, and drops those that lie inside another.
fn outermost(mut pieces: Vec<(u64, Range<usize>)>) -> Vec<(u64, Range<usize>)> {
    let end = |piece: &(u64, Range<usize>)| piece.0.saturating_add(piece.1.len() as u64);
    pieces.sort_by_key(|piece| (piece.0, piece.1.len()));
    pieces.dedup_by(|next, kept| end(next) <= end(kept));
    pieces
}

fn mapping_of(module: &MinidumpModule, os: Os) -> Option<Mapping> {
    let start = module.raw.base_of_image;
    let end = start.checked_add(module.raw.size_of_image.into())?;
    let range = RuntimeAddress(start)..RuntimeAddress(end);
    Some(Mapping {
        time_stamp: Some(module.raw.time_date_stamp)
            .filter(|&stamp| stamp != 0 && os == Os::Windows),
        build_id: match &module.codeview_info {
            Some(CodeView::Elf(info)) => Some(info.build_id.clone()),
            // The record of a PDB holds the UUID of a Mach-O file.
            Some(CodeView::Pdb70(info)) if os == Os::MacOs => {
                bytes_of_hex(&format!("{:#}", info.signature))
            }
            _ => None,
        },
        ..Mapping::new(range, "r-xp", 0, &module.name)
    })
}

fn registers_of(context: &MinidumpContext) -> Vec<u64> {
    match &context.raw {
        MinidumpRawContext::X86(it) => {
            let values = [
                it.eax, it.ecx, it.edx, it.ebx, it.esp, it.ebp, it.esi, it.edi, it.eip,
            ];
            values.map(u64::from).to_vec()
        }
        MinidumpRawContext::Amd64(it) => vec![
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
            it.r11, it.r12, it.r13, it.r14, it.r15, it.rip,
        ],
        _ => Vec::new(),
    }
}
