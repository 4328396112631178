//! What the recorder could not record.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

use super::Topic;
use crate::Hint;
use crate::text::{counted, listed};

/// A part of a run that a recording lacks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RecordWarning {
    /// The threads of some processes of one program could not be stopped.
    NotSampled {
        program: String,
        processes: u64,
        cpu_time: Duration,
        why: WhyNotSampled,
    },
    /// The call counter had no room for so many calls.
    CallsLost(u64),
    /// The files of a process were written before its end.
    StillRunning,
    /// The command crashed, and so did not do all of its work.
    Crashed(ExitStatus),
    /// So many calls of the allocator are in no sums of the heap hook.
    AllocationsMissed(u64),
    /// Some processes of one program, if that is known, have had no scan or left no heap profile.
    Unchecked {
        program: Option<String>,
        processes: Vec<u32>,
        why: WhyHeapUnknown,
    },
}

/// Why nothing is known of the heap of a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WhyHeapUnknown {
    /// The heap hook has not told of it, or not of its end.
    NoHook,
    /// This signal has ended it.
    Killed(i32),
    /// Reading it has failed with this message.
    Unreadable(String),
}

impl fmt::Display for WhyHeapUnknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoHook if cfg!(windows) => f.write_str("it was terminated, or the heap hook could not be loaded into it"),
            Self::NoHook => f.write_str(
                "it was killed or ended by a bare system call, or the heap hook was not in it. The hook cannot be in \
                 a program that is static, musl, 32-bit or setuid, has a sanitizer, or starts with a cleared \
                 environment or as another user; scan a core of that, or its --pid",
            ),
            Self::Killed(signal) => write!(f, "signal {signal} ended it; have it call `exit`"),
            Self::Unreadable(message) => f.write_str(message),
        }
    }
}

/// Why the system does not let a thread be stopped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WhyNotSampled {
    /// A program of this name is tracing it.
    Traced(String),
    /// It has rights that we lack.
    Privileged,
    /// The system lets us trace no such process.
    Forbidden,
}

impl fmt::Display for WhyNotSampled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Traced(tracer) => write!(
                f,
                "{tracer} is tracing it, and a thread can have only one tracer; run it without that"
            ),
            Self::Privileged if cfg!(windows) => {
                f.write_str("it has rights that this user lacks; record as an administrator")
            }
            Self::Privileged => f.write_str(
                "it belongs to another user, is setuid or setgid, has a file capability, or has made \
                 itself undumpable; record as root",
            ),
            Self::Forbidden => f.write_str(
                "the system forbids tracing it; record as root, or after \
                 `sysctl kernel.yama.ptrace_scope=0`. A container needs --cap-add=SYS_PTRACE",
            ),
        }
    }
}

impl Topic for RecordWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::NotSampled { .. } | Self::StillRunning | Self::Crashed(_) => "not-sampled",
            Self::CallsLost(_) => "calls-lost",
            Self::AllocationsMissed(_) | Self::Unchecked { .. } => "heap-unchecked",
        }
    }

    fn hint(&self) -> Option<Hint> {
        None
    }

    fn words(&self) -> String {
        match self {
            Self::NotSampled {
                program,
                processes,
                cpu_time,
                why,
            } => {
                let seconds = cpu_time.as_secs_f64();
                let runs = match processes {
                    1 => String::new(),
                    more => format!(" in {more} processes"),
                };
                format!("{program} could not be sampled for {seconds:.3} s{runs}: {why}")
            }
            Self::StillRunning => "its process was still running when it was written; it is written again when that ends".into(),
            Self::Crashed(status) => format!("the command crashed ({status}), so this is only a part of its run"),
            Self::AllocationsMissed(calls) => format!(
                "{} of the allocator went unnoted: in signal handlers, or once the recorder's memory was full",
                counted(*calls, "call")
            ),
            Self::Unchecked { program, processes, why } => {
                let noun = if processes.len() == 1 { "process" } else { "processes" };
                let (program, ids) = (program.as_deref().unwrap_or("a short program"), listed(processes, 3));
                format!("the heap of {program} ({noun} {ids}) went unchecked: {why}")
            }
            Self::CallsLost(calls) => format!(
                "{} went uncounted, since the call counter's memory was full; compile less with -pg",
                counted(*calls, "call")
            ),
        }
    }
}
