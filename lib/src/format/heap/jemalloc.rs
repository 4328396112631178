//! jemalloc's `heap_v2` dumps.

use super::dump::{Dump, LineOutcome, has_header, take_header};
use crate::Result;
use crate::format::scan::{self, Scanner};
use crate::format::stacks::parse_addresses;

pub(in crate::format) fn is_jemalloc(bytes: &[u8]) -> bool {
    has_header(bytes, "heap_v2/")
}

pub(crate) fn parse(text: &str) -> Result<Dump> {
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
    let mut stack = Vec::new();
    let mut state = State::Totals;
    let expected = "`@ ADDRESSES` and then `t*: N: BYTES [N: BYTES]`";
    dump.read_body(lines, expected, |dump, line| {
        let mut line = Scanner(line);
        if line.has("@") {
            let is_due = !matches!(state, State::Counts);
            state = State::Counts;
            let is_read = is_due && parse_addresses(line.rest(), &mut stack).is_some();
            return Ok(if is_read {
                LineOutcome::Read
            } else {
                LineOutcome::Damaged
            });
        }
        if !line.has("t*:") {
            return Ok(outcome_of_other_line(line));
        }
        match (std::mem::replace(&mut state, State::Stack), line.counts()) {
            (State::Totals, Some(counts)) => dump.totals = counts,
            (State::Counts, Some(counts)) => {
                dump.stacks.push(stack.iter().copied())?;
                dump.counts.push(counts);
            }
            _ => return Ok(LineOutcome::Damaged),
        }
        Ok(LineOutcome::Read)
    })?;
    Ok(dump)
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
enum State {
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
    fn a_stack_needs_exactly_one_row_of_counts() {
        for body in [
            "@ 0x1\n@ 0x2\n",
            "@ 0x1\nt*: 1: 8 [0: 0]\nt*: 1: 8 [0: 0]\n",
        ] {
            assert!(parse(&format!("heap_v2/1\n{body}")).is_err(), "{body}");
        }
    }
}
