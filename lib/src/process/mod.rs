//! The memory, threads and mappings of a core file or a running process.

mod files;
#[cfg(target_os = "linux")]
mod live;
mod memory;
mod modules;
mod ranges;
mod stacks;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

pub(crate) use memory::{Memory, prefetch};
pub(crate) use modules::Modules;
pub(crate) use ranges::Ranges;
pub(crate) use stacks::Stack;

use crate::files::Input;
use crate::format::elf_core::{self, Core, Thread};
use crate::format::maps::Mapping;
use crate::text::grouped;
use crate::{Error, ErrorKind, Result, Warning};

/// The most that a compressed core may unpack to. Its zeros take no room.
const MAX_UNPACKED: u64 = 4 << 40;

/// A process at one instant.
#[derive(Debug)]
pub struct Process {
    name: String,
    pub(crate) memory: Memory,
    pub(crate) threads: Vec<Thread>,
    /// The mappings that have a file behind them, in the order of their addresses.
    pub(crate) files: Vec<Mapping>,
    /// The paths among those that are executables or libraries.
    binaries: HashSet<String>,
    /// The addresses of those whose headers are in memory.
    pub(crate) extents: Ranges,
    /// An address in the executable.
    pub(crate) entry: Option<u64>,
    first_stack: Option<u64>,
    /// Whether there may be threads besides `threads`.
    pub(crate) lacks_threads: bool,
    pause: Option<Duration>,
    pub(crate) warnings: Vec<Warning>,
}

impl Process {
    /// Opens an ELF core file, plain or compressed, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_input(Input::open_core(path.as_ref(), unpacked_limit)?)
    }

    /// Reads an ELF core file that is already open.
    pub fn from_input(input: Input) -> Result<Self> {
        let core = Core::parse(input.bytes()).map_err(|error| error.in_file(input.path()))?;
        let (length, whole) = (input.bytes().len() as u64, core.length());
        let mut process = Self::new(input.path().display().to_string(), input, core);
        if length < whole {
            let message = format!(
                "the core is cut short: it has {} of {} bytes; was the disk full, or `ulimit -c` low?",
                grouped(length),
                grouped(whole)
            );
            process
                .warnings
                .push(Warning::new("truncated-core", message));
        }
        if process.lacks_threads {
            let message = "the core's notes are missing or damaged, and with them the registers of its threads";
            process
                .warnings
                .push(Warning::new("missing-threads", message));
        }
        Ok(process)
    }

    /// Stops a running process, copies the pages that it has written to a private temporary file,
    /// and lets it go on. Only Linux can do this.
    ///
    /// The process goes on whatever happens to this one. While it is stopped, this one ignores
    /// Ctrl-Z (`SIGTSTP`).
    pub fn attach(pid: u32) -> Result<Self> {
        #[cfg(target_os = "linux")]
        let process = live::snapshot(pid);
        #[cfg(not(target_os = "linux"))]
        let process = Err(Error::new(
            ErrorKind::Unsupported,
            "a running process can be scanned only on Linux; a Linux core file can be scanned anywhere",
        ));
        process.map_err(|error: Error| error.in_file(format!("process {pid}")))
    }

    fn new(name: String, input: Input, core: Core) -> Self {
        let Core {
            machine,
            segments,
            notes,
        } = core;
        let memory = Memory::new(input, machine, segments);
        let files = files::describe(notes.files, &memory);
        let binaries = files.iter().filter(|file| files::is_binary(file, &memory));
        Self {
            name,
            binaries: binaries.map(|file| file.path.clone()).collect(),
            extents: files
                .iter()
                .filter_map(|file| files::extent(file, &memory))
                .collect(),
            files,
            memory,
            lacks_threads: notes.cut_short || notes.threads.is_empty(),
            threads: notes.threads,
            entry: notes.entry,
            first_stack: notes.first_stack,
            pause: None,
            warnings: Vec::new(),
        }
    }

    /// The path of the core, or `process N`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `x86-64`, `i386` or `AArch64`.
    pub fn machine(&self) -> &'static str {
        self.memory.machine.name()
    }

    /// The number of threads.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// How long a running process was stopped.
    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// Puts its name first, as a comparison has the warnings of two processes.
    pub(crate) fn about(&self, warning: Warning) -> Warning {
        warning.clone().about(&self.name)
    }

    /// Where libraries may have their variables: in any memory, if the files are not listed.
    pub(crate) fn data(&self) -> impl Iterator<Item = Range<u64>> {
        let most = if self.files.is_empty() {
            16 << 20
        } else {
            1 << 30
        };
        (self.memory.segments.iter())
            .filter(|segment| segment.writable)
            .filter(|segment| self.files.is_empty() || self.is_in_binary(segment.start))
            .map(move |segment| segment.start..segment.end.min(segment.start + most))
    }

    /// Whether `address` is in a private mapping of an executable or a library, and not of data.
    pub(crate) fn is_in_binary(&self, address: u64) -> bool {
        self.file_at(address)
            .is_some_and(|file| self.binaries.contains(&file.path))
    }

    /// The mapping of a file that holds `address`.
    pub(crate) fn file_at(&self, address: u64) -> Option<&Mapping> {
        let after = self
            .files
            .partition_point(|file| file.range.start.0 <= address);
        self.files[..after]
            .last()
            .filter(|file| address < file.range.end.0)
    }
}

/// A compressed core may be as long as its own headers say.
fn unpacked_limit(head: &[u8]) -> Result<u64> {
    // `gcore` puts its notes last, and a thread's take a few kilobytes.
    const NOTES: u64 = 1 << 30;
    match Core::parse(head) {
        Ok(core) => Ok((core.length() + NOTES).min(MAX_UNPACKED)),
        Err(error) if error.kind() == ErrorKind::Truncated && elf_core::is_core(head) => {
            Ok(MAX_UNPACKED)
        }
        Err(error) => Err(error),
    }
}
