//! The text that `perf script` prints: a line for each sample, and then one for each of its frames.

mod frames;
mod header;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use self::frames::{is_kernel_frame, parse_frame, with_source_line};
use self::header::{SampleHeader, event_of_any_core};
use super::limit::check_limit;
use super::sampled::SampledStacks;
use super::scan::{Scanner, is_spaced_comment};
use super::skipped::SkippedLines;
use super::stacks::check_depth;
use crate::Result;
use crate::address::{CodeAddress, parse_hex};
use crate::files::text::{self, Line};

const MAX_EVENTS: usize = 64;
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

#[derive(Debug, Default)]
pub(crate) struct PerfScript<'a> {
    /// The names of the events, in the order in which they first occur.
    pub events: IndexSet<Cow<'a, str>, RandomState>,
    /// The sums of each stack, by its event's position and its thread's name.
    pub samples: SampledStacks<BTreeMap<(usize, &'a str), EventSum>>,
    /// Whether any sample says how many events it stands for.
    pub has_periods: bool,
    pub skipped: SkippedLines,
    /// The number of the last line, if the file ends in the middle of it or of its sample.
    pub cut_at: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EventSum {
    pub samples: u64,
    /// How many events the samples stand for.
    pub period: u64,
}

/// Whether `bytes` start with the line of a sample, and a frame is on it or follows soon.
pub(super) fn is_perf_script(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head).flatten();
    let mut lines = lines.filter(|line| !line.text.contains(OTHER_RECORD));
    let Some(header) = lines.next().and_then(|line| SampleHeader::parse(&line)) else {
        return false;
    };
    let is_frame = |text: &str| text.ends_with(')') && parse_frame(text, true).is_some();
    is_frame(header.rest) || lines.take(LINES_TO_RECOGNIZE).any(|it| is_frame(it.text))
}

/// Whether a file that is not recognized as perf's text is laid out like it all the same: at least half of
/// its first 20 lines have perf's column of addresses, and some address has a hex letter.
pub(crate) fn lacks_fields(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head).flatten().take(LINES_TO_RECOGNIZE);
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

/// The lines of `text` but for comments and for what `--header` prints between two rules. That has
/// the recorded command, which may take several lines.
fn lines_after_header(text: &str) -> impl Iterator<Item = Result<Line<'_>>> {
    let mut is_in_header = false;
    text::lines(text).filter(move |line| {
        let Ok(line) = line else { return true };
        is_in_header ^= line.text == "# ========";
        !is_in_header && !is_spaced_comment(line.text)
    })
}

/// Gathers the frames of one sample at a time.
#[derive(Default)]
struct SampleReader<'a> {
    script: PerfScript<'a>,
    /// The position of each frame, by its text and whether it is at an instruction that was interrupted.
    positions: HashMap<(&'a str, bool), u32>,
    header: Option<SampleHeader<'a>>,
    stack: Vec<u32>,
    /// Whether the last frame of `stack` is the kernel's.
    is_in_kernel: bool,
    /// The position of each frame that has a source line, by that of the frame alone and the line's text.
    with_sources: HashMap<(u32, &'a str), u32>,
}

/// Reads the samples, and sums them by stack, event and command.
pub(crate) fn parse(text: &str) -> Result<PerfScript<'_>> {
    let mut reader = SampleReader::default();
    let mut last_line = 0;
    for line in lines_after_header(text) {
        let line = line?;
        last_line = line.number;
        let read = reader.read_line(&line);
        read.map_err(|error| error.at_line(line.number))?;
    }
    if !ends_in_blank_line(text) && reader.lacks_callers() {
        reader.script.cut_at = Some(last_line);
    }
    reader.end_sample()?;
    let stacks = &mut reader.script.samples.stacks;
    *stacks = frames::completed(std::mem::take(stacks))?;
    Ok(reader.script)
}

/// Whether `text` ends as perf ends each call chain.
fn ends_in_blank_line(text: &str) -> bool {
    let end = &text[text.trim_end().len()..];
    end.matches('\n').count().max(end.matches('\r').count()) > 1
}

