//! Splits a log into lines without losing a byte, and finds its stacks.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::files::text::split_first_line;
use crate::format::log::{KnownLines, LogFrame, LogStyle, parse_frame_of_tool, program_in_title};
use crate::stack_list::StackList;

/// A longer line is copied without being read.
const MAX_PARSED_LINE: usize = 64 << 10;
/// A deeper stack is taken as several.
pub(super) const MAX_STACK_DEPTH: usize = 1024;

/// One line of a log.
#[derive(Clone)]
pub(super) struct LogLine<'a> {
    /// Its bytes, without the ending.
    pub bytes: &'a [u8],
    /// LF, CRLF or CR; nothing for a last line that has none.
    pub ending: &'a [u8],
    /// The line as text, in which each byte has the position that it has in `bytes`.
    /// It is empty if the line is too long to be read.
    pub text: &'a str,
}

/// The lines of `log`, each with its bytes, its ending and its part of `text`, which is what
/// `as_text` makes of `log`. A line of over 64 KiB gets no text.
pub(super) fn split_lines<'a>(
    log: &'a [u8],
    text: &'a str,
) -> impl Iterator<Item = LogLine<'a>> + Clone {
    let mut rest = log;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let start = log.len() - rest.len();
        let (bytes, ending, after) = split_first_line(rest);
        rest = after;
        let text = if bytes.len() > MAX_PARSED_LINE {
            ""
        } else {
            &text[start..start + bytes.len()]
        };
        Some(LogLine {
            bytes,
            ending,
            text,
        })
    })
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
    /// The distinct frames.
    pub frames: IndexSet<LogFrame<'a>, RandomState>,
    /// The positions among those of the frames of each stack, innermost first.
    pub stacks: StackList<u32>,
    /// For each frame of all the stacks in turn, the position of its line.
    pub line_positions: Vec<usize>,
    /// The lines that are neither frames nor empty, each after its position.
    pub other_lines: Vec<(usize, &'a str)>,
    /// How many lines have been read.
    pub line_count: usize,
}

/// Gathers the frames on consecutive lines into stacks, and stops after the stack that brings the
/// frames to `enough`. A stack ends at 1,024 frames, or before an innermost frame, another style or
/// a line that is no frame; a blank line ends only one of `backtrace_symbols`. `is_at_hand` says whether
/// there is a binary with some name.
pub(super) fn find_stacks<'a>(
    lines: impl Iterator<Item = LogLine<'a>>,
    enough: usize,
    is_at_hand: &mut dyn FnMut(&str) -> bool,
) -> LogStacks<'a> {
    let mut found = LogStacks::default();
    let (mut stack, mut last_style) = (Vec::new(), None);
    let mut known = KnownLines::default();
    for (position, line) in lines.enumerate() {
        let frame = known.get(line.text).or_else(|| {
            let mut frame = parse_frame_of_tool(line.text)?;
            frame.module = program_in_title(line.text, &frame, is_at_hand).or(frame.module);
            let (style, is_innermost) = (frame.style, frame.is_innermost);
            let meaning = (
                found.frames.insert_full(frame).0 as u32,
                style,
                is_innermost,
            );
            known.insert(line.text, meaning);
            Some(meaning)
        });
        let continues = match frame {
            Some((_, style, is_innermost)) => !is_innermost && last_style == Some(style),
            None => line.text.trim().is_empty() && last_style != Some(LogStyle::Backtrace),
        };
        if !stack.is_empty() && (!continues || stack.len() == MAX_STACK_DEPTH) {
            found.stacks.push(&stack);
            stack.clear();
            if found.line_positions.len() >= enough {
                break;
            }
        }
        found.line_count += 1;
        if let Some((frame, style, _)) = frame {
            stack.push(frame);
            last_style = Some(style);
            found.line_positions.push(position);
        } else if !line.text.is_empty() {
            found.other_lines.push((position, line.text));
        }
    }
    if !stack.is_empty() {
        found.stacks.push(&stack);
    }
    found
}
