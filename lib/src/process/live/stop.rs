//! Stopping every thread of a process, and letting it go on.
//!
//! `PTRACE_SEIZE` and `PTRACE_INTERRUPT` send no signal, so nothing is left pending: if this process
//! is killed, the kernel detaches it and the other runs on.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::ptrace;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;

use super::{Target, gone};
use crate::format::elf_core::{Machine, Thread, kind};
use crate::{Error, ErrorKind, Result};

/// How long the others wait for a thread that is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(2);

/// The stopped threads, which go on when this is dropped.
pub(super) struct Stopped {
    threads: BTreeSet<u32>,
    /// What Ctrl-Z did before. Suspending this process now would leave the other stopped too.
    suspend: Option<SigAction>,
}

impl Stopped {
    pub(super) fn all_threads(target: &Target) -> Result<Self> {
        let ignore = SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty());
        let mut stopped = Self {
            threads: BTreeSet::new(),
            suspend: on_suspend(&ignore),
        };
        let deadline = Instant::now() + PATIENCE;
        let mut seen = BTreeSet::new();
        // Until all are stopped, one of them may start another.
        loop {
            let mut new = target.threads()?;
            new.retain(|&thread| seen.insert(thread));
            if new.is_empty() {
                break;
            }
            let mut seized = Vec::new();
            for thread in new {
                let seize = ptrace::seize(pid(thread), ptrace::Options::empty());
                match seize.and_then(|()| ptrace::interrupt(pid(thread))) {
                    Ok(()) => seized.push(thread),
                    Err(_) if target.has_ended(thread) => {}
                    Err(error) => return Err(target.refusal(error.into())),
                }
            }
            for thread in seized {
                if comes_to_a_stop(target, thread, deadline)? {
                    stopped.threads.insert(thread);
                }
            }
        }
        if stopped.threads.is_empty() {
            Err(gone())
        } else {
            Ok(stopped)
        }
    }

    /// `None` for a thread whose registers cannot be read.
    pub(super) fn registers(&self, machine: Machine) -> Vec<Option<Thread>> {
        let mut buffer = vec![0; 64 << 10];
        let read = |&id: &u32| {
            let mut thread =
                Thread::new(id, machine, register_set(id, kind::STATUS, &mut buffer)?)?;
            for set in kind::REGISTER_SETS {
                if let Some(bytes) = register_set(id, set, &mut buffer) {
                    thread.add(machine, set, bytes);
                }
            }
            Some(thread)
        };
        self.threads.iter().map(read).collect()
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        for &thread in &self.threads {
            // This fails only for a thread that has been killed meanwhile.
            let _ = ptrace::detach(pid(thread), None);
        }
        self.suspend.as_ref().and_then(on_suspend);
    }
}

fn pid(thread: u32) -> Pid {
    Pid::from_raw(thread.cast_signed())
}

/// False if the thread ends instead.
fn comes_to_a_stop(target: &Target, thread: u32, deadline: Instant) -> Result<bool> {
    loop {
        match poll(thread) {
            Err(_) => return Ok(false),
            Ok(Some(status)) if !libc::WIFSTOPPED(status) => return Ok(false),
            Ok(Some(status)) if status >> 16 == libc::PTRACE_EVENT_STOP => return Ok(true),
            // A signal came first. It is the thread's, so hand it on and ask again.
            Ok(Some(status)) => {
                let _ = ptrace::interrupt(pid(thread));
                deliver(thread, libc::WSTOPSIG(status));
            }
            // The end of the first thread is not reported while others live.
            Ok(None) if target.has_ended(thread) => return Ok(false),
            Ok(None) if Instant::now() > deadline => {
                let cause = format!(
                    "thread {thread} is busy in the kernel and does not stop; \
                     the process goes on as before, so try again"
                );
                return Err(Error::new(ErrorKind::Io, cause));
            }
            Ok(None) => std::thread::sleep(Duration::from_micros(20)),
        }
    }
}

/// nix's `waitpid` loses the status when the signal is a real-time one.
#[expect(unsafe_code)]
fn poll(thread: u32) -> io::Result<Option<i32>> {
    let mut status = 0;
    let flags = libc::__WALL | libc::WNOHANG;
    // SAFETY: the call writes only to `status`.
    match unsafe { libc::waitpid(thread.cast_signed(), &raw mut status, flags) } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        _ => Ok(Some(status)),
    }
}

#[expect(unsafe_code)]
fn deliver(thread: u32, signal: i32) {
    // SAFETY: this request takes two numbers and touches no memory.
    unsafe { libc::ptrace(libc::PTRACE_CONT, thread, 0usize, signal as usize) };
}

#[expect(unsafe_code)]
fn register_set(thread: u32, set: u32, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut vector = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    // SAFETY: the kernel writes at most `iov_len` bytes to `buffer`, and their number to `vector`.
    let result = unsafe {
        libc::ptrace(
            libc::PTRACE_GETREGSET,
            thread,
            set as usize,
            &raw mut vector,
        )
    };
    buffer.get(..vector.iov_len).filter(|_| result == 0)
}

/// Sets what `SIGTSTP` does, and returns what it did.
#[expect(unsafe_code)]
fn on_suspend(action: &SigAction) -> Option<SigAction> {
    // SAFETY: the action is to ignore the signal, or the one that was installed before.
    unsafe { sigaction(Signal::SIGTSTP, action) }.ok()
}
