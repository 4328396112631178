//! The processes of a recording: starting the first, finding the others, and stopping their threads.

use std::collections::VecDeque;
use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use windows_sys::Win32::System::JobObjects::JOBOBJECT_BASIC_ACCOUNTING_INFORMATION;

use super::job::{Job, Launched};
use super::process::Process;
use super::thread::Thread;
use super::{Listing, Suspended, clock, registers_of};
use crate::diagnostic::WhyNotSampled;
use crate::format::elf_core::Machine;
use crate::record::pace;
use crate::record::states::{Answer, Clock, Request, ThreadId};
use crate::unwind::Registers;
use crate::{Error, ErrorKind, Result};

/// A process and its descendants.
pub(in crate::record) struct Family {
    first_process: u32,
    /// The command, and the job that all of its descendants are in.
    command: Option<Launched>,
    exit_status: Option<ExitStatus>,
    /// The processes that belong. An open handle keeps an ID from being used again.
    members: HashMap<u32, Process>,
    /// The processes that the last listing found not to belong.
    strangers: HashSet<u32>,
    reported_threads: HashSet<u32>,
    next_listing: Instant,
    /// The threads that are to be stopped in this round. Only one is suspended at a time.
    requests: VecDeque<(u32, Rc<OwnedHandle>, Machine)>,
}

/// A thread that has stopped at our request. It must be [resumed](Family::resume).
pub(in crate::record) struct Stopped {
    pub thread: u32,
    /// They cannot be read while it is starting or ending.
    pub registers: Option<Registers>,
    _suspended: Option<Suspended>,
}

impl Stopped {
    /// A process of Windows runs one program.
    pub(in crate::record) fn may_have_new_program(&self) -> bool {
        false
    }

    /// Windows does not say whether the thread had a processor. Its stack will.
    pub(in crate::record) fn had_processor(&self, _: Clock) -> bool {
        true
    }
}

impl Family {
    /// Starts `command`. Code that is to have its calls counted has been linked with the counter.
    pub(in crate::record) fn launch(command: Command, _counts_calls: bool) -> Result<Self> {
        let name = Path::new(command.get_program()).to_owned();
        let command = Launched::start(command, Job::new()?, |_| Ok(()))?;
        Self::new(command.child.id(), Some(command)).map_err(|error| error.in_file(name))
    }

    /// Takes the running process with this ID, or says why it cannot be sampled.
    pub(in crate::record) fn attach(process: u32) -> Result<Self> {
        Self::new(process, None)
    }

    fn new(first_process: u32, command: Option<Launched>) -> Result<Self> {
        let Some(first) = Process::open(first_process) else {
            return Err(match io::Error::last_os_error().kind() {
                io::ErrorKind::PermissionDenied => Error::new(
                    ErrorKind::Io,
                    format!("it cannot be recorded: {}", WhyNotSampled::Privileged),
                ),
                _ => Error::new(
                    ErrorKind::NotFound,
                    "there is no such process, or it has ended",
                ),
            });
        };
        Ok(Self {
            first_process,
            command,
            exit_status: None,
            members: HashMap::from_iter([(first_process, first)]),
            strangers: HashSet::from_iter([std::process::id()]),
            reported_threads: HashSet::default(),
            next_listing: Instant::now(),
            requests: VecDeque::new(),
        })
    }

    pub(in crate::record) fn first_process(&self) -> u32 {
        self.first_process
    }

    pub(in crate::record) fn was_launched(&self) -> bool {
        self.command.is_some()
    }

