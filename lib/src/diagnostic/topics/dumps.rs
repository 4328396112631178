//! Warnings about what a dump, a log or another input file lacks or contradicts.

use super::{Tool, Topic};
use crate::diagnostic::Hint;
use crate::text::{counted, grouped, listed, shortened, size_in_column};

/// What errors and warnings say of a text file in an encoding that cannot be told.
pub(crate) const NOT_UTF8: &str = "it is not UTF-8 text";

/// The frame of the blocks that a leak checker's summary counts and no record lists.
pub(crate) const NOT_LISTED: &str = "(not listed)";

/// The frame of the bytes by which massif's peak exceeds its largest snapshot that has stacks.
pub(crate) const AT_PEAK_ONLY: &str = "(at the peak, with no stacks)";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DumpWarning {
    NotUtf8,
    /// `first` are the numbers of the first few of the `count` lines that made no sense.
    SkippedLines {
        count: u64,
        first: Vec<usize>,
        part: PartOfFile,
    },
    CutShort(Cut),
    /// The rows add up to less than the total, because some are lost.
    MissingRows(StatedTotal, WhyRowsAreMissing),
    TotalMismatch(StatedTotal),
    /// The records of a leak check add up to more than its summary.
    SummaryMismatch {
        stated: u64,
        listed: u64,
    },
    Empty(Tool),
    TcmallocSamplingOff,
    /// The profiler left this text in the dump.
    ProfilerNotice(String),

    // dmalloc.
    NoBlocks,
    OnlyChangedBlocks,
    HeapErrors {
        count: u64,
        first_line: usize,
        first_text: String,
    },

    // dmprof.
    UnknownBuckets {
        rows: u64,
        bytes: u64,
    },

    // heaptrack and mtrace.
    FreesOfDeadBlocks(u64),
    UnmatchedFrees {
        count: u64,
        first: Vec<UnmatchedFree>,
    },
    FailedAllocations(u64),

    // Leak checkers.
    UnlistedLeaks {
        bytes: u64,
        checker: Tool,
    },
    /// The checker stopped at its limit, and its summary leaves the other leaks out too.
    TooManyLeaks(Tool),
    /// massif's largest snapshot has no stacks.
    PeakNotDetailed {
        bytes: u64,
        snapshot: u64,
    },

    /// A CPU profile of gperftools asked for so many samples a second, which not every kernel gives.
    DoubtfulRate(u64),

    // pprof.
    BadDropPattern,
    /// It was written from a file that lacks part of its run.
    ExportOfIncomplete,
    /// Our recorder has left these words on a part of the run that it could not record.
    Unrecorded(String),
}

/// Where the lines that made no sense are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PartOfFile {
    Records,
    Mappings,
    Names,
    Samples,
}

/// What shows that a file is cut short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cut {
    /// A heap dump has no mappings, though its rows add up.
    MaybeBeforeMappings,
    BeforeMappings,
    /// A CPU profile that pprof converted ends with so many bytes of a record.
    InConvertedCpuProfile {
        left_over: usize,
    },
    /// A CPU profile has no trailer, and ends with so many bytes of a record.
    BeforeCpuTrailer {
        left_over: usize,
    },
    InDmprofDump,
    NoEndingTime,
    NoLeakSummary,
    InMappings,
    BeforeHeaptrackEnd,
    InHeaptrackLine(usize),
    InMtraceLine(usize),
    InSampleLine(usize),
    InSnapshot(u64),
}

/// A total that a file states, and what its rows add up to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StatedTotal {
    pub stated: u64,
    pub listed: u64,
    /// What both count, such as `bytes`.
    pub unit: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhyRowsAreMissing {
    EndsBeforeMappings,
    GperftoolsBufferFull,
    DmallocLeftThemOut,
    Unknown,
}

/// A `free` of a block that an mtrace log has not allocated.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnmatchedFree {
    pub block: u64,
    pub caller: String,
    pub line: usize,
}

