//! A recording, from its start to its files.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Instant;

use super::archive::Archive;
use super::counts::{self, Counts};
use super::pace::Pace;
use super::sampler::Sampler;
use super::system::Family;
use super::{Options, Saved};
use crate::{Error, Hint, Result};

/// Samples a process and all of its descendants.
///
/// Dropping it lets them go on, and loses what has not been [saved](Self::save).
pub struct Recorder {
    family: Family,
    pace: Pace,
    sampler: Sampler,
    archive: Archive,
    counts: Option<Counts>,
}

impl Recorder {
    /// Starts `command`. It is refused if the system would not let it be sampled, as for a setuid program.
    pub fn launch(mut command: Command, options: Options) -> Result<Self> {
        make_folder(&options.folder)?;
        let counts = options.counts_calls.then(Counts::new).transpose();
        let counts = counts.map_err(|error| error.with_hint(Hint::RecordWithoutCalls))?;
        if let Some(counts) = &counts {
            command.env(counts::VARIABLE, counts.memory.name());
        }
        let family = Family::launch(command, options.counts_calls)?;
        Ok(Self::new(family, counts, options))
    }

    /// Starts watching the running process with this ID. Its time so far does not count, and its
    /// calls cannot be counted.
    pub fn attach(process: u32, options: Options) -> Result<Self> {
        let in_process = |error: Error| error.in_file(format!("process {process}"));
        let family = Family::attach(process).map_err(in_process)?;
        make_folder(&options.folder)?;
        Ok(Self::new(family, None, options))
    }

    fn new(mut family: Family, counts: Option<Counts>, options: Options) -> Self {
        let mut sampler = Sampler::new(options.samples_waiting);
        let was_running = !family.was_launched();
        for thread in family.new_threads() {
            sampler.add_thread(thread, was_running, &mut family);
        }
        Self {
            pace: Pace::new(options.rate),
            archive: Archive::new(options, family.first_process()),
            family,
            sampler,
            counts,
        }
    }

    /// The ID of the process that was started or attached to.
    pub fn process_id(&self) -> u32 {
        self.family.first_process()
    }

    /// How the command has ended. Others that it has started may still be running.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.family.exit_status()
    }

    /// Whether every process has ended.
    pub fn is_over(&self) -> bool {
        self.sampler.is_empty() && self.family.has_ended()
    }

    /// Takes one sample of each thread that is due, and returns when the next round is. It also writes
    /// the files of processes that have ended, and fails if it cannot. The recording can go on after that.
    pub fn sample(&mut self) -> Result<()> {
        let (family, sampler) = (&mut self.family, &mut self.sampler);
        let end_of_round = self.pace.start_round();
        let last_known_counter = self.counts.as_ref().map_or(0, Counts::last_number);
        for thread in family.new_threads() {
            sampler.add_thread(thread, false, family);
        }
        sampler.poll_threads(&self.pace, family);
        let mut work = self.pace.round_started.elapsed();
        let is_over = sampler.has_no_threads() && family.has_ended();
        while !is_over && let Some(stopped) = family.next_stop(end_of_round) {
            let start = Instant::now();
            sampler.take_sample(stopped, &self.pace, self.counts.as_ref(), family);
            work += start.elapsed();
        }
        self.pace.end_round(work);

        let ended = sampler.take_ended_processes();
        self.archive
            .add_ended(ended, sampler, self.counts.as_ref(), last_known_counter)
    }

    /// Writes the files of all that has been recorded so far. The recording can go on, and a later call
    /// brings them up to date.
    pub fn save(&mut self) -> Result<Saved> {
        self.sampler.settle();
        self.archive
            .save(&mut self.sampler, self.counts.as_ref(), &self.family)
    }
}

/// Makes `folder`, and checks that files can be written there.
pub(super) fn make_folder(folder: &Path) -> Result<()> {
    let in_folder = |error: Error| error.in_file(folder);
    fs::create_dir_all(folder).map_err(|error| in_folder(Error::io("make the folder", error)))?;
    // A run may take hours, so this must not wait for its end.
    tempfile::tempfile_in(folder).map_err(|error| in_folder(Error::io("write there", error)))?;
    Ok(())
}
