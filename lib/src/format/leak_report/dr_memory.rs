//! The leaks in Dr. Memory's results, as its `drmemory/report.c` prints them.
//!
//! It prints only the first leak of each stack. The others are in a table of counts, and in the bytes of its
//! summary, which include what each leak leads to.

use foldhash::HashMap;

use super::check::{LeakCheck, LeakKind, LeakLog, LeakRecord, contains_any};
use crate::Result;
use crate::files::text;
use crate::format::heap::Amount;
use crate::format::log::{self, LogFrame, LogStyle};
use crate::format::scan::Scanner;

const BANNER: &str = "Dr. Memory results for pid";

/// Each kind of leak, with what a record and the summary call it.
const KINDS: [(LeakKind, &str, &str); 3] = [
    (LeakKind::Definite, "LEAK", "leak(s)"),
    (LeakKind::Possible, "POSSIBLE LEAK", "possible leak(s)"),
    (LeakKind::Reachable, "REACHABLE LEAK", "still-reachable"),
];

/// Whether a leak or the summary's line about leaks is anywhere in the file.
pub(in crate::format) fn is_report(bytes: &[u8]) -> bool {
    contains_any(bytes, &[" direct bytes 0x", "byte(s) of leak(s)"])
}

#[derive(Default)]
struct ResultsReader {
    log: LeakLog,
    process: u64,
    /// The position of each record of the current check, by the number of its error.
    records: HashMap<u64, usize>,
    /// How many leaks each record stands for, by its position, where that is more than one.
    repeats: HashMap<usize, u64>,
}

/// Reads the last leak check of each process in Dr. Memory's results, or in what it printed beside the
/// program's output. Other text and other errors are passed over.
pub(crate) fn parse(text: &str) -> Result<LeakLog> {
    let mut reader = ResultsReader::default();
    for line in text::lines(text) {
        let line = line?;
        let read = reader.read_line(without_prefix(line.text));
        read.map_err(|error| error.at_line(line.number))?;
    }
    Ok(reader.log)
}

/// Removes what starts a line on the console: `~~Dr.M~~` or `~~THREAD~~`, and any text before that.
fn without_prefix(line: &str) -> &str {
    line.splitn(3, "~~").nth(2).unwrap_or(line).trim_ascii()
}

impl ResultsReader {
    /// Takes a line as a frame, an error or its count, a total, or a heading. Any line but a frame ends the
    /// stack that was being read.
    fn read_line(&mut self, line: &str) -> Result<()> {
        if let Some(frame) = log::parse_dr_memory_frame(line) {
            return self.add_frame(&frame);
        }
        self.check().end_stack();
        let mut rest = Scanner(line);
        if rest.has(BANNER) {
            self.process = rest.decimal().unwrap_or(0);
            self.log.start_process(self.process);
            self.start_check();
        } else if let Some(number) = rest.keyword("Error #").and_then(Scanner::decimal) {
            rest.has(":");
            return self.read_error(number, rest);
        } else if line.contains("-report_leak_max") {
            self.log.has_too_many_leaks = true;
        } else if let Some((kind, total)) = parse_total(line) {
            self.add_total(kind, total);
        }
        Ok(())
    }

    fn check(&mut self) -> &mut LeakCheck {
        self.log.check_of(self.process)
    }

    fn start_check(&mut self) {
        self.log.start_check(self.process).awaits_summary = true;
        self.records.clear();
        self.repeats.clear();
    }

    /// Reads what follows `Error #NUMBER:`, if that is a leak or the count of one.
    fn read_error(&mut self, number: u64, mut rest: Scanner<'_>) -> Result<()> {
        if let Some(count) = rest.decimal() {
            self.repeats
                .extend(self.records.get(&number).map(|&record| (record, count)));
            return Ok(());
        }
        let Some((kind, bytes, indirect_bytes)) = parse_leak(rest) else {
            return Ok(());
        };
        if !self.check().totals.is_empty() {
            self.start_check();
        }
        let position = self.check().records.len();
        self.records.insert(number, position);
        self.check().awaits_summary = true;
        // Only what a definite leak leads to is an indirect leak.
        let (bytes, indirect_bytes) = match kind {
            LeakKind::Definite => (bytes, indirect_bytes),
            _ => (bytes.saturating_add(indirect_bytes), 0),
        };
        let amount = Amount { objects: 1, bytes };
        self.log
            .start_record(self.process, kind, amount, indirect_bytes)
    }

