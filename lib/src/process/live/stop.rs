//! Stopping every thread of a process, and letting it go on.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use object::elf::NT_PRSTATUS;

use super::procfs::{ProcFolder, no_such_process};
use super::tracee::{Change, Tracee};
use crate::format::elf_core::{
    CoreWriter, KernelStore, KernelValues, Machine, OTHER_REGISTER_SETS, Thread,
};
use crate::{Error, ErrorKind, Result};

/// All threads are taken to be stopped once this many listings in a row show no new one. A single
/// listing can skip a thread while another ends.
const QUIET_LISTINGS: usize = 2;
/// How long the other threads are kept waiting for one that is stuck in the kernel.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_micros(20);
/// The size of the buffer for one register set, which is more than the largest takes.
const MAX_REGISTER_SET: usize = 64 << 10;
/// The size of a `siginfo_t` on every machine.
const SIGNAL_INFO_SIZE: usize = 128;
/// `PTRACE_PEEKSIGINFO_SHARED`, which asks for the signals of the whole process.
const PEEK_SHARED_QUEUE: u32 = 1;

/// The stopped threads of a process, which go on when this is dropped.
pub(super) struct StoppedThreads {
    threads: BTreeSet<u32>,
    /// What Ctrl-Z did before. Suspending this process now would leave the other stopped too.
    previous_suspend_action: Option<SigAction>,
}

impl StoppedThreads {
    /// Stops every thread of the process. They go on when the result is dropped. Until then this
    /// process ignores Ctrl-Z. It is an error if a thread does not stop within two seconds.
    pub(super) fn stop_all(folder: &ProcFolder) -> Result<Self> {
        let ignore = SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty());
        let mut stopped = Self {
            threads: BTreeSet::new(),
            previous_suspend_action: replace_suspend_action(&ignore),
        };
        let deadline = Instant::now() + STOP_TIMEOUT;
        let mut seen = BTreeSet::new();
        // Until all are stopped, one of them may start another.
        let mut quiet_listings = 0;
        while quiet_listings < QUIET_LISTINGS {
            let mut new = folder.threads()?;
            new.retain(|&thread| seen.insert(thread));
            quiet_listings = if new.is_empty() {
                quiet_listings + 1
            } else {
                0
            };
            for thread in interrupt_all(folder, new)? {
                if wait_for_stop(folder, thread, deadline)? {
                    stopped.threads.insert(thread);
                }
            }
        }
        if stopped.threads.is_empty() {
            return Err(no_such_process());
        }
        Ok(stopped)
    }

    /// Reads every thread's registers, with `None` for a thread whose registers cannot be read.
    /// They are added to `writer` too.
    pub(super) fn registers(
        &self,
        machine: Machine,
        writer: &mut CoreWriter,
    ) -> Vec<Option<Thread>> {
        let mut buffer = vec![0; MAX_REGISTER_SET];
        let threads = self.threads.iter();
        threads
            .map(|&id| read_thread(id, machine, &mut buffer, writer))
            .collect()
    }

    /// The `siginfo_t` of each signal that waits for the process or for one of its threads, if any
    /// does. It has the value that `sigqueue` was given.
    pub(super) fn queued_signals(&self) -> Option<KernelValues> {
        let first = self.threads.first()?;
        let of_threads = self.threads.iter().map(|thread| (thread, 0));
        let mut bytes = Vec::new();
        for (&thread, flags) in of_threads.chain([(first, PEEK_SHARED_QUEUE)]) {
            let queue = (0..).map_while(|position| peek_signal(thread, flags, position));
            bytes.extend(queue.flatten());
        }
        (!bytes.is_empty()).then_some(KernelValues {
            store: KernelStore::Signals,
            is_partial: false,
            bytes,
        })
    }
}

impl Drop for StoppedThreads {
    /// Detaches from every thread, so that the process goes on, and restores what Ctrl-Z does to
    /// this one.
    fn drop(&mut self) {
        for &thread in &self.threads {
            Tracee(thread).detach(0);
        }
        if let Some(action) = &self.previous_suspend_action {
            replace_suspend_action(action);
        }
    }
}

/// Attaches to each of `threads` with ptrace and asks it to stop. Returns those that have not
/// ended, or an error if one that lives refuses.
fn interrupt_all(folder: &ProcFolder, threads: Vec<u32>) -> Result<Vec<u32>> {
    let mut interrupted = Vec::new();
    for thread in threads {
        match Tracee(thread).seize() {
            Ok(()) => interrupted.push(thread),
            Err(_) if folder.has_ended(thread) => {}
            Err(error) => return Err(folder.explain(error.into())),
        }
    }
    Ok(interrupted)
}

/// Reads the registers of the stopped thread `id` through `buffer`, and adds them to `writer` too.
fn read_thread(
    id: u32,
    machine: Machine,
    buffer: &mut [u8],
    writer: &mut CoreWriter,
) -> Option<Thread> {
    let mut thread = Thread::new(id, machine, Tracee(id).read_registers(NT_PRSTATUS, buffer)?)?;
    writer.add_thread(id, &thread.general_registers);
    for set in OTHER_REGISTER_SETS {
        if let Some(bytes) = Tracee(id).read_registers(set, buffer) {
            thread.add_register_set(machine, set, bytes);
            writer.add_register_set(set, bytes);
        }
    }
    Some(thread)
}

/// Waits until `thread` has stopped, handing on any signal that comes to it first. Returns false if
/// it ends instead, and an error once `deadline` has passed.
fn wait_for_stop(folder: &ProcFolder, thread: u32, deadline: Instant) -> Result<bool> {
    loop {
        match Tracee(thread).poll() {
            Err(_) | Ok(Some(Change::Ended(_))) => return Ok(false),
            Ok(Some(Change::Stopped)) => return Ok(true),
            // A signal came first. It is the thread's, so hand it on and ask again.
            Ok(Some(Change::Signalled(signal))) => {
                let _ = Tracee(thread).interrupt();
                Tracee(thread).resume(signal);
            }
            // The end of the first thread is not reported while others live.
            Ok(None) if folder.has_ended(thread) => return Ok(false),
            Ok(None) if Instant::now() > deadline => {
                let cause = format!(
                    "thread {thread} is busy in the kernel and does not stop; \
                     the process goes on as before, so try again"
                );
                return Err(Error::new(ErrorKind::Io, cause));
            }
            Ok(None) => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// Copies the signal at `position` in a stopped thread's queue, or in the queue that `flags` name.
#[expect(unsafe_code)]
fn peek_signal(thread: u32, flags: u32, position: u64) -> Option<[u8; SIGNAL_INFO_SIZE]> {
    /// The kernel's `ptrace_peeksiginfo_args`.
    #[repr(C)]
    struct Request {
        position: u64,
        flags: u32,
        count: i32,
    }
    let request = Request {
        position,
        flags,
        count: 1,
    };
    let mut info = [0; SIGNAL_INFO_SIZE];
    // SAFETY: the kernel reads `request`, and writes at most the one `siginfo_t` that `info` has room for.
    let count = unsafe {
        libc::ptrace(
            libc::PTRACE_PEEKSIGINFO,
            thread,
            &raw const request,
            info.as_mut_ptr(),
        )
    };
    (count == 1).then_some(info)
}

/// Sets what `SIGTSTP` does, and returns what it did.
#[expect(unsafe_code)]
fn replace_suspend_action(action: &SigAction) -> Option<SigAction> {
    // SAFETY: the action is to ignore the signal, or the one that was installed before.
    unsafe { sigaction(Signal::SIGTSTP, action) }.ok()
}
