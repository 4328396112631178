//! What is known of a process, whether it came from a core or from the kernel.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::files::MappedFiles;
use super::memory::Memory;
use crate::Warning;
use crate::files::Input;
use crate::format::elf_core::{CoreWriter, Notes, Thread};
use crate::format::maps::Mapping;

/// How much of one segment of a binary is searched for an allocator's variables.
const MAX_DATA_SEGMENT: u64 = 1 << 30;
/// How much of each writable segment is searched where the core does not list its files.
const MAX_UNLISTED_DATA_SEGMENT: u64 = 16 << 20;

/// The memory, threads and mappings of a process at one instant.
#[derive(Debug)]
pub struct Process {
    name: String,
    pub(crate) memory: Memory,
    pub(crate) threads: Vec<Thread>,
    pub(crate) files: MappedFiles,
    /// The kernel's name for the process.
    pub(crate) command: Option<String>,
    /// The program's entry point, which is an address in the executable.
    pub(crate) entry_point: Option<u64>,
    /// Where the dynamic loader starts.
    pub(super) loader: Option<u64>,
    /// An address on the first thread's stack.
    pub(super) main_stack: Option<u64>,
    /// Whether the process may have had threads besides `threads`.
    pub(crate) may_lack_threads: bool,
    /// Whether the core ends before the last of its memory.
    pub(crate) is_cut_short: bool,
    /// Whether pages that were never touched may be among the written ones, as zeros.
    pub(crate) may_store_untouched_pages: bool,
    /// The binaries of a running process that their paths do not lead to, by those paths.
    pub(super) unreachable_binaries: HashMap<String, Input>,
    pub(super) pause: Option<Duration>,
    /// The notes that a core of a running process would have.
    pub(super) core_writer: Option<CoreWriter>,
    pub(crate) warnings: Vec<Warning>,
}

impl Process {
    pub(super) fn new(name: String, memory: Memory, notes: Notes) -> Self {
        Self {
            name,
            files: MappedFiles::new(notes.files, &memory),
            memory,
            may_lack_threads: notes.is_incomplete || notes.threads.is_empty(),
            threads: notes.threads,
            command: notes.command,
            entry_point: notes.entry_point,
            loader: notes.loader,
            main_stack: notes.main_stack,
            is_cut_short: false,
            may_store_untouched_pages: false,
            unreachable_binaries: HashMap::new(),
            pause: None,
            core_writer: None,
            warnings: Vec::new(),
        }
    }

    /// The path of the core, or `process N`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The processor that the process ran on: `x86-64`, `i386` or `AArch64`.
    pub fn machine(&self) -> &'static str {
        self.memory.machine.name()
    }

    /// The number of threads.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// How long a running process was stopped. A core has no pause.
    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// A mapping of the executable, if the files are listed.
    pub(crate) fn executable(&self) -> Option<&Mapping> {
        self.files.mapping_at(self.entry_point?)
    }

    /// The ranges in which binaries have their initialized variables. Where the files are not
    /// listed, that may be any writable memory.
    pub(crate) fn data_segments(&self) -> impl Iterator<Item = Range<u64>> {
        let is_listed = !self.files.is_empty();
        let limit = if is_listed {
            MAX_DATA_SEGMENT
        } else {
            MAX_UNLISTED_DATA_SEGMENT
        };
        self.memory
            .segments
            .iter()
            .filter(|segment| segment.writable)
            .filter(move |segment| !is_listed || self.files.is_in_binary(segment.start))
            .map(move |segment| segment.start..segment.end.min(segment.start + limit))
    }
}
