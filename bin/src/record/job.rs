//! The work that gmonfix does beside a command, for as long as that runs.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gmonfix::record::{HeapRecorder, Recorder};

use crate::{Outcome, console, status_of};

/// A recording or a leak check of a command that has been started.
pub(crate) trait Job {
    /// Whether it gives one verdict, when the command ends. A recording instead goes on for the processes
    /// that the command leaves running, and concludes again then.
    const IS_CHECK: bool = false;

    #[cfg_attr(windows, expect(dead_code, reason = "only Linux passes signals on"))]
    fn process_id(&self) -> u32;

    /// How the command has ended. Others that it has started may still be running.
    fn exit_status(&self) -> Option<ExitStatus>;

    /// Whether every process has ended.
    fn is_over(&self) -> bool;

    /// Works for a moment.
    fn advance(&mut self) -> gmonfix::Result<()>;

    /// Writes the results so far.
    fn conclude(&mut self) -> anyhow::Result<Outcome>;
}

/// Works until the command has ended, and a moment longer for what it has just told to end. Then it
/// concludes, and returns the exit status for that, which counts if the command has succeeded.
pub(super) fn follow_command(job: &mut impl Job) -> u8 {
    const LAST_MOMENT: Duration = Duration::from_millis(100);
    advance_until(job, |job| job.exit_status().is_some());
    let ended = Instant::now();
    advance_until(job, |_| ended.elapsed() > LAST_MOMENT);
    status_of(job.conclude())
}

/// Works until every process has ended, or `is_done`. A profile that cannot be written is no reason
/// to stop the program, so the first such failure is only reported.
pub(super) fn advance_until<J: Job>(job: &mut J, mut is_done: impl FnMut(&J) -> bool) {
    let mut has_failed = false;
    while !job.is_over() && !is_done(job) {
        if let Err(error) = job.advance()
            && !std::mem::replace(&mut has_failed, true)
        {
            console::error(&error.to_string());
        }
    }
}

impl Job for Recorder {
    fn process_id(&self) -> u32 {
        self.process_id()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status()
    }

    fn is_over(&self) -> bool {
        self.is_over()
    }

    fn advance(&mut self) -> gmonfix::Result<()> {
        self.sample()
    }

    fn conclude(&mut self) -> anyhow::Result<Outcome> {
        console::warnings(&self.save()?.warnings);
        Ok(Outcome::Done)
    }
}

impl Job for HeapRecorder {
    fn process_id(&self) -> u32 {
        self.process_id()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status()
    }

    fn is_over(&self) -> bool {
        self.is_over()
    }

    fn advance(&mut self) -> gmonfix::Result<()> {
        self.serve(&mut |_| Ok(()))
    }

    fn conclude(&mut self) -> anyhow::Result<Outcome> {
        let saved = self.save()?;
        console::warnings(&saved.warnings);
        anyhow::ensure!(
            !saved.profiles.is_empty(),
            "no process has left a heap profile"
        );
        Ok(Outcome::Done)
    }
}
