//! The requests of `ptrace`, for one thread.
//!
//! `PTRACE_SEIZE` and `PTRACE_INTERRUPT` send no signal, so nothing is left pending: if this process
//! is killed, the kernel detaches it and the other runs on.

use std::io;

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use object::elf::NoteType;

/// A thread that this process traces, or is about to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tracee(pub u32);

/// What has happened to a traced thread, or to a child.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    /// It has stopped because it was asked to, or with the rest of its process.
    Stopped,
    /// It has stopped because it is about to get this signal.
    Signalled(i32),
    /// It has ended, with this wait status.
    Ended(#[cfg_attr(not(feature = "record"), expect(dead_code))] i32),
}

impl Tracee {
    /// Attaches to the thread, and asks it to stop.
    pub(crate) fn seize(self) -> nix::Result<()> {
        ptrace::seize(self.pid(), ptrace::Options::empty())?;
        self.interrupt()
    }

    pub(crate) fn interrupt(self) -> nix::Result<()> {
        ptrace::interrupt(self.pid())
    }

    /// What has happened to the thread since it was last asked, if anything.
    pub(crate) fn poll(self) -> io::Result<Option<Change>> {
        Ok(poll(self.pid().as_raw())?.map(|(_, change)| change))
    }

    /// A traced thread or a child to which something has happened, if there is one.
    #[cfg(feature = "record")]
    pub(crate) fn poll_any() -> io::Result<Option<(Self, Change)>> {
        poll(-1)
    }

    /// Lets the stopped thread go on, and delivers `signal` unless that is 0.
    pub(crate) fn resume(self, signal: i32) {
        self.restart(libc::PTRACE_CONT as _, signal);
    }

    /// As [`resume`](Self::resume), and ends the tracing.
    pub(crate) fn detach(self, signal: i32) {
        self.restart(libc::PTRACE_DETACH as _, signal);
    }

    /// Reads one `set` of the stopped thread's registers. Returns the part of `buffer` that they fill.
    pub(crate) fn read_registers(self, set: NoteType, buffer: &mut [u8]) -> Option<&[u8]> {
        let length = self.transfer_registers(libc::PTRACE_GETREGSET as _, set, buffer)?;
        buffer.get(..length)
    }

    /// Replaces one `set` of the stopped thread's registers.
    #[cfg(feature = "record")]
    pub(crate) fn write_registers(self, set: NoteType, bytes: &mut [u8]) -> Option<()> {
        self.transfer_registers(libc::PTRACE_SETREGSET as _, set, bytes)?;
        Some(())
    }

    /// Fills as much of `bytes` as the thread's process has from `address` on, and returns how much that
    /// is. The thread need not be stopped.
    #[cfg(feature = "record")]
    pub(crate) fn read_memory(self, address: u64, bytes: &mut [u8]) -> usize {
        use nix::sys::uio::{RemoteIoVec, process_vm_readv};
        let remote = RemoteIoVec {
            base: address as usize,
            len: bytes.len(),
        };
        process_vm_readv(self.pid(), &mut [io::IoSliceMut::new(bytes)], &[remote]).unwrap_or(0)
    }

    pub(crate) fn pid(self) -> Pid {
        Pid::from_raw(self.0.cast_signed())
    }

    /// nix has no way to pass a real-time signal. This fails only for a thread that has been killed.
    #[expect(unsafe_code)]
    fn restart(self, request: u32, signal: i32) {
        // SAFETY: both requests take two numbers and touch no memory.
        unsafe { libc::ptrace(request as _, self.0, 0usize, signal as usize) };
    }

    /// Returns how many bytes of `buffer` the kernel has read or written.
    #[expect(unsafe_code)]
    fn transfer_registers(self, request: u32, set: NoteType, buffer: &mut [u8]) -> Option<usize> {
        let mut vector = libc::iovec {
            iov_base: buffer.as_mut_ptr().cast(),
            iov_len: buffer.len(),
        };
        // SAFETY: the kernel touches at most `iov_len` bytes of `buffer`, and writes their number to `vector`.
        let result = unsafe { libc::ptrace(request as _, self.0, set.0 as usize, &raw mut vector) };
        (result == 0).then_some(vector.iov_len)
    }
}

/// `waitpid` without waiting. nix's loses the status when the signal is a real-time one.
#[expect(unsafe_code)]
fn poll(which: i32) -> io::Result<Option<(Tracee, Change)>> {
    /// A wait status has the number of a ptrace event above this many bits.
    const EVENT_SHIFT: u32 = 16;
    let mut status = 0;
    // SAFETY: the call writes only to `status`.
    let thread =
        match unsafe { libc::waitpid(which, &raw mut status, libc::__WALL | libc::WNOHANG) } {
            -1 => return Err(io::Error::last_os_error()),
            0 => return Ok(None),
            thread => Tracee(thread.cast_unsigned()),
        };
    let change = if !libc::WIFSTOPPED(status) {
        Change::Ended(status)
    } else if status >> EVENT_SHIFT == libc::PTRACE_EVENT_STOP {
        Change::Stopped
    } else {
        Change::Signalled(libc::WSTOPSIG(status))
    };
    Ok(Some((thread, change)))
}
