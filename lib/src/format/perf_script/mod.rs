//! The text that `perf script` prints: a line for each sample, and then one for each of its frames.

mod frames;
mod header;
mod reader;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use self::frames::FrameParser;
use self::header::SampleHeader;
pub(crate) use self::reader::parse;
use super::scan::is_spaced_comment;
use super::skipped::SkippedLines;
use super::stacks::RawStacks;
use crate::address::parse_hex;
use crate::files::text::{self, Line};

/// What perf calls the kernel's module.
pub(super) const KERNEL: &str = "[kernel.kallsyms]";
/// What perf prints in a record that is no sample, with `--show-mmap-events` and its relatives.
const OTHER_RECORD: &str = "PERF_RECORD_";
/// How much of a file is looked at to recognize it. `--header` may describe hundreds of processors.
const BYTES_TO_RECOGNIZE: usize = 256 << 10;
/// How many lines after the header are looked at. The first samples may have no frame at all.
const LINES_TO_RECOGNIZE: usize = 20;
/// The hex digits of a 64-bit address. perf pads each address to as many columns with spaces.
const ADDRESS_DIGITS: usize = 16;

/// What to say of a file that [lacks fields](lacks_fields).
pub(crate) const FIELDS_TO_KEEP: &str = "this looks like the text of `perf script` with too few \
    fields; leave out -F, or keep at least `-F comm,tid,time,event,ip,sym,dso`";

type Names = IndexSet<Box<str>, RandomState>;

#[derive(Debug, Default)]
pub(crate) struct PerfScript {
    /// The names of the events, in the order in which they first occur.
    pub events: Names,
    /// The names of the threads, likewise.
    pub threads: Names,
    pub stacks: RawStacks,
    pub sums: IndexMap<SampleKind, EventSum, RandomState>,
    /// Whether any sample says how many events it stands for.
    pub has_periods: bool,
    pub skipped: SkippedLines,
    /// The number of the last line, if the file ends in the middle of it or of its sample.
    pub cut_at: Option<usize>,
}

/// What tells samples apart. Each field is a position in its table of the [`PerfScript`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SampleKind {
    pub stack: usize,
    pub event: usize,
    pub thread: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EventSum {
    pub samples: u64,
    /// How many events the samples stand for.
    pub period: u64,
}

impl EventSum {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
    }
}

/// Whether `bytes` start with the line of a sample, and a frame is on it or follows soon.
pub(super) fn is_perf_script(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head);
    let mut lines = lines.filter(|line| !line.text.contains(OTHER_RECORD));
    let Some(header) = lines.next().and_then(|line| SampleHeader::parse(&line)) else {
        return false;
    };
    let is_frame =
        |text: &str| text.ends_with(')') && FrameParser::default().parse(text, true).is_some();
    is_frame(header.rest) || lines.take(LINES_TO_RECOGNIZE).any(|it| is_frame(it.text))
}

/// Whether a file that is not recognized as perf's text is laid out like it all the same: at least half of
/// its first 20 lines have perf's column of addresses, and some address has a hex letter.
pub(crate) fn lacks_fields(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head).take(LINES_TO_RECOGNIZE);
    let addresses = Vec::from_iter(lines.map(|line| padded_address(&line)));
    let found = Vec::from_iter(addresses.iter().flatten());
    // A table of decimal numbers has such columns too.
    let is_hex = found.iter().any(|word| word.contains(char::is_alphabetic));
    is_hex && found.len() * 2 >= addresses.len()
}

/// The first word of `line` that is a hex number, padded with spaces as perf pads an address.
fn padded_address<'a>(line: &Line<'a>) -> Option<&'a str> {
    let mut blanks = line.indent;
    for word in line.text.split(' ') {
        let is_padded = blanks + word.len() > ADDRESS_DIGITS && !word.starts_with('0');
        if is_padded && parse_hex(word).is_some() {
            return Some(word);
        }
        blanks = if word.is_empty() { blanks + 1 } else { 1 };
    }
    None
}

/// The lines of `text` but for comments and the header.
fn lines_after_header(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut comments = Comments::default();
    let lines = text::lines(text).flatten();
    lines.filter(move |line| !comments.includes(line.text))
}

/// Recognizes comments, and what `--header` prints between two rules. That has the recorded command, which may
/// take several lines.
#[derive(Default)]
struct Comments {
    is_in_header: bool,
}

impl Comments {
    /// Whether the next line of the file, which has this `text`, is one of them.
    fn includes(&mut self, text: &str) -> bool {
        self.is_in_header ^= text == "# ========";
        self.is_in_header || is_spaced_comment(text)
    }
}

#[cfg(test)]
mod tests;
