//! The frames of AddressSanitizer, LeakSanitizer, ThreadSanitizer and their relatives.

use super::frame::{
    FrameName, LogFrame, LogStyle, ModuleOffset, frame_numbers, prefixed_hex,
    split_last_parentheses, split_offset, split_source, without_offset,
};
use crate::address::RuntimeAddress;
use crate::format::scan::Scanner;
use crate::text::bytes_of_hex;

/// What ThreadSanitizer prints for a function or a file that it does not know.
const UNKNOWN: &str = "<null>";

/// Reads a sanitizer's numbered frame, or else the module and offset in its `SUMMARY:` line.
pub(super) fn parse(line: &str) -> Option<LogFrame<'_>> {
    let line = line.trim_ascii_end();
    frame_numbers(line)
        .find_map(|(number, after_number)| parse_numbered(line, number, after_number))
        .or_else(|| parse_summary(line))
}

/// Reads the frame with `number`, whose digits end at the position `after_number`: in the usual style if an
/// address follows, and otherwise in ThreadSanitizer's. Frame 0 is marked as the innermost.
fn parse_numbered(line: &str, number: u32, after_number: usize) -> Option<LogFrame<'_>> {
    let mut scanner = Scanner(&line[after_number..]);
    let mut frame = match prefixed_hex(scanner.word()) {
        Some(address) => parse_after_address(line, scanner, address)?,
        None => parse_without_address(line, after_number + 1)?,
    };
    frame.is_innermost = number == 0;
    Some(frame)
}

/// Reads `in FUNCTION FILE:LINE`, `in FUNCTION (MODULE+OFFSET)` or `(MODULE+OFFSET)`.
fn parse_after_address<'a>(
    line: &'a str,
    mut scanner: Scanner<'a>,
    address: u64,
) -> Option<LogFrame<'a>> {
    let start = line.len() - scanner.0.len();
    let mut frame = LogFrame::new(LogStyle::Sanitizer, start..line.len());
    frame.address = Some(RuntimeAddress(address));
    let has_function = scanner.has("in ");
    let before_module = read_module(scanner.rest(), &mut frame);
    if !has_function {
        return before_module?.is_empty().then_some(frame);
    }
    read_function_and_source(before_module.unwrap_or(scanner.rest()), &mut frame);
    // On macOS and Windows, a function with no source line has the offset into it.
    frame.function = frame.function.map(without_offset);
    Some(frame)
}

/// Reads ThreadSanitizer's `FUNCTION FILE:LINE (MODULE+OFFSET)`, which begins at `start`. `None` unless it
/// has a source line, or `<null>` in place of one.
fn parse_without_address(line: &str, start: usize) -> Option<LogFrame<'_>> {
    let mut frame = LogFrame::new(LogStyle::ThreadSanitizer, start..start);
    let description = read_module(&line[start..], &mut frame)?;
    frame.description.end = start + description.len();
    let known = description.strip_suffix(UNKNOWN).unwrap_or(description);
    read_function_and_source(known.trim_ascii_end(), &mut frame);
    frame.function = frame.function.filter(|&function| function != UNKNOWN);
    let is_frame = known.len() < description.len() || frame.line.is_some();
    is_frame.then_some(frame)
}

/// Reads the last line of a report, if it has a module and an offset in place of a name.
fn parse_summary(line: &str) -> Option<LogFrame<'_>> {
    if !line.contains("SUMMARY: ") {
        return None;
    }
    let mut frame = LogFrame::new(LogStyle::SanitizerSummary, 0..line.len());
    frame.description.start = read_module(line, &mut frame)?.len();
    frame.is_innermost = true;
    frame.offset.is_some().then_some(frame)
}

/// Reads into `frame` the `(MODULE+OFFSET)`, `(ADDRESS)` or `(<unknown module>)` that `text` ends with,
/// and any build ID after it. Returns the text before them, or `None` if there is no such ending.
fn read_module<'a>(text: &'a str, frame: &mut LogFrame<'a>) -> Option<&'a str> {
    let (mut before, mut inside) = split_last_parentheses(text)?;
    if let Some(id) = Scanner(inside).keyword("BuildId:") {
        frame.build_id = bytes_of_hex(id.rest());
        (before, inside) = split_last_parentheses(before.trim_ascii_end())?;
    }
    if let Some((module, offset)) = split_offset(inside) {
        frame.module = Some(without_architecture(module));
        frame.offset = Some(ModuleOffset::InModule(offset));
    } else if let Some(address) = prefixed_hex(inside) {
        frame.address = Some(RuntimeAddress(address));
    } else if !inside.eq_ignore_ascii_case("<unknown module>") {
        return None;
    }
    Some(before.trim_ascii_end())
}

/// Removes the `:ARCHITECTURE` that follows a module's path on macOS.
fn without_architecture(module: &str) -> &str {
    match module.rsplit_once(':') {
        Some((path, "x86_64" | "x86_64h" | "arm64" | "arm64e")) => path,
        _ => module,
    }
}

/// Reads `FUNCTION FILE:LINE`, `FUNCTION FILE` or `FUNCTION`. Both may have spaces, so the file
/// is taken to start at the first word that is an absolute path, or else at the last word.
fn read_function_and_source<'a>(text: &'a str, frame: &mut LogFrame<'a>) {
    let (described, line) = match split_source(text) {
        Some((described, line)) => (described, Some(line)),
        None => (text, None),
    };
    let last_word = described.rfind(' ').filter(|_| line.is_some());
    let Some(space) = described.find(" /").or(last_word) else {
        frame.function = Some(text).filter(|text| !text.is_empty());
        return;
    };
    frame.function = Some(&described[..space]);
    frame.file = Some(&described[space + 1..]);
    frame.line = line;
}

/// The text after a named frame's address: ` in FUNCTION FILE:LINE`, or with the module and offset if
/// there is no line.
pub(super) fn describe(name: &FrameName) -> String {
    let function = &name.function;
    match &name.source {
        Some((file, line)) => format!(" in {function} {file}:{line}"),
        None => format!(" in {function} {}", module_and_offset(name)),
    }
}

/// The text of a named frame: `FUNCTION FILE:LINE`, or with `<null>` if there is no line.
pub(super) fn describe_for_thread_sanitizer(name: &FrameName) -> String {
    match &name.source {
        Some((file, line)) => format!("{} {file}:{line}", name.function),
        None => format!("{} {UNKNOWN}", name.function),
    }
}

/// The end of a `SUMMARY:` line: ` FILE:LINE in FUNCTION`, or with the module and offset if there is no
/// line.
pub(super) fn describe_in_summary(name: &FrameName) -> String {
    match &name.source {
        Some((file, line)) => format!(" {file}:{line} in {}", name.function),
        None => format!(" {} in {}", module_and_offset(name), name.function),
    }
}

fn module_and_offset(name: &FrameName) -> String {
    format!("({}+{:#x})", name.module, name.static_address)
}
