//! What has been recorded of one program: a process, from its start or an `exec` to its end or the next.

use std::ops::AddAssign;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::binaries::Loaded;
use super::code_map::{CodeMap, Place};
use super::counts::{CallEnd, CountedProgram};
use super::layout::Layout;
use super::stack_tree::{Frame, StackId, StackTree};
use crate::address::RuntimeAddress;
use crate::unwind::Stack;

/// The stacks, costs and calls of one program.
pub(super) struct Program {
    pub process: u32,
    pub executable: Option<String>,
    pub started: SystemTime,
    /// When it was last known to run.
    pub ended: SystemTime,
    pub layout: Layout,
    pub stacks: StackTree,
    pub threads: Vec<NamedThread>,
    /// By a position in `threads`, unless the thread is unknown, and a stack.
    pub costs: IndexMap<(Option<usize>, StackId), Cost, RandomState>,
    /// By the return address in the caller, and an address in the callee.
    pub calls: IndexMap<(RuntimeAddress, RuntimeAddress), u64, RandomState>,
    /// The call counter's number for this program, once the two have been paired.
    pub counted_as: Option<u32>,
    /// Its `gmon.PID.out`, once that has been written.
    pub profile: Option<PathBuf>,
}

/// A thread, with the last name that it had.
pub(super) struct NamedThread {
    pub id: u32,
    pub name: String,
}

/// What one stack of one thread has cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub samples: u64,
    pub cpu_time: Duration,
    /// The time without a processor.
    pub waiting_time: Duration,
    /// The sum of the squares of each sample's processor time, in seconds.
    squares: f64,
    /// How many of the samples have no processor time.
    waiting_samples: u64,
}

impl Cost {
    /// The times for which one sample stands, or none.
    pub(super) fn of_samples(samples: u64, cpu_time: Duration, waiting_time: Duration) -> Self {
        Self {
            samples,
            cpu_time,
            waiting_time,
            squares: samples as f64 * cpu_time.as_secs_f64().powi(2),
            waiting_samples: if cpu_time.is_zero() { samples } else { 0 },
        }
    }

    /// How many samples of equal weight would measure it as well, which is Kish's effective sample size.
    /// On a busy machine some samples stand for much more time than others.
    pub(super) fn effective_samples(&self) -> u64 {
        if self.squares == 0.0 {
            return self.samples;
        }
        let running = self.cpu_time.as_secs_f64().powi(2) / self.squares;
        self.waiting_samples + running.round() as u64
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.cpu_time += other.cpu_time;
        self.waiting_time += other.waiting_time;
        self.squares += other.squares;
        self.waiting_samples += other.waiting_samples;
    }
}

impl Program {
    /// A program that starts now, in the process with this ID.
    pub(super) fn new(process: u32, executable: Option<String>) -> Self {
        let now = SystemTime::now();
        Self {
            process,
            executable,
            started: now,
            ended: now,
            layout: Layout::default(),
            stacks: StackTree::default(),
            threads: Vec::new(),
            costs: IndexMap::default(),
            calls: IndexMap::default(),
            counted_as: None,
            profile: None,
        }
    }

    /// Whether it has a sample or a call.
    pub(super) fn has_measurements(&self) -> bool {
        !self.calls.is_empty() || self.costs.values().any(|cost| cost.samples > 0)
    }

    /// The processor time of all its stacks.
    pub(super) fn cpu_time(&self) -> Duration {
        self.costs.values().map(|cost| cost.cpu_time).sum()
    }

    /// The processor time for which no sample stands.
    pub(super) fn unsampled_cpu_time(&self) -> Duration {
        let unsampled = self.costs.values().filter(|cost| cost.samples == 0);
        unsampled.map(|cost| cost.cpu_time).sum()
    }

    /// Adds a thread that has no name yet, and returns its position.
    pub(super) fn add_thread(&mut self, id: u32) -> usize {
        let name = String::new();
        self.threads.push(NamedThread { id, name });
        self.threads.len() - 1
    }

    /// Whether the thread with this `id` is at `position` among its threads.
    pub(super) fn has_thread_at(&self, position: usize, id: u32) -> bool {
        self.threads.get(position).is_some_and(|it| it.id == id)
    }

    /// Adds `stack`, whose addresses have just been looked up in `code`, to the distinct stacks.
    pub(super) fn add_stack(&mut self, stack: &Stack, code: &CodeMap) -> StackId {
        let mut callers =
            (!stack.is_complete()).then(|| self.stacks.push(None, Frame::UnknownCallers));
        for frame in stack.frames.iter().rev() {
            let address = match code.place_of(frame.address) {
                Place::Binary(loaded, _) => {
                    // A signal's trampoline may be the first code of its binary.
                    let instruction = frame.instruction().0.max(loaded.base);
                    self.layout.address_in(loaded, instruction)
                }
                _ => self.layout.address_of_generated(frame.instruction().0),
            };
            callers = Some(self.stacks.push(callers, Frame::Code(address)));
        }
        callers.expect("a stack has its innermost frame")
    }

    /// Adds to what `stack` has cost the thread at this position.
    pub(super) fn charge(&mut self, thread: Option<usize>, stack: StackId, cost: Cost) {
        *self.costs.entry((thread, stack)).or_default() += cost;
    }

    /// Adds time for which no sample stands, under the frames that say so.
    pub(super) fn charge_unsampled(
        &mut self,
        thread: Option<usize>,
        cpu_time: Duration,
        waiting_time: Duration,
    ) {
        let mut charge = |frame, cost| {
            let stack = self.stacks.push(None, frame);
            self.charge(thread, stack, cost);
        };
        if !cpu_time.is_zero() {
            charge(
                Frame::NotSampled,
                Cost::of_samples(0, cpu_time, Duration::ZERO),
            );
        }
        if !waiting_time.is_zero() {
            charge(
                Frame::Waiting,
                Cost::of_samples(0, Duration::ZERO, waiting_time),
            );
        }
    }

    /// Takes the calls that the counter has for this program, in place of any that it had before.
    pub(super) fn set_calls(&mut self, counted: &CountedProgram) {
        self.counted_as = Some(counted.number);
        self.calls.clear();
        for arc in &counted.arcs {
            let key = (self.address_of(&arc.from), self.address_of(&arc.to));
            *self.calls.entry(key).or_default() += arc.calls;
        }
    }

    fn address_of(&mut self, end: &CallEnd) -> RuntimeAddress {
        let in_binary = |loaded: &Loaded| self.layout.address_in(loaded, end.address);
        match end.binary.as_ref().map(in_binary) {
            Some(address) => address,
            None => self.layout.address_of_generated(end.address),
        }
    }
}
