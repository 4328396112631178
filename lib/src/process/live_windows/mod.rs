//! A snapshot of a running Windows process, of 64 or 32 bits.
//!
//! Its threads are suspended while its data go to a temporary file, which is then scanned as a core is.

#![expect(unsafe_code)]
// The recorder shares what is here.
#![cfg_attr(not(feature = "record"), allow(dead_code, unused_imports))]

mod context;
mod copy;
mod handle;
mod heap_lister;
mod listing;
pub(crate) mod modules;
mod threads;
mod wine;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Instant;

use context::Context;
pub(crate) use context::Suspended;
pub(crate) use handle::{ProcessHandle, owned};
use heap_lister::HeapLister;
pub(crate) use listing::Listing;
use object::elf::{NT_FPREGSET, NT_PRXFPREG};
use object::pe::{
    IMAGE_DIRECTORY_ENTRY_RESOURCE, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64,
};
use object::read::pe::ImageNtHeaders;
use threads::HeldThreads;
use windows_sys::Win32::System::Threading::{
    PROCESS_CREATE_THREAD, PROCESS_QUERY_INFORMATION, PROCESS_VM_OPERATION, PROCESS_VM_READ,
    PROCESS_VM_WRITE,
};

use super::files::MappedFiles;
use super::snapshot::Snapshot;
use super::{Memory, Ranges};
use crate::format::elf_core::{CoreWriter, Machine, Notes, Thread, auxiliary_vector_with_entry};
use crate::format::maps::Mapping;
use crate::text::file_name;
use crate::{Error, ErrorKind, Result};

/// Copies the data and the registers of process `pid`, which is suspended only meanwhile. If it has the
/// heap hook, the copy holds a list of its heaps' entries. It is an error if `pid` is this process.
pub(super) fn take_snapshot(pid: u32) -> Result<Snapshot> {
    if pid == std::process::id() {
        return Err(Error::usage(
            "a process cannot stop itself; scan it from another",
        ));
    }
    let process = open(pid)?;
    let machine = process.machine();
    let start = Instant::now();
    let lister = HeapLister::lock(&process, &modules::modules_of(&process))?;
    let mut held = HeldThreads::of(pid, machine, lister.as_ref().map(HeapLister::thread))?;
    let mut contexts = std::mem::take(&mut held.contexts);
    if let Some(lister) = &lister {
        lister.list()?;
        contexts.extend(lister.ending_thread().map(|(id, it)| (id, Some(it))));
    }
    let modules = modules::modules_of(&process);
    let of_hook = Vec::from_iter(lister.iter().flat_map(HeapLister::own_memory));
    let (mut memory, unreadable) = copy::copy_memory(&process, &modules, &of_hook)?;
    drop((held, lister));
    let pause = start.elapsed();

    let executable = modules.first().ok_or_else(no_such_process)?;
    let auxiliary_vector = auxiliary_vector_with_entry(executable.range.start.0, machine);
    let name = file_name(&executable.path).as_bytes();
    let mut writer = CoreWriter::new(machine);
    writer.add_process(pid, name, name, &auxiliary_vector);
    let mut notes = notes_of_threads(contexts, machine, &mut writer);
    notes.read_auxiliary_vector(&auxiliary_vector, machine.word().width);
    let no_roots = [
        resources_and_imports(&memory, &modules),
        wine::own_memory(&memory, &notes.threads),
    ];
    for ranges in no_roots {
        memory.written = memory.written.without(&ranges);
    }
    writer.add_files(&modules);
    writer.add_unread_memory(unreadable.iter());
    notes.unread_memory = Some(unreadable.iter().collect());
    Ok(Snapshot {
        files: MappedFiles::new(modules, &memory),
        memory,
        notes,
        unreachable_binaries: HashMap::new(),
        thread_names: HashMap::new(),
        pause,
        core_writer: writer,
    })
}

/// The resources and the imports of `modules`. Some linkers make them writable, and their bytes can look
/// like pointers.
fn resources_and_imports(memory: &Memory, modules: &[Mapping]) -> Ranges {
    /// The distance of each from the module's base, and its size.
    fn places<Headers: ImageNtHeaders>(page: &[u8]) -> Option<Vec<(u32, u32)>> {
        let mut offset = ImageDosHeader::parse(page).ok()?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(page, &mut offset).ok()?;
        let resources = directories.get(IMAGE_DIRECTORY_ENTRY_RESOURCE);
        // The directory of imports may have been moved, to make room for the hook.
        let sections = headers.sections(page, offset).unwrap_or_default();
        let imports = sections.iter().filter(|it| it.raw_name() == b".idata");
        let imports = imports.map(|it| it.pe_address_range());
        Some(
            imports
                .chain(resources.map(|it| it.address_range()))
                .collect(),
        )
    }
    let ranges = modules.iter().flat_map(|module| {
        let (base, page) = (
            module.range.start.0,
            memory.bytes_from(module.range.start.0),
        );
        let found = places::<ImageNtHeaders64>(page).or_else(|| places::<ImageNtHeaders32>(page));
        found.into_iter().flatten().map(move |(distance, size)| {
            let start = base + u64::from(distance);
            start..start + u64::from(size)
        })
    });
    ranges.collect()
}

fn open(pid: u32) -> Result<ProcessHandle> {
    let rights = PROCESS_CREATE_THREAD
        | PROCESS_QUERY_INFORMATION
        | PROCESS_VM_OPERATION
        | PROCESS_VM_READ
        | PROCESS_VM_WRITE;
    ProcessHandle::open(pid, rights).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Error::io("open it", error),
        _ => no_such_process(),
    })
}

fn no_such_process() -> Error {
    Error::new(
        ErrorKind::NotFound,
        "there is no such process, or it has ended",
    )
}

/// The notes of the threads that have these `contexts`. They are added to `writer` too.
fn notes_of_threads(
    contexts: BTreeMap<u32, Option<Context>>,
    machine: Machine,
    writer: &mut CoreWriter,
) -> Notes {
    let vector_set = match machine {
        Machine::I386 => NT_PRXFPREG,
        _ => NT_FPREGSET,
    };
    let mut notes = Notes::default();
    for (id, context) in contexts {
        let thread = context.and_then(|context| {
            let mut thread = Thread::new(id, machine, &context.general)?;
            thread.add_register_set(machine, vector_set, &context.vector);
            writer.add_thread(id, &context.general);
            writer.add_register_set(vector_set, &context.vector);
            Some(thread)
        });
        notes.is_incomplete |= thread.is_none();
        notes.threads.extend(thread);
    }
    notes
}
