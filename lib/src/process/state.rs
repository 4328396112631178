//! What is known of a process, whether it came from a core or from the kernel.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::blank::discard_blank_stacks;
use super::environment_block::EnvironmentBlock;
use super::files::MappedFiles;
use super::memory::Memory;
use super::ranges::Ranges;
use super::snapshot::save_as_core;
use super::{core_file, live};
use crate::diagnostic::LeakWarning;
use crate::files::{Input, Output};
use crate::format::elf_core::{Core, CoreWriter, KernelValues, Notes, Signal, Thread};
use crate::format::maps::Mapping;
use crate::text::file_name;
use crate::{Error, Result, Warning};

/// How far a binary's zeroed variables are taken to reach if its header is not in the core.
const GUESSED_BSS_SIZE: u64 = 16 << 20;

/// The memory, threads and mappings of a process at one instant.
#[derive(Debug)]
pub struct Process {
    name: String,
    pub(crate) memory: Memory,
    pub(crate) threads: Vec<Thread>,
    /// On Windows, the blocks in which the threads have the bounds of their stacks.
    pub(super) environment_blocks: Vec<EnvironmentBlock>,
    /// The names of the threads by their ids. Only a snapshot knows them.
    pub(crate) thread_names: HashMap<u32, String>,
    /// The signal at which the core was written.
    pub(crate) signal: Option<Signal>,
    /// Where the vDSO starts.
    pub(crate) vdso: Option<u64>,
    pub(crate) files: MappedFiles,
    /// The kernel's name for the process.
    pub(crate) command: Option<String>,
    /// The program's entry point, which is an address in the executable.
    pub(crate) entry_point: Option<u64>,
    /// An address on the first thread's stack.
    pub(crate) main_stack: Option<u64>,
    /// An address in the dynamic loader, unless the program is static.
    pub(crate) loader: Option<u64>,
    /// What the kernel held for the process. Only a snapshot knows, and a core that was saved from one.
    pub(crate) kernel_values: Vec<KernelValues>,
    /// Of a snapshot, all the memory that held data and was not copied. Other cores do not say
    /// whether what they lack was ever written.
    pub(crate) unread_memory: Option<Ranges>,
    /// Whether the core is `gcore`'s, which has no segment for a mapping that it leaves out.
    pub(crate) is_from_gdb: bool,
    /// Whether the process may have had threads besides `threads`.
    pub(crate) may_lack_threads: bool,
    /// Whether the core ends before the last of its memory.
    pub(crate) is_cut_short: bool,
    /// Whether pages that were never touched may be among the written ones, as zeros.
    pub(crate) may_store_untouched_pages: bool,
    /// The binaries of a running process that their paths do not lead to, by those paths.
    pub(super) unreachable_binaries: HashMap<String, Input>,
    /// Whether it is one of the processes of a command, all of which are scanned.
    pub(crate) is_of_command: bool,
    pause: Option<Duration>,
    /// The notes that a core of a running process would have.
    core_writer: Option<CoreWriter>,
    pub(crate) warnings: Vec<Warning>,
}

