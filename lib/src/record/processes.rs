//! A process of the recording, and the programs that it runs in turn.

use std::time::{Duration, SystemTime};

use super::code_map::CodeMap;
use super::counts::CountedProgram;
use super::program::Program;
use super::stack_tree::StackId;
use super::system::Process;
use super::threads::WatchedThread;
use crate::diagnostic::WhyNotSampled;
use crate::unwind::Stack;

/// A process, and how far its time has been accounted for.
pub(super) struct WatchedProcess {
    pub system: Process,
    pub code: CodeMap,
    /// What it is running, after what it has run before each `exec`.
    pub programs: Vec<Program>,
    /// The system's number for the program that it is running.
    pub program_number: Option<u64>,
    pub thread_count: usize,
    /// Its processor time that was dropped because `moncontrol` had paused the recording.
    pub paused_time: Duration,
    /// Why one of its threads could not be stopped.
    pub refusal: Option<WhyNotSampled>,
    /// Its processor time when it was first seen and as last read, that of threads which have ended included.
    first_cpu_time: Duration,
    cpu_time: Duration,
    /// The same for the children that it has waited for.
    first_time_of_children: Duration,
    time_of_children: Duration,
    /// The time of other processes that its programs have been charged.
    adopted_time: Duration,
}

impl WatchedProcess {
    /// Starts watching the process with this `id`, whose time so far does not count if it `was_running`
    /// before the recording.
    pub(super) fn new(id: u32, system: Process, was_running: bool) -> Self {
        let earlier = |time: Option<Duration>| time.filter(|_| was_running).unwrap_or_default();
        let first_cpu_time = earlier(system.cpu_time());
        let first_time_of_children = earlier(system.cpu_time_of_children());
        let executable = system.executable();
        Self {
            programs: vec![Program::new(id, executable.clone())],
            system,
            code: CodeMap::new(executable),
            program_number: None,
            thread_count: 0,
            paused_time: Duration::ZERO,
            refusal: None,
            first_cpu_time,
            cpu_time: first_cpu_time,
            first_time_of_children,
            time_of_children: first_time_of_children,
            adopted_time: Duration::ZERO,
        }
    }

    /// The program that it is running.
    pub(super) fn program(&mut self) -> &mut Program {
        self.programs.last_mut().expect("a process runs a program")
    }

    /// Adds `stack`, which has just been unwound, to the distinct stacks of its program.
    pub(super) fn add_stack(&mut self, stack: &Stack) -> StackId {
        let program = self.programs.last_mut().expect("a process runs a program");
        program.add_stack(stack, &self.code)
    }

    /// Charges the time of the thread with this `id` for which no sample stands, to the program that it
    /// belongs to.
    pub(super) fn settle_thread(&mut self, id: u32, thread: &mut WatchedThread) {
        let has_it = |it: &&mut Program| it.has_thread_at(thread.position, id);
        if let Some(program) = self.programs.iter_mut().rfind(has_it) {
            thread.settle(program);
        }
    }

    /// The processor time that its programs have been charged, and that was dropped in pauses.
    pub(super) fn accounted_cpu_time(&self) -> Duration {
        self.paused_time
            + self
                .programs
                .iter()
                .map(Program::cpu_time)
                .sum::<Duration>()
            - self.adopted_time
    }

    /// What it and its children had used before the recording.
    pub(super) fn earlier_time(&self) -> Duration {
        self.first_cpu_time + self.first_time_of_children
    }

    /// What it and the children that it has waited for have used in all.
    pub(super) fn whole_time(&self) -> Duration {
        self.cpu_time + self.time_of_children
    }

    /// The whole time of the children that it has waited for during the recording.
    pub(super) fn time_of_ended_children(&self) -> Duration {
        (self.time_of_children).saturating_sub(self.first_time_of_children)
    }

    /// Charges its program with the `time` of processes that were too short to be seen.
    pub(super) fn adopt(&mut self, time: Duration) {
        self.program().charge_unsampled(None, time, Duration::ZERO);
        self.adopted_time += time;
    }

    /// Ends its program, and starts the next.
    pub(super) fn start_program(&mut self) {
        self.program().ended = SystemTime::now();
        let next = Program::new(self.program().process, self.system.executable());
        self.code = CodeMap::new(next.executable.clone());
        self.programs.push(next);
        self.refusal = None;
    }

    /// Reads its processor time, which is gone once its parent has waited for it.
    pub(super) fn read_clock(&mut self) {
        self.cpu_time = self.system.cpu_time().unwrap_or(self.cpu_time);
        self.time_of_children =
            (self.system.cpu_time_of_children()).unwrap_or(self.time_of_children);
    }

    /// Charges the time of threads that were never seen, or that ran on after their last look, to the
    /// program that it is running. Its threads must have been settled.
    pub(super) fn settle(&mut self) {
        self.read_clock();
        let known = self.first_cpu_time + self.accounted_cpu_time();
        let unsampled = self.cpu_time.saturating_sub(known);
        let program = self.program();
        program.charge_unsampled(None, unsampled, Duration::ZERO);
        program.ended = SystemTime::now();
    }

    /// Gives `counted` to the program that it was given to before, or else to the first of its
    /// executable that has no calls yet. The recorder may have missed a short program, which is then added.
    pub(super) fn add_calls(&mut self, counted: &CountedProgram) {
        let is_paired = |it: &Program| it.counted_as == Some(counted.number);
        // A process that has already ended does not show its executable.
        let has_executable =
            |it: &Program| it.executable.is_none() || it.executable == counted.executable;
        let may_be_it = |it: &Program| it.counted_as.is_none() && has_executable(it);
        let position = (self.programs.iter().position(is_paired))
            .or_else(|| self.programs.iter().position(may_be_it));
        let position = position.unwrap_or_else(|| {
            let missed = Program::new(self.program().process, counted.executable.clone());
            self.programs.insert(0, missed);
            0
        });
        self.programs[position].set_calls(counted);
    }
}