    pub(in crate::record) fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status
    }

    /// Whether nothing is left of a command, as far as the system says.
    pub(in crate::record) fn has_ended(&self) -> bool {
        let is_job_empty = || self.accounts().is_none_or(|it| it.ActiveProcesses == 0);
        !self.was_launched() || self.exit_status.is_some() && is_job_empty()
    }

    /// The processor time of a command's processes, seen or not, once all have ended.
    pub(in crate::record) fn cpu_time_of_ended(&self) -> Option<Duration> {
        let accounts = self.accounts().filter(|it| it.ActiveProcesses == 0)?;
        Some(clock::from_units(
            (accounts.TotalUserTime + accounts.TotalKernelTime).cast_unsigned(),
        ))
    }

    /// The threads that have not been reported.
    pub(in crate::record) fn new_threads(&mut self) -> Vec<ThreadId> {
        let start = Instant::now();
        if start < self.next_listing {
            return Vec::new();
        }
        let Some(Listing { processes, threads }) = Listing::take() else {
            return Vec::new();
        };
        self.add_members(&processes);
        let ids = threads.into_iter();
        let mut threads = Vec::from_iter(ids.map(|(thread, process)| ThreadId { process, thread }));
        threads.retain(|it| self.members.contains_key(&it.process));
        let living = HashSet::from_iter(threads.iter().map(|it| it.thread));
        let reported = std::mem::replace(&mut self.reported_threads, living);
        threads.retain(|it| !reported.contains(&it.thread));
        self.next_listing = start + pace::interval_for(start.elapsed());
        threads
    }

    /// Notes that a thread has ended, which the next listing shows too.
    pub(in crate::record) fn forget(&mut self, _thread: u32) {}

    /// Has `thread` stopped later in this round.
    pub(in crate::record) fn request_stop(&mut self, thread: &mut Thread, _: &Request) -> Answer {
        self.requests
            .push_back((thread.id.thread, Rc::clone(&thread.handle), thread.machine));
        Answer::Stopping
    }

    /// Stops the next thread that is to be, or else waits until `deadline`.
    pub(in crate::record) fn next_stop(&mut self, deadline: Instant) -> Option<Stopped> {
        if let Some((thread, handle, machine)) = self.requests.pop_front() {
            let suspended = Suspended::new(&handle);
            return Some(Stopped {
                thread,
                registers: suspended.as_ref().and_then(|it| registers_of(it, machine)),
                _suspended: suspended,
            });
        }
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        if let Some(Launched { child, .. }) = &mut self.command {
            self.exit_status = child.try_wait().ok().flatten();
        }
        None
    }

    /// Lets a thread go on.
    pub(in crate::record) fn resume(&mut self, stopped: Stopped) {
        drop(stopped);
    }

    /// Adds those of `processes` that are in the job, or whose parents belong. Each has its parent's ID.
    fn add_members(&mut self, processes: &[(u32, u32)]) {
        let living = HashSet::from_iter(processes.iter().map(|(id, _)| *id));
        self.strangers.retain(|id| living.contains(id));
        let is_new = |id| !self.members.contains_key(id) && !self.strangers.contains(id);
        let mut untried = Vec::from_iter(processes.iter().filter(|(id, _)| is_new(id)));
        // A child may be listed before its parent, so this goes on while it finds some.
        loop {
            let before = untried.len();
            untried.retain(|&&(id, parent)| match self.open_member(id, parent) {
                Some(process) => self.members.insert(id, process).is_some(),
                None => true,
            });
            if untried.len() == before {
                break;
            }
        }
        self.strangers.extend(untried.iter().map(|(id, _)| id));
        self.members.retain(|id, _| living.contains(id));
    }

    /// The process with this `id`, if it belongs.
    fn open_member(&self, id: u32, parent: u32) -> Option<Process> {
        let process = Process::open(id)?;
        // An older process may have had a parent with the same ID.
        let is_child = self
            .members
            .get(&parent)
            .is_some_and(|it| it.started() <= process.started());
        let is_in_job = self.command.as_ref().is_some_and(|it| it.job.has(&process));
        (is_child || is_in_job).then_some(process)
    }

    fn accounts(&self) -> Option<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION> {
        self.command.as_ref()?.job.accounts()
    }
}