impl Topic for DumpWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::NotUtf8 => "not-utf8",
            Self::SkippedLines { .. } => "skipped-lines",
            Self::CutShort(_) | Self::MissingRows(..) | Self::ExportOfIncomplete => "truncated",
            Self::Unrecorded(_) => "not-sampled",
            Self::TotalMismatch(_) | Self::SummaryMismatch { .. } => "total-mismatch",
            Self::Empty(_) | Self::TcmallocSamplingOff => "empty",
            Self::ProfilerNotice(_) => "profiler-notice",
            Self::NoBlocks => "no-blocks",
            Self::OnlyChangedBlocks | Self::UnlistedLeaks { .. } | Self::TooManyLeaks(_) => {
                "partial-list"
            }
            Self::HeapErrors { .. } => "heap-error",
            Self::UnknownBuckets { .. } => "no-bucket",
            Self::FreesOfDeadBlocks(_) | Self::UnmatchedFrees { .. } => "unmatched-free",
            Self::FailedAllocations(_) => "failed-allocation",
            Self::PeakNotDetailed { .. } => "peak-not-detailed",
            Self::DoubtfulRate(_) => "doubtful-rate",
            Self::BadDropPattern => "bad-pattern",
        }
    }

    /// The cure is always a setting of the tool that wrote the file, which the words name.
    fn hint(&self) -> Option<Hint> {
        None
    }

    fn words(&self) -> String {
        match self {
            Self::NotUtf8 => {
                format!("{NOT_UTF8}, so names and paths in it may be misread; save it as UTF-8")
            }
            Self::SkippedLines { count, first, part } => {
                let part = match part {
                    PartOfFile::Records => "of unknown records",
                    PartOfFile::Mappings => "among the mappings",
                    PartOfFile::Names => "among the names",
                    PartOfFile::Samples => "with neither a sample nor a frame",
                };
                let more = if *count > first.len() as u64 {
                    " and more"
                } else {
                    ""
                };
                let numbers = listed(first, first.len());
                format!(
                    "skipped {} {part}: {numbers}{more}",
                    counted(*count, "line")
                )
            }
            Self::CutShort(cut) => cut.words(),
            Self::MissingRows(total, why) => {
                let cause = match why {
                    WhyRowsAreMissing::EndsBeforeMappings => "the file ends before its mappings",
                    WhyRowsAreMissing::GperftoolsBufferFull => {
                        "gperftools leaves out the rows that do not fit its buffer of 1 MiB"
                    }
                    WhyRowsAreMissing::DmallocLeftThemOut => {
                        "the log ends early, or log-known or a summary leaves blocks out"
                    }
                    WhyRowsAreMissing::Unknown => "the file may have been edited or damaged",
                };
                let (missing, unit) = (grouped(total.stated - total.listed), total.unit);
                format!("it is cut short, and {missing} {unit} are missing; {cause}")
            }
            Self::TotalMismatch(StatedTotal {
                stated,
                listed,
                unit,
            }) => {
                let effect = if listed < stated {
                    "so the figures are too low, and shares may be wrong"
                } else {
                    "so the figures may be too high: a row is damaged, or counts mapped memory \
                     too, as under HEAP_PROFILE_MMAP"
                };
                let [stated, listed] = [*stated, *listed].map(grouped);
                format!("it states {stated} live {unit} and its rows add up to {listed}, {effect}")
            }
            Self::SummaryMismatch { stated, listed } => {
                let [stated, listed] = [*stated, *listed].map(grouped);
                format!(
                    "a summary states {stated} bytes and its records add up to {listed}; the \
                     reports of several processes may be mixed"
                )
            }
            Self::Empty(tool) => tool.why_empty().into(),
            Self::TcmallocSamplingOff => {
                "it is empty, since tcmalloc's sampling was off; set TCMALLOC_SAMPLE_PARAMETER to \
                 a number of bytes, such as 524288"
                    .into()
            }
            Self::ProfilerNotice(text) => format!("the profiler says: {text}"),
            Self::NoBlocks => {
                "it names no block; run with dmalloc's token log-non-free or log-trans".into()
            }
            Self::OnlyChangedBlocks => {
                "its last list, which this shows, has only the blocks that changed since a mark"
                    .into()
            }
            Self::HeapErrors {
                count,
                first_line,
                first_text,
            } => format!(
                "dmalloc caught {}, the first on line {first_line}: {}",
                counted(*count, "error"),
                shortened(first_text, 120)
            ),
            Self::UnknownBuckets { rows, bytes } => format!(
                "{} with {} bytes are of unknown buckets; a dump PREFIX.PID.NNNN.heap needs every \
                 PREFIX.PID.NNNN.buckets of its run beside it",
                counted(*rows, "row"),
                grouped(*bytes)
            ),
            Self::FreesOfDeadBlocks(count) => format!(
                "{} of blocks that were not live were left out; the file is damaged",
                counted(*count, "free")
            ),
            Self::UnmatchedFrees { count, first } => {
                let examples = first.iter().map(
                    |UnmatchedFree {
                         block,
                         caller,
                         line,
                     }| format!("{block:#x} by {caller} on line {line}"),
                );
                format!(
                    "{} of what was never allocated, was freed already, or is from before \
                     mtrace(), starting with {}",
                    counted(*count, "free"),
                    listed(examples, first.len())
                )
            }
            Self::FailedAllocations(count) => format!("{} failed", counted(*count, "allocation")),
            Self::UnlistedLeaks { bytes, checker } => format!(
                "{} lost bytes have no record, and are under `{NOT_LISTED}`; {}",
                grouped(*bytes),
                checker.to_list_all_leaks()
            ),
            Self::TooManyLeaks(Tool::DrMemory) => {
                "Dr. Memory found too many leaks, and neither lists nor counts the rest; run it with \
                 -report_leak_max -1".into()
            }
            Self::TooManyLeaks(_) => {
                "LeakSanitizer found too many leaks, and neither lists nor counts the rest; mend or \
                 suppress some, or lower malloc_context_size in LSAN_OPTIONS"
                    .into()
            }
            Self::Unrecorded(words) => words.clone(),
            Self::ExportOfIncomplete => "it was written from a file that is incomplete".into(),
            Self::PeakNotDetailed { bytes, snapshot } => {
                let size = size_in_column(*bytes as f64, *bytes as f64);
                format!(
                    "the heap reached {size} in snapshot {snapshot}, which has no stacks, so \
                     what it had gained is under `{AT_PEAK_ONLY}`; run Valgrind with --detailed-freq=1"
                )
            }
            Self::DoubtfulRate(hertz) => format!(
                "it states {} samples a second, but gets at most one for each tick of the kernel, so \
                 it is shown in samples and not in seconds; set CPUPROFILE_FREQUENCY to 250 or less",
                grouped(*hertz)
            ),
            Self::BadDropPattern => {
                "its pattern of frames to drop does not compile, so all are kept".into()
            }
        }
    }
}

