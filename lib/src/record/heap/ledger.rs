//! Keeps account of which processes of a command have had the heap hook to their ends.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::Warning;
use crate::diagnostic::{RecordWarning, WhyHeapUnknown};

#[derive(Default)]
pub(super) struct Ledger {
    /// The processes that have been seen and have not ended, each with the name of its program.
    pub running: IndexMap<u32, String, RandomState>,
    /// The processes of which there is nothing more to learn, each with the name of its program if known.
    settled: HashMap<u32, Option<String>>,
    /// Those that have ended otherwise, each with the name of its program if that is known.
    unchecked: IndexMap<u32, (Option<String>, WhyHeapUnknown), RandomState>,
}

impl Ledger {
    /// Notes that a program with the hook has started in `process`, whose ID another may have had before.
    pub(super) fn start(&mut self, process: u32, program: &str) {
        self.settled.remove(&process);
        self.see(process, program.to_owned());
    }

    /// Notes that `process` is running `program`. If it was settled with another, it has made an `exec`
    /// or its ID has come round again.
    pub(super) fn see(&mut self, process: u32, program: String) {
        let is_same = |settled: &Option<String>| settled.as_ref().is_none_or(|it| *it == program);
        if !self.settled.get(&process).is_some_and(is_same) {
            self.settled.remove(&process);
            self.running.insert(process, program);
        }
    }

    /// Notes that all is known of `process`, and returns the name of its program.
    pub(super) fn settle(&mut self, process: u32) -> Option<String> {
        let program = self.running.swap_remove(&process);
        self.settled.insert(process, program.clone());
        program
    }

    /// Notes that `process` has ended, by this `signal` if that is known. Several may tell of one end.
    pub(super) fn end(&mut self, process: u32, signal: Option<i32>) {
        let program = self.running.swap_remove(&process);
        if !self.settled.contains_key(&process) {
            let entry = self.unchecked.entry(process);
            let (_, why) = entry.or_insert((program, WhyHeapUnknown::NoHook));
            if let Some(signal) = signal {
                *why = WhyHeapUnknown::Killed(signal);
            }
        }
    }

    /// Notes that `process` could not be read, for this `reason`.
    pub(super) fn fail(&mut self, process: u32, reason: String) {
        let program = self.settle(process);
        (self.unchecked).insert(process, (program, WhyHeapUnknown::Unreadable(reason)));
    }

    /// A warning for each program and reason for which processes have gone unchecked.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let mut alike = IndexMap::<_, Vec<u32>, RandomState>::default();
        for (&process, facts) in &self.unchecked {
            alike.entry(facts.clone()).or_default().push(process);
        }
        let warnings = alike.into_iter().map(|((program, why), processes)| {
            Warning::new(RecordWarning::Unchecked {
                program,
                processes,
                why,
            })
        });
        warnings.collect()
    }
}