impl<'a> SampleReader<'a> {
    /// Takes a line as a frame of the current sample, or as a header, which ends that sample and starts the
    /// next unless it is a `PERF_RECORD_`. Any other is noted as skipped, or as cut short.
    fn read_line(&mut self, line: &Line<'a>) -> Result<()> {
        // Nearly every line is a frame that has been seen before.
        if self.header.is_some()
            && let Some(&known) = self
                .positions
                .get(&(line.text, self.is_interrupted(line.text)))
        {
            return self.push_known(known, line.text);
        }
        if !line.ended && !line.text.ends_with(')') {
            if !self.add_source_line(line.text)? {
                self.script.cut_at = Some(line.number);
            }
        } else if let Some(header) = SampleHeader::parse(line) {
            self.end_sample()?;
            let is_sample = !line.text.contains(OTHER_RECORD);
            self.header = is_sample.then_some(header);
        } else if self.header.is_none()
            || !(self.push_frame(line.text)? || self.add_source_line(line.text)?)
        {
            self.script.skipped.add(line.number);
        }
        Ok(())
    }

    /// Gives the last frame the source line in `text`. Returns false if it is none.
    fn add_source_line(&mut self, text: &'a str) -> Result<bool> {
        self.push_frame_of_header()?;
        let Some(last) = self.stack.last_mut() else {
            return Ok(false);
        };
        let stacks = &mut self.script.samples.stacks;
        *last = match self.with_sources.entry((*last, text)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => match with_source_line(stacks.frame(*last), text) {
                Some(frame) => *new.insert(stacks.intern(frame)?),
                None => return Ok(false),
            },
        };
        Ok(true)
    }

    /// Whether the sample that is being read stops where no earlier one did: before its first frame, or at a
    /// frame that always had a caller. An editor may have taken the blank line from a file that is whole.
    fn lacks_callers(&self) -> bool {
        let stacks = &self.script.samples.stacks.list;
        let has_no_frame = self.header.is_some_and(|it| !it.rest.ends_with(')'));
        let is_seen = match self.stack.last() {
            Some(last) => stacks.all_frames().contains(last),
            None => has_no_frame && stacks.len() > 0,
        };
        is_seen && stacks.iter().all(|stack| stack.last() != self.stack.last())
    }

    /// Whether the next frame, which is in `text`, is at an instruction and not after a call. That
    /// holds where the sample was taken and where the kernel was entered, each with its inlined frames.
    fn is_interrupted(&self, text: &str) -> bool {
        if self.is_in_kernel && !is_kernel_frame(text) {
            return true;
        }
        let last = self.stack.last();
        last.is_none_or(|&last| {
            let frame = self.script.samples.stacks.frame(last);
            let is_its_host =
                |code: CodeAddress| parse_hex(Scanner(text).word()) == Some(code.address.0);
            frame.inlined
                && frame
                    .code
                    .is_some_and(|code| !code.kind.is_at_call() && is_its_host(code))
        })
    }

    /// Adds the frame in `text` to the sample. Returns false if it is none.
    fn push_frame(&mut self, text: &'a str) -> Result<bool> {
        let is_interrupted = self.is_interrupted(text);
        let key = (text, is_interrupted);
        let position = if let Some(&known) = self.positions.get(&key) {
            known
        } else if let Some(frame) = parse_frame(text, is_interrupted) {
            self.script.samples.stacks.intern(frame)?
        } else {
            return Ok(false);
        };
        self.positions.insert(key, position);
        self.push_known(position, text)?;
        Ok(true)
    }

    /// Adds the frame at `position`, which was read from `text`, to the sample, and notes whether the
    /// stack is still in the kernel. Fails if the stack gets too deep.
    fn push_known(&mut self, position: u32, text: &str) -> Result<()> {
        // Once a stack has left the kernel, it does not go back.
        self.is_in_kernel = (self.is_in_kernel || self.stack.is_empty()) && is_kernel_frame(text);
        self.stack.push(position);
        check_depth(self.stack.len())
    }

    /// Gives a sample with no call chain the frame on its first line.
    fn push_frame_of_header(&mut self) -> Result<()> {
        // A tracepoint prints its arguments where other events have their frame.
        if let Some(header) = self.header
            && self.stack.is_empty()
            && header.rest.ends_with(')')
        {
            self.push_frame(header.rest)?;
        }
        Ok(())
    }

    /// Adds the sample that was being read, if any, to the sums of its stack, event and command. Fails past
    /// 64 kinds of event.
    fn end_sample(&mut self) -> Result<()> {
        self.push_frame_of_header()?;
        let Some(header) = self.header.take() else {
            return Ok(());
        };
        let script = &mut self.script;
        let (event, _) = script.events.insert_full(event_of_any_core(header.event));
        check_limit(script.events.len(), MAX_EVENTS, "kinds of event")?;
        let sums = script.samples.sums_of(&self.stack)?;
        let sum = sums.entry((event, header.command)).or_default();
        sum.samples += 1;
        sum.period = sum.period.saturating_add(header.period.unwrap_or(1));
        script.has_periods |= header.period.is_some();
        self.stack.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests;
