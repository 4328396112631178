//! Gives each program its calls, has its files written, and keeps account of what is missing.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::counts::{Counter, Counts};
use super::processes::WatchedProcess;
use super::program::Program;
use super::sampler::Sampler;
use super::system::{Family, Process, is_crash};
use super::{Options, Saved, files};
use crate::diagnostic::{RecordWarning, WhyNotSampled};
use crate::text::file_name;
use crate::{Result, Warning};

/// A process that could not be sampled gets a warning if it has more than one part in so many of the
/// recording's processor time.
const NOTABLE_PARTS: u32 = 100;

/// What is left of the processes that have ended.
pub(super) struct Archive {
    options: Options,
    /// What tells this recording from others in the same folder.
    number: u64,
    first_process: u32,
    /// The last program of the first process, once that has ended. It takes the time of the processes
    /// that were too short to be seen, so it is written last.
    first_program: Option<Program>,
    profiles: IndexSet<PathBuf, RandomState>,
    /// The processor time that has been found in processes which have ended.
    ended_cpu_time: Duration,
    /// What those had used before the recording, and the whole time of the first process if it is among them.
    earlier_time_of_ended: Duration,
    whole_time_of_first: Duration,
    /// By a program's name and the reason: how many processes could not be sampled, and for how long.
    refusals: Refusals,
}

type Refusals = IndexMap<(String, WhyNotSampled), (u64, Duration), RandomState>;

impl Archive {
    pub(super) fn new(options: Options, first_process: u32) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            options,
            number: now.as_nanos() as u64,
            first_process,
            first_program: None,
            profiles: IndexSet::default(),
            ended_cpu_time: Duration::ZERO,
            earlier_time_of_ended: Duration::ZERO,
            whole_time_of_first: Duration::ZERO,
            refusals: Refusals::default(),
        }
    }

    /// Writes the files of the processes that have `ended`, and of those that counted calls and ended
    /// before they were seen. The process of a counter after `last_known_counter` may only be too new to
    /// have been seen. A failure to write one does not stop the others.
    pub(super) fn add_ended(
        &mut self,
        ended: Vec<WatchedProcess>,
        sampler: &mut Sampler,
        counts: Option<&Counts>,
        last_known_counter: u32,
    ) -> Result<()> {
        let mut programs = Vec::new();
        for mut process in ended {
            if let Some(counts) = counts {
                let id = process.system.own_id();
                for counter in counters_of_ended(counts, sampler, |it| it.process == id) {
                    process.add_calls(&counts.read(counter, &mut sampler.binaries));
                    counts.free(counter);
                }
            }
            self.ended_cpu_time += process.accounted_cpu_time();
            self.earlier_time_of_ended += process.earlier_time();
            add_refusal(&mut self.refusals, &mut process);
            if process.program().process == self.first_process && self.first_program.is_none() {
                self.first_program = process.programs.pop();
                self.whole_time_of_first = process.whole_time();
            }
            programs.append(&mut process.programs);
        }
        if let Some(counts) = counts {
            let is_gone = |it: &Counter| {
                it.number <= last_known_counter && Process::open(it.process).is_none()
            };
            for counter in counters_of_ended(counts, sampler, is_gone) {
                programs.push(unseen_program(counts, counter, sampler));
                counts.free(counter);
            }
        }
        let measured = programs.iter_mut().filter(|it| it.has_measurements());
        let mut written = Vec::new();
        for program in measured {
            written.push(self.write(program, &[]));
        }
        // The time of the others is left over for the first program.
        let unmeasured = programs.iter().filter(|it| !it.has_measurements());
        self.ended_cpu_time -= unmeasured.map(Program::cpu_time).sum::<Duration>();
        written.into_iter().collect()
    }

    /// Writes the files of the processes that are running, and of the first.
    pub(super) fn save(
        &mut self,
        sampler: &mut Sampler,
        counts: Option<&Counts>,
        family: &Family,
    ) -> Result<Saved> {
        self.charge_unseen_time(sampler, family);
        let mut warnings = self.warnings(sampler, counts);
        let crash = family.exit_status().filter(|&status| is_crash(status));
        warnings.extend(crash.map(|status| Warning::new(RecordWarning::Crashed(status))));
        let counters = counts.map(Counts::counters).unwrap_or_default();
        for (&id, process) in &mut sampler.processes {
            let own_id = process.system.own_id();
            if let Some(counts) = counts {
                for &counter in counters.iter().filter(|it| it.process == own_id) {
                    process.add_calls(&counts.read(counter, &mut sampler.binaries));
                }
            }
            let is_first = id == self.first_process;
            let mut gaps = if is_first {
                warnings.clone()
            } else {
                Vec::new()
            };
            // A process that was attached to is meant to be recorded only in part.
            gaps.extend((family.was_launched()).then(|| Warning::new(RecordWarning::StillRunning)));
            // Only its last program is still running.
            for program in process.programs.iter_mut().rev() {
                let gaps = std::mem::take(&mut gaps);
                if is_first || program.has_measurements() {
                    self.write(program, &gaps)?;
                }
            }
        }
        if let Some(counts) = counts.filter(|_| sampler.is_empty()) {
            // Their IDs are those of another namespace, so only now is it sure that they have ended.
            for counter in counts.counters() {
                self.write(&mut unseen_program(counts, counter, sampler), &[])?;
                counts.free(counter);
            }
        }
        if let Some(mut program) = self.first_program.take() {
            let written = self.write(&mut program, &warnings);
            self.first_program = Some(program);
            written?;
        }
        let profiles = self.profiles.iter().cloned().collect();
        Ok(Saved { profiles, warnings })
    }

    /// Gives the first process the time that the system has for those that have ended, and no profile has.
    fn charge_unseen_time(&mut self, sampler: &mut Sampler, family: &Family) {
        let of_ended = family.cpu_time_of_ended().unwrap_or_else(|| {
            let running = sampler.processes.values();
            let of_children: Duration = running.map(WatchedProcess::time_of_ended_children).sum();
            (self.whole_time_of_first + of_children).saturating_sub(self.earlier_time_of_ended)
        });
        let unseen = of_ended.saturating_sub(self.ended_cpu_time);
        if let Some(program) = &mut self.first_program {
            program.charge_unsampled(None, unseen, Duration::ZERO);
        } else if let Some(process) = sampler.processes.get_mut(&self.first_process) {
            process.adopt(unseen);
        }
        self.ended_cpu_time += unseen;
    }

    /// What could not be recorded so far.
    fn warnings(&self, sampler: &mut Sampler, counts: Option<&Counts>) -> Vec<Warning> {
        let (mut refusals, mut cpu_time) = (self.refusals.clone(), self.ended_cpu_time);
        for process in sampler.processes.values_mut() {
            cpu_time += process.accounted_cpu_time();
            add_refusal(&mut refusals, process);
        }
        let lost_calls = counts.map(Counts::lost_calls).filter(|&calls| calls > 0);
        let all =
            notable_refusals(refusals, cpu_time).chain(lost_calls.map(RecordWarning::CallsLost));
        all.map(Warning::new).collect()
    }

    fn write(&mut self, program: &mut Program, gaps: &[Warning]) -> Result<()> {
        let profile = files::save(program, self.number, &self.options, gaps)?;
        self.profiles.insert(profile);
        Ok(())
    }
}