impl Process {
    /// Opens an ELF core file, plain or compressed, or standard input for `-`.
    ///
    /// A core that is cut short gives what it holds. The heap's
    /// [`warnings`](crate::heap::Heap::warnings) then say what is missing.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_input(core_file::open(path.as_ref())?)
    }

    /// Reads an ELF core file that is already open. It notes warnings if the core is cut short or
    /// lacks threads, and treats the stacks that its writer left blank as missing.
    pub fn from_input(input: Input) -> Result<Self> {
        let core = Core::parse(input.bytes()).map_err(|error| error.in_file(input.path()))?;
        Ok(Self::of_core(core, input))
    }

    /// The process of `core`, which was read from `input`.
    pub(crate) fn of_core(mut core: Core, input: Input) -> Self {
        let (length, whole_length) = (input.bytes().len() as u64, core.length());
        let name = input.path().display().to_string();
        let memory = core_file::read_memory(input, core.machine, core.segments);
        let files = MappedFiles::new(std::mem::take(&mut core.notes.files), &memory);
        let mut process = Self::new(name, memory, files, core.notes);
        process.may_store_untouched_pages = !core_file::has_holes_for_pages(&process.memory);
        process.is_from_gdb = core.is_from_gdb;
        process.is_cut_short = length < whole_length;
        let warnings = &mut process.warnings;
        if process.is_cut_short {
            warnings.push(Warning::new(LeakWarning::TruncatedCore {
                length,
                whole_length,
            }));
        }
        if process.may_lack_threads {
            warnings.push(Warning::new(LeakWarning::MissingThreads));
        }
        warnings.extend(discard_blank_stacks(
            &mut process.memory,
            &process.files,
            &process.threads,
            process.loader.or(process.entry_point),
        ));
        process
    }

    /// Stops a running process, copies the pages that it has written to a private temporary file,
    /// and lets it go on. Only Linux and Windows can do this.
    ///
    /// The process goes on whatever happens to this one, but a system call such as `epoll_wait`
    /// may return `EINTR` to it. While it is stopped, this one ignores Ctrl-Z (`SIGTSTP`).
    pub fn attach(pid: u32) -> Result<Self> {
        let name = format!("process {pid}");
        let snapshot = live::take_snapshot(pid).map_err(|error| error.in_file(&name))?;
        Ok(Self {
            unreachable_binaries: snapshot.unreachable_binaries,
            thread_names: snapshot.thread_names,
            pause: Some(snapshot.pause),
            core_writer: Some(snapshot.core_writer),
            ..Self::new(name, snapshot.memory, snapshot.files, snapshot.notes)
        })
    }

    /// Writes a snapshot from [`attach`](Self::attach) as a sparse ELF core file, which a debugger
    /// and [`open`](Self::open) can read. Only its owner may read the file, since it has all of the
    /// process's secrets.
    pub fn save(&self, output: Output) -> Result<()> {
        let Some(writer) = &self.core_writer else {
            let cause = "only a running process can be saved; this is a core file already";
            return Err(Error::usage(cause).in_file(self.name()));
        };
        save_as_core(&self.memory, &self.files, writer, output)
    }

    /// A process with what cores and snapshots have in common.
    fn new(name: String, memory: Memory, files: MappedFiles, mut notes: Notes) -> Self {
        let mut environment_blocks = Vec::new();
        if files.are_of_windows() {
            environment_blocks = EnvironmentBlock::all(&memory);
            environment_blocks.retain(|block| block.is_of_any(&notes.threads));
            for thread in &mut notes.threads {
                let mut blocks = environment_blocks.iter();
                let own = blocks.find(|block| block.thread == thread.id && block.is_programs);
                thread.thread_pointer = own.map(|block| block.address);
            }
        }
        Self {
            environment_blocks,
            name,
            files,
            memory,
            may_lack_threads: notes.is_incomplete || notes.threads.is_empty(),
            threads: notes.threads,
            thread_names: HashMap::new(),
            signal: notes.signal,
            vdso: notes.vdso,
            command: notes.command,
            entry_point: notes.entry_point,
            main_stack: notes.main_stack,
            loader: notes.loader,
            kernel_values: notes.kernel_values,
            unread_memory: notes.unread_memory.map(Ranges::from_iter),
            is_from_gdb: false,
            is_cut_short: false,
            may_store_untouched_pages: false,
            unreachable_binaries: HashMap::new(),
            is_of_command: false,
            pause: None,
            core_writer: None,
            warnings: Vec::new(),
        }
    }

    /// Makes this snapshot one of a command's processes, which was running `program`.
    #[cfg(all(feature = "record", any(target_os = "linux", windows)))]
    pub(crate) fn mark_as_of_command(&mut self, program: &str) {
        self.name = format!("{program} ({})", self.name);
        self.is_of_command = true;
        self.pause = None;
    }

    /// The path of the core, or `process N`.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The processor that the process ran on: `x86-64`, `i386` or `AArch64`.
    pub(crate) fn machine(&self) -> &'static str {
        self.memory.machine.name()
    }

    /// The number of threads.
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// How long a running process was stopped. A core has no pause.
    pub(crate) fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// A mapping of the executable, if the files are listed.
    pub(crate) fn executable(&self) -> Option<&Mapping> {
        self.files.mapping_at(self.entry_point?)
    }

    /// The file name of the executable, if the files are listed.
    pub(crate) fn program(&self) -> Option<&str> {
        self.executable().map(|mapping| file_name(&mapping.path))
    }

    /// The writable memory that has no file behind it.
    pub(crate) fn anonymous_writable_memory(&self) -> Ranges {
        let memory = &self.memory;
        memory.segments_where(|segment| segment.writable && self.files.is_anonymous(segment.start))
    }

    /// The ranges in which binaries have their initialized variables.
    pub(crate) fn data_segments(&self) -> impl Iterator<Item = Range<u64>> {
        self.files.data_segments(&self.memory)
    }

    /// The variables of every binary, with the zeroed ones that go on past its file. If its header is
    /// not in the core, those are taken to reach 16 MiB.
    pub(crate) fn variable_memory(&self) -> Ranges {
        let with_zeroed = |data: Range<u64>| {
            let Some(mapping) = self.files.mapping_at(data.start) else {
                return data;
            };
            let end = self.files.end_of_binary(mapping);
            data.start..end.unwrap_or(data.end + GUESSED_BSS_SIZE).max(data.end)
        };
        self.data_segments().map(with_zeroed).collect()
    }
}
