//! The loss records and the leak summary of Valgrind's Memcheck.

use foldhash::HashMap;

use super::check::{KnownFrame, LeakKind, LeakLog, contains_any, split_process};
use crate::Result;
use crate::files::text::{self, Line};
use crate::format::heap::Amount;
use crate::format::log::{self, KnownLines};
use crate::format::scan::Scanner;

const BANNER: &str = "Memcheck, a memory error detector";
const RECORD_END: &str = " in loss record ";

const KINDS: [(&str, LeakKind); 4] = [
    ("definitely lost", LeakKind::Definite),
    ("indirectly lost", LeakKind::Indirect),
    ("possibly lost", LeakKind::Possible),
    ("still reachable", LeakKind::Reachable),
];

/// Whether a loss record, a heap summary or a leak summary is anywhere in the file.
pub(in crate::format) fn is_report(bytes: &[u8]) -> bool {
    contains_any(bytes, &[RECORD_END, "== HEAP SUMMARY:", "== LEAK SUMMARY:"])
}

#[derive(Default)]
struct MemcheckReader<'a> {
    log: LeakLog,
    /// The process and the frame of each line that is one.
    known: KnownLines<'a, (u64, KnownFrame)>,
    /// The number of the last loss record of each process. They rise within one check.
    last_records: HashMap<u64, u64>,
    /// The bytes that each process had not freed, which the lines of its leak summary add up to.
    unfreed_bytes: HashMap<u64, u64>,
}

/// Reads the last leak check of each process in a Memcheck log: its loss records and its summary. Other
/// text is passed over.
pub(crate) fn parse(text: &str) -> Result<LeakLog> {
    let mut reader = MemcheckReader::default();
    for line in text::lines(text) {
        let line = line?;
        let read = reader.read_line(&line);
        read.map_err(|error| error.at_line(line.number))?;
    }
    reader.note_cuts();
    Ok(reader.log)
}

impl<'a> MemcheckReader<'a> {
    /// Marks each check that the log ends in as lacking its summary. Valgrind ends every stack with an empty
    /// line of its own, and every summary with the bytes that are reachable and suppressed.
    fn note_cuts(&mut self) {
        for (&process, &unfreed) in &self.unfreed_bytes {
            let check = self.log.check_of(process);
            let counted = check.totals.iter().map(|(_, total)| total.bytes);
            let has_reachable = check
                .totals
                .iter()
                .any(|&(kind, _)| kind == Some(LeakKind::Reachable));
            check.awaits_summary |=
                !has_reachable && counted.fold(0, u64::saturating_add) < unfreed;
        }
        for &process in self.last_records.keys().filter(|&&process| process != 0) {
            let check = self.log.check_of(process);
            check.awaits_summary |= check.is_in_stack;
        }
    }

    /// Takes a line as a frame, a loss record or a total of its process, or as a heading that starts a
    /// new process or check. Any other line of Valgrind's ends the stack that was being read.
    fn read_line(&mut self, line: &Line<'a>) -> Result<()> {
        if let Some((process, frame)) = self.known.get(line.text) {
            return self.log.add_known_frame(process, frame);
        }
        // A line with no mark is the program's own, or from a report that was pasted without them.
        let marked = split_process(line.text);
        let (process, message) = marked.unwrap_or((0, line.text));
        if let Some(frame) = log::parse_frame(line.text) {
            if let Some(frame) = self.log.add_frame(process, &frame)? {
                self.known.insert(line.text, (process, frame));
            }
            return Ok(());
        }
        let mut message = Scanner(message);
        if message.0.contains(RECORD_END) {
            return self.read_record(process, message, line);
        }
        if message.has(BANNER) {
            self.log.start_process(process);
            self.log.check_of(process).awaits_summary = true;
        } else if message.has("HEAP SUMMARY:") {
            self.start_check(process);
            self.log.check_of(process).awaits_summary = true;
        } else if let Some((unfreed, _)) = message.keyword("in use at exit:").and_then(take_amount)
        {
            self.unfreed_bytes.insert(process, unfreed.bytes);
        } else if message.has("LEAK SUMMARY:") {
            self.start_check_if_summarized(process);
        } else if message.has("All heap blocks were freed") {
            self.start_check_if_summarized(process);
            self.add_total(process, None, Amount::default());
        } else if let Some(kind) = take_kind(&mut message) {
            if let Some((amount, _)) = message.keyword(":").and_then(take_amount) {
                self.add_total(process, Some(kind), amount);
            }
        } else if let Some((amount, _)) = message.keyword("suppressed:").and_then(take_amount) {
            self.log.check_of(process).suppressed_bytes = amount.bytes;
        }
        if marked.is_some() {
            self.log.check_of(process).end_stack();
        }
        Ok(())
    }

