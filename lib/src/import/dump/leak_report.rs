//! The leak reports of LeakSanitizer, Valgrind and Dr. Memory: what leaked by stack, with its kind as a label.

use foldhash::HashMap;

use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, NOT_LISTED, Tool};
use crate::files::text;
use crate::format::frame::RawFrame;
use crate::format::heap::Amount;
use crate::format::leak_report::{LeakCheck, LeakKind, LeakLog, dr_memory, lsan, valgrind};
use crate::format::stacks::RawStacks;
use crate::import::job::Job;
use crate::locate::without_misplaced_names;
use crate::profile::{Builder, Labels, Metric, Profile, Unit};
use crate::symbolize::StackStart;

const NO_BREAK_SPACE: char = '\u{a0}';

/// What differs between the tools.
struct LeakChecker {
    tool: Tool,
    parse: fn(&str) -> Result<LeakLog>,
}

const LEAK_SANITIZER: LeakChecker = LeakChecker {
    tool: Tool::LeakSanitizer,
    parse: lsan::parse,
};

const VALGRIND: LeakChecker = LeakChecker {
    tool: Tool::Valgrind,
    parse: valgrind::parse,
};

const DR_MEMORY: LeakChecker = LeakChecker {
    tool: Tool::DrMemory,
    parse: dr_memory::parse,
};

pub(crate) fn read_dr_memory(job: Job<'_>) -> Result<Vec<Profile>> {
    Ok(vec![read(job, &DR_MEMORY)?])
}

pub(crate) fn read_lsan(job: Job<'_>) -> Result<Vec<Profile>> {
    Ok(vec![read(job, &LEAK_SANITIZER)?])
}

pub(crate) fn read_valgrind(job: Job<'_>) -> Result<Vec<Profile>> {
    Ok(vec![read(job, &VALGRIND)?])
}

/// The rows of a profile that is being made from a log.
#[derive(Default)]
struct LeakRows {
    stacks: RawStacks,
    /// For each frame of the log, its position among those of `stacks` once it has one.
    positions: Vec<Option<u32>>,
    /// The kind and the size of each stack. A summary of LeakSanitizer's gives no kind.
    leaks: Vec<(Option<LeakKind>, Amount)>,
    /// The bytes that leaked and that only a summary counts.
    unlisted_bytes: u64,
}

/// Makes one profile of the leak checks in a log, with a sample for each record, labelled by its kind.
/// Reachable blocks get metrics of their own. Warns of leaks that only a summary counts, and marks a
/// whole check with no leak as clean.
fn read(job: Job<'_>, checker: &LeakChecker) -> Result<Profile> {
    // The program's own output is in the log too, and may be in any encoding.
    let mut text = text::decode(job.file.bytes());
    // A report that was copied from a web page has no-break spaces.
    if text.contains(NO_BREAK_SPACE) {
        text = text.replace(NO_BREAK_SPACE, " ").into();
    }
    let log = (checker.parse)(&text)?;
    let mut builder = job.heap_builder(false);
    let mut rows = LeakRows::default();
    for check in &log.checks {
        rows.add_check(check, &log.frames, &mut builder)?;
    }
    describe_log(&mut builder, &log, checker.tool);
    note_kinds(&mut builder, &rows.leaks);
    if rows.unlisted_bytes > 0 {
        builder.warn(DumpWarning::UnlistedLeaks {
            bytes: rows.unlisted_bytes,
            checker: checker.tool,
        });
    }
    let is_reachable = |&(kind, _): &(Option<LeakKind>, Amount)| kind == Some(LeakKind::Reachable);
    builder.is_clean_leak_check = rows.leaks.iter().all(is_reachable) && is_conclusive(&log);
    if rows.leaks.iter().any(is_reachable) {
        builder.metrics.extend([
            Metric::new("reachable_space", Unit::Bytes),
            Metric::new("reachable_objects", Unit::Count),
        ]);
    }

    let stacks = without_misplaced_names(rows.stacks, &job.locator.binaries)?;
    let named = job.name_unmapped_stacks(&mut builder, stacks, StackStart::AtMalloc)?;
    for (stack, leak @ &(kind, amount)) in named.into_iter().zip(&rows.leaks) {
        let [bytes, objects] = [amount.bytes as f64, amount.objects as f64];
        let values = if is_reachable(leak) {
            [0.0, 0.0, bytes, objects]
        } else {
            [bytes, objects, 0.0, 0.0]
        };
        let label = kind.map(|kind| Labels::default().with(Labels::VERDICT, kind.name()));
        let labels = builder.labels(label.unwrap_or_default());
        let metrics = builder.metrics.len();
        builder.add_sample_of(stack, &values[..metrics], labels);
    }
    builder.explain_empty_stacks(checker.tool);
    Ok(job.finish(builder))
}

