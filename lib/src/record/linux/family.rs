//! The processes of a recording: starting the first, and stopping and resuming their threads.

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::libc::SIGTRAP;
use nix::poll::{PollFd, PollFlags};
use nix::sched::sched_getcpu;
use nix::sys::prctl;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeValLike;

use super::alarm::Alarm;
use super::discovery::Discovery;
use super::preload::{COUNTER, Preload};
use super::privileges;
use super::system_call::StoppedCall;
use super::thread::Thread;
use super::transfer::Transfer;
use crate::process::live::procfs::ProcFolder;
use crate::process::live::tracee::{Change, Tracee};
use crate::record::states::{Answer, Clock, Request, ThreadId};
use crate::unwind::Registers;
use crate::{Error, ErrorKind, Hint, Result};

/// A process that has only forked is left alone until it has run for this long. Until then, it may be
/// about to have a debugger trace it.
const CHILDHOOD: Duration = Duration::from_millis(2);
/// A thread that has a processor stops within this time. Waiting for it without sleeping holds it for
/// less long.
const TIME_TO_STOP: Duration = Duration::from_micros(50);
/// How long the end of a recording waits for threads that have been asked to stop.
const LAST_WAIT: Duration = Duration::from_millis(100);
/// How long it waits for a transfer, whose other end may never be ready.
const LAST_WAIT_FOR_TRANSFERS: Duration = Duration::from_secs(10);

/// A process and its descendants.
pub(in crate::record) struct Family {
    first_process: u32,
    discovery: Discovery,
    /// Set for a command: the processor time of our earlier children.
    earlier_cpu_time: Option<Duration>,
    exit_status: Option<ExitStatus>,
    has_children: bool,
    preload: Option<Preload>,
    /// The threads that have been asked to stop, and when the last was asked.
    stopping: HashMap<u32, Asked>,
    last_asked: Instant,
    /// The threads that stay stopped while we finish a transfer that the stop has cut short.
    transfers: Vec<Transfer>,
    /// It is readable when a thread has stopped or a child has ended.
    changes: SignalFd,
    alarm: Alarm,
}

/// A thread that has stopped at our request. It must be [resumed](Family::resume).
pub(in crate::record) struct Stopped {
    pub thread: u32,
    pub registers: Option<Registers>,
    call: StoppedCall,
    asked: Option<Asked>,
    /// The signal that it was about to get, or 0.
    signal: i32,
}

/// A thread at the moment when it was asked to stop.
#[derive(Clone, Copy)]
struct Asked {
    process: u32,
    clock: Clock,
    /// Whether the recorder had just taken its processor.
    was_displaced: bool,
}

impl Stopped {
    /// Whether the thread may have been in the middle of an `exec` when it was asked to stop.
    pub(in crate::record) fn may_have_new_program(&self) -> bool {
        self.call.may_have_made_exec()
    }

    /// Whether the thread had a processor when it was asked to stop, given that its clock now reads `clock`.
    /// One that was in the queue or asleep is mostly at the end of a system call, and uses no time there.
    pub(in crate::record) fn had_processor(&self, clock: Clock) -> bool {
        /// A thread that comes out of the queue only to stop uses less than this. The clock of one that
        /// was running had not been brought up to date, and grows by more.
        const COST_OF_STOPPING: Duration = Duration::from_micros(150);
        self.asked.is_some_and(|asked| {
            let has_run = clock.cpu_time > asked.clock.cpu_time + COST_OF_STOPPING;
            asked.was_displaced
                || clock.turns == asked.clock.turns
                || has_run && !self.call.was_woken()
        })
    }
}

impl Family {
    /// Starts `command`, with the call counter preloaded if it `counts_calls`.
    pub(in crate::record) fn launch(mut command: Command, counts_calls: bool) -> Result<Self> {
        check_kernel()?;
        privileges::check_program(&find_program(&command)?)
            .map_err(|error| error.in_file(command.get_program()))?;
        let preload = (counts_calls && COUNTER.is_built()).then(|| Preload::install(&COUNTER));
        let preload = preload
            .transpose()
            .map_err(|error| error.with_hint(Hint::RecordWithoutCalls))?;
        if let Some(preload) = &preload {
            preload.add_to(&mut command);
        }
        let earlier_cpu_time = Some(cpu_time_of_children());
        let mut family = Self::new(spawn(command)?, Some(std::process::id()))?;
        (family.earlier_cpu_time, family.preload) = (earlier_cpu_time, preload);
        Ok(family)
    }