impl Cut {
    fn words(self) -> String {
        let in_record = |left_over: usize, missing: &str| {
            let bytes = counted(left_over as u64, "byte");
            format!("it is cut short, with {bytes} of a record left over: {missing} are missing")
        };
        match self {
            Self::MaybeBeforeMappings => {
                "it may be cut short: the file ends before its mappings".into()
            }
            Self::BeforeMappings => "it is cut short: the file ends before its mappings".into(),
            Self::InConvertedCpuProfile { left_over } => in_record(left_over, "some stacks"),
            Self::BeforeCpuTrailer { left_over } => in_record(
                left_over,
                "the samples that the process still held and its mappings",
            ),
            Self::InDmprofDump => {
                "it is cut short; the figure tc-no-log gives the bytes that are missing".into()
            }
            Self::NoEndingTime => {
                "it is cut short: it has no ending time, so the process was killed or is still \
                 running"
                    .into()
            }
            Self::NoLeakSummary => {
                "a report has no whole leak summary, so it may be cut short, or the search for leaks \
                 was off"
                    .into()
            }
            Self::InMappings => {
                "it is cut short among its mappings, so some frames have no names".into()
            }
            Self::BeforeHeaptrackEnd => {
                "it is cut short: it lacks the lines that heaptrack ends with, so blocks that look \
                 leaked may have been freed"
                    .into()
            }
            Self::InHeaptrackLine(line) => {
                format!(
                    "it ends in the middle of line {line}, so blocks that look leaked may \
                     have been freed"
                )
            }
            Self::InMtraceLine(line) => {
                format!(
                    "line {line} has no ending, so it may be cut short, and blocks that look \
                     live may have been freed"
                )
            }
            Self::InSampleLine(line) => {
                format!(
                    "it ends in the middle of a sample, on line {line}, so samples may be missing"
                )
            }
            Self::InSnapshot(number) => {
                format!(
                    "it ends in snapshot {number}, which is left out; the heap may have grown \
                     later"
                )
            }
        }
    }
}
