//! Runs a command so that whoever started gmonfix sees what they would see of the command alone.
//!
//! That takes two processes. The first stands in for the command: it passes signals on, and ends when and
//! as the command does. Its child, the sampler, is the command's parent. It is out of the terminal's
//! reach, and stays for as long as a daemon that the command has left behind.

use std::ffi::{OsStr, c_int};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, exit};

use anyhow::Context;
use gmonfix::record::Options;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult, Pid};

use super::{launch, sample_command, sample_until, save};
use crate::signals::set_handler;
use crate::{FAILURE, Outcome, console, fail};

/// The program that a shell would run for `name`. The standard library looks for it in the same way.
pub(super) fn program_named(name: &OsStr) -> &OsStr {
    name
}

/// Returns a function that says whether the user has asked for the end.
pub(super) fn watch_interrupts() -> anyhow::Result<impl FnMut() -> bool> {
    let ending = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    // Suspending gmonfix in the middle of a sample would hold a thread of the process too.
    (ending | Signal::SIGTSTP).thread_block()?;
    let signals = SignalFd::with_flags(&ending, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    Ok(move || signals.read_signal().is_ok_and(|it| it.is_some()))
}

/// Records `command`, and ends this process as that ends.
#[expect(unsafe_code)]
pub(super) fn run_command(mut command: Command, options: Options) -> anyhow::Result<Outcome> {
    let inherited = inherited_descriptors();
    let mask = passed_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // With this signal ignored, a child leaves no status.
    let on_child = set_handler(Signal::SIGCHLD, SigHandler::SigDfl);
    let restore = move || {
        on_child.map(|handler| set_handler(Signal::SIGCHLD, handler));
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only two system calls, which are safe after a fork.
    unsafe { command.pre_exec(restore) };
    // Should the sampler be killed, the command becomes our own child.
    prctl::set_child_subreaper(true)?;
    let (reader, writer) = io::pipe()?;
    // SAFETY: no other thread has been started yet.
    match unsafe { unistd::fork() }.context("cannot start the sampler")? {
        ForkResult::Parent { child } => {
            drop(writer);
            close_all_but_errors(&inherited);
            end_as(stand_in(child, reader)?)
        }
        ForkResult::Child => {
            drop(reader);
            let result = sample(command, options, writer, &inherited);
            exit(result.map_or_else(|error| fail(&error).into(), |()| 0))
        }
    }
}

/// The sampler's work. It tells the `stand_in` the command's process ID, and later its status
/// and whether the sampler is ending too.
fn sample(
    command: Command,
    options: Options,
    mut stand_in: PipeWriter,
    inherited: &[RawFd],
) -> anyhow::Result<()> {
    let mut recorder = launch(command, options)?;
    // The stand-in may have been killed, which is no reason to stop.
    let _ = stand_in.write_all(&recorder.process_id().to_ne_bytes());
    close_all_but_errors(inherited);
    let _ = unistd::setsid();
    sample_command(&mut recorder);
    let mut status = recorder.exit_status().map_or(0, ExitStatus::into_raw);
    if let Err(error) = save(&mut recorder) {
        fail(&error);
        if status == 0 {
            status = i32::from(FAILURE) << 8;
        }
    }
    let last_word = [status, recorder.is_over().into()].map(i32::to_ne_bytes);
    if recorder.is_over() {
        let _ = stand_in.write_all(last_word.as_flattened());
        return Ok(());
    }
    console::note("the command has left processes running; they are recorded until they end");
    let _ = File::create("/dev/null").map(unistd::dup2_stderr);
    // The signals so far were meant for the command.
    let mut is_interrupted = watch_interrupts()?;
    while is_interrupted() {}
    let _ = stand_in.write_all(last_word.as_flattened());
    sample_until(&mut recorder, |_| is_interrupted());
    save(&mut recorder)
}

/// Passes signals on to the command until it has ended, and returns its status.
fn stand_in(sampler_id: Pid, mut sampler: PipeReader) -> anyhow::Result<ExitStatus> {
    let Some(command) = read_number(&mut sampler) else {
        // The sampler has said why it could not start the command.
        exit(FAILURE.into());
    };
    let signals = SignalFd::with_flags(&passed_signals(), SfdFlags::SFD_NONBLOCK)?;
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
            // The terminal sends its signals to the command too, and the command may signal its own group.
            let is_for_us_alone = signal.ssi_code <= 0 && signal.ssi_pid != command.cast_unsigned();
            if is_for_us_alone {
                send(Pid::from_raw(command), signal.ssi_signo.cast_signed());
            }
        }
        if let Some(status) = status_of_child(command) {
            return Ok(status);
        }
    }
}

/// The signals that are the command's. Those that stop a job stop this process too, for the shell to see.
fn passed_signals() -> SigSet {
    let mut signals = SigSet::all();
    for signal in [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU] {
        signals.remove(signal);
    }
    signals
}

/// Ends this process with the exit code, or by the signal, that `status` has.
fn end_as(status: ExitStatus) -> ! {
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

/// The descriptors past the standard three that this process was started with.
fn inherited_descriptors() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten();
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut descriptors: Vec<RawFd> = numbers.filter(|&number| number > 2).collect();
    // One of them was the listing's own.
    descriptors.retain(|number| std::fs::read_link(format!("/proc/self/fd/{number}")).is_ok());
    descriptors
}

/// Lets go of the command's files, so that a pipe ends when the command closes it.
fn close_all_but_errors(inherited: &[RawFd]) {
    if let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") {
        let _ = unistd::dup2_stdin(&nothing);
        let _ = unistd::dup2_stdout(&nothing);
    }
    for &descriptor in inherited {
        let _ = nix::unistd::close(descriptor);
    }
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
