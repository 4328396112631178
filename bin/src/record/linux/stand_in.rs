//! The process that the user has started. It passes signals on to the command, and ends as that does.

use std::ffi::c_int;
use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, exit};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpgid, getpgrp};

use super::witness::Witness;
use crate::signals::set_handler;
use crate::{FAILURE, console};

/// Passes signals on to the command until it has ended, and returns its status. If the sampler is killed,
/// a command whose job `is_check` cannot succeed.
pub(super) fn wait_for_command(
    sampler_id: Pid,
    mut sampler: PipeReader,
    is_check: bool,
) -> anyhow::Result<ExitStatus> {
    let Some(command) = read_number(&mut sampler) else {
        // The sampler has said why it could not start the command.
        exit(FAILURE.into());
    };
    let signals = SignalFd::with_flags(&passed_signals(), SfdFlags::SFD_NONBLOCK)?;
    let mut witness = Witness::start();
    let mut has_sampler = true;
    loop {
        let mut files =
            [signals.as_fd(), sampler.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(
            &mut files[..1 + usize::from(has_sampler)],
            PollTimeout::NONE,
        );
        if files[1].any() == Some(true) {
            match read_number(&mut sampler) {
                Some(status) => {
                    // Only a child that has been waited for counts toward our time, which `time` shows.
                    if read_number(&mut sampler) == Some(1) {
                        let _ = waitpid(sampler_id, None);
                    }
                    return Ok(ExitStatus::from_raw(status));
                }
                None => {
                    console::error("the sampler has been killed; the command goes on unrecorded")
                }
            }
            has_sampler = false;
        }
        while let Ok(Some(signal)) = signals.read_signal() {
            if must_pass_on(&signal, Pid::from_raw(command), witness.as_mut()) {
                send(Pid::from_raw(command), signal.ssi_signo.cast_signed());
            }
        }
        if let Some(status) = status_of_child(command) {
            if is_check && status.success() {
                exit(FAILURE.into());
            }
            return Ok(status);
        }
    }
}

/// Whether the `command` would have got `signal` in our place, and has not got it anyway.
fn must_pass_on(signal: &siginfo, command: Pid, witness: Option<&mut Witness>) -> bool {
    let number = signal.ssi_signo.cast_signed();
    let is_of_our_child = number == libc::SIGCHLD && signal.ssi_code > 0;
    if is_of_our_child || signal.ssi_pid == std::process::id() {
        return false;
    }
    let was_for_group = witness.is_some_and(|it| it.has_got(number));
    !(was_for_group && getpgid(Some(command)) == Ok(getpgrp()))
}

/// The signals that are the command's. Those that stop a job stop this process too, for the shell to see.
pub(super) fn passed_signals() -> SigSet {
    let mut signals = SigSet::all();
    for signal in [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU] {
        signals.remove(signal);
    }
    signals
}

/// Ends this process with the exit code, or by the signal, that `status` has.
pub(super) fn end_as(status: ExitStatus) -> ! {
    if let Some(number) = status.signal() {
        // The command has left its own core.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = prctl::set_dumpable(false);
        if let Ok(signal) = Signal::try_from(number) {
            set_handler(signal, SigHandler::SigDfl);
        }
        send(Pid::this(), number);
        let _ = SigSet::all().thread_unblock();
    }
    /// A shell adds this to the number of a signal. The first process of a container cannot die of one.
    const SIGNALLED: i32 = 128;
    exit(
        status
            .code()
            .unwrap_or_else(|| SIGNALLED + status.signal().unwrap_or(0)),
    )
}

fn read_number(pipe: &mut PipeReader) -> Option<i32> {
    let mut bytes = [0; 4];
    pipe.read_exact(&mut bytes).ok()?;
    Some(i32::from_ne_bytes(bytes))
}

/// Sends a signal by its number, which nix cannot do for a real-time one.
#[expect(unsafe_code)]
fn send(process: Pid, signal: c_int) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(process.as_raw(), signal) };
}

/// The status of `process`, if it is our child and has ended.
#[expect(unsafe_code)]
fn status_of_child(process: i32) -> Option<ExitStatus> {
    let mut status = 0;
    // SAFETY: the call writes only to `status`.
    let ended = unsafe { libc::waitpid(process, &raw mut status, libc::WNOHANG) };
    (ended == process).then(|| ExitStatus::from_raw(status))
}
