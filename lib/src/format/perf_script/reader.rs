//! Reads the samples a line at a time, and sums them.

use foldhash::HashMap;
use rayon::prelude::*;

use super::frames::{self, FrameParser, is_kernel_frame, with_source_line};
use super::header::{SampleHeader, event_of_any_core};
use super::{Comments, EventSum, Names, OTHER_RECORD, PerfScript, SampleKind};
use crate::Result;
use crate::address::{CodeAddress, parse_hex};
use crate::files::text::{FileLines, Line};
use crate::format::limit::check_limit;
use crate::format::sampled::DistinctStacks;
use crate::format::scan::{Scanner, is_spaced_comment};
use crate::format::stacks::check_depth;

const MAX_EVENTS: usize = 64;

/// Reads the samples, and sums them by stack, event and thread.
pub(crate) fn parse(lines: FileLines<'_>) -> Result<PerfScript> {
    let mut reader = match read_in_parts(&lines) {
        Some(reader) => reader,
        None => SampleReader::read(lines)?,
    };
    if !reader.ends_in_blank_line && reader.lacks_callers() {
        reader.script.cut_at = Some(reader.last_line);
    }
    reader.end_sample()?;
    drop(reader.known_frames);
    reader.script.stacks = frames::completed(reader.distinct.stacks)?;
    Ok(reader.script)
}

/// Reads a large file on all threads. Returns `None` for a small one, and for one with anything amiss, whose
/// messages need the lines to be counted from the start.
fn read_in_parts(lines: &FileLines<'_>) -> Option<SampleReader> {
    let starts_sample =
        |line: &Line<'_>| !is_spaced_comment(line.text) && SampleHeader::parse(line).is_some();
    let parts = lines.parts(starts_sample);
    if parts.len() < 2 {
        return None;
    }
    let read_part = |part| SampleReader::read(part).ok().filter(SampleReader::is_sound);
    let readers: Option<Vec<_>> = parts.into_par_iter().map(read_part).collect();
    let mut readers = readers?.into_iter();
    let mut whole = readers.next()?;
    readers.try_for_each(|part| whole.append(part)).ok()?;
    Some(whole)
}

/// Gathers the frames of one sample at a time.
#[derive(Default)]
struct SampleReader {
    /// What has been read, but for the stacks.
    script: PerfScript,
    distinct: DistinctStacks,
    parser: FrameParser,
    /// The position of each frame, by its text: first those that are after a call, and then those that are at an
    /// instruction which was interrupted.
    known_frames: [HashMap<Box<str>, u32>; 2],
    /// The position of each frame that has a source line, by that of the frame alone and the line's text.
    with_sources: HashMap<u32, HashMap<Box<str>, u32>>,
    sample: Option<OpenSample>,
    stack: Vec<u32>,
    /// Whether the last frame of `stack` is the kernel's.
    is_in_kernel: bool,
    comments: Comments,
    /// The number of the last line that is neither blank nor a comment.
    last_line: usize,
    /// How many lines have an ending.
    ended_lines: usize,
    /// Whether the lines end as perf ends each call chain.
    ends_in_blank_line: bool,
}

/// What the first line of the sample that is being read says.
struct OpenSample {
    event: usize,
    thread: usize,
    period: Option<u64>,
    /// The text of the frame on that line, if it has one. That is the stack of a sample with no call chain.
    frame: Option<Box<str>>,
}

impl SampleReader {
    /// Reads all of `lines`, and leaves their last sample open.
    fn read(mut lines: FileLines<'_>) -> Result<Self> {
        let (mut reader, mut last_not_blank) = (Self::default(), 0);
        while let Some(line) = lines.next_line()? {
            last_not_blank = line.number;
            if !reader.comments.includes(line.text) {
                reader.last_line = line.number;
                let read = reader.read_line(&line);
                read.map_err(|error| error.at_line(line.number))?;
            }
        }
        reader.ended_lines = lines.ended_lines();
        reader.ends_in_blank_line = reader.ended_lines > last_not_blank;
        Ok(reader)
    }

    /// Whether every line made sense, and no header is left open.
    fn is_sound(&self) -> bool {
        self.script.skipped.count == 0
            && self.script.cut_at.is_none()
            && !self.comments.is_in_header
    }

    /// Ends the open sample, and takes over all that `later` has read of the next part of the file, with its open
    /// sample. Fails past the limits on stacks and events.
    fn append(&mut self, later: Self) -> Result<()> {
        self.end_sample()?;
        let script = &mut self.script;
        let events = positions_in(&mut script.events, &later.script.events);
        let threads = positions_in(&mut script.threads, &later.script.threads);
        let (frames, stacks) = self.distinct.append(later.distinct)?;
        for (kind, sum) in later.script.sums {
            let kind = SampleKind {
                stack: stacks[kind.stack],
                event: events[kind.event],
                thread: threads[kind.thread],
            };
            script.sums.entry(kind).or_default().add(sum);
        }
        script.has_periods |= later.script.has_periods;
        self.stack = later.stack.iter().map(|&it| frames[it as usize]).collect();
        self.sample = later.sample.map(|sample| OpenSample {
            event: events[sample.event],
            thread: threads[sample.thread],
            ..sample
        });
        self.last_line = self.ended_lines + later.last_line;
        self.ended_lines += later.ended_lines;
        self.ends_in_blank_line = later.ends_in_blank_line;
        check_limit(script.events.len(), MAX_EVENTS, "kinds of event")
    }

