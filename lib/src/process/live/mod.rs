//! A snapshot of a running process.
//!
//! Its written pages go to a sparse temporary file, which is then scanned as a core is. The process
//! is stopped only for that copy: the file's pages are set aside while it still runs.

mod copy;
mod stop;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Instant;

use copy::Spool;
use stop::Stopped;

use super::Process;
use crate::format::elf_core::{self, Core, Notes};
use crate::format::maps::{self, Mapping};
use crate::{Error, ErrorKind, Result, Warning};

pub(super) fn snapshot(pid: u32) -> Result<Process> {
    if pid == std::process::id() {
        return Err(Error::usage(
            "a process cannot stop itself; scan it from another",
        ));
    }
    let target = Target::find(pid)?;
    let mut header = Vec::new();
    (target.open("exe")?.take(64).read_to_end(&mut header))
        .map_err(|error| target.refusal(error))?;
    let machine = elf_core::machine_of(&header)?;
    let mut notes = Notes::default();
    notes.read_auxiliary(&target.read("auxv")?, machine.word().width);

    let mut spool = Spool::new()?;
    spool.reserve(&target, &target.mappings()?)?;
    let stop_and_copy = || {
        let start = Instant::now();
        let stopped = Stopped::all_threads(&target)?;
        let threads = stopped.registers(machine);
        let mappings = target.mappings()?;
        let copied = spool.fill(&target, &mappings)?;
        drop(stopped);
        Ok((threads, mappings, copied, start.elapsed()))
    };
    // When a tracer's thread ends, the kernel lets go even of threads that never came to a stop.
    let (threads, mappings, copied, pause) =
        std::thread::scope(|scope| scope.spawn(stop_and_copy).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;

    notes.cut_short = threads.iter().any(Option::is_none);
    notes.threads = threads.into_iter().flatten().collect();
    notes.files = mappings.into_iter().filter(Mapping::is_file).collect();
    let core = Core {
        machine,
        segments: copied.segments,
        notes,
    };
    let mut process = Process::new(format!("process {pid}"), spool.into_input()?, core);
    process.pause = Some(pause);
    if copied.unreadable > 0 {
        let bytes = crate::text::counted(copied.unreadable, "byte");
        let message = format!("{bytes} of its memory, a device's perhaps, could not be read");
        process
            .warnings
            .push(Warning::new("unreadable-memory", message));
    }
    Ok(process)
}

/// A process's folder under `/proc`.
struct Target {
    pid: u32,
    /// A thread that still has memory: the first may have ended before the others.
    thread: u32,
}

impl Target {
    fn find(pid: u32) -> Result<Self> {
        let threads = Self { pid, thread: pid }.threads()?;
        (threads.into_iter())
            .map(|thread| Self { pid, thread })
            .find(|target| !target.has_ended(target.thread))
            .ok_or_else(gone)
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/task/{}/{name}", self.pid, self.thread).into()
    }

    fn open(&self, name: &str) -> Result<File> {
        File::open(self.path(name)).map_err(|error| self.refusal(error))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.path(name)).map_err(|error| self.refusal(error))
    }

    fn mappings(&self) -> Result<Vec<Mapping>> {
        maps::parse(&String::from_utf8_lossy(&self.read("maps")?))
    }

    fn threads(&self) -> Result<Vec<u32>> {
        let entries = fs::read_dir(format!("/proc/{}/task", self.pid));
        let entries = entries.map_err(|error| self.refusal(error))?;
        Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect())
    }

    /// A field of a thread's `status`.
    fn status(&self, thread: u32, field: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/task/{thread}/status", self.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    fn has_ended(&self, thread: u32) -> bool {
        self.status(thread, "State")
            .is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    /// Why the kernel said no, and what to do about it.
    fn refusal(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(nix::libc::ESRCH)
        {
            return gone();
        }
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Error::io("read it", error);
        }
        let cause = match self
            .status(self.thread, "TracerPid")
            .filter(|tracer| tracer != "0")
        {
            Some(tracer) => format!(
                "process {tracer} is already tracing it; detach that debugger, \
                 or have it write a core file (`gcore` in gdb) and scan that"
            ),
            None => "no permission to trace it. Run as root (sudo), or as its owner after \
                     `sysctl kernel.yama.ptrace_scope=0`; a container needs --cap-add=SYS_PTRACE"
                .to_owned(),
        };
        Error::new(ErrorKind::Io, cause)
    }
}

fn gone() -> Error {
    Error::new(
        ErrorKind::NotFound,
        "there is no such process, or it has ended",
    )
}