    /// Starts a record from `BYTES bytes in COUNT blocks are KIND in loss record NUMBER of ALL`. It
    /// first starts a new check if the last had its summary, or if the number does not rise. A
    /// malformed line is an error, unless the file ends in it.
    fn read_record(
        &mut self,
        process: u64,
        mut message: Scanner<'_>,
        line: &Line<'_>,
    ) -> Result<()> {
        let amounts = take_amount(&mut message);
        let kind = message.keyword("are").and_then(take_kind);
        let number = message.keyword(RECORD_END.trim()).and_then(take_number);
        let (Some((amount, indirect_bytes)), Some(kind), Some(number)) = (amounts, kind, number)
        else {
            if !line.ended {
                return Ok(());
            }
            return Err(line.expected("`N bytes in N blocks are definitely lost in loss record N`"));
        };
        self.start_check_if_summarized(process);
        // With `--quiet`, nothing else separates one check from the next.
        if self
            .last_records
            .get(&process)
            .is_some_and(|&last| number <= last)
        {
            self.start_check(process);
        }
        self.last_records.insert(process, number);
        self.log.start_record(process, kind, amount, indirect_bytes)
    }

    /// Drops the earlier check of `process` for a new one, whose records are numbered afresh.
    fn start_check(&mut self, process: u64) {
        self.last_records.remove(&process);
        self.log.start_check(process);
    }

    /// Starts a new check if the last one of `process` has had its summary.
    fn start_check_if_summarized(&mut self, process: u64) {
        if !self.log.check_of(process).totals.is_empty() {
            self.start_check(process);
        }
    }

    /// Sets the summary's total of `kind`, in place of any earlier one, and notes that the check has
    /// its summary.
    fn add_total(&mut self, process: u64, kind: Option<LeakKind>, amount: Amount) {
        let check = self.log.check_of(process);
        check.totals.retain(|&(known, _)| known != kind);
        check.totals.push((kind, amount));
        check.awaits_summary = false;
    }
}

/// Takes the words for a kind of leak, such as `definitely lost`, if they come next.
fn take_kind(rest: &mut Scanner<'_>) -> Option<LeakKind> {
    let mut kinds = KINDS.into_iter();
    kinds.find_map(|(words, kind)| rest.has(words).then_some(kind))
}

/// Takes `BYTES [(N direct, N indirect)] bytes in COUNT blocks`. Returns the blocks with their own
/// bytes, and the bytes that they lead to.
fn take_amount(rest: &mut Scanner<'_>) -> Option<(Amount, u64)> {
    let (mut bytes, mut indirect_bytes) = (take_number(rest)?, 0);
    if rest.has("(") {
        bytes = take_number(rest)?;
        indirect_bytes = take_number(rest.keyword("direct,")?)?;
        rest.keyword("indirect)")?;
    }
    let objects = take_number(rest.keyword("bytes in")?)?;
    rest.keyword("blocks")?;
    Some((Amount { objects, bytes }, indirect_bytes))
}

/// Takes a number with commas between its thousands, and then its change since the last check,
/// such as `(+16)`, if that follows.
fn take_number(rest: &mut Scanner<'_>) -> Option<u64> {
    let number = rest.word().replace(',', "").parse().ok()?;
    if rest.has("(+") || rest.has("(-") {
        rest.until(")")?;
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_with_the_changes_since_an_earlier_check() {
        let log = parse(
            "==00:00:00:01.250 7== 1,048 (+24) (24 (+8) direct, 1,024 (+16) indirect) bytes in 3 (+1) \
             blocks are definitely lost in loss record 1,001 of 1,002\n",
        )
        .unwrap();
        let record = &log.checks[0].records[0];
        assert_eq!((record.amount.bytes, record.amount.objects), (24, 3));
        assert_eq!(record.indirect_bytes, 1024);
    }
}
