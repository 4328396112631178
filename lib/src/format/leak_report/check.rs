//! What a leak report holds, whichever tool wrote it.

use foldhash::HashMap;

use crate::Result;
use crate::files::text;
use crate::format::heap::Amount;
use crate::format::log::LogFrame;
use crate::format::stacks::{RawStacks, check_depth, check_totals};

/// Why a tool reports a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LeakKind {
    /// Nothing points to it.
    Definite,
    /// Only blocks that leaked point to it.
    Indirect,
    /// Pointers lead only into its middle.
    Possible,
    /// It has not leaked, but was never freed.
    Reachable,
}

impl LeakKind {
    /// The name that a leak scan has for the same verdict.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Definite => "definite",
            Self::Indirect => "indirect",
            Self::Possible => "possible",
            Self::Reachable => "reachable",
        }
    }
}

/// The blocks of one kind that one stack allocated.
#[derive(Debug)]
pub(crate) struct LeakRecord {
    pub kind: LeakKind,
    pub amount: Amount,
    /// The bytes of the indirect leaks that these blocks lead to, where the record says.
    pub indirect_bytes: u64,
    /// Its frames, the allocator's first, as positions among those of [`LeakLog::frames`].
    pub stack: Vec<u32>,
}

/// One search of one process for leaks.
#[derive(Debug, Default)]
pub(crate) struct LeakCheck {
    pub records: Vec<LeakRecord>,
    /// The totals that its summary gives. A total of no kind is of all that leaked.
    pub totals: Vec<(Option<LeakKind>, Amount)>,
    /// The bytes that suppressions kept out of the report.
    pub suppressed_bytes: u64,
    /// Whether the report must end in a summary, and has not yet.
    pub awaits_summary: bool,
    /// Whether the next frame is one of the last record's.
    pub(super) is_in_stack: bool,
}

impl LeakCheck {
    /// Whether it has neither a record nor a total.
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.totals.is_empty()
    }

    /// Ends the last record's stack, so that the frames after it are ignored.
    pub(super) fn end_stack(&mut self) {
        self.is_in_stack = false;
    }
}

/// The last leak check of each process in a log.
#[derive(Debug, Default)]
pub(crate) struct LeakLog {
    /// The frames of all records. It has no stacks.
    pub frames: RawStacks,
    pub checks: Vec<LeakCheck>,
    /// How many checks were left out, since their process made another.
    pub earlier_checks: u64,
    /// Whether a check says that it left out leaks, which its summary does not count either.
    pub has_too_many_leaks: bool,
    /// The position in `checks` of each process's check, by the ID of the process.
    processes: HashMap<u64, usize>,
    record_count: usize,
    frame_count: usize,
}

/// A frame that is among those of a [`LeakLog`].
#[derive(Clone, Copy)]
pub(super) struct KnownFrame {
    position: u32,
    is_innermost: bool,
}

impl LeakLog {
    /// The check that `process` is reporting. An empty one is added if it has none.
    pub(super) fn check_of(&mut self, process: u64) -> &mut LeakCheck {
        let position = *self.processes.entry(process).or_insert(self.checks.len());
        if position == self.checks.len() {
            self.checks.push(LeakCheck::default());
        }
        &mut self.checks[position]
    }

    /// Takes note that a new process has this ID. A check with content under that ID stays in the log
    /// as the earlier process's, and is not replaced by the new one's.
    pub(super) fn start_process(&mut self, process: u64) {
        if !self.check_of(process).is_empty() {
            self.processes.remove(&process);
        }
    }

    /// Starts a check of `process`. It lists again what an earlier one found, so that is dropped, and
    /// counted in `earlier_checks`.
    pub(super) fn start_check(&mut self, process: u64) -> &mut LeakCheck {
        let earlier = std::mem::take(self.check_of(process));
        self.earlier_checks += u64::from(!earlier.is_empty());
        self.check_of(process)
    }

    /// Adds a leak record to the check of `process`, and takes the frames that come next as its stack. Fails
    /// past the limit on stacks.
    pub(super) fn start_record(
        &mut self,
        process: u64,
        kind: LeakKind,
        amount: Amount,
        indirect_bytes: u64,
    ) -> Result<()> {
        let check = self.check_of(process);
        check.is_in_stack = true;
        check.records.push(LeakRecord {
            kind,
            amount,
            indirect_bytes,
            stack: Vec::new(),
        });
        self.record_count += 1;
        check_totals(self.record_count, self.frame_count)
    }

    /// Adds `frame` to the record that `process` is printing, and returns how to do that again. A frame
    /// outside a record is ignored.
    pub(super) fn add_frame(
        &mut self,
        process: u64,
        frame: &LogFrame<'_>,
    ) -> Result<Option<KnownFrame>> {
        if !self.check_of(process).is_in_stack {
            return Ok(None);
        }
        let known = KnownFrame {
            position: self
                .frames
                .intern(frame.to_raw(frame.style.kind_of_callers()))?,
            is_innermost: frame.is_innermost,
        };
        self.add_known_frame(process, known)?;
        Ok(Some(known))
    }

    /// Adds a frame once more. A second innermost frame starts some other stack, and so ends the record's.
    pub(super) fn add_known_frame(&mut self, process: u64, frame: KnownFrame) -> Result<()> {
        let check = self.check_of(process);
        if !check.is_in_stack {
            return Ok(());
        }
        match check.records.last_mut() {
            Some(record) if record.stack.is_empty() || !frame.is_innermost => {
                record.stack.push(frame.position);
                check_depth(record.stack.len())?;
            }
            _ => check.end_stack(),
        }
        self.frame_count += 1;
        check_totals(self.record_count, self.frame_count)
    }
}

/// Whether any of `markers` is anywhere in a file. A program may print much before its report.
pub(super) fn contains_any(bytes: &[u8], markers: &[&str]) -> bool {
    let bytes = text::decode_if_marked(bytes);
    let mut markers = markers.iter();
    markers.any(|marker| memchr::memmem::find(&bytes, marker.as_bytes()).is_some())
}

/// Splits a line that has `==PID==`, or `==TIME PID==`, into the ID and what follows the mark.
pub(super) fn split_process(line: &str) -> Option<(u64, &str)> {
    line.match_indices("==").skip(1).find_map(|(end, _)| {
        let before = line[..end].trim_end_matches(|it: char| it.is_ascii_digit());
        let process = line[before.len()..end].parse().ok()?;
        Some((process, &line[end + "==".len()..]))
    })
}
