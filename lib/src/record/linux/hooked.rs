//! The processes of a command that has the heap hook preloaded: starting the first, waking them, and
//! seeing them come and go. None is traced, but for the moment of a scan.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use foldhash::HashMap;
use nix::libc;
use nix::sys::time::TimeSpec;

use super::alarm::ask_for_short_turns;
use super::discovery::Discovery;
use super::family::{find_program, spawn};
use super::preload::{HEAP_HOOK, Preload};
use super::proc_file::Stat;
use super::{Process, SharedMemory, Thread};
use crate::format::elf_core::Machine;
use crate::process::live::procfs::ProcFolder;
use crate::process::live::tracee::{Change, Tracee};
use crate::record::states::{ProcessChange, ThreadId};
use crate::text::file_name;
use crate::{Error, ErrorKind, Result};

/// The position of `system` in `struct shared`, in words.
const SYSTEM_WORDS: usize = 8;
/// The hook is built for our own processor.
const MACHINE: Machine = if cfg!(target_arch = "aarch64") {
    Machine::AArch64
} else {
    Machine::X86_64
};

pub(in crate::record) struct HookedFamily {
    first_process: u32,
    exit_status: Option<ExitStatus>,
    has_children: bool,
    discovery: Discovery,
    /// The processes that have been seen, each with the kernel's name for it once it has made an `exec`.
    processes: HashMap<u32, Option<String>>,
    /// Their other threads.
    threads: VecDeque<u32>,
    preload: Option<Preload>,
    _presence: Presence,
}

/// A robust mutex in the shared memory, which we hold. However we end, the hook can see that in it.
struct Presence(*mut libc::pthread_mutex_t);

impl HookedFamily {
    /// Only the pages that are used take memory.
    pub(in crate::record) const SHARED_SIZE: usize = 1 << 30;

    /// Starts `command` with the hook, which shares `memory`. That must outlive the result.
    pub(in crate::record) fn launch(mut command: Command, memory: &SharedMemory) -> Result<Self> {
        if !HEAP_HOOK.is_built() {
            let cause = "this build has no heap hook, which is for glibc on x86-64 and AArch64";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        find_program(&command)?;
        let preload = Preload::install(&HEAP_HOOK)?;
        preload.add_to(&mut command);
        let presence = Presence::new(&memory.words()[SYSTEM_WORDS..])?;
        let first_process = spawn(command)?;
        ask_for_short_turns();
        Ok(Self {
            first_process,
            exit_status: None,
            has_children: true,
            discovery: Discovery::new(first_process, Some(std::process::id())),
            processes: HashMap::default(),
            threads: VecDeque::new(),
            preload: Some(preload),
            _presence: presence,
        })
    }

    pub(in crate::record) fn first_process(&self) -> u32 {
        self.first_process
    }

    pub(in crate::record) fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status
    }

    /// Whether nothing is left of the command.
    pub(in crate::record) fn has_ended(&self) -> bool {
        !self.has_children
    }

    /// Waits for at most `time`, unless `bell` has changed from what was `seen`, or until it does.
    pub(in crate::record) fn wait(&mut self, bell: &AtomicU32, seen: u32, time: Duration) {
        futex(bell, libc::FUTEX_WAIT, seen, Some(time.into()));
    }

    /// Wakes the threads that wait for the `state` of a request.
    pub(in crate::record) fn wake(&self, _index: usize, state: &AtomicU32) {
        futex(state, libc::FUTEX_WAKE, i32::MAX.cast_unsigned(), None);
    }

