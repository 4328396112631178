//! The frames of Dr. Memory, as `print_frame` in its `common/callstack.c` lays them out.

use super::frame::{
    FrameName, LogFrame, LogStyle, ModuleOffset, frame_numbers, prefixed_hex,
    split_last_parentheses, split_offset, split_source, without_offset,
};
use crate::address::RuntimeAddress;
use crate::text::file_name;

const OUTSIDE_MODULES: &str = "<not in a module>";
const UNKNOWN_FUNCTION: &str = "?";

/// Reads `# N MODULE!FUNCTION +OFFSET [FILE:LINE] (ADDRESS <MODULE+OFFSET>)`. Dr. Memory prints
/// the last part only for a module with no symbols, and the part before it only for the others.
pub(super) fn parse(line: &str) -> Option<LogFrame<'_>> {
    let mut frames =
        frame_numbers(line).filter_map(|(number, end)| parse_numbered(line, number, end));
    // A number and a name alone might be any text.
    frames.find(|it| {
        it.offset.is_some() || it.line.is_some() || line[it.description.clone()] == *OUTSIDE_MODULES
    })
}

/// Reads a line of Dr. Memory's own, which is a frame if it starts with a number, whatever follows that.
pub(in crate::format) fn parse_in_report(line: &str) -> Option<LogFrame<'_>> {
    let (number, after_number) = frame_numbers(line)
        .last()
        .filter(|_| line.starts_with('#'))?;
    parse_numbered(line, number, after_number)
}

/// Reads the frame with `number`, whose digits end at the position `after_number`.
fn parse_numbered(line: &str, number: u32, after_number: usize) -> Option<LogFrame<'_>> {
    let start = after_number + 1;
    let text = line[start..].trim_ascii_end();
    // Its own logs end a frame with the number of the module.
    let text = text.split(" modid:").next()?;
    let mut frame = LogFrame::new(LogStyle::DrMemory, start..start);
    frame.is_innermost = number == 0;
    let description = read_addresses(text, &mut frame).unwrap_or(text);
    frame.description.end = start + description.len();
    if description == OUTSIDE_MODULES {
        return Some(frame);
    }
    let mut function = description;
    if let Some((before, source)) = description.rsplit_once(" [")
        && let Some((file, line)) = source.strip_suffix(']').and_then(split_source)
    {
        (frame.file, frame.line) = (Some(file), Some(line));
        function = before;
    }
    let mut function = without_offset(function);
    // `operator!` has no module before it.
    if let Some((module, name)) = function
        .split_once('!')
        .filter(|(it, _)| !it.contains("operator"))
    {
        frame.module = frame.module.or(Some(module));
        function = name;
    }
    frame.function = Some(function.trim_ascii()).filter(|&name| name != UNKNOWN_FUNCTION);
    Some(frame)
}

/// Reads into `frame` the `(ADDRESS <MODULE+OFFSET>)` that `text` ends with, of which either part may
/// be missing. Returns the text before it, or `None` if both are.
fn read_addresses<'a>(text: &'a str, frame: &mut LogFrame<'a>) -> Option<&'a str> {
    let (before, inside) = split_last_parentheses(text)?;
    let (address, place) = inside.split_once('<').unwrap_or((inside, ""));
    frame.address = prefixed_hex(address.trim_ascii()).map(RuntimeAddress);
    if let Some((module, offset)) = place.strip_suffix('>').and_then(split_offset) {
        frame.module = Some(module);
        frame.offset = Some(ModuleOffset::InModule(offset));
    }
    (frame.address.is_some() || frame.offset.is_some()).then(|| before.trim_ascii_end())
}

/// The text of a named frame: `MODULE!FUNCTION`, and `[FILE:LINE]` if that is known.
pub(super) fn describe(name: &FrameName) -> String {
    let function = format!("{}!{}", file_name(&name.module), name.function);
    match &name.source {
        Some((file, line)) => format!("{function} [{file}:{line}]"),
        None => function,
    }
}
