//! LeakSanitizer's reports, which AddressSanitizer prints too.

use super::check::{KnownFrame, LeakKind, LeakLog, contains_any, split_process};
use crate::files::text::{self, Line};
use crate::format::heap::Amount;
use crate::format::log::{self, KnownLines, LogStyle};
use crate::format::scan::Scanner;
use crate::{Error, Result};

const REPORT_START: &str = "LeakSanitizer: detected memory leaks";
const RECORD_END: &str = "object(s) allocated from:";
const TOO_MANY_LEAKS: &str = "Too many leaks! Only the first";

/// Whether LeakSanitizer's heading or one of its records is anywhere in the file.
pub(in crate::format) fn is_report(bytes: &[u8]) -> bool {
    contains_any(bytes, &[REPORT_START, RECORD_END])
}

/// Reads the last leak report of each process in a log, and notes whether LeakSanitizer left leaks out.
/// Other text is passed over.
pub(crate) fn parse(text: &str) -> Result<LeakLog> {
    let mut log = LeakLog::default();
    // Only the first line of a report names its process.
    let mut process = 0;
    let mut known = KnownLines::default();
    for line in text::lines(text) {
        let line = line?;
        let at_line = |error: Error| error.at_line(line.number);
        if let Some(frame) = known.get(line.text) {
            log.add_known_frame(process, frame).map_err(at_line)?;
        } else if line.text.contains(REPORT_START) {
            process = split_process(line.text).map_or(0, |(process, _)| process);
            log.start_check(process).awaits_summary = true;
        } else if line.text.contains(TOO_MANY_LEAKS) {
            log.has_too_many_leaks = true;
        } else if let Some(frame) = read_line(&mut log, process, &line).map_err(at_line)? {
            known.insert(line.text, frame);
        }
    }
    Ok(log)
}

/// Takes a line as the start of a leak record, as one of its frames, or as the summary that ends the
/// check of `process`. Any other is ignored, but a malformed record is an error. Returns any frame that was added.
fn read_line(log: &mut LeakLog, process: u64, line: &Line<'_>) -> Result<Option<KnownFrame>> {
    if line.text.contains(RECORD_END) {
        let (kind, amount) = parse_record(line.text)
            .ok_or_else(|| line.expected("`Direct leak of N byte(s) in N object(s)`"))?;
        log.start_record(process, kind, amount, 0)?;
    } else if let Some(total) = parse_summary(line.text) {
        let check = log.check_of(process);
        check.totals.push((None, total));
        check.awaits_summary = false;
        check.end_stack();
    } else if let Some(frame) = log::parse_frame(line.text)
        && frame.style == LogStyle::Sanitizer
    {
        return log.add_frame(process, &frame);
    }
    Ok(None)
}

/// Reads `Direct leak of BYTES byte(s) in COUNT object(s)`.
fn parse_record(line: &str) -> Option<(LeakKind, Amount)> {
    let mut rest = Scanner(line);
    // The search ignores letter case, so it also finds the end of `Indirect leak of`.
    let before = rest.until("Direct leak of")?;
    let is_indirect = before.to_ascii_lowercase().ends_with("in");
    let bytes = rest.decimal()?;
    let objects = rest.keyword("byte(s) in")?.decimal()?;
    let kind = if is_indirect {
        LeakKind::Indirect
    } else {
        LeakKind::Definite
    };
    Some((kind, Amount { objects, bytes }))
}

/// Reads `SUMMARY: AddressSanitizer: BYTES byte(s) leaked in COUNT allocation(s).`
fn parse_summary(line: &str) -> Option<Amount> {
    let mut rest = Scanner(line.split_once("Sanitizer:")?.1);
    let bytes = rest.decimal()?;
    let objects = rest.keyword("byte(s) leaked in")?.decimal()?;
    Some(Amount { objects, bytes })
}
