//! Runs the sampler in a second process, for which the first stands in.
//!
//! A thread stays suspended if the sampler is killed in the middle of a sample. So the process that
//! users know, and may kill, only waits. The sampler stays for as long as a process that the command
//! has left behind.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio, exit};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;

use super::job::{Job, advance_until, follow_command};
use crate::{FAILURE, Outcome, console};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

static STATUS_FILE: OnceLock<Option<PathBuf>> = OnceLock::new();
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Starts the sampler with our own arguments, and ends as the command does. A sampler that `is_watching` a
/// running process gets a pipe, by whose end it learns of ours.
pub(super) fn stand_in(is_watching: bool) -> anyhow::Result<Outcome> {
    // The console tells the command and the sampler of Ctrl-C too.
    ctrlc::set_handler(|| {})?;
    let status_file = tempfile::NamedTempFile::new()?.into_temp_path();
    let mut sampler = Command::new(std::env::current_exe()?);
    sampler
        .args(["record", "--sampler"])
        .arg(&status_file)
        .args(std::env::args_os().skip(2));
    if is_watching {
        sampler.stdin(Stdio::piped());
    }
    let mut sampler = sampler.spawn().context("cannot start the sampler")?;
    let code = loop {
        if let Some(status) = sampler.try_wait()? {
            break status.code().unwrap_or(FAILURE.into());
        }
        if let Ok(Ok(code)) = fs::read(&status_file).map(<[u8; 4]>::try_from) {
            break i32::from_le_bytes(code);
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    drop(status_file);
    exit(code)
}

/// The program that `cmd` would run for `name`. Unlike the standard library, it tries the current folder.
pub(super) fn program_named(name: &OsStr) -> PathBuf {
    let here = Path::new(".").join(name);
    let mut with_extension = here.clone().into_os_string();
    with_extension.push(".exe");
    if here.is_file() || Path::new(&with_extension).is_file() {
        here
    } else {
        name.into()
    }
}

/// Returns a function that says whether the user has pressed Ctrl-C, or has killed the stand-in.
pub(super) fn watch_interrupts() -> anyhow::Result<impl FnMut() -> bool> {
    let interrupt = || IS_INTERRUPTED.store(true, Ordering::Relaxed);
    ctrlc::set_handler(interrupt)?;
    std::thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        interrupt();
    });
    Ok(|| IS_INTERRUPTED.load(Ordering::Relaxed))
}

/// Names the file from which the stand-in learns the command's exit code, if there is a stand-in.
pub(super) fn report_status_in(file: Option<PathBuf>) {
    STATUS_FILE.get_or_init(|| file);
}

/// Has `start` start `command`, does that job, and ends with the command's exit code. If that leaves
/// processes running, a stand-in learns the code earlier.
pub(crate) fn run_command<J: Job>(
    command: Command,
    start: impl FnOnce(Command) -> anyhow::Result<J>,
) -> anyhow::Result<Outcome> {
    ctrlc::set_handler(|| {})?;
    let mut job = start(command)?;
    let own_status = follow_command(&mut job);
    let code = match job.exit_status().and_then(|it| it.code()).unwrap_or(0) {
        0 => own_status.into(),
        failure => failure,
    };
    if !job.is_over() && !J::IS_CHECK {
        console::note("the command has left processes running; they are recorded until they end");
        if let Some(Some(file)) = STATUS_FILE.get() {
            fs::write(file, code.to_le_bytes())?;
        }
        advance_until(&mut job, |_| false);
        job.conclude()?;
    }
    drop(job);
    exit(code)
}
