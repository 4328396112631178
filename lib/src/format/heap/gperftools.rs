//! gperftools' heap, growth and sampled profiles, which Go's runtime also writes:
//!
//! ```text
//! heap profile:     11:    90112 [    12:    90128] @ heapprofile
//!     11:    90112 [    11:    90112] @ 0x7f9e4984c121 0x563ae6437194
//! ```

use std::io::{self, Write};

use super::counts::Counts;
use super::dump::{Dump, Producer};
use super::lines::{LineOutcome, has_header, read_body, take_header};
use crate::Result;
use crate::format::scan::{self, Scanner};

/// What a header may call the dump.
const KINDS: [&str; 8] = [
    "heapprofile",
    "growth",
    "growthz",
    "fragmentation",
    "fragmentationz",
    "heap",
    "heap_v2",
    "heapz_v2",
];

pub(in crate::format) fn is_gperftools_heap(bytes: &[u8]) -> bool {
    has_header(bytes, "heap profile:")
}

/// Reads a heap dump of gperftools or Go: its header, its rows, and the mappings if it has them.
pub(super) fn parse(text: &str) -> Result<Dump> {
    let mut lines = scan::content(text);
    let (line, notice) = take_header(&mut lines)?;
    let mut dump = parse_header(Scanner(line.text)).ok_or_else(|| {
        line.expected("`heap profile: N: BYTES [N: BYTES] @ KIND`, of a kind such as heapprofile, growthz or heap_v2/RATE")
    })?;
    dump.notice = notice;
    let expected = "`N: BYTES [N: BYTES] @ ADDRESSES`";
    read_body(&mut dump, lines, expected, read_row)?;
    Ok(dump)
}

/// Parses `heap profile: TOTALS @ KIND/RATE` into a dump with no rows. `None` unless the kind is one of
/// `KINDS`; the rate is optional.
fn parse_header(mut line: Scanner<'_>) -> Option<Dump> {
    let totals = Counts::scan(line.keyword("heap profile:")?)?;
    let word = line.keyword("@")?.word().to_ascii_lowercase();
    let (kind, rate) = match word.split_once('/') {
        Some((kind, rate)) => (kind, Some(rate.parse().ok()?)),
        None => (&*word, None),
    };
    KINDS.contains(&kind).then(|| Dump {
        totals,
        ..Dump::with_header(Producer::Gperftools, kind, rate)
    })
}

/// Adds the row `COUNTS @ ADDRESSES` to `dump`, if `line` is one. Any other line is unknown if it starts with
/// a letter and has no `@`, and otherwise damaged.
fn read_row(dump: &mut Dump, line: &str) -> Result<LineOutcome> {
    if line.starts_with(char::is_alphabetic) && !line.contains('@') {
        return Ok(LineOutcome::Unknown);
    }
    let mut line = Scanner(line);
    let Some(counts) = Counts::scan(&mut line).filter(|_| line.has("@")) else {
        return Ok(LineOutcome::Damaged);
    };
    if !dump.stacks.push_returns(line.rest())? {
        return Ok(LineOutcome::Damaged);
    }
    dump.counts.push(counts);
    Ok(LineOutcome::Read)
}

/// Writes the `heap profile:` line, with the totals, the kind of dump and any sampling rate.
pub(super) fn write_header(dump: &Dump, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "heap profile: ")?;
    write_counts(dump.totals, out)?;
    match dump.rate {
        Some(rate) => writeln!(out, " @ {}/{rate}", dump.kind),
        None => writeln!(out, " @ {}", dump.kind),
    }
}

/// Writes one row. `stack` is its addresses in hex, each after a blank.
pub(super) fn write_row(stack: &str, counts: Counts, out: &mut dyn Write) -> io::Result<()> {
    write_counts(counts, out)?;
    writeln!(out, " @{stack}")
}

/// Writes the four numbers in columns as wide as gperftools' own.
fn write_counts(Counts { live, allocated }: Counts, out: &mut dyn Write) -> io::Result<()> {
    write!(
        out,
        "{:6}: {:8} [{:6}: {:8}]",
        live.objects, live.bytes, allocated.objects, allocated.bytes
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_decides_the_sampling_interval() {
        for (kind, interval) in [
            ("heapprofile", None),
            ("growthz", None),
            ("heapz_v2/4096", Some(4096)),
            ("heap/4096", Some(2048)),
            ("heap_v2/1", None),
        ] {
            let dump = parse(&format!("heap profile: 1: 2 [3: 4] @ {kind}\n")).unwrap();
            assert_eq!(dump.sample_interval(), interval, "{kind}");
        }
    }

    #[test]
    fn a_count_that_overflowed_is_unsigned() {
        let dump = parse("heap profile: 1: 8 [-2147483647: 17179869192] @ heapprofile\n").unwrap();
        assert_eq!(
            dump.totals.allocated.objects * 8,
            dump.totals.allocated.bytes
        );
    }

    #[test]
    fn a_bad_row_is_an_error_unless_the_file_ends_in_it() {
        let text = "heap profile: 2: 16 [2: 16] @ heapprofile\n1: 8 [1: 8] @ 0x10\n1: 8 [1";
        assert_eq!(parse(text).unwrap().counts.len(), 1);
        let error = parse(&format!("{text}\n")).unwrap_err().to_string();
        assert!(error.starts_with("line 3: expected"), "{error}");
    }
}
