//! jemalloc's `heap_v2` dumps.

use super::dump::{Dump, LineOutcome, has_header, take_header};
use crate::Result;
use crate::files::text::Line;
use crate::format::scan::{self, Scanner};

pub(in crate::format) fn is_jemalloc(bytes: &[u8]) -> bool {
    has_header(bytes, "heap_v2/")
}

/// A dump of at least this many bytes is parsed on two threads.
const LARGE: usize = 4 << 20;

pub(crate) fn parse(text: &str) -> Result<Dump> {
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
    let mut rest = Dump::default();
    let (dump, read) = rayon::join(
        || parse_from_header(first),
        || read_rows(&mut rest, scan::content(second), Expected::Stack),
    );
    let (mut dump, ()) = dump.ok().zip(read.ok())?;
    let skipped = rest
        .mappings
        .as_ref()
        .map_or(0, |mappings| mappings.skipped.count);
    if dump.mappings.is_some() || rest.skipped.count + skipped > 0 {
        return None;
    }
    dump.stacks.append(rest.stacks).ok()?;
    dump.counts.append(&mut rest.counts);
    dump.mappings = rest.mappings;
    dump.ends_in_half_a_row = rest.ends_in_half_a_row;
    Some(dump)
}

fn parse_from_header(text: &str) -> Result<Dump> {
    let mut lines = scan::content(text);
    let (line, notice) = take_header(&mut lines)?;
    let interval = Scanner(line.text)
        .keyword("heap_v2/")
        .and_then(Scanner::decimal)
        .ok_or_else(|| line.expected("`heap_v2/RATE`"))?;
    let mut dump = Dump {
        kind: "heap_v2".into(),
        interval: (interval > 0).then_some(interval),
        notice,
        ..Dump::default()
    };
    read_rows(&mut dump, lines, Expected::Totals)?;
    Ok(dump)
}

/// Reads stacks, their counts and then the mappings into `dump`.
fn read_rows<'a>(
    dump: &mut Dump,
    lines: impl Iterator<Item = Result<Line<'a>>>,
    mut expected: Expected,
) -> Result<()> {
    dump.read_body(
        lines,
        "`@ ADDRESSES` and then `t*: N: BYTES [N: BYTES]`",
        |dump, line| {
            let mut line = Scanner(line);
            if line.has("@") {
                let is_due = !matches!(expected, Expected::Counts);
                let is_whole = is_due && dump.stacks.push_returns(line.rest())?;
                expected = Expected::Counts;
                return Ok(if is_whole {
                    LineOutcome::Read
                } else {
                    LineOutcome::Damaged
                });
            }
            if !line.has("t*:") {
                return Ok(outcome_of_other_line(line));
            }
            match (
                std::mem::replace(&mut expected, Expected::Stack),
                line.counts(),
            ) {
                (Expected::Totals, Some(counts)) => dump.totals = counts,
                (Expected::Counts, Some(counts)) => dump.counts.push(counts),
                _ => return Ok(LineOutcome::Damaged),
            }
            Ok(LineOutcome::Read)
        },
    )?;
    // A dump that was cut short may end in a stack that has no counts.
    dump.stacks.truncate(dump.counts.len());
    Ok(())
}

/// Judges a line that is neither a stack nor its counts.
fn outcome_of_other_line(mut line: Scanner<'_>) -> LineOutcome {
    if !line.rest().starts_with(char::is_alphabetic) {
        return LineOutcome::Damaged;
    }
    // `tN:` is one thread's share of the counts above it.
    match line.keyword("t").and_then(Scanner::decimal) {
        Some(_) => LineOutcome::Read,
        None => LineOutcome::Unknown,
    }
}

/// What must come next.
enum Expected {
    Totals,
    Stack,
    Counts,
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
