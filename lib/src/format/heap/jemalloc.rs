//! jemalloc's `heap_v2` dumps. Each `t*` line has the counts of all threads, and each `tN` line
//! after it has one thread's share:
//!
//! ```text
//! heap_v2/524288
//!   t*: 81: 259200 [0: 0]
//!   t0: 81: 259200 [0: 0] main
//! @ 0x7ff2fe8a2630 0x55f81af02223
//!   t*: 50: 3200 [0: 0]
//!   t0: 50: 3200 [0: 0]
//! ```

use std::io::{self, Write};

use super::counts::Counts;
use super::dump::{Dump, Producer};
use super::lines::{LineOutcome, has_header, read_body, take_header};
use crate::Result;
use crate::files::text::Line;
use crate::format::scan::{self, Scanner};

/// A dump of at least this many bytes is parsed on two threads.
const LARGE: usize = 4 << 20;

/// One thread's share of a row of a jemalloc dump, or of its totals.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadRow {
    /// The position among the [`rows`](Dump::rows), or `None` for the totals.
    pub row: Option<usize>,
    /// jemalloc's own number for the thread, which counts from 0.
    pub thread: u64,
    /// The thread's name, which only the totals give. It is empty if there is none.
    pub name: String,
    /// What the thread allocated.
    pub counts: Counts,
}

impl ThreadRow {
    /// Parses `tN: COUNTS NAME`, which follows `row`.
    pub(super) fn parse(line: &str, row: Option<usize>) -> Option<Self> {
        let mut line = Scanner(line);
        let thread = line.keyword("t")?.decimal()?;
        let counts = Counts::scan(line.keyword(":")?)?;
        let name = line.rest().to_owned();
        Some(Self {
            row,
            thread,
            name,
            counts,
        })
    }
}

/// What the next line that is not a thread's must be.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Totals,
    Stack,
    Counts,
}

pub(in crate::format) fn is_jemalloc(bytes: &[u8]) -> bool {
    has_header(bytes, "heap_v2/")
}

/// Reads a jemalloc dump, on two threads if it is large.
pub(super) fn parse(text: &str) -> Result<Dump> {
    match parse_in_halves(text) {
        Some(dump) => Ok(dump),
        None => parse_from_header(text),
    }
}

/// Parses both halves of a large dump at once. Returns `None` for a small one, and for one with a
/// fault, whose line only a parser that starts at the top can number.
fn parse_in_halves(text: &str) -> Option<Dump> {
    let middle = (text.len() >= LARGE).then_some(text.len() / 2)?;
    let stack = memchr::memmem::find(&text.as_bytes()[middle..], b"\n@")?;
    let (first, second) = text.split_at(middle + stack + 1);
    let mut rest = Dump::with_header(Producer::Jemalloc, "", None);
    let (dump, read) = rayon::join(
        || parse_from_header(first),
        || read_rows(&mut rest, scan::content(second), Expected::Stack),
    );
    let (mut dump, ()) = dump.ok().zip(read.ok())?;
    let skipped = rest
        .mappings
        .as_ref()
        .map_or(0, |mappings| mappings.skipped.count);
    // The first half must not end in a stack that has no counts.
    let last_stack = &first[first.rfind("\n@")?..];
    let is_whole = last_stack.lines().any(|line| Scanner(line).has("t*:"));
    if !is_whole || dump.mappings.is_some() || rest.skipped.count + skipped > 0 {
        return None;
    }
    dump.stacks.append(rest.stacks).ok()?;
    dump.counts.append(&mut rest.counts);
    dump.mappings = rest.mappings;
    dump.ends_in_half_a_row = rest.ends_in_half_a_row;
    Some(dump)
}

/// Parses a dump from its first line to its last, on this thread.
fn parse_from_header(text: &str) -> Result<Dump> {
    let mut lines = scan::content(text);
    let (line, notice) = take_header(&mut lines)?;
    let rate = Scanner(line.text)
        .keyword("heap_v2/")
        .and_then(Scanner::decimal)
        .ok_or_else(|| line.expected("`heap_v2/RATE`"))?;
    let mut dump = Dump::with_header(Producer::Jemalloc, "heap_v2", Some(rate));
    dump.notice = notice;
    read_rows(&mut dump, lines, Expected::Totals)?;
    Ok(dump)
}

