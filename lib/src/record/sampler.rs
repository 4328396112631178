//! Watches the threads of a recording, and samples those that run.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::binaries::Binaries;
use super::counts::Counts;
use super::pace::Pace;
use super::processes::WatchedProcess;
use super::program::Cost;
use super::states::{Activity, Answer, Request, Status, ThreadId};
use super::system::{Family, Process, Stopped, Thread};
use super::target::{Copies, stack_of};
use super::threads::WatchedThread;

/// About so many of the threads that have long been waiting are looked at in one round.
const QUIET_THREADS_PER_ROUND: usize = 16;
/// A process's own clock is read once in so many rounds. That takes a moment for each of its threads.
const ROUNDS_PER_PROCESS_CLOCK: u64 = 32;
/// A thread is left to run for this many times as long as it was held, or for the longest pause. So deep
/// stacks get fewer samples, and slow the program little more than shallow ones.
const RUNNING_PER_HOLDING: u32 = 40;
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// How long a thread that could not be stopped is left alone.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(50);

/// The processes that are running, and their threads, by their IDs.
pub(super) struct Sampler {
    pub processes: IndexMap<u32, WatchedProcess, RandomState>,
    threads: IndexMap<u32, WatchedThread, RandomState>,
    pub binaries: Binaries,
    copies: Copies,
    samples_waiting: bool,
}

/// What has been learnt of a waiting thread's stack without stopping it.
#[derive(PartialEq)]
enum Unwound {
    Whole,
    /// The rest takes more registers, and so a stop.
    Part,
    /// The thread has woken meanwhile, so the stack may be a mixture. The next round looks at it again.
    Outdated,
}

impl Sampler {
    pub(super) fn new(samples_waiting: bool) -> Self {
        Self {
            processes: IndexMap::default(),
            threads: IndexMap::default(),
            binaries: Binaries::default(),
            copies: Copies::default(),
            samples_waiting,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub(super) fn has_no_threads(&self) -> bool {
        self.threads.is_empty()
    }

    /// Starts watching a thread, and its process if that is new. If it `was_running` before the
    /// recording, its time so far does not count.
    pub(super) fn add_thread(&mut self, id: ThreadId, was_running: bool, family: &mut Family) {
        if self.threads.contains_key(&id.thread) {
            return;
        }
        let process = match self.processes.entry(id.process) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let Some(system) = Process::open(id.process) else {
                    return family.forget(id.thread);
                };
                new.insert(WatchedProcess::new(id.process, system, was_running))
            }
        };
        let Some(mut system) = Thread::open(id) else {
            return family.forget(id.thread);
        };
        let first_clock = was_running
            .then(|| system.clock())
            .flatten()
            .unwrap_or_default();
        let position = process.program().add_thread(id.thread);
        process.thread_count += 1;
        let thread = WatchedThread::new(system, id.process, position, first_clock);
        self.threads.insert(id.thread, thread);
    }

    /// Looks at each thread that is due, asks those that are running to stop, and drops those that have ended.
    pub(super) fn poll_threads(&mut self, pace: &Pace, family: &mut Family) {
        let stride = self.threads.len().div_ceil(QUIET_THREADS_PER_ROUND) as u64;
        let mut shrunk = self.poll_where(pace, family, |position, thread| {
            let is_its_turn = (pace.round + position as u64).is_multiple_of(stride);
            is_its_turn || !thread.is_quiet(pace.round_started)
        });
        // The quiet threads of a process that has ended need not wait for their turns.
        shrunk.retain(|id| {
            let process = &self.processes[id];
            process.thread_count > 0 && process.system.has_ended()
        });
        if !shrunk.is_empty() {
            self.poll_where(pace, family, |_, thread| shrunk.contains(&thread.process));
        }
        if pace.round.is_multiple_of(ROUNDS_PER_PROCESS_CLOCK) {
            self.processes
                .values_mut()
                .for_each(WatchedProcess::read_clock);
        }
    }