    /// Takes the running process with this ID, or says why it cannot be sampled.
    pub(in crate::record) fn attach(process: u32) -> Result<Self> {
        check_kernel()?;
        let folder = ProcFolder::find(process)?;
        let is_traced = folder.status_field(folder.living_thread, "TracerPid");
        // Opening its memory takes the same rights as tracing it.
        if folder.open("mem").is_err() || is_traced.is_some_and(|tracer| tracer != "0") {
            let cause = format!(
                "it cannot be recorded: {}",
                privileges::why_refused(&folder)
            );
            return Err(Error::new(ErrorKind::Io, cause));
        }
        let own = folder.status_field(folder.living_thread, "Tgid");
        Self::new(own.and_then(|id| id.parse().ok()).unwrap_or(process), None)
    }

    fn new(first_process: u32, adopter: Option<u32>) -> Result<Self> {
        // Each thread has up to three files open. A command has been started with the limit as it was.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let signals = SigSet::from(Signal::SIGCHLD);
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let changes = (signals.thread_block()).and_then(|()| SignalFd::with_flags(&signals, flags));
        Ok(Self {
            first_process,
            discovery: Discovery::new(first_process, adopter),
            earlier_cpu_time: None,
            exit_status: None,
            has_children: adopter.is_some(),
            preload: None,
            stopping: HashMap::default(),
            last_asked: Instant::now(),
            transfers: Vec::new(),
            alarm: Alarm::new(),
            changes: changes.map_err(|error| Error::io("watch for stops", error.into()))?,
        })
    }

    pub(in crate::record) fn first_process(&self) -> u32 {
        self.first_process
    }

    pub(in crate::record) fn was_launched(&self) -> bool {
        self.earlier_cpu_time.is_some()
    }

    pub(in crate::record) fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status
    }

    /// Whether nothing is left of a command, as far as the system says.
    pub(in crate::record) fn has_ended(&self) -> bool {
        !self.has_children
    }

    /// The processor time of a command's processes that have ended, seen or not.
    pub(in crate::record) fn cpu_time_of_ended(&self) -> Option<Duration> {
        Some(cpu_time_of_children().saturating_sub(self.earlier_cpu_time?))
    }

    /// The threads that have not been reported, or have been forgotten since.
    pub(in crate::record) fn new_threads(&mut self) -> Vec<ThreadId> {
        self.discovery.new_threads()
    }

    /// Notes that a thread has ended.
    pub(in crate::record) fn forget(&mut self, thread: u32) {
        self.discovery.forget(thread);
        self.stopping.remove(&thread);
    }

    /// Asks `thread` to stop, unless this is a bad moment.
    pub(in crate::record) fn request_stop(
        &mut self,
        thread: &mut Thread,
        request: &Request,
    ) -> Answer {
        let id = thread.id;
        let is_held = self
            .transfers
            .iter()
            .any(|it| it.thread() == Tracee(id.thread));
        if is_held
            || !(request.was_waiting || self.alarm.rang_on_time)
            || thread.has_only_forked && request.clock.cpu_time < CHILDHOOD
        {
            return Answer::NotNow;
        }
        let is_in_our_queue = !request.was_waiting && sched_getcpu() == Ok(thread.processor);
        if is_in_our_queue && !self.alarm.has_displaced(&mut thread.sched) {
            return Answer::NotNow;
        }
        let asked = Asked {
            process: id.process,
            clock: thread.clock().unwrap_or(request.clock),
            was_displaced: is_in_our_queue,
        };
        if self.discovery.may_have_helper(id.process) {
            return Answer::NotNow;
        }
        match Tracee(id.thread).seize() {
            Ok(()) => {
                self.stopping.insert(id.thread, asked);
                self.last_asked = Instant::now();
                Answer::Stopping
            }
            Err(_) if privileges::is_ending(&thread.folder) => Answer::NotNow,
            Err(_) => Answer::Refused(privileges::why_refused(&thread.folder)),
        }
    }

    /// Waits until a thread has stopped, or until `deadline`. Meanwhile it waits for the children that end.
    pub(in crate::record) fn next_stop(&mut self, deadline: Instant) -> Option<Stopped> {
        self.alarm.rang_on_time = false;
        loop {
            match Tracee::poll_any() {
                Ok(Some((thread, change))) => match self.note_change(thread, change) {
                    Some(stopped) => return Some(stopped),
                    None => continue,
                },
                Ok(None) => {}
                // The last child has just ended, and whoever started the command is waiting.
                Err(_) if std::mem::take(&mut self.has_children) => return None,
                Err(_) => {}
            }
            self.transfers.retain_mut(Transfer::advance);
            let left = deadline.checked_duration_since(Instant::now())?;
            if !self.stopping.is_empty() && self.last_asked.elapsed() < TIME_TO_STOP {
                std::thread::yield_now();
            } else if !self.sleep(left) {
                return None;
            }
        }
    }

    /// Lets a thread go on as if it had not been stopped.
    pub(in crate::record) fn resume(&mut self, stopped: Stopped) {
        let Stopped {
            mut call, signal, ..
        } = stopped;
        call.restart_if_interrupted();
        privileges::repeat_if_lost(&mut call);
        match Transfer::cut_short_in(&call).filter(|_| signal == 0) {
            Some(transfer) => self.transfers.push(transfer),
            None => call.thread.detach(signal),
        }
    }

    /// Returns `thread` if it has stopped at our request, and lets any other that has stopped go on.
    fn note_change(&mut self, thread: Tracee, change: Change) -> Option<Stopped> {
        let asked = self.stopping.remove(&thread.0);
        let signal = match change {
            Change::Stopped => 0,
            // A child that has asked its parent to trace it gets this at an `exec`.
            Change::Signalled(SIGTRAP) if asked.is_none() => 0,
            Change::Signalled(signal) => signal,
            Change::Ended(status) => {
                if thread.0 == self.first_process && self.was_launched() {
                    self.exit_status.get_or_insert(ExitStatus::from_raw(status));
                }
                return None;
            }
        };
        let call = StoppedCall::read(thread, asked.map_or(thread.0, |it| it.process));
        let stopped = call.map(|call| Stopped {
            thread: thread.0,
            registers: call.registers(),
            call,
            asked,
            signal,
        });
        if stopped.is_none() {
            thread.detach(signal);
        }
        stopped
    }

    /// Sleeps for at most `time`. Returns whether a thread, a child or a transfer has woken it.
    fn sleep(&mut self, time: Duration) -> bool {
        let mut files = vec![PollFd::new(self.changes.as_fd(), PollFlags::POLLIN)];
        files.extend(self.transfers.iter().map(Transfer::readiness));
        let is_woken = self.alarm.sleep(&mut files, time);
        if is_woken {
            let _ = self.changes.read_signal();
        }
        is_woken
    }
}

