//! The records that both kinds of text heap profile hold.

use std::io::{self, Write};

use crate::Result;
use crate::address::RuntimeAddress;
use crate::files::text::{self, Line};
use crate::format::maps::{self, Mapping};
use crate::format::scan::{self, Scanner};
use crate::format::skipped::SkippedLines;
use crate::format::stacks::{RawStacks, parse_addresses};

#[derive(Debug, Default)]
pub(crate) struct Dump {
    /// What the header calls it, such as `heapprofile` or `heap_v2`.
    pub kind: String,
    /// The mean number of bytes between samples; `None` if every allocation is counted.
    pub interval: Option<u64>,
    /// What the header says that the rows add up to.
    pub totals: Counts,
    pub stacks: RawStacks,
    /// One for each stack.
    pub counts: Vec<Counts>,
    /// `None` if the dump ends before its list of mappings.
    pub mappings: Option<Mappings>,
    /// The lines before the mappings that are records of an unknown kind.
    pub skipped: SkippedLines,
    /// Whether the file ends in the middle of a row, which has not been read.
    pub ends_in_half_a_row: bool,
    /// What the producer says in `%warn` lines before the header.
    pub notice: String,
}

/// The list of mappings at the end of a profile.
#[derive(Debug, Default)]
pub(crate) struct Mappings {
    pub list: Vec<Mapping>,
    /// The lines that are no mappings.
    pub skipped: SkippedLines,
}

/// What a parser made of one line of a dump's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineOutcome {
    Read,
    /// A record of another kind, such as newer versions add. jeprof and pprof skip those too.
    Unknown,
    Damaged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub live: Amount,
    /// Since the start, freed or not.
    pub allocated: Amount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

impl Amount {
    pub(crate) fn add(&mut self, other: Self) {
        self.objects = self.objects.saturating_add(other.objects);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Scanner<'_> {
    /// `OBJECTS: BYTES [OBJECTS: BYTES]`
    pub(super) fn counts(&mut self) -> Option<Counts> {
        let live = self.amount()?;
        let allocated = self.keyword("[")?.amount()?;
        self.keyword("]")?;
        Some(Counts { live, allocated })
    }

    fn amount(&mut self) -> Option<Amount> {
        // Older versions of gperftools count objects in an `int`, which a busy server overflows.
        let objects = if self.has("-") {
            u32::try_from(self.decimal()?).ok()?.wrapping_neg().into()
        } else {
            self.decimal()?
        };
        let bytes = self.keyword(":")?.decimal()?;
        Some(Amount { objects, bytes })
    }
}

fn starts_mappings(line: &str) -> bool {
    Scanner(line).has("MAPPED_LIBRARIES:") || Scanner(line).has("--- Memory map:")
}

impl Mappings {
    pub(crate) fn parse<'a>(lines: impl Iterator<Item = Result<Line<'a>>>) -> Result<Self> {
        let (mut list, mut skipped) = (maps::List::default(), SkippedLines::default());
        for line in lines {
            let line = line?;
            if !list.push(&line)? && !starts_mappings(line.text) {
                skipped.add(line.number);
            }
        }
        let list = list.mappings;
        Ok(Self { list, skipped })
    }
}

impl Dump {
    /// Passes each line to `row`, which says what it made of it, and then reads the mappings.
    pub(super) fn read_body<'a>(
        &mut self,
        mut lines: impl Iterator<Item = Result<Line<'a>>>,
        expected: &str,
        mut row: impl FnMut(&mut Self, &str) -> Result<LineOutcome>,
    ) -> Result<()> {
        while let Some(line) = lines.next().transpose()? {
            if starts_mappings(line.text) {
                self.mappings = Some(Mappings::parse(lines)?);
                break;
            }
            match row(self, line.text).map_err(|error| error.at_line(line.number))? {
                LineOutcome::Read => {}
                // Half a line is what a producer that was killed leaves; the totals will show it.
                _ if !line.ended => self.ends_in_half_a_row = true,
                LineOutcome::Unknown => self.skipped.add(line.number),
                LineOutcome::Damaged => return Err(line.expected(expected)),
            }
        }
        Ok(())
    }
}

/// Copies a dump of either kind, with other addresses and mappings. If it `ends_in_half_a_row`, that
/// is left out, since with mappings after it the row would be an error.
pub(crate) fn write_moved(
    dump: &str,
    ends_in_half_a_row: bool,
    moved: impl Fn(RuntimeAddress) -> u64,
    mappings: &[Mapping],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut stack = Vec::new();
    for line in text::lines(dump).flatten() {
        if starts_mappings(line.text) || ends_in_half_a_row && !line.ended {
            break;
        }
        write!(out, "{:1$}", "", line.indent.min(16))?;
        // A thread's name may hold an `@` too.
        let row = line.text.split_once('@').filter(|(before, frames)| {
            !before.starts_with(['t', '#']) && parse_addresses(frames, &mut stack).is_some()
        });
        let Some((counts, _)) = row else {
            writeln!(out, "{}", line.text)?;
            continue;
        };
        write!(out, "{counts}@")?;
        for &address in &stack {
            write!(out, " {:#x}", moved(address))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "\nMAPPED_LIBRARIES:")?;
    mappings
        .iter()
        .try_for_each(|mapping| writeln!(out, "{mapping}"))
}

/// Whether the header of a file starts with `keyword`.
pub(super) fn has_header(bytes: &[u8], keyword: &str) -> bool {
    let head = scan::head(bytes);
    take_header(&mut scan::content(&head)).is_ok_and(|(line, _)| Scanner(line.text).has(keyword))
}

/// Takes the header line. Also returns the text of the `%warn` lines that may come before it.
pub(super) fn take_header<'a>(
    lines: &mut impl Iterator<Item = Result<Line<'a>>>,
) -> Result<(Line<'a>, String)> {
    const MAX_NOTICE: usize = 1000;
    let mut notice = String::new();
    for line in lines {
        let line = line?;
        if !line.text.starts_with('%') {
            return Ok((line, notice.trim().to_owned()));
        }
        if notice.len() < MAX_NOTICE {
            notice += Scanner(line.text)
                .keyword("%warn")
                .map_or("", |rest| rest.0);
        }
    }
    Err(crate::Error::malformed("it is empty"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::heap::{gperftools, jemalloc};

    /// Wherever `text` is cut, its copy must have the rows that it has itself.
    fn assert_every_cut_can_be_copied(text: &str, parse: fn(&str) -> Result<Dump>) {
        for end in text.find('\n').unwrap()..=text.len() {
            let (cut, mut copy) = (&text[..end], Vec::new());
            let dump = parse(cut).unwrap();
            write_moved(cut, dump.ends_in_half_a_row, |at| at.0, &[], &mut copy).unwrap();
            let copied = parse(str::from_utf8(&copy).unwrap());
            assert_eq!(copied.expect(cut).counts, dump.counts, "{cut}");
        }
    }

    #[test]
    fn a_dump_that_was_cut_inside_a_row_can_be_read_after_a_rewrite() {
        assert_every_cut_can_be_copied(
            "heap_v2/1\n  t*: 1: 8 [0: 0]\n@ 0x10 0x20\n  t*: 1: 8 [0: 0]\n  t0: 1: 8 [0: 0]\n",
            jemalloc::parse,
        );
        assert_every_cut_can_be_copied(
            "heap profile: 2: 16 [2: 16] @ heapprofile\n1: 8 [1: 8] @ 0x10\n1: 8 [1: 8] @ 0x20 0x30\n",
            gperftools::parse,
        );
    }
}
