//! The frames of Valgrind's tools.

use super::frame::{
    FrameName, LogFrame, LogStyle, prefixed_hex, split_last_parentheses, split_source,
};
use crate::address::RuntimeAddress;
use crate::format::scan::Scanner;
use crate::text::file_name;

const UNKNOWN_FUNCTION: &str = "???";

/// Reads `at ADDRESS: FUNCTION (FILE:LINE)` or `by ADDRESS: FUNCTION (in MODULE)`. The part in parentheses
/// may be missing, and `???` gives no function.
pub(super) fn parse(line: &str) -> Option<LogFrame<'_>> {
    let line = line.trim_ascii_end();
    let (mut frame, description) = line
        .match_indices(": ")
        .find_map(|(colon, _)| parse_address(line, colon))?;
    let mut function = description;
    if let Some((before, inside)) = split_last_parentheses(description)
        && before.ends_with(' ')
    {
        if let Some(module) = Scanner(inside).keyword("in ") {
            frame.module = Some(module.rest());
            function = before.trim_ascii_end();
        } else if let Some((file, line)) = split_source(inside) {
            (frame.file, frame.line) = (Some(file), Some(line));
            function = before.trim_ascii_end();
        }
    }
    frame.function = Some(function).filter(|&function| function != UNKNOWN_FUNCTION);
    Some(frame)
}

/// Makes a frame of the indented `at ADDRESS` or `by ADDRESS` before `colon`, where `at` marks the
/// innermost. Also returns the text after the colon.
fn parse_address(line: &str, colon: usize) -> Option<(LogFrame<'_>, &str)> {
    let mut words = line[..colon].rsplitn(3, [' ', '\t']);
    let (address, preposition) = (prefixed_hex(words.next()?)?, words.next()?);
    let is_innermost = preposition.eq_ignore_ascii_case("at");
    // A frame is indented, unlike an `at` in the middle of a sentence.
    let is_indented = words
        .next()
        .is_none_or(|before| before.is_empty() || before.ends_with([' ', '\t', '=']));
    let has_preposition = is_innermost || preposition.eq_ignore_ascii_case("by");
    if !is_indented || !has_preposition {
        return None;
    }
    // The preposition is part of the description, since it changes after an inlined function.
    let start = line[..colon].rfind([' ', '\t'])? - preposition.len();
    let mut frame = LogFrame::new(LogStyle::Valgrind, start..line.len());
    frame.is_innermost = is_innermost;
    frame.address = Some(RuntimeAddress(address));
    Some((frame, &line[colon + ": ".len()..]))
}

/// The text of a named frame: `by ADDRESS: FUNCTION (FILE:LINE)`, or with `(in MODULE)` if there is no
/// line. The first line of the innermost frame has `at`.
pub(super) fn describe(frame: &LogFrame<'_>, name: &FrameName) -> String {
    let is_first = frame.is_innermost && !name.continues_frame;
    let preposition = if is_first { "at" } else { "by" };
    let address = frame.address.unwrap_or_default().0;
    let place = match &name.source {
        Some((file, line)) => format!("{}:{line}", file_name(file)),
        None => format!("in {}", name.module),
    };
    format!("{preposition} 0x{address:X}: {} ({place})", name.function)
}