impl Drop for Family {
    /// Lets go of every thread, and leaves the call counter's library to processes that may still start others.
    fn drop(&mut self) {
        let start = Instant::now();
        while !self.stopping.is_empty() && start.elapsed() < LAST_WAIT
            || !self.transfers.is_empty() && start.elapsed() < LAST_WAIT_FOR_TRANSFERS
        {
            if let Some(stopped) = self.next_stop(Instant::now() + Duration::from_millis(1)) {
                self.resume(stopped);
            }
        }
        if let Some(preload) = self.preload.take().filter(|_| self.has_children) {
            preload.keep();
        }
    }
}

/// The file that `command` would run.
pub(super) fn find_program(command: &Command) -> Result<PathBuf> {
    which::which(command.get_program()).map_err(|_| {
        let cause = "there is no such program, or it may not be run";
        Error::new(ErrorKind::NotFound, cause).in_file(command.get_program())
    })
}

/// Starts `command`, whose orphans become our children, and returns its process ID.
pub(super) fn spawn(mut command: Command) -> Result<u32> {
    // Under Yama only an ancestor may trace, and a daemon's parent ends.
    prctl::set_child_subreaper(true).map_err(|it| Error::io("adopt orphans", it.into()))?;
    let child = command.spawn();
    Ok(child
        .map_err(|error| Error::io("run it", error).in_file(command.get_program()))?
        .id())
}

/// Refuses a system that does not show each thread's processor time.
fn check_kernel() -> Result<()> {
    if Path::new("/proc/self/schedstat").exists() {
        return Ok(());
    }
    let cause = "nothing can be recorded here: there is no /proc/self/schedstat; \
                 mount /proc, or use a Linux that was built with CONFIG_SCHED_INFO";
    Err(Error::new(ErrorKind::Unsupported, cause))
}

/// The processor time of the children that this process has waited for, and of all that those waited for.
fn cpu_time_of_children() -> Duration {
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or(Duration::ZERO, |usage| {
        let time = usage.user_time() + usage.system_time();
        Duration::from_micros(time.num_microseconds().cast_unsigned())
    })
}