/// Reads stacks, their counts and then the mappings into `dump`. A last stack that has no counts is
/// dropped.
fn read_rows<'a>(
    dump: &mut Dump,
    lines: impl Iterator<Item = Result<Line<'a>>>,
    mut expected: Expected,
) -> Result<()> {
    let row = "`@ ADDRESSES` and then `t*: N: BYTES [N: BYTES]`";
    read_body(dump, lines, row, |dump, line| {
        read_line(dump, Scanner(line), &mut expected)
    })?;
    // A dump that was cut short may end in a stack that has no counts.
    dump.stacks.truncate(dump.counts.len());
    Ok(())
}

/// Adds a stack, its counts or the totals to `dump`, and moves `expected` on. A line out of turn is
/// damaged, and a single thread's line is accepted but not stored.
fn read_line(
    dump: &mut Dump,
    mut line: Scanner<'_>,
    expected: &mut Expected,
) -> Result<LineOutcome> {
    if line.has("@") {
        let is_due = std::mem::replace(expected, Expected::Counts) != Expected::Counts;
        if !is_due || !dump.stacks.push_returns(line.rest())? {
            return Ok(LineOutcome::Damaged);
        }
    } else if line.has("t*:") {
        let due = std::mem::replace(expected, Expected::Stack);
        match (due, Counts::scan(&mut line)) {
            (Expected::Totals, Some(counts)) => dump.totals = counts,
            (Expected::Counts, Some(counts)) => dump.counts.push(counts),
            _ => return Ok(LineOutcome::Damaged),
        }
    } else if !line.rest().starts_with(char::is_alphabetic) {
        return Ok(LineOutcome::Damaged);
    } else if line.keyword("t").and_then(Scanner::decimal).is_none() {
        return Ok(LineOutcome::Unknown);
    }
    Ok(LineOutcome::Read)
}

/// Writes the `heap_v2/RATE` line, and then the totals.
pub(super) fn write_header(dump: &Dump, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "heap_v2/{}", dump.rate.unwrap_or(0))?;
    write_counts(dump.totals, out)
}

/// Writes one row. `stack` is its addresses in hex, each after a blank.
pub(super) fn write_row(stack: &str, counts: Counts, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "@{stack}")?;
    write_counts(counts, out)
}

/// Writes the line with the counts of all threads.
fn write_counts(Counts { live, allocated }: Counts, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "  t*: {}: {} [{}: {}]",
        live.objects, live.bytes, allocated.objects, allocated.bytes
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_not_counted_again() {
        let text = "heap_v2/1\n t*: 3: 30 [0: 0]\n t0: 3: 30 [0: 0] io @ 1\n\
                    @ 0x10 0x20\n t*: 3: 30 [0: 0]\n t0: 1: 10 [0: 0]\n t1: 2: 20 [0: 0]\n";
        let dump = parse(text).unwrap();
        assert_eq!(dump.counts, [dump.totals]);
    }

    #[test]
    fn a_large_dump_reads_alike_in_halves() {
        let row = |n| {
            format!(
                "@ {:#x} {n:#x} 0x7f0000001234\n  t*: 1: {n} [0: 0]\n",
                n % 7
            )
        };
        let text = format!(
            "heap_v2/1\n{}MAPPED_LIBRARIES:\n",
            (0..90_000).map(row).collect::<String>()
        );
        let (halves, whole) = (
            parse_in_halves(&text).unwrap(),
            parse_from_header(&text).unwrap(),
        );
        assert_eq!(
            (halves.counts, halves.stacks.frames()),
            (whole.counts, whole.stacks.frames())
        );
        assert!(halves.stacks.list == whole.stacks.list && halves.mappings.is_some());
        let error = parse(&text.replace("1: 89999 ", "1: x ")).unwrap_err();
        assert_eq!(error.line(), Some(180_001));

        let middle = text.len() / 2;
        let second_half = middle + text[middle..].find("\n@").unwrap();
        let last_counts = text[..second_half].rfind("t*").unwrap();
        let mut without_counts = text.clone();
        without_counts.replace_range(last_counts..last_counts + 2, "t0");
        assert!(parse(&without_counts).is_err());
    }

    #[test]
    fn a_stack_needs_exactly_one_row_of_counts() {
        for body in [
            "@ 0x1\n@ 0x2\n",
            "@ 0x1\nt*: 1: 8 [0: 0]\nt*: 1: 8 [0: 0]\n",
        ] {
            assert!(parse(&format!("heap_v2/1\n{body}")).is_err(), "{body}");
        }
    }
}