/// The counters whose process has ended: those that are wanted, and whose ID no watched process has.
fn counters_of_ended(
    counts: &Counts,
    sampler: &Sampler,
    is_wanted: impl Fn(&Counter) -> bool,
) -> Vec<Counter> {
    let is_watched = |id| {
        sampler
            .processes
            .values()
            .any(|it| it.system.own_id() == id)
    };
    let mut counters = counts.counters();
    counters.retain(|counter| !is_watched(counter.process) && is_wanted(counter));
    counters
}

/// A program of which nothing is known but its calls.
fn unseen_program(counts: &Counts, counter: Counter, sampler: &mut Sampler) -> Program {
    let counted = counts.read(counter, &mut sampler.binaries);
    let mut program = Program::new(counter.process, counted.executable.clone());
    program.set_calls(&counted);
    program
}

/// Adds the time of `process` that has no sample to `refusals`, if it could not be stopped.
fn add_refusal(refusals: &mut Refusals, process: &mut WatchedProcess) {
    if let Some(why) = process.refusal.clone() {
        let program = process.program();
        let thread_name = program.threads.first().map(|it| &*it.name);
        let name = program.executable.as_deref().map(file_name).or(thread_name);
        let (processes, time) = refusals
            .entry((name.unwrap_or("?").to_owned(), why))
            .or_default();
        *processes += 1;
        *time += program.unsampled_cpu_time();
    }
}

/// A warning for each of `refusals` that has a notable part of `whole`, the recording's processor time.
fn notable_refusals(refusals: Refusals, whole: Duration) -> impl Iterator<Item = RecordWarning> {
    let notable =
        (refusals.into_iter()).filter(move |(_, (_, time))| *time * NOTABLE_PARTS > whole);
    notable.map(
        |((program, why), (processes, cpu_time))| RecordWarning::NotSampled {
            program,
            processes,
            cpu_time,
            why,
        },
    )
}
