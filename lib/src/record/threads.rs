//! When to sample a thread, and how much of its time a sample stands for.

use std::time::{Duration, Instant};

use super::pace::Pace;
use super::program::{Cost, Program};
use super::stack_tree::StackId;
use super::states::{Activity, Clock, Request};
use super::system::Thread;

/// A thread that has not run for this long, or for most of its life, is looked at less often.
const QUIET_AFTER: Duration = Duration::from_millis(100);
/// A sample stands for the time since the one before, but for no more than this many intervals.
/// What the thread did before that is not known.
const MOST_INTERVALS_PER_SAMPLE: u32 = 20;

/// A thread of the recording, and how far its time has been accounted for.
pub(super) struct WatchedThread {
    pub system: Thread,
    pub process: u32,
    /// Its position among the threads of its program.
    pub position: usize,
    pub clock: Clock,
    pub activity: Activity,
    /// When its clock was last seen to have moved.
    pub last_ran: Instant,
    /// The stop that it has been asked for, until it comes.
    pub request: Option<Request>,
    /// Its count of turns at its last stop. Until that grows, it has not run again.
    pub turns_at_stop: Option<u64>,
    /// It is not stopped before this time.
    pub next_stop: Instant,
    /// Where it was last seen to wait.
    pub waits_at: Option<StackId>,
    /// When it was first seen, and its clock then.
    watched_since: Instant,
    first_clock: Clock,
    /// How much of its time since then has been charged to some stack, or dropped in a pause.
    charged_cpu_time: Duration,
    charged_waiting_time: Duration,
}

impl WatchedThread {
    /// Starts watching a thread whose time up to `first_clock` does not count.
    pub(super) fn new(system: Thread, process: u32, position: usize, first_clock: Clock) -> Self {
        let now = Instant::now();
        Self {
            system,
            process,
            position,
            clock: first_clock,
            activity: Activity::Running,
            last_ran: now,
            request: None,
            turns_at_stop: None,
            next_stop: now,
            waits_at: None,
            watched_since: now,
            first_clock,
            charged_cpu_time: Duration::ZERO,
            charged_waiting_time: Duration::ZERO,
        }
    }

    /// Whether it has been waiting for a long time.
    pub(super) fn is_quiet(&self, now: Instant) -> bool {
        let active_life = self.last_ran.duration_since(self.watched_since);
        self.activity == Activity::Waiting
            && now.duration_since(self.last_ran) > active_life.min(QUIET_AFTER)
    }

    /// Whether it was seen to run in the last few rounds.
    pub(super) fn is_fresh(&self, pace: &Pace) -> bool {
        self.clock != self.first_clock && self.last_ran.elapsed() < 4 * pace.interval()
    }

    /// Takes the processor time that a sample stands for, which was asked for in `request`. A thread
    /// in a long system call stops only at its end, so all the time since the request counts.
    pub(super) fn take_sampled_time(&mut self, request: &Request, interval: Duration) -> Duration {
        let since_request = self.clock.cpu_time.saturating_sub(request.clock.cpu_time);
        let most = since_request + interval * MOST_INTERVALS_PER_SAMPLE;
        let time = self.uncharged_cpu_time().min(most);
        self.charged_cpu_time += time;
        time
    }

    /// Charges the time for which it has been blocked, and which no stack has yet, to where it was
    /// last seen to wait. Time in the queue for a processor is not spent there.
    pub(super) fn charge_wait(&mut self, program: &mut Program, samples: u64) {
        let Some(stack) = self.waits_at else { return };
        let queued = self
            .clock
            .queued_time
            .saturating_sub(self.first_clock.queued_time);
        let waiting_time = self.uncharged_waiting_time().saturating_sub(queued);
        self.charged_waiting_time += waiting_time;
        let cost = Cost::of_samples(samples, Duration::ZERO, waiting_time);
        program.charge(Some(self.position), stack, cost);
    }

    /// Leaves the processor time that has not been charged to its process, which has a clock of its own.
    pub(super) fn skip_cpu_time(&mut self) {
        self.charged_cpu_time = self.cpu_time();
    }

    /// Charges all of its time that no sample stands for, and counts anew from now.
    pub(super) fn settle(&mut self, program: &mut Program) {
        self.charge_wait(program, 0);
        let (cpu_time, waiting_time) = (self.uncharged_cpu_time(), self.uncharged_waiting_time());
        program.charge_unsampled(Some(self.position), cpu_time, waiting_time);
        (self.watched_since, self.first_clock) = (Instant::now(), self.clock);
        self.charged_cpu_time = Duration::ZERO;
        self.charged_waiting_time = Duration::ZERO;
    }

    fn cpu_time(&self) -> Duration {
        (self.clock.cpu_time).saturating_sub(self.first_clock.cpu_time)
    }

    fn uncharged_cpu_time(&self) -> Duration {
        self.cpu_time().saturating_sub(self.charged_cpu_time)
    }

    fn uncharged_waiting_time(&self) -> Duration {
        let waited = self.watched_since.elapsed().saturating_sub(self.cpu_time());
        waited.saturating_sub(self.charged_waiting_time)
    }
}
