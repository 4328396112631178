//! What the recorder could not record.

use std::fmt;
use std::time::Duration;

use super::Topic;
use crate::Hint;
use crate::text::counted;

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
            Self::NotSampled { .. } | Self::StillRunning => "not-sampled",
            Self::CallsLost(_) => "calls-lost",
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
            Self::CallsLost(calls) => format!(
                "{} went uncounted, since the call counter's memory was full; compile less with -pg",
                counted(*calls, "call")
            ),
        }
    }
}