    /// Polls each thread that `is_due`, given its position. Returns the processes that have lost a thread.
    fn poll_where(
        &mut self,
        pace: &Pace,
        family: &mut Family,
        is_due: impl Fn(usize, &WatchedThread) -> bool,
    ) -> HashSet<u32> {
        let mut shrunk = HashSet::default();
        for position in (0..self.threads.len()).rev() {
            if is_due(position, &self.threads[position])
                && self.poll_thread(position, pace, family).is_none()
            {
                shrunk.insert(self.threads[position].process);
                self.remove_thread(position, family);
            }
        }
        shrunk
    }

    /// Brings what is known of a thread up to date, and has it sampled if it is due. `None` if it has ended.
    fn poll_thread(&mut self, position: usize, pace: &Pace, family: &mut Family) -> Option<()> {
        let thread = &mut self.threads[position];
        let clock = thread.system.clock()?;
        let has_run = clock != thread.clock;
        if thread.request.is_some() || !has_run && thread.activity == Activity::Waiting {
            return Some(());
        }
        let was_just_running = thread.is_fresh(pace);
        thread.clock = clock;
        thread.last_ran = pace.round_started;
        let status = thread.system.status()?;
        self.note_status(position, status);

        let thread = &mut self.threads[position];
        // A thread that was stopped while it waited takes one turn to go back to that wait.
        let turns_since_stop = thread
            .turns_at_stop
            .map(|turns| clock.turns.wrapping_sub(turns));
        let has_run_by_itself = turns_since_stop.is_none_or(|turns| turns > 1);
        if thread.activity == Activity::Running || has_run_by_itself {
            thread.charge_wait(self.processes[&thread.process].program(), 0);
            thread.waits_at = None;
        }
        let wants_stop = match thread.activity {
            Activity::Running => {
                turns_since_stop != Some(0) && thread.next_stop <= pace.round_started
            }
            Activity::Waiting if self.samples_waiting && thread.waits_at.is_none() => {
                let unwound = self.sample_without_stop(position);
                let system = &self.threads[position].system;
                unwound == Unwound::Part && system.may_stop_while_waiting(was_just_running)
            }
            Activity::Waiting => false,
        };
        if wants_stop {
            self.request_stop(position, pace, family);
        }
        Some(())
    }

    /// Notes a thread's name and activity, and starts a new program if its process has.
    fn note_status(&mut self, position: usize, status: Status) {
        let (&id, thread) = self.threads.get_index_mut(position).expect("it is watched");
        let process = &mut self.processes[&thread.process];
        if let Some(number) = status.program
            && process
                .program_number
                .replace(number)
                .is_some_and(|earlier| earlier != number)
        {
            // If another thread has made the `exec`, it has brought its own clock to this ID.
            if process.program().threads.len() > 1 {
                thread.skip_cpu_time();
            }
            thread.settle(process.program());
            thread.waits_at = None;
            process.start_program();
        }
        // An `exec` ends every other thread, but those may be noticed later.
        let program = process.program();
        if !program.has_thread_at(thread.position, id) {
            thread.position = program.add_thread(id);
        }
        program.threads[thread.position].name = status.name;
        thread.activity = status.activity;
    }

    fn request_stop(&mut self, position: usize, pace: &Pace, family: &mut Family) {
        let thread = &mut self.threads[position];
        let request = Request {
            clock: thread.clock,
            was_waiting: thread.activity == Activity::Waiting,
        };
        match family.request_stop(&mut thread.system, &request) {
            Answer::Stopping => thread.request = Some(request),
            Answer::NotNow => {}
            Answer::Refused(why) => {
                thread.next_stop = pace.round_started + PAUSE_AFTER_REFUSAL;
                self.processes[&thread.process].refusal = Some(why);
            }
        }
    }

