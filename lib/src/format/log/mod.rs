//! The stack frames in text logs, one line each: how they are read, and how a name is written in.

mod backtrace;
mod dr_memory;
mod frame;
mod sanitizer;
mod valgrind;

pub(super) use dr_memory::parse_in_report as parse_dr_memory_frame;
pub(crate) use frame::{FrameName, LogFrame, LogStyle};
pub(super) use frame::{split_last_parentheses, split_offset, split_source, without_offset};

/// Reads the frame in `line`, which has no line ending. Any text may come before the frame, such
/// as the time that a build server puts there.
pub(crate) fn parse_frame(line: &str) -> Option<LogFrame<'_>> {
    valgrind::parse(line)
        .or_else(|| dr_memory::parse(line))
        .or_else(|| sanitizer::parse(line))
        .or_else(|| backtrace::parse(line))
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
