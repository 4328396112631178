//! The dumps of Chromium's Deep Memory Profiler, versions 5 and 6. A dump has sizes by bucket
//! number; the buckets' stacks are in other files.

mod buckets;
pub(crate) mod symmap;

pub(crate) use buckets::{Bucket, Buckets};

use super::maps::{DELETED_SUFFIX, List, Mapping};
use super::scan::{self, Scanner};
use crate::files::text::Line;
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Default)]
pub(crate) struct Dump {
    pub version: u64,
    /// In seconds since 1970. A date has no zone, and is taken as UTC.
    pub time: Option<f64>,
    /// Those of `MMAP_LIST`, which is optional.
    pub mappings: Vec<Mapping>,
    pub regions: Vec<Region>,
    pub statistics: Vec<Statistic>,
    pub rows: Vec<Row>,
    /// Whether the file ends before its last section or in the middle of a line.
    pub is_cut: bool,
}

/// A part of a mapping.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Region {
    /// A position in [`Dump::mappings`].
    pub mapping: usize,
    /// Whether the mapping's file was deleted. dmprof's patterns see that as a part of its path.
    pub is_deleted: bool,
    /// `None` if it is unhooked: the profiler did not see it mapped.
    pub bucket: Option<u64>,
    /// Older dumps give none for a hooked region.
    pub committed: Option<u64>,
    pub reserved: u64,
}

/// A row of `GLOBAL_STATS`.
#[derive(Debug)]
pub(crate) struct Statistic {
    pub name: String,
    pub reserved: u64,
    pub committed: u64,
}

/// A row of `STACKTRACES`.
#[derive(Debug)]
pub(crate) struct Row {
    pub reserved: u64,
    pub committed: u64,
    pub allocations: u64,
    pub frees: u64,
    pub bucket: u64,
}

/// The mappings of `MMAP_LIST` so far. A region belongs to the last.
#[derive(Default)]
struct MmapList {
    list: List,
    is_last_deleted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Meta,
    MmapList,
    GlobalStats,
    Stacktraces,
}

const SECTIONS: [(&str, Section); 4] = [
    ("META:", Section::Meta),
    ("MMAP_LIST:", Section::MmapList),
    ("GLOBAL_STATS:", Section::GlobalStats),
    ("STACKTRACES:", Section::Stacktraces),
];

/// The version of the format, from a dump's first line. The first two versions had no header, and
/// are known by their first section.
fn parse_version(line: &str) -> Option<u64> {
    let mut line = Scanner(line);
    if line.has("STACKTRACES:") {
        Some(1)
    } else if line.has("MMAP_STACKTRACES:") {
        Some(2)
    } else {
        line.keyword("heap profile:")?
            .keyword("DUMP_DEEP_")?
            .decimal()
    }
}

pub(super) fn is_dmprof(bytes: &[u8]) -> bool {
    scan::starts_with(bytes, |line| parse_version(line).is_some())
}

impl Dump {
    /// Reads a dump, section by section. One that was cut short gives what it has, with `is_cut` set.
    /// Only versions 5 and 6 are read.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut lines = scan::content(text);
        let version = lines
            .next()
            .transpose()?
            .and_then(|line| parse_version(line.text));
        let version = version.unwrap_or_default();
        if !matches!(version, 5 | 6) {
            let state = if version < 5 { "obsolete" } else { "unknown" };
            let cause = format!("the version DUMP_DEEP_{version} is {state}; 5 and 6 can be read");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let mut dump = Self {
            version,
            ..Self::default()
        };
        let (mut section, mut mappings) = (Section::Meta, MmapList::default());
        for line in lines {
            let line = line?;
            if let Some(&(_, next)) = SECTIONS
                .iter()
                .find(|(name, _)| Scanner(line.text).has(name))
            {
                section = next;
            } else if let Err(error) = dump.read_line(section, &line, &mut mappings) {
                if line.ended {
                    return Err(error);
                }
                dump.is_cut = true;
            }
        }
        dump.is_cut |= section != Section::Stacktraces;
        dump.mappings = mappings.list.mappings;
        Ok(dump)
    }

    /// Adds what one line of `section` holds: the time, a mapping, a region, a statistic or a row. Page
    /// frames and column titles are passed over. Outside `META`, any other line is an error.
    fn read_line(
        &mut self,
        section: Section,
        line: &Line<'_>,
        mappings: &mut MmapList,
    ) -> Result<()> {
        let mut text = Scanner(line.text);
        match section {
            Section::Meta => self.time = self.time.or(parse_time(text)),
            // Page frames tell what other processes share.
            Section::MmapList if text.has("PF:") => {}
            Section::MmapList if mappings.list.push(line)? => {
                mappings.is_last_deleted = line.text.ends_with(DELETED_SUFFIX);
            }
            Section::MmapList => {
                let region = parse_region(text, mappings);
                let expected = || line.expected("a mapping, or `START - END hooked|unhooked …`");
                self.regions.push(region.ok_or_else(expected)?);
            }
            _ if text.has("virtual") => {}
            Section::GlobalStats => {
                let expected = || line.expected("`NAME VIRTUAL COMMITTED`");
                self.statistics
                    .push(parse_statistic(text).ok_or_else(expected)?);
            }
            Section::Stacktraces => {
                let expected = || line.expected("`VIRTUAL COMMITTED ALLOCATIONS FREES @ BUCKET`");
                self.rows.push(parse_row(text).ok_or_else(expected)?);
            }
        }
        Ok(())
    }
}