    /// Notes where a thread waits, from the few registers that the system shows without stopping it.
    fn sample_without_stop(&mut self, position: usize) -> Unwound {
        let thread = &mut self.threads[position];
        let Some(registers) = thread.system.registers_while_waiting() else {
            return Unwound::Part;
        };
        let process = &mut self.processes[&thread.process];
        let (binaries, copies) = (&mut self.binaries, &mut self.copies);
        let stack = stack_of(
            &thread.system,
            registers,
            &mut process.code,
            binaries,
            copies,
        );
        if thread.system.clock() != Some(thread.clock) {
            return Unwound::Outdated;
        }
        thread.waits_at = Some(process.add_stack(&stack));
        if !stack.is_complete() {
            return Unwound::Part;
        }
        thread.charge_wait(process.program(), 1);
        Unwound::Whole
    }

    /// Unwinds a thread that has stopped, lets it go on, and charges its time to that stack.
    pub(super) fn take_sample(
        &mut self,
        stopped: Stopped,
        pace: &Pace,
        counts: Option<&Counts>,
        family: &mut Family,
    ) {
        let start = Instant::now();
        let (Some((position, request)), Some(registers)) =
            (self.end_request(&stopped), stopped.registers.clone())
        else {
            return family.resume(stopped);
        };
        let thread = &mut self.threads[position];
        if !request.was_waiting && !stopped.had_processor(thread.clock) {
            return family.resume(stopped);
        }
        let process = &mut self.processes[&thread.process];
        let is_paused = counts.is_some_and(|it| it.is_paused(process.system.own_id()));
        let (binaries, copies) = (&mut self.binaries, &mut self.copies);
        let stack = stack_of(
            &thread.system,
            registers.clone(),
            &mut process.code,
            binaries,
            copies,
        );
        family.resume(stopped);
        let left_alone = start.elapsed() * RUNNING_PER_HOLDING;
        thread.next_stop = start + left_alone.min(LONGEST_PAUSE);

        let innermost_symbol = || process.code.symbol_at(stack.frames[0].address);
        if request.was_waiting || !thread.system.was_busy(&registers, innermost_symbol) {
            if self.samples_waiting {
                thread.waits_at = Some(process.add_stack(&stack));
                thread.charge_wait(process.program(), 1);
            }
            return;
        }
        let cpu_time = thread.take_sampled_time(&request, pace.interval());
        if is_paused {
            process.paused_time += cpu_time;
            return;
        }
        let cost = Cost::of_samples(1, cpu_time, Duration::ZERO);
        let stack = process.add_stack(&stack);
        process.program().charge(Some(thread.position), stack, cost);
    }

    /// Reads the clock of a thread that has stopped. Returns its position, and the request that it has answered.
    fn end_request(&mut self, stopped: &Stopped) -> Option<(usize, Request)> {
        let (position, _, thread) = self.threads.get_full_mut(&stopped.thread)?;
        let request = thread.request.take()?;
        thread.clock = thread.system.clock()?;
        thread.turns_at_stop = Some(thread.clock.turns);
        thread.activity = Activity::Running;
        if stopped.may_have_new_program() {
            let status = Status {
                activity: Activity::Running,
                ..thread.system.status()?
            };
            self.note_status(position, status);
        }
        Some((position, request))
    }

    fn remove_thread(&mut self, position: usize, family: &mut Family) {
        let (id, mut thread) = self
            .threads
            .swap_remove_index(position)
            .expect("it is watched");
        family.forget(id);
        let process = &mut self.processes[&thread.process];
        process.settle_thread(id, &mut thread);
        process.thread_count -= 1;
    }

    /// Takes the processes that have ended, with all of their time charged.
    pub(super) fn take_ended_processes(&mut self) -> Vec<WatchedProcess> {
        let has_ended =
            |_: &u32, it: &mut WatchedProcess| it.thread_count == 0 && it.system.has_ended();
        let mut ended = Vec::from_iter(self.processes.extract_if(.., has_ended).map(|it| it.1));
        ended.iter_mut().for_each(WatchedProcess::settle);
        ended
    }

    /// Charges all the time so far for which no sample stands.
    pub(super) fn settle(&mut self) {
        for (&id, thread) in &mut self.threads {
            thread.clock = thread.system.clock().unwrap_or(thread.clock);
            self.processes[&thread.process].settle_thread(id, thread);
        }
        self.processes.values_mut().for_each(WatchedProcess::settle);
    }
}
