//! A process's folder under `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use crate::format::maps::{self, Mapping};
use crate::{Error, ErrorKind, Result};

pub(crate) struct ProcFolder {
    pid: u32,
    /// A thread that still has memory. The first thread may have ended before the others.
    pub living_thread: u32,
}

impl ProcFolder {
    /// The folder of process `pid`, by way of one of its threads that has not ended.
    pub(crate) fn find(pid: u32) -> Result<Self> {
        let mut folder = Self::of_thread(pid, pid);
        let living = folder
            .threads()?
            .into_iter()
            .find(|&thread| !folder.has_ended(thread));
        folder.living_thread = living.ok_or_else(no_such_process)?;
        Ok(folder)
    }

    /// The folder of process `pid`, by way of its thread `living_thread`.
    pub(crate) fn of_thread(pid: u32, living_thread: u32) -> Self {
        Self { pid, living_thread }
    }

    /// The path of an entry such as `maps`, in the folder of the process's living thread.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/task/{}/{name}", self.pid, self.living_thread).into()
    }

    /// A link to the very file behind `mapping`, even if that is deleted. Only root may follow it.
    pub(crate) fn link_to_file_of(&self, mapping: &Mapping) -> PathBuf {
        let (start, end) = (mapping.range.start.0, mapping.range.end.0);
        format!("/proc/{}/map_files/{start:x}-{end:x}", self.living_thread).into()
    }

    /// The path of `mapping`'s file as the process sees it, which may be inside a container.
    pub(crate) fn path_under_root(&self, mapping: &Mapping) -> PathBuf {
        format!("/proc/{}/root{}", self.living_thread, mapping.path).into()
    }

    pub(crate) fn open(&self, name: &str) -> Result<File> {
        File::open(self.path(name)).map_err(|error| self.explain(error))
    }

    pub(crate) fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.read_start(name, u64::MAX)
    }

    /// Reads at most the first `length` bytes of an entry.
    pub(crate) fn read_start(&self, name: &str, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.open(name)?.take(length).read_to_end(&mut bytes);
        read.map_err(|error| self.explain(error))?;
        Ok(bytes)
    }

    pub(crate) fn mappings(&self) -> Result<Vec<Mapping>> {
        maps::parse(&String::from_utf8_lossy(&self.read("maps")?))
    }

    /// The list of the process's POSIX timers, which not every kernel has.
    pub(super) fn timers(&self) -> Option<String> {
        fs::read_to_string(format!("/proc/{}/timers", self.living_thread)).ok()
    }

    /// The ids of the process's threads.
    pub(crate) fn threads(&self) -> Result<Vec<u32>> {
        let entries = fs::read_dir(format!("/proc/{}/task", self.pid));
        let entries = entries.map_err(|error| self.explain(error))?;
        Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect())
    }

    /// Whether `thread` is a zombie, is dead, or has no status that can be read.
    pub(crate) fn has_ended(&self, thread: u32) -> bool {
        // The states are those of a zombie and of a dead thread.
        self.status_field(thread, "State")
            .is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    /// The value of one line in a thread's `status`, such as `State`.
    pub(crate) fn status_field(&self, thread: u32, field: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/task/{thread}/status", self.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    /// Turns a failure to access the process into an error that says why: it has ended, another
    /// debugger is tracing it, or permission is lacking, with what to do about those two.
    pub(crate) fn explain(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(nix::libc::ESRCH)
        {
            return no_such_process();
        }
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Error::io("read it", error);
        }
        let cause = match self.status_field(self.living_thread, "TracerPid") {
            Some(tracer) if tracer != "0" => format!(
                "process {tracer} is already tracing it; detach that debugger, \
                 or have it write a core file (`gcore` in gdb) and scan that"
            ),
            _ => "no permission to trace it. Run as root (sudo), or as its owner after \
                  `sysctl kernel.yama.ptrace_scope=0`; a container needs --cap-add=SYS_PTRACE"
                .to_owned(),
        };
        Error::new(ErrorKind::Io, cause).with_source(error)
    }
}

pub(crate) fn no_such_process() -> Error {
    Error::new(
        ErrorKind::NotFound,
        "there is no such process, or it has ended",
    )
}
