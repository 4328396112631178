//! The text heap profiles of gperftools and of jemalloc, whose format descends from it: totals, a
//! row of counts for each stack, and the process's mappings.

pub(crate) mod gperftools;
pub(crate) mod jemalloc;

use std::io::{self, Write};

use super::maps::{self, Mapping};
use super::scan::Scanner;
use super::stacks::{Stacks, parse_addresses};
use crate::Result;
use crate::address::RuntimeAddress;
use crate::files::text::{self, Line};

#[derive(Debug, Default)]
pub(crate) struct Dump {
    /// What the header calls it, such as `heapprofile` or `heap_v2`.
    pub kind: String,
    /// The mean number of bytes between samples; `None` if every allocation is counted.
    pub interval: Option<u64>,
    /// What the header says that the rows add up to.
    pub totals: Counts,
    pub stacks: Stacks,
    /// One for each stack.
    pub counts: Vec<Counts>,
    /// `None` if the dump ends before its list of mappings.
    pub mappings: Option<Mappings>,
}

/// The list of mappings at the end of a profile.
#[derive(Debug, Default)]
pub(crate) struct Mappings {
    pub list: Vec<Mapping>,
    /// The numbers of the lines that are no mappings.
    pub skipped: Vec<usize>,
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
    fn counts(&mut self) -> Option<Counts> {
        let live = self.amount()?;
        let allocated = self.keyword("[")?.amount()?;
        self.keyword("]")?;
        Some(Counts { live, allocated })
    }

    fn amount(&mut self) -> Option<Amount> {
        // Older versions of gperftools count objects in an `int`, which a busy server overflows.
        let objects = match self.has("-") {
            true => u32::try_from(self.decimal()?).ok()?.wrapping_neg().into(),
            false => self.decimal()?,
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
        let (mut list, mut skipped) = (maps::List::default(), Vec::new());
        for line in lines {
            let line = line?;
            if !list.push(&line)? && !starts_mappings(line.text) {
                skipped.push(line.number);
            }
        }
        let list = list.mappings;
        Ok(Self { list, skipped })
    }
}

impl Dump {
    /// Passes each line to `row`, which says whether it understood it, and then reads the mappings.
    fn read_body<'a>(
        &mut self,
        mut lines: impl Iterator<Item = Result<Line<'a>>>,
        expected: &str,
        mut row: impl FnMut(&mut Self, &str) -> Result<bool>,
    ) -> Result<()> {
        while let Some(line) = lines.next().transpose()? {
            if starts_mappings(line.text) {
                self.mappings = Some(Mappings::parse(lines)?);
                break;
            }
            let is_understood = row(self, line.text).map_err(|error| error.at_line(line.number))?;
            // Half a line is what a producer that was killed leaves; the totals will show it.
            if !is_understood && line.ended {
                return Err(line.expected(expected));
            }
        }
        Ok(())
    }
}

/// Copies a dump of either kind, with other addresses and mappings.
pub(crate) fn write_moved(
    dump: &str,
    moved: impl Fn(RuntimeAddress) -> u64,
    mappings: &[Mapping],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut stack = Vec::new();
    for line in text::lines(dump).flatten() {
        if starts_mappings(line.text) {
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

fn first_line<'a>(lines: &mut impl Iterator<Item = Result<Line<'a>>>) -> Result<Line<'a>> {
    let empty = || Err(crate::Error::malformed("it is empty"));
    lines.next().unwrap_or_else(empty)
}