impl LeakRows {
    /// Adds a row for each record of `check`, without the allocator's frame, and rows for the indirect
    /// or unlisted leaks that have no record. `frames` has the records' frames. Warns if they exceed
    /// the summary.
    fn add_check(
        &mut self,
        check: &LeakCheck,
        frames: &RawStacks,
        builder: &mut Builder,
    ) -> Result<()> {
        let first_row = self.leaks.len();
        let mut kinds = check.records.iter().map(|record| record.kind);
        let lists_indirect = kinds.any(|kind| kind == LeakKind::Indirect);
        self.positions.resize(frames.frames().len(), None);
        let mut own = Vec::new();
        for record in &check.records {
            own.clear();
            // Every stack starts in the tool's own allocator, whether that has a name or not.
            for &frame in record.stack.iter().skip(1) {
                own.push(match &mut self.positions[frame as usize] {
                    Some(position) => *position,
                    new => *new.insert(self.stacks.intern(frames.frame(frame).clone())?),
                });
            }
            self.add(&own, Some(record.kind), record.amount)?;
            // By default Valgrind lists indirect leaks only with the block that leads to them.
            if !lists_indirect && record.indirect_bytes > 0 {
                let (objects, bytes) = (0, record.indirect_bytes);
                self.add(&own, Some(LeakKind::Indirect), Amount { objects, bytes })?;
            }
        }
        let rows = first_row..self.leaks.len();
        let mut sums = HashMap::default();
        for &(kind, stated) in &check.totals {
            let listed = *sums
                .entry(kind)
                .or_insert_with(|| sum_of(&self.leaks[rows.clone()], kind));
            if listed.bytes > stated.bytes {
                let [stated, listed] = [stated.bytes, listed.bytes];
                builder.warn(DumpWarning::SummaryMismatch { stated, listed });
            }
            self.add_unlisted(kind, stated, listed)?;
        }
        Ok(())
    }

    /// Adds a row for what a summary has `stated` beyond the blocks that are `listed`, if anything. Its
    /// bytes count in `unlisted_bytes` unless they are reachable.
    fn add_unlisted(
        &mut self,
        kind: Option<LeakKind>,
        stated: Amount,
        listed: Amount,
    ) -> Result<()> {
        let rest = Amount {
            objects: stated.objects.saturating_sub(listed.objects),
            bytes: stated.bytes.saturating_sub(listed.bytes),
        };
        if rest == Amount::default() {
            return Ok(());
        }
        if kind != Some(LeakKind::Reachable) {
            self.unlisted_bytes = self.unlisted_bytes.saturating_add(rest.bytes);
        }
        let frame = self.stacks.intern(RawFrame::named(NOT_LISTED))?;
        self.add(&[frame], kind, rest)
    }

    /// Adds a row with its stack, in which a frame at the address of its caller is marked as inlined.
    fn add(&mut self, stack: &[u32], kind: Option<LeakKind>, amount: Amount) -> Result<()> {
        self.leaks.push((kind, amount));
        self.stacks.push_marking_inlined(stack)
    }
}

/// Whether `log` has a check, and each has its summary, so that every leak is accounted for. Records
/// with no summary may be of some kinds only.
fn is_conclusive(log: &LeakLog) -> bool {
    let has_summary = |check: &LeakCheck| !check.awaits_summary && !check.totals.is_empty();
    !log.checks.is_empty() && log.checks.iter().all(has_summary)
}

/// The sum of the `leaks` of one kind or, for `None`, of all.
fn sum_of(leaks: &[(Option<LeakKind>, Amount)], kind: Option<LeakKind>) -> Amount {
    let mut sum = Amount::default();
    for &(_, amount) in leaks.iter().filter(|leak| kind.is_none() || leak.0 == kind) {
        sum.add(amount);
    }
    sum
}

/// Gives the bytes of definite, indirect and possible leaks as figures, and in a note those that are
/// not 0.
fn note_kinds(builder: &mut Builder, leaks: &[(Option<LeakKind>, Amount)]) {
    let mut lost = Vec::new();
    for kind in [LeakKind::Definite, LeakKind::Indirect, LeakKind::Possible] {
        let bytes = sum_of(leaks, Some(kind)).bytes;
        builder.figure(kind.name(), bytes);
        if bytes > 0 {
            lost.push(format!(
                "{} {}",
                Unit::Bytes.format(bytes as f64),
                kind.name()
            ));
        }
    }
    if !lost.is_empty() {
        builder.file_note(format!("`inuse_space` is what leaked: {}", lost.join(", ")));
    }
}

/// Notes that several processes are added up or earlier checks left out, and gives the suppressed bytes as a
/// figure. Warns of reports that are incomplete or cut short.
fn describe_log(builder: &mut Builder, log: &LeakLog, checker: Tool) {
    let reports = log.checks.iter().filter(|check| !check.is_empty()).count();
    if reports > 1 {
        builder.note(format!("the reports of {reports} processes are added up; a child repeats what its parent had lost"));
    }
    if log.earlier_checks > 0 {
        builder.note("of several leak checks of one process, the last is shown".to_owned());
    }
    if log.has_too_many_leaks {
        builder.warn(DumpWarning::TooManyLeaks(checker));
    }
    let checks = log.checks.iter();
    if checks.clone().any(|check| check.awaits_summary) {
        builder.warn(DumpWarning::CutShort(Cut::NoLeakSummary));
    }
    let suppressed = checks.fold(0, |sum: u64, check| {
        sum.saturating_add(check.suppressed_bytes)
    });
    if suppressed > 0 {
        builder.figure("suppressed", suppressed);
        builder.note("leaks that match a suppression are not counted".to_owned());
    }
}
