//! The stack frames in text logs, one line each: how they are read, and how a name is written in.
//!
//! Four tools have readers of their own, because a name is written in their style and their leak reports
//! are added up. Every other line is read by the shape of its numbers.

mod backtrace;
mod dr_memory;
mod frame;
mod known_lines;
mod sanitizer;
mod shape;
mod valgrind;

pub(crate) use backtrace::program_in_title;
pub(super) use dr_memory::parse_in_report as parse_dr_memory_frame;
pub(crate) use frame::{FrameName, LogFrame, LogStyle};
pub(super) use frame::{split_last_parentheses, split_offset, split_source, without_offset};
pub(crate) use known_lines::KnownLines;
pub(crate) use shape::{LineShapes, LogNumber, Meaning, ModuleRow, read_shapes};

/// Reads the frame in `line`, which has no line ending. Any text may come before the frame, such
/// as the time that a build server puts there.
pub(crate) fn parse_frame(line: &str) -> Option<LogFrame<'_>> {
    valgrind::parse(line)
        .or_else(|| dr_memory::parse(line))
        .or_else(|| sanitizer::parse(line))
        .or_else(|| backtrace::parse(line))
}

/// Reads the frame in `line` only if it is surely one tool's, so that the kind of its address is known.
/// Many crash handlers print lines that are nearly a sanitizer's or glibc's.
pub(crate) fn parse_frame_of_tool(line: &str) -> Option<LogFrame<'_>> {
    let frame = parse_frame(line)?;
    let description = &line[frame.description.clone()];
    let is_sure = match (frame.style, frame.function) {
        // Other programs have these for a function that they do not know.
        (LogStyle::Sanitizer, Some(function)) => {
            let word = function.trim_matches(['(', ')', '<', '>', '[', ']']);
            !function.starts_with("??") && !word.eq_ignore_ascii_case("unknown")
        }
        (LogStyle::Sanitizer, None) => match frame.offset {
            Some(_) => description.starts_with("  ") || frame.build_id.is_some(),
            None => description.contains('<'),
        },
        (LogStyle::Backtrace, _) => frame.module.is_some_and(|module| {
            let is_path = module.contains('/') || description.starts_with('(');
            is_path && !module.contains("+0x") && !module.starts_with("0x")
        }),
        _ => true,
    };
    is_sure.then_some(frame)
}

/// Whether a line in the first 64 KiB of `bytes` is a frame.
pub(crate) fn has_frames(bytes: &[u8]) -> bool {
    const SEARCHED_BYTES: usize = 64 << 10;
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(SEARCHED_BYTES)]);
    head.lines().any(|line| parse_frame(line).is_some())
}

/// The text that takes the place of [`LogFrame::description`] once the frame has `name`.
pub(crate) fn describe(frame: &LogFrame<'_>, name: &FrameName) -> String {
    match frame.style {
        LogStyle::Sanitizer => sanitizer::describe(name),
        LogStyle::ThreadSanitizer => sanitizer::describe_for_thread_sanitizer(name),
        LogStyle::SanitizerSummary => sanitizer::describe_in_summary(name),
        LogStyle::Valgrind => valgrind::describe(frame, name),
        LogStyle::DrMemory => dr_memory::describe(name),
        LogStyle::Backtrace => backtrace::describe(frame, name),
    }
}

#[cfg(test)]
mod tests;
