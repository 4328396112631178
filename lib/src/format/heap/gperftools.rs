//! gperftools' heap, growth and sampled profiles, which Go's runtime also writes.

use super::dump::{Dump, LineOutcome, has_header, take_header};
use crate::Result;
use crate::format::scan::{self, Scanner};

pub(in crate::format) fn is_gperftools_heap(bytes: &[u8]) -> bool {
    has_header(bytes, "heap profile:")
}

pub(crate) fn parse(text: &str) -> Result<Dump> {
    let mut lines = scan::content(text);
    let (line, notice) = take_header(&mut lines)?;
    let mut dump = header(Scanner(line.text)).ok_or_else(|| {
        line.expected("`heap profile: N: BYTES [N: BYTES] @ KIND`, of a kind such as heapprofile, growthz or heap_v2/RATE")
    })?;
    dump.notice = notice;
    dump.read_body(lines, "`N: BYTES [N: BYTES] @ ADDRESSES`", |dump, line| {
        if line.starts_with(char::is_alphabetic) && !line.contains('@') {
            return Ok(LineOutcome::Unknown);
        }
        let mut line = Scanner(line);
        let counts = line.counts().filter(|_| line.has("@"));
        let Some(counts) = counts else {
            return Ok(LineOutcome::Damaged);
        };
        if !dump.stacks.push_returns(line.rest())? {
            return Ok(LineOutcome::Damaged);
        }
        dump.counts.push(counts);
        Ok(LineOutcome::Read)
    })?;
    Ok(dump)
}

fn header(mut line: Scanner<'_>) -> Option<Dump> {
    let totals = line.keyword("heap profile:")?.counts()?;
    let kind = line.keyword("@")?.word().to_ascii_lowercase();
    let (kind, rate) = match kind.split_once('/') {
        Some((kind, rate)) => (kind, rate.parse::<u64>().ok()?),
        None => (&*kind, 0),
    };
    let interval = match kind {
        "heapprofile" | "growth" | "growthz" | "fragmentation" | "fragmentationz" => 0,
        "heap_v2" | "heapz_v2" => rate,
        // The first version drew its intervals uniformly from zero to the rate.
        "heap" => rate / 2,
        _ => return None,
    };
    Some(Dump {
        kind: kind.to_owned(),
        interval: (interval > 1).then_some(interval),
        totals,
        ..Dump::default()
    })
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
            assert_eq!(dump.interval, interval, "{kind}");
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
