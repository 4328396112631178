//! A snapshot of a running process.
//!
//! Its written pages go to a sparse temporary file, which is then scanned as a core is. The process
//! is stopped only for that copy: the file's pages are set aside while it still runs.

mod binaries;
mod kernel_values;
mod page_table;
mod pages;
pub(crate) mod procfs;
mod spool;
mod stop;
pub(crate) mod tracee;

use std::time::{Duration, Instant};

use pages::PagePlan;
use procfs::ProcFolder;
use spool::Spool;
use stop::StoppedThreads;

use super::files::MappedFiles;
use super::ranges::Ranges;
use super::snapshot::Snapshot;
use crate::format::elf_core::{self, CoreWriter, KernelValues, Machine, Notes, Thread};
use crate::format::maps::Mapping;
use crate::{Error, Result};

/// The size of a 64-bit ELF header, which is more than that of a 32-bit one.
const ELF_HEADER_SIZE: u64 = 64;

/// Copies the written pages and the registers of process `pid`, which is stopped only meanwhile.
/// Also opens the binaries that their paths do not lead to, and prepares the notes for saving a
/// core. It is an error if `pid` is this process.
pub(super) fn take_snapshot(pid: u32) -> Result<Snapshot> {
    if pid == std::process::id() {
        return Err(Error::usage(
            "a process cannot stop itself; scan it from another",
        ));
    }
    let folder = ProcFolder::find(pid)?;
    let machine = elf_core::machine_of(&folder.read_start("exe", ELF_HEADER_SIZE)?)?;
    let mut notes = Notes::default();
    let auxiliary_vector = folder.read("auxv")?;
    notes.read_auxiliary_vector(&auxiliary_vector, machine.word().width);
    let mut writer = CoreWriter::new(machine);
    let (command, arguments) = (folder.read("comm")?, folder.read("cmdline")?);
    writer.add_process(pid, command.trim_ascii_end(), &arguments, &auxiliary_vector);

    let mut spool = Spool::new()?;
    spool.reserve(&PagePlan::new(&folder)?)?;
    // When a tracer's thread ends, the kernel lets go even of threads that never came to a stop.
    let copy = std::thread::scope(|scope| {
        let tracer = scope.spawn(|| stop_and_copy(&folder, machine, &mut spool, &mut writer));
        tracer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;

    notes.is_incomplete = copy.threads.iter().any(Option::is_none);
    notes.threads = copy.threads.into_iter().flatten().collect();
    let mappings = copy.plan.mappings.iter().map(|pages| pages.mapping.clone());
    let file_mappings = Vec::from_iter(mappings.filter(Mapping::is_file));
    writer.add_files(&file_mappings);
    for values in &copy.kernel_values {
        writer.add_kernel_values(values);
    }
    writer.add_unread_memory(copy.unreadable.iter());
    notes.kernel_values = copy.kernel_values;
    notes.unread_memory = Some(copy.unreadable.iter().collect());
    let memory = spool.into_memory(machine, &copy.plan, &copy.unreadable)?;
    let files = MappedFiles::new(file_mappings, &memory);
    let thread_names = notes.threads.iter().filter_map(|thread| {
        let name = ProcFolder::of_thread(pid, thread.id).read("comm").ok()?;
        Some((
            thread.id,
            String::from_utf8_lossy(name.trim_ascii_end()).into_owned(),
        ))
    });
    Ok(Snapshot {
        thread_names: thread_names.collect(),
        unreachable_binaries: binaries::open_unreachable(&folder, &files, notes.entry_point),
        memory,
        files,
        notes,
        pause: copy.pause,
        core_writer: writer,
    })
}

/// What was learnt while the process was stopped.
struct StoppedState {
    /// There is `None` for each thread whose registers could not be read.
    threads: Vec<Option<Thread>>,
    kernel_values: Vec<KernelValues>,
    plan: PagePlan,
    /// The memory that holds data and could not be read.
    unreadable: Ranges,
    pause: Duration,
}

/// Stops the process, copies its pages to `spool` and its registers to `writer`, and lets it go on.
/// Returns its threads, what the kernel holds for it, the pages that were chosen, what could not be
/// read, and the length of the pause.
fn stop_and_copy(
    folder: &ProcFolder,
    machine: Machine,
    spool: &mut Spool,
    writer: &mut CoreWriter,
) -> Result<StoppedState> {
    let start = Instant::now();
    let stopped = StoppedThreads::stop_all(folder)?;
    let threads = stopped.registers(machine, writer);
    let mut kernel_values = kernel_values::read_all(folder)?;
    kernel_values.extend(stopped.queued_signals());
    let plan = PagePlan::new(folder)?;
    let failed = spool.fill(folder, &plan)?;
    drop(stopped);
    let pause = start.elapsed();
    Ok(StoppedState {
        unreadable: failed
            .into_iter()
            .chain(plan.unknown_shared_memory.clone())
            .collect(),
        threads,
        kernel_values,
        plan,
        pause,
    })
}