/// Reads a dump's time as seconds since 1970, from `Time: SECONDS` or from
/// `Time: 2013/06/21 17:04:05.123`, whose last part counts milliseconds.
fn parse_time(mut line: Scanner<'_>) -> Option<f64> {
    let first = line.keyword("Time:")?.decimal()?;
    if line.rest().is_empty() {
        return Some(first as f64);
    }
    let mut next = |after| {
        u16::try_from(line.keyword(after)?.decimal()?)
            .ok()
            .map(i64::from)
    };
    let (month, day) = (next("/")?, next("/")?);
    let seconds = next("")? * 3600 + next(":")? * 60 + next(":")?;
    // Counting from March puts the leap day last.
    let year = i64::from(u16::try_from(first).ok()?) - i64::from(month < 3);
    let day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let days = year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - 719_468;
    Some((days * 86_400 + seconds) as f64 + next(".").unwrap_or(0) as f64 / 1000.0)
}

/// Reads a region of the latest mapping, clipped to it:
/// `START - END hooked|unhooked [TYPE] COMMITTED / RESERVED [@ BUCKET]`. Older dumps have
/// `hooked TYPE @ BUCKET` and `unhooked TYPE COMMITTED`.
fn parse_region(mut line: Scanner<'_>, mappings: &MmapList) -> Option<Region> {
    let within = &mappings.list.mappings.last()?.range;
    // A bound in parentheses lies outside the mapping.
    let bound = |line: &mut Scanner<'_>| {
        line.keyword("(");
        let address = line.hex()?;
        line.keyword(")");
        Some(address.clamp(within.start.0, within.end.0))
    };
    let (start, end) = (bound(&mut line)?, bound(line.keyword("-")?)?);
    let (sizes, bucket) = if line.has("hooked") {
        (line.until("@")?, Some(line.decimal()?))
    } else {
        (line.keyword("unhooked")?.rest(), None)
    };
    let before_reserved = sizes.rsplit_once(" / ").map_or(sizes, |(before, _)| before);
    let committed = before_reserved.split_whitespace().last()?.parse().ok();
    (committed.is_some() || bucket.is_some()).then_some(Region {
        mapping: mappings.list.mappings.len() - 1,
        is_deleted: mappings.is_last_deleted,
        bucket,
        committed,
        reserved: end.checked_sub(start)?,
    })
}

/// Reads `NAME VIRTUAL COMMITTED`, and puts the name in lower case.
fn parse_statistic(mut line: Scanner<'_>) -> Option<Statistic> {
    Some(Statistic {
        name: line.word().to_ascii_lowercase(),
        reserved: line.decimal()?,
        committed: line.decimal()?,
    })
}

/// Reads `VIRTUAL COMMITTED ALLOCATIONS FREES @ BUCKET`.
fn parse_row(mut line: Scanner<'_>) -> Option<Row> {
    Some(Row {
        reserved: line.decimal()?,
        committed: line.decimal()?,
        allocations: line.decimal()?,
        frees: line.decimal()?,
        bucket: line.keyword("@")?.decimal()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_read_in_the_old_and_the_new_form_and_are_clipped() {
        let text = "heap profile: DUMP_DEEP_6\nMMAP_LIST:\n1000-5000 rw-p 00000000 00:00 0\n  PF: AAAB\n \
                    (0)- 2000  hooked 512 / 4096 @ 7\n  2000 - 3000  unhooked anonymous 64\n  \
                    3000 -(9000) hooked anonymous @ 8\n";
        let regions = Dump::parse(text).unwrap().regions;
        let found: Vec<_> = regions
            .iter()
            .map(|at| (at.bucket, at.committed, at.reserved))
            .collect();
        assert_eq!(
            found,
            [
                (Some(7), Some(512), 4096),
                (None, Some(64), 4096),
                (Some(8), None, 8192)
            ]
        );
    }

    #[test]
    fn a_time_is_a_date_or_a_count_of_seconds() {
        assert_eq!(
            parse_time(Scanner("Time: 2012/02/29 01:02:03.500")),
            Some(1_330_477_323.5)
        );
        assert_eq!(
            parse_time(Scanner("Time: 1330477323")),
            Some(1_330_477_323.0)
        );
    }

    #[test]
    fn an_obsolete_version_is_refused_by_name() {
        for (text, name) in [
            ("heap profile: DUMP_DEEP_4\n", "DUMP_DEEP_4"),
            ("STACKTRACES:\n", "DUMP_DEEP_1"),
        ] {
            assert!(Dump::parse(text).unwrap_err().to_string().contains(name));
        }
    }
}
