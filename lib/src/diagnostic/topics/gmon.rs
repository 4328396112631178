//! Warnings about a gmon.out: how well it fits its binary, and what its runtime lost.

use std::path::PathBuf;

use super::Topic;
use crate::address::Shift;
use crate::diagnostic::{Failure, Hint};
use crate::text::{counted, grouped, listed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GmonWarning {
    // The file.
    /// The whole records before some damage were kept.
    Salvaged {
        damage: Failure,
        samples: u64,
        arcs: usize,
        lost_bytes: usize,
    },
    /// The high halves of the counts are set, and nothing shows whether Win64 left garbage there.
    HighHalves {
        largest_count: u64,
    },
    RateAssumed {
        rate: u32,
    },

    // The shift.
    /// A description goes on although the binary contradicts the profile.
    Mismatch(Failure),
    /// A description goes on although several shifts fit.
    Ambiguous(Failure),
    Forced(Shift),
    ShiftWithoutBinary,
    UncheckedShift {
        binary: String,
        reason: WhyUnchecked,
    },
    /// Only the length of its histogram ties the profile to the binary.
    NoArcs {
        binary: String,
    },
    CustomRange {
        binary: String,
    },
    /// The binary has no call at `wrong` of the `checked` callers.
    WrongCallers {
        binary: String,
        wrong: usize,
        checked: usize,
    },
    /// A binary that cannot be relocated fits only at a shift.
    FixedBinaryMoved {
        binary: String,
        shift: Shift,
    },

    // What the runtime lost.
    NoSamples {
        cause: WhyNoSamples,
        may_be_forked_child: bool,
        samples_one_thread: bool,
    },
    NoCalls(WhyNoCalls),
    OutsideHistogram {
        functions: Vec<String>,
        starts_at_entry_point: bool,
    },
    ForeignArcs(usize),
    NotSampled {
        percent: f64,
    },
    Forked(Vec<PathBuf>),
    /// The files of a process and of so many children were added up, with the parent counted once.
    ChildrenNotSampled(usize),
    /// `starter` is the function by which the binary starts threads.
    Threads {
        binary: String,
        starter: String,
        samples_one_thread: bool,
    },
    ArcTableFull {
        arcs: u64,
    },
    CallCountFull {
        count: u64,
    },
    BinsFull {
        bins: usize,
    },
    /// `share` of the samples are in bins of several functions. If OpenOCD wrote the file,
    /// `openocd_range` is the largest range for which its bins are narrow.
    WideBins {
        width: u64,
        share: f64,
        openocd_range: Option<u64>,
    },
}

/// Why a shift could not be checked against a binary's symbols.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyUnchecked {
    NoArcs,
    TooFewArcs,
    /// An `nm` listing has no function for so many arcs.
    PartialListing {
        arcs: usize,
    },
    /// The binary has no function for so many arcs.
    Stripped {
        arcs: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyNoSamples {
    NoHistogram,
    /// The recorder samples every module and thread, so the process hardly ran.
    LessThanATick,
    ShortRun,
    FewTicks,
    /// So many calls cannot have been made between two ticks.
    NoTimer {
        calls: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyNoCalls {
    OnlyThroughPlt,
    DebugProbe,
    /// The producer of this name counts no calls.
    OnlySamples(&'static str),
    NoRuntime,
    NoProfiledCall,
    NotCompiledWithPg,
    Unknown,
}

impl Topic for GmonWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::Salvaged { .. } => "salvaged",
            Self::HighHalves { .. } => "high-halves",
            Self::RateAssumed { .. } => "rate-assumed",
            Self::Mismatch(_) => "mismatch",
            Self::Ambiguous(_) => "ambiguous",
            Self::Forced(_) => "forced",
            Self::ShiftWithoutBinary | Self::UncheckedShift { .. } => "unchecked",
            Self::NoArcs { .. } => "no-arcs",
            Self::CustomRange { .. } => "custom-range",
            Self::WrongCallers { .. } | Self::FixedBinaryMoved { .. } => "doubtful-binary",
            Self::NoSamples { .. } => "no-samples",
            Self::NoCalls(_) => "no-calls",
            Self::OutsideHistogram { .. } => "outside-histogram",
            Self::ForeignArcs(_) => "foreign-arcs",
            Self::NotSampled { .. } => "not-sampled",
            Self::Forked(_) | Self::ChildrenNotSampled(_) => "forked",
            Self::Threads { .. } => "threads",
            Self::ArcTableFull { .. } | Self::CallCountFull { .. } => "arcs-full",
            Self::BinsFull { .. } => "bins-full",
            Self::WideBins { .. } => "wide-bins",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::HighHalves { .. } => Some(Hint::GiveTarget),
            Self::Mismatch(failure) | Self::Ambiguous(failure) => failure.hint.clone(),
            Self::ShiftWithoutBinary => Some(Hint::CheckWithBinary),
            Self::FixedBinaryMoved { shift, .. } => Some(Hint::UseShift(*shift)),
            Self::Forked(_)
            | Self::ChildrenNotSampled(_)
            | Self::Threads { .. }
            | Self::ArcTableFull { .. } => Some(Hint::Record),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Salvaged {
                damage,
                samples,
                arcs,
                lost_bytes,
            } => format!(
                "{}; kept {} and {}, and lost the last {} and whatever followed, so counts may be \
                 low",
                damage.cause,
                counted(*samples, "sample"),
                counted(*arcs as u64, "arc"),
                counted(*lost_bytes as u64, "byte"),
            ),
            Self::HighHalves { largest_count } => format!(
                "call counts have nonzero high halves (one is {}). On Windows those are garbage",
                grouped(*largest_count)
            ),
            Self::RateAssumed { rate } => {
                format!("it states no sampling rate; times assume {rate} Hz")
            }
            Self::Mismatch(failure) | Self::Ambiguous(failure) => failure.cause.clone(),
            Self::Forced(shift) => {
                format!("shift {shift} is forced, though the profile contradicts it")
            }
            Self::ShiftWithoutBinary => "the shift is unchecked, since there is no binary".into(),
            Self::UncheckedShift { binary, reason } => format!(
                "the shift is unchecked against symbols: {}",
                reason.words(binary)
            ),
            Self::NoArcs { binary } => {
                format!(
                    "it has no arcs, so only the length of the code ties it to {binary}; the \
                     functions are unchecked"
                )
            }
            Self::CustomRange { binary } => {
                format!(
                    "its histogram does not cover the usual range of {binary}; fine if the \
                     program calls monstartup itself"
                )
            }
            Self::WrongCallers {
                binary,
                wrong,
                checked,
            } => format!(
                "{binary} is not the build that ran: it has no such call at {wrong} of {} checked",
                counted(*checked as u64, "caller")
            ),
            Self::FixedBinaryMoved { binary, shift } => {
                format!(
                    "{binary} was linked to run at fixed addresses, but fits only at shift \
                     {shift}. Unless a loader of your own moved it, it is another build, and \
                     names may be wrong"
                )
            }
            Self::NoSamples {
                cause,
                may_be_forked_child,
                samples_one_thread,
            } => {
                let mut words = format!("it has no samples, so no times: {}", cause.words());
                if *may_be_forked_child {
                    words += "; a forked child also has no timer";
                }
                if *samples_one_thread {
                    words += "; only the first thread is sampled";
                }
                words
            }
            Self::NoCalls(cause) => format!("it has no arcs, so no call counts: {}", cause.words()),
            Self::OutsideHistogram {
                functions,
                starts_at_entry_point,
            } => {
                let (verb, pronoun) = match functions.len() {
                    1 => ("is", "its"),
                    _ => ("are", "their"),
                };
                let remedy = if *starts_at_entry_point {
                    "Older glibc starts at `_start`, and the optimizer puts some functions before \
                     that: compile with -fno-reorder-functions"
                } else {
                    "Give the profiling runtime a range that covers all of the code"
                };
                format!(
                    "{} {verb} outside the histogram, so {pronoun} time and the calls made from \
                     there are missing, and all other shares are too high. {remedy}",
                    listed(functions, 5),
                )
            }
            Self::ForeignArcs(arcs) => format!(
                "it has {} out of the profiled range, probably into another module built with -pg",
                counted(*arcs as u64, "arc")
            ),
            Self::NotSampled { percent } => {
                format!(
                    "{percent:.1}% of the processor time went to threads that the recorder \
                     could not reach, so the functions that they ran have too little; it is \
                     the row `(not sampled)`"
                )
            }
            Self::Forked(files) => format!(
                "{} seem to be from a process and its forked children. Each child repeats its \
                 parent's counts and takes no samples of its own, so what ran before the fork \
                 counts several times, and the children's time is missing",
                listed(files.iter().map(|path| path.display()), 4)
            ),
            Self::ChildrenNotSampled(children) => format!(
                "these are the files of a process and its {}. What ran before the fork counts once, \
                 but a child takes no samples, so only its calls are here",
                counted(*children as u64, "fork")
            ),
            Self::Threads {
                binary,
                starter,
                samples_one_thread,
            } => {
                let effect = if *samples_one_thread {
                    "samples only the first thread and drops a call while another thread is \
                     counting one, so times and call counts"
                } else {
                    "drops a call while another thread is counting one, so call counts"
                };
                format!(
                    "{binary} starts threads ({starter}), and its runtime {effect} may be far \
                     too low"
                )
            }
            Self::ArcTableFull { arcs } => format!(
                "the runtime's table of arcs was full at {}, so later calls were not counted: \
                 call counts and total times are too low, and functions may be missing. Compile \
                 fewer files with -pg",
                grouped(*arcs)
            ),
            Self::CallCountFull { count } => format!(
                "a call count is {}, the most that it can hold, so it is probably too low; \
                 profile a shorter run",
                grouped(*count)
            ),
            Self::BinsFull { bins } => format!(
                "{} stopped at 65,535 samples, the most that a bin holds, so the hottest code \
                 took more time than is shown; sample for less long or less often, and add up \
                 several runs",
                counted(*bins as u64, "bin")
            ),
            Self::WideBins {
                width,
                share,
                openocd_range,
            } => {
                let remedy = match openocd_range {
                    Some(bytes) => format!(
                        "give OpenOCD's `profile` command a start and an end address at most {} \
                         KiB apart",
                        bytes / 1024
                    ),
                    None => {
                        "profile a smaller range of addresses, or give the runtime more bins".into()
                    }
                };
                format!(
                    "its bins are {} bytes wide, and {:.0}% of the samples are in bins that \
                     several functions share. Those are divided by size, so the shares of \
                     neighbouring functions are guesses; {remedy}",
                    grouped(*width),
                    100.0 * share
                )
            }
        }
    }
}

impl WhyUnchecked {
    fn words(self, binary: &str) -> String {
        let no_function =
            |arcs: usize| format!("has no function for {}", counted(arcs as u64, "arc"));
        match self {
            Self::NoArcs => {
                format!("it has no arcs, so nothing shows that {binary} is the build that ran")
            }
            Self::TooFewArcs => "it has too few arcs".into(),
            Self::PartialListing { arcs } => {
                format!("{binary} may be partial, and {}", no_function(arcs))
            }
            Self::Stripped { arcs } => format!("{binary} is stripped, and {}", no_function(arcs)),
        }
    }
}

impl WhyNoSamples {
    fn words(self) -> String {
        match self {
            Self::NoHistogram => "it has no histogram".into(),
            Self::LessThanATick => "the process used less processor time than one tick".into(),
            Self::ShortRun => {
                "the run was shorter than one tick, or its time went to another module, another \
                 thread or the kernel"
                    .into()
            }
            Self::FewTicks => {
                "the few ticks of the run fell in other modules, or the timer never fired".into()
            }
            Self::NoTimer { calls } => format!(
                "{} take many ticks, so the timer never fired for this code, as on WSL 1 and some \
                 boards",
                counted(calls, "call")
            ),
        }
    }
}

impl WhyNoCalls {
    fn words(self) -> String {
        match self {
            Self::OnlyThroughPlt => "LD_PROFILE counts only calls through the PLT".into(),
            Self::DebugProbe => {
                "a debug probe such as OpenOCD only samples, and records no calls".into()
            }
            Self::OnlySamples(producer) => format!("{producer} only samples, and records no calls"),
            Self::NoRuntime => {
                "the binary has no profiling runtime, and a probe that samples it records no \
                 calls"
                    .into()
            }
            Self::NoProfiledCall => {
                "the code was compiled with -pg, but no profiled function called another; the \
                 optimizer may have inlined them"
                    .into()
            }
            Self::NotCompiledWithPg => {
                "the code was linked with -pg but not compiled with it".into()
            }
            Self::Unknown => {
                "either no profiled function called another, or the code was linked with -pg but \
                 not compiled with it, or the profiler only samples"
                    .into()
            }
        }
    }
}
