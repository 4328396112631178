//! Splits a log into lines without losing a byte, and finds its stacks.

use std::borrow::Cow;

use crate::format::log::{LogFrame, LogStyle, parse_frame};

/// A longer line is copied without being read.
const LONGEST_READ: usize = 64 << 10;
/// A deeper stack is taken as several.
const DEEPEST_STACK: usize = 1024;

/// One line of a log.
pub(super) struct LogLine<'a> {
    /// Its bytes, without the ending.
    pub bytes: &'a [u8],
    /// LF, CRLF or CR; nothing for a last line that has none.
    pub ending: &'a [u8],
    /// The line as text, in which each byte has the position that it has in `bytes`.
    pub text: Cow<'a, str>,
}

pub(super) fn split_lines(mut log: &[u8]) -> Vec<LogLine<'_>> {
    let mut lines = Vec::new();
    while !log.is_empty() {
        let end = memchr::memchr2(b'\n', b'\r', log).unwrap_or(log.len());
        let (bytes, rest) = log.split_at(end);
        let ending_length = if rest.starts_with(b"\r\n") {
            2
        } else {
            rest.len().min(1)
        };
        let ending;
        (ending, log) = rest.split_at(ending_length);
        let text = if bytes.len() > LONGEST_READ {
            Cow::Borrowed("")
        } else {
            as_text(bytes)
        };
        lines.push(LogLine {
            bytes,
            ending,
            text,
        });
    }
    lines
}

/// `bytes` as text of the same length, with a question mark for each byte that is not UTF-8.
pub(super) fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    Cow::Owned(text)
}

/// The stacks among some lines.
#[derive(Default)]
pub(super) struct LogStacks<'a> {
    /// The frames of each stack, innermost first.
    pub stacks: Vec<Vec<LogFrame<'a>>>,
    /// For each frame of all the stacks in turn, the position of its line.
    pub line_positions: Vec<usize>,
}

/// Gathers the frames on consecutive lines into stacks. Blank lines end only a stack whose
/// innermost frame is not marked.
pub(super) fn find_stacks<'a>(lines: &'a [LogLine<'_>]) -> LogStacks<'a> {
    let mut found = LogStacks::default();
    let mut stack: Vec<LogFrame<'a>> = Vec::new();
    for (position, line) in lines.iter().enumerate() {
        let frame = parse_frame(&line.text);
        let last_style = stack.last().map(|last| last.style);
        let continues = match &frame {
            Some(frame) => !frame.is_innermost && last_style == Some(frame.style),
            None => line.text.trim().is_empty() && last_style != Some(LogStyle::Backtrace),
        };
        if !stack.is_empty() && (!continues || stack.len() == DEEPEST_STACK) {
            found.stacks.push(std::mem::take(&mut stack));
        }
        if let Some(frame) = frame {
            stack.push(frame);
            found.line_positions.push(position);
        }
    }
    if !stack.is_empty() {
        found.stacks.push(stack);
    }
    found
}