    /// The programs that have started and the processes that have ended since the last call. It waits for
    /// those that are our children.
    pub(in crate::record) fn changes(&mut self) -> Vec<ProcessChange> {
        let (mut changes, known_threads) = (Vec::new(), self.threads.len());
        self.discover();
        self.processes.retain(|&process, known| {
            let stat = Stat::of(process).filter(|it| !it.has_ended() || it.thread_count > 1);
            let Some(stat) = stat else {
                let signal = None;
                changes.extend(
                    known
                        .is_some()
                        .then_some(ProcessChange::Ended { process, signal }),
                );
                self.discovery.forget(process);
                return false;
            };
            if !stat.has_only_forked && known.as_ref() != Some(&stat.name) {
                let executable = Process::open(process).and_then(|it| it.executable());
                let has_lost_it = || Stat::of(process).is_none_or(|it| it.is_exiting);
                if executable.is_some() || !has_lost_it() {
                    let program = executable
                        .as_deref()
                        .map_or(&*stat.name, file_name)
                        .to_owned();
                    changes.push(ProcessChange::Running { process, program });
                }
                *known = Some(stat.name);
            }
            true
        });
        // A thread need only be forgotten before its ID comes round again, so few are looked at each time.
        for _ in 0..self
            .threads
            .len()
            .min(1 + 2 * (self.threads.len() - known_threads))
        {
            let thread = self.threads.pop_front().expect("there are so many");
            match Stat::of(thread) {
                Some(_) => self.threads.push_back(thread),
                None => self.discovery.forget(thread),
            }
        }
        loop {
            match Tracee::poll_any() {
                Ok(Some((Tracee(process), Change::Ended(status)))) => {
                    let status = ExitStatus::from_raw(status);
                    if process == self.first_process {
                        self.exit_status.get_or_insert(status);
                    }
                    changes.push(ProcessChange::Ended {
                        process,
                        signal: status.signal(),
                    });
                }
                // It is a child that has asked its parent to trace it.
                Ok(Some((child, Change::Signalled(signal)))) if signal != libc::SIGTRAP => {
                    child.detach(signal)
                }
                Ok(Some((child, _))) => child.detach(0),
                Ok(None) => return changes,
                Err(_) => {
                    self.has_children = false;
                    return changes;
                }
            }
        }
    }

    /// The processes that have `own_id` as their ID, in whatever container they are.
    pub(in crate::record) fn processes_called(&mut self, own_id: u32) -> Vec<u32> {
        self.discover();
        let is_called = |id: &u32| Process::open(*id).is_some_and(|it| it.own_id() == own_id);
        self.processes.keys().copied().filter(is_called).collect()
    }

    /// A thread of `process` that has not ended, and its kind of code.
    pub(in crate::record) fn thread_of(&self, process: u32) -> Option<(Thread, Machine)> {
        let thread = ProcFolder::find(process).ok()?.living_thread;
        Some((Thread::open(ThreadId { process, thread })?, MACHINE))
    }

    /// Here a child gets the hook through its environment.
    pub(in crate::record) fn hook_child(&mut self, _process: u32) -> bool {
        false
    }

    fn discover(&mut self) {
        for ThreadId { process, thread } in self.discovery.new_threads() {
            self.processes.entry(process).or_default();
            self.threads.extend((thread != process).then_some(thread));
        }
    }
}

impl Drop for HookedFamily {
    /// Leaves the hook's library to processes that may still start others.
    fn drop(&mut self) {
        if let Some(preload) = self.preload.take().filter(|_| self.has_children) {
            preload.keep();
        }
    }
}

#[expect(unsafe_code)]
impl Presence {
    /// Makes a mutex of the first of `words`, which must outlive the result, and takes it.
    fn new(words: &[AtomicU32]) -> Result<Self> {
        let mutex = words.as_ptr().cast_mut().cast();
        // SAFETY: the words are aligned, have room for a mutex, and are not used in any other way.
        let failure = unsafe {
            let mut kind = std::mem::zeroed();
            libc::pthread_mutexattr_init(&raw mut kind);
            libc::pthread_mutexattr_setpshared(&raw mut kind, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(&raw mut kind, libc::PTHREAD_MUTEX_ROBUST);
            match libc::pthread_mutex_init(mutex, &raw const kind) {
                0 => libc::pthread_mutex_lock(mutex),
                failure => failure,
            }
        };
        match failure {
            0 => Ok(Self(mutex)),
            _ => Err(Error::io(
                "share a lock",
                std::io::Error::from_raw_os_error(failure),
            )),
        }
    }
}

#[expect(unsafe_code)]
impl Drop for Presence {
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex, whose memory is still mapped.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}

#[expect(unsafe_code)]
fn futex(word: &AtomicU32, operation: i32, value: u32, time: Option<TimeSpec>) {
    let time = time.as_ref().map_or(ptr::null(), |it| {
        ptr::from_ref::<libc::timespec>(it.as_ref())
    });
    // SAFETY: the call reads only the word and the time.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, time) };
}