    /// Takes a line as a frame of the current sample, or as a header, which ends that sample and starts the
    /// next unless it is a `PERF_RECORD_`. Any other is noted as skipped, or as cut short.
    fn read_line(&mut self, line: &Line<'_>) -> Result<()> {
        // Nearly every line is a frame that has been seen before.
        if self.sample.is_some()
            && let Some(known) = self.known_frame(line.text)
        {
            return self.push_known(known, line.text);
        }
        if !line.ended && !line.text.ends_with(')') {
            if !self.add_source_line(line.text)? {
                self.script.cut_at = Some(line.number);
            }
        } else if let Some(header) = SampleHeader::parse(line) {
            self.end_sample()?;
            if !line.text.contains(OTHER_RECORD) {
                self.start_sample(&header)?;
            }
        } else if self.sample.is_none()
            || !(self.push_frame(line.text)? || self.add_source_line(line.text)?)
        {
            self.script.skipped.add(line.number);
        }
        Ok(())
    }

    /// Starts the sample that has this `header`. Fails past 64 kinds of event.
    fn start_sample(&mut self, header: &SampleHeader<'_>) -> Result<()> {
        let script = &mut self.script;
        self.sample = Some(OpenSample {
            event: position_in(&mut script.events, &event_of_any_core(header.event)),
            thread: position_in(&mut script.threads, header.command),
            period: header.period,
            // A tracepoint prints its arguments where other events have their frame.
            frame: header.rest.ends_with(')').then(|| header.rest.into()),
        });
        check_limit(script.events.len(), MAX_EVENTS, "kinds of event")
    }

    /// Gives the last frame the source line in `text`. Returns false if it is none.
    fn add_source_line(&mut self, text: &str) -> Result<bool> {
        self.push_frame_of_header()?;
        let Some(last) = self.stack.last_mut() else {
            return Ok(false);
        };
        let (stacks, known) = (
            &mut self.distinct.stacks,
            self.with_sources.entry(*last).or_default(),
        );
        if let Some(&position) = known.get(text) {
            *last = position;
        } else if let Some(frame) = with_source_line(stacks.frame(*last), text) {
            *last = stacks.intern(frame)?;
            known.insert(text.into(), *last);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether the sample that is being read stops where no earlier one did: before its first frame, or at a
    /// frame that always had a caller. An editor may have taken the blank line from a file that is whole.
    fn lacks_callers(&self) -> bool {
        let stacks = &self.distinct.stacks.list;
        let has_no_frame = self.sample.as_ref().is_some_and(|it| it.frame.is_none());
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
            let frame = self.distinct.stacks.frame(last);
            let is_its_host =
                |code: CodeAddress| parse_hex(Scanner(text).word()) == Some(code.address.0);
            frame.inlined
                && frame
                    .code
                    .is_some_and(|code| !code.kind.is_at_call() && is_its_host(code))
        })
    }

    /// The position of the next frame, which is in `text`, if it has been seen before.
    fn known_frame(&self, text: &str) -> Option<u32> {
        let known = &self.known_frames[usize::from(self.is_interrupted(text))];
        known.get(text).copied()
    }

    /// Adds the frame in `text` to the sample. Returns false if it is none.
    fn push_frame(&mut self, text: &str) -> Result<bool> {
        let is_interrupted = self.is_interrupted(text);
        let position = if let Some(known) = self.known_frame(text) {
            known
        } else if let Some(frame) = self.parser.parse(text, is_interrupted) {
            let position = self.distinct.stacks.intern(frame)?;
            self.known_frames[usize::from(is_interrupted)].insert(text.into(), position);
            position
        } else {
            return Ok(false);
        };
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
        if self.stack.is_empty()
            && let Some(text) = self.sample.as_ref().and_then(|it| it.frame.clone())
        {
            self.push_frame(&text)?;
        }
        Ok(())
    }

    /// Adds the sample that was being read, if any, to the sums of its stack, event and thread.
    fn end_sample(&mut self) -> Result<()> {
        self.push_frame_of_header()?;
        let Some(OpenSample {
            event,
            thread,
            period,
            ..
        }) = self.sample.take()
        else {
            return Ok(());
        };
        let stack = self.distinct.position_of(&self.stack)?;
        let sum = self
            .script
            .sums
            .entry(SampleKind {
                stack,
                event,
                thread,
            })
            .or_default();
        sum.add(EventSum {
            samples: 1,
            period: period.unwrap_or(1),
        });
        self.script.has_periods |= period.is_some();
        self.stack.clear();
        Ok(())
    }
}

/// The position of `name`, which is added to `names` if it is new.
fn position_in(names: &mut Names, name: &str) -> usize {
    let known = names.get_index_of(name);
    known.unwrap_or_else(|| names.insert_full(name.into()).0)
}

/// The position in `names` of each of `others`, which is added if it is new.
fn positions_in(names: &mut Names, others: &Names) -> Vec<usize> {
    others.iter().map(|name| position_in(names, name)).collect()
}