    /// Adds `frame` to the last record. Without `-replace_malloc` a stack starts at the allocator's caller,
    /// and gets a frame for the allocator, as those of every other report have.
    fn add_frame(&mut self, frame: &LogFrame<'_>) -> Result<()> {
        let is_allocator = frame.function.is_some_and(|it| it.starts_with("replace_"));
        if !frame.is_innermost || is_allocator {
            return self.log.add_frame(self.process, frame).map(drop);
        }
        let mut allocator = LogFrame::new(LogStyle::DrMemory, 0..0);
        (allocator.function, allocator.is_innermost) = (Some("malloc"), true);
        self.log.add_frame(self.process, &allocator)?;
        let mut caller = frame.clone();
        caller.is_innermost = false;
        self.log.add_frame(self.process, &caller).map(drop)
    }

    /// Takes the summary's `total` of one kind, and gives the records of that kind their repeats.
    fn add_total(&mut self, kind: LeakKind, mut total: Amount) {
        let check = self.log.check_of(self.process);
        if check.totals.iter().any(|&(known, _)| known == Some(kind)) {
            return;
        }
        let mut repeats =
            Vec::from_iter(self.repeats.iter().map(|(&record, &count)| (record, count)));
        repeats.retain(|&(record, count)| count > 1 && check.records[record].kind == kind);
        // The console has no table of counts, which a lone record does not need.
        let records = check.records.iter().enumerate();
        if let [(only, _)] = Vec::from_iter(records.filter(|(_, it)| it.kind == kind))[..]
            && total.objects > 1
        {
            repeats = vec![(only, total.objects)];
        }
        add_repeats(&mut check.records, &repeats, kind, total.bytes);
        for record in check.records.iter().filter(|record| record.kind == kind) {
            total.bytes = total.bytes.saturating_sub(record.indirect_bytes);
        }
        check.totals.push((Some(kind), total));
        check.awaits_summary = false;
    }
}

/// Adds to the `records` of one `kind` the leaks that were only counted. `repeats` has the position and the
/// count of each record with several. The file gives their bytes only within the `total`, so they are added
/// where that leaves no doubt: if all were as large as the first, or if only one record has any.
fn add_repeats(records: &mut [LeakRecord], repeats: &[(usize, u64)], kind: LeakKind, total: u64) {
    let size = |it: &LeakRecord| it.amount.bytes.saturating_add(it.indirect_bytes);
    let listed = records.iter().filter(|it| it.kind == kind).map(size);
    let rest = total.saturating_sub(listed.fold(0, u64::saturating_add));
    let alike = repeats
        .iter()
        .map(|&(it, count)| size(&records[it]).saturating_mul(count - 1));
    let are_alike = alike.fold(0, u64::saturating_add) == rest;
    for &(position, count) in repeats {
        let record = &mut records[position];
        record.amount.objects = count;
        if are_alike {
            record.amount.bytes = record.amount.bytes.saturating_mul(count);
            record.indirect_bytes = record.indirect_bytes.saturating_mul(count);
        } else if repeats.len() == 1 {
            record.amount.bytes = record.amount.bytes.saturating_add(rest);
        }
    }
}

/// Reads `KIND BYTES [direct] bytes [START-END] [+ BYTES indirect bytes]`.
fn parse_leak(mut rest: Scanner<'_>) -> Option<(LeakKind, u64, u64)> {
    let (kind, ..) = KINDS.into_iter().find(|(_, words, _)| rest.has(words))?;
    let bytes = rest.decimal()?;
    let indirect_bytes = rest.until("+").and_then(|_| rest.decimal());
    Some((kind, bytes, indirect_bytes.unwrap_or(0)))
}

/// Reads `[COUNT unique,] COUNT total, BYTES byte(s) of KIND`.
fn parse_total(line: &str) -> Option<(LeakKind, Amount)> {
    let mut rest = Scanner(line);
    let mut objects = rest.decimal()?;
    if rest.has("unique,") {
        objects = rest.decimal()?;
    }
    let bytes = rest.keyword("total,")?.decimal()?;
    rest.keyword("byte(s) of")?;
    let (kind, ..) = KINDS.into_iter().find(|(.., words)| rest.has(words))?;
    Some((kind, Amount { objects, bytes }))
}
