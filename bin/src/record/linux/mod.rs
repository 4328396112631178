//! Runs a command so that whoever started gmonfix sees what they would see of the command alone.
//!
//! That takes two processes. The first stands in for the command: it passes signals on, and ends when and
//! as the command does. Its child, the sampler, is the command's parent. It is out of the terminal's
//! reach, and stays for as long as a daemon that the command has left behind.

mod stand_in;
mod witness;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, exit};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{self, ForkResult};

use stand_in::{end_as, passed_signals, wait_for_command};

use super::job::{Job, advance_until, follow_command};
use crate::signals::set_handler;
use crate::{Outcome, console, fail};

/// Whether we were started with `SIGPIPE` ignored, as systemd's services are.
static IGNORES_BROKEN_PIPES: AtomicBool = AtomicBool::new(false);

/// Rust ignores that signal before `main`, and resets it for each child. The loader calls this earlier.
#[used]
#[expect(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look_at_sigpipe() {
        let earlier = set_handler(Signal::SIGPIPE, SigHandler::SigIgn);
        IGNORES_BROKEN_PIPES.store(
            matches!(earlier, Some(SigHandler::SigIgn)),
            Ordering::Relaxed,
        );
    }
    look_at_sigpipe
};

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

/// Has `start` start `command`, does that job, and ends this process as that ends.
#[expect(unsafe_code)]
pub(crate) fn run_command<J: Job>(
    mut command: Command,
    start: impl FnOnce(Command) -> anyhow::Result<J>,
) -> anyhow::Result<Outcome> {
    let inherited = inherited_descriptors();
    let mask = passed_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // With this signal ignored, a child leaves no status.
    let on_child = set_handler(Signal::SIGCHLD, SigHandler::SigDfl);
    let restore = move || {
        on_child.map(|handler| set_handler(Signal::SIGCHLD, handler));
        if IGNORES_BROKEN_PIPES.load(Ordering::Relaxed) {
            set_handler(Signal::SIGPIPE, SigHandler::SigIgn);
        }
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only system calls, which are safe after a fork.
    unsafe { command.pre_exec(restore) };
    // Should the sampler be killed, the command becomes our own child.
    prctl::set_child_subreaper(true)?;
    let (reader, writer) = io::pipe()?;
    // SAFETY: no other thread has been started yet.
    match unsafe { unistd::fork() }.context("cannot start the sampler")? {
        ForkResult::Parent { child } => {
            drop(writer);
            close_all_but_errors(&inherited);
            end_as(wait_for_command(child, reader, J::IS_CHECK)?)
        }
        ForkResult::Child => {
            drop(reader);
            let result = start(command).and_then(|job| sample(job, writer, &inherited));
            exit(result.map_or_else(|error| fail(&error).into(), |()| 0))
        }
    }
}

/// The sampler's work. It tells the `stand_in` the command's process ID, and later its status
/// and whether the sampler is ending too.
fn sample<J: Job>(mut job: J, mut stand_in: PipeWriter, inherited: &[RawFd]) -> anyhow::Result<()> {
    // The stand-in may have been killed, which is no reason to stop.
    let _ = stand_in.write_all(&job.process_id().to_ne_bytes());
    close_all_but_errors(inherited);
    let _ = unistd::setsid();
    let own_status = follow_command(&mut job);
    let status = match job.exit_status().map_or(0, ExitStatus::into_raw) {
        0 => i32::from(own_status) << 8,
        failure => failure,
    };
    let is_last = job.is_over() || J::IS_CHECK;
    let last_word = [status, is_last.into()].map(i32::to_ne_bytes);
    if is_last {
        let _ = stand_in.write_all(last_word.as_flattened());
        return Ok(());
    }
    console::note("the command has left processes running; they are recorded until they end");
    let _ = File::create("/dev/null").map(unistd::dup2_stderr);
    // The signals so far were meant for the command.
    let mut is_interrupted = watch_interrupts()?;
    while is_interrupted() {}
    let _ = stand_in.write_all(last_word.as_flattened());
    advance_until(&mut job, |_| is_interrupted());
    job.conclude().map(drop)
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
