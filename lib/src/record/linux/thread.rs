//! What can be learnt of one thread without stopping it.

use std::fs;

use super::proc_file::{ProcFile, Stat, parse_clock};
use super::system_call;
use crate::address::parse_hex;
use crate::files::Input;
use crate::format::elf_core::{self, Machine};
use crate::format::maps::{DELETED_SUFFIX, Mapping};
use crate::process::live::procfs::ProcFolder;
use crate::process::live::tracee::Tracee;
use crate::record::states::{Activity, Clock, Status, ThreadId};
use crate::unwind::Registers;

pub(in crate::record) struct Thread {
    pub(super) id: ThreadId,
    pub(super) folder: ProcFolder,
    schedstat: ProcFile,
    stat: ProcFile,
    pub(super) sched: ProcFile,
    /// Its processor, as of its last [`status`](Self::status).
    pub(super) processor: usize,
    /// Whether it is the first thread of a process that has not called `exec` since its `fork`, as of
    /// its last [`status`](Self::status).
    pub(super) has_only_forked: bool,
    /// The system call in which it was last seen to wait, with its process's kind of code.
    waits_in: Option<(Machine, u64)>,
}

impl Thread {
    pub(in crate::record) fn open(id: ThreadId) -> Option<Self> {
        let folder = ProcFolder::of_thread(id.process, id.thread);
        Some(Self {
            id,
            schedstat: ProcFile::new(folder.path("schedstat")),
            stat: ProcFile::new(folder.path("stat")),
            sched: ProcFile::new(folder.path("sched")),
            processor: 0,
            folder,
            has_only_forked: false,
            waits_in: None,
        })
    }

    /// `None` once it has ended.
    pub(in crate::record) fn clock(&mut self) -> Option<Clock> {
        self.schedstat.read(parse_clock)
    }

    /// `None` once it has ended.
    pub(in crate::record) fn status(&mut self) -> Option<Status> {
        let stat = self
            .stat
            .read(Stat::parse)
            .filter(|stat| !stat.has_ended())?;
        self.has_only_forked = stat.has_only_forked && self.id.thread == self.id.process;
        self.processor = stat.processor;
        let is_known = stat.code_start > 1 && stat.stack_start > 1;
        Some(Status {
            activity: match stat.state {
                'R' => Activity::Running,
                _ => Activity::Waiting,
            },
            program: is_known.then_some(stat.code_start.rotate_left(32) ^ stat.stack_start),
            name: stat.name,
        })
    }

    /// The stack pointer and the program counter of a thread that is blocked, which are all that
    /// Linux shows without a stop.
    pub(in crate::record) fn registers_while_waiting(&mut self) -> Option<Registers> {
        const ELF_HEADER_SIZE: u64 = 64;
        self.waits_in = None;
        let header = self.folder.read_start("exe", ELF_HEADER_SIZE).ok()?;
        let machine = elf_core::machine_of(&header).ok()?;
        ProcFile::new(self.folder.path("syscall")).read(|line| {
            let fields = Vec::from_iter(line.split_ascii_whitespace());
            let [number, .., stack_pointer, program_counter] = fields[..] else {
                return None;
            };
            self.waits_in = number.parse().ok().map(|number| (machine, number));
            Some(Registers::at(
                machine,
                parse_hex(program_counter)?,
                parse_hex(stack_pointer)?,
            ))
        })
    }

    /// Whether a stop would leave the thread's wait as it is, given whether that has `just_begun`.
    pub(in crate::record) fn may_stop_while_waiting(&self, just_begun: bool) -> bool {
        (self.waits_in).is_some_and(|(machine, number)| {
            system_call::survives_a_stop(machine, number, just_begun)
        })
    }

    /// Whether it was using a processor at its last stop, which only a thread that is running gets.
    pub(in crate::record) fn was_busy(
        &mut self,
        _: &Registers,
        _innermost_symbol: impl FnOnce() -> Option<String>,
    ) -> bool {
        true
    }

    /// Fills as much of `bytes` as can be read from `address` on, and returns how much that is.
    pub(in crate::record) fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        Tracee(self.id.thread).read_memory(address, bytes)
    }

    /// The mappings of its process, in order. There are none if they cannot be read.
    pub(in crate::record) fn mappings(&self) -> Vec<Mapping> {
        self.folder.mappings().unwrap_or_default()
    }

    /// Whether the same file is still at the addresses of `mapping`.
    pub(in crate::record) fn still_maps(&self, mapping: &Mapping) -> bool {
        let is_it =
            |path: &str| matches!(path.strip_prefix(&mapping.path), Some("" | DELETED_SUFFIX));
        !mapping.is_file()
            || fs::read_link(self.folder.link_to_file_of(mapping))
                .is_ok_and(|path| is_it(&path.to_string_lossy()))
    }

    /// The files that may be behind `mapping`, the likeliest first. The vDSO has none, and is copied
    /// from memory.
    pub(in crate::record) fn files_behind(&self, mapping: &Mapping) -> impl Iterator<Item = Input> {
        let vdso = std::iter::once_with(|| {
            let mut bytes = vec![
                0;
                if mapping.is_file() {
                    0
                } else {
                    mapping.len() as usize
                }
            ];
            let length = self.read(mapping.range.start.0, &mut bytes);
            Input::from_bytes(&mapping.path, bytes)
                .ok()
                .filter(|_| length > 0)
        });
        let paths = std::iter::once_with(|| {
            [
                self.folder.link_to_file_of(mapping),
                self.folder.path_under_root(mapping),
                mapping.path.clone().into(),
                self.folder.path("exe"),
            ]
        });
        let files = paths.flatten().map(|path| Input::open_regular(&path).ok());
        vdso.chain(files).flatten()
    }
}
