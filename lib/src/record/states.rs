//! What each system tells the recorder about a thread.

use std::time::Duration;

use crate::diagnostic::WhyNotSampled;

/// A thread that belongs to the recording.
#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadId {
    pub process: u32,
    pub thread: u32,
}

/// What a thread has used so far. It is cheap to read, and changes whenever the thread runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Clock {
    /// Its processor time. While it runs, this may lag by a tick of the system's clock.
    pub cpu_time: Duration,
    /// The time for which it was ready to run and had no processor, or zero if the system does not say.
    pub queued_time: Duration,
    /// A number that grows each time that it gets a processor.
    pub turns: u64,
}

/// What a thread is doing.
#[derive(Clone, Debug)]
pub(super) struct Status {
    pub activity: Activity,
    pub name: String,
    /// A number that changes when its process starts another program. `None` if that cannot be told
    /// just now.
    pub program: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Activity {
    /// It is running, or is ready to.
    Running,
    Waiting,
}

/// The system's answer to a request to stop a thread.
#[derive(Debug)]
#[cfg_attr(
    windows,
    expect(dead_code, reason = "whoever may open a thread may suspend it")
)]
pub(super) enum Answer {
    /// The thread will stop, unless it ends first.
    Stopping,
    /// The thread has ended, a stop might get in the way of a debugger, or the sample would not be fair.
    NotNow,
    Refused(WhyNotSampled),
}

/// The moment at which a thread was asked to stop.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub clock: Clock,
    /// Whether the thread was waiting, and so is only stopped for its registers.
    pub was_waiting: bool,
}

/// What has become of a process of a command that has the heap hook.
pub(super) enum ProcessChange {
    /// It has started the program that has this name.
    Running { process: u32, program: String },
    /// It has ended, by this signal if that is known.
    Ended { process: u32, signal: Option<i32> },
}
