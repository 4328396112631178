//! Folded stacks, as flame graph tools take them: `main;parse;read 12`, outermost frame first.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::frame::{ModulePosition, RawFrame, RawModule};
use super::log::split_offset;
use super::perf_script::KERNEL;
use super::sampled::DistinctStacks;
use super::skipped::SkippedLines;
use super::stacks::RawStacks;
use crate::address::parse_hex;
use crate::files::text::{self, Line, MAX_LINE};
use crate::text::is_module_name;
use crate::{Error, ErrorKind, Result};

/// A file is recognized by its first stacks, or given up after as many other lines.
const LINES_TO_RECOGNIZE: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct FoldedStacks {
    pub stacks: RawStacks,
    /// The count of each stack.
    pub counts: Vec<f64>,
    /// The number of the last line, if the file ends before its count.
    pub cut_at: Option<usize>,
    pub skipped: SkippedLines,
}

/// Whether `bytes` look like folded stacks, which have no header. Prose may end in a number too, so
/// of the first five stacks, those with a `;` must outnumber the lines that are no stack. If there is no
/// such line, stacks of a single word each are enough.
pub(super) fn is_folded(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(MAX_LINE)]);
    let (mut stacks, mut others) = (Vec::new(), 0);
    for line in lines_of_stacks(&head).flatten() {
        match split_count(line.text) {
            Some((stack, _)) => stacks.push(stack),
            None => others += usize::from(line.ended),
        }
        if stacks.len().max(others) == LINES_TO_RECOGNIZE {
            break;
        }
    }
    if stacks.is_empty() || head.contains('\0') {
        return false;
    }
    let is_name =
        |stack: &&str| !stack.contains([' ', '\t']) && stack.contains(char::is_alphabetic);
    let with_callers = stacks.iter().filter(|stack| stack.contains(';')).count();
    with_callers > others || (others == 0 && stacks.iter().all(is_name))
}

/// The lines that are neither blank nor comments.
fn lines_of_stacks(text: &str) -> impl Iterator<Item = Result<Line<'_>>> {
    text::lines(text).filter(|line| !matches!(line, Ok(line) if is_comment(line.text)))
}

/// Whether `line` is a comment. A stack may start with a thread's name, such as `#3 io`, or with a path.
fn is_comment(line: &str) -> bool {
    let Some(rest) = line.strip_prefix('#').or(line.strip_prefix("//")) else {
        return false;
    };
    rest.starts_with(' ') || split_count(line).is_none()
}

/// Whether the frames of `text` are like `function+0xoffset`, and not like `program+0xoffset`. A module
/// starts with its headers, so a small offset can only be one into a function.
fn has_offsets_in_functions(text: &str) -> bool {
    const HEADER_SIZE: u64 = 0x100;
    if !text.contains("+0x") {
        return false;
    }
    let stacks = lines_of_stacks(text)
        .flatten()
        .filter_map(|line| split_count(line.text));
    let mut offsets = stacks
        .flat_map(|(stack, _)| stack.split(';'))
        .filter_map(split_offset);
    offsets.any(|(name, offset)| offset < HEADER_SIZE && !is_binary(name))
}

/// Whether the `name` before an offset is that of a file. DTrace writes a function as ``module`function``.
fn is_binary(name: &str) -> bool {
    !name.contains('`') && is_module_name(name)
}

/// Splits a line into its stack and its count, which may have a fraction.
fn split_count(line: &str) -> Option<(&str, f64)> {
    /// Counts up to this add up without reaching infinity.
    const MAX_COUNT: f64 = u64::MAX as f64;
    let (stack, count) = line.rsplit_once([' ', '\t'])?;
    let is_plain = count.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let count: f64 = count.parse().ok()?;
    (is_plain && count <= MAX_COUNT).then_some((stack.trim_end(), count))
}

/// Reads folded stacks, and sums the counts of those that are equal. A last line that was cut
/// before its count is noted and left out, and so is any text that is no stack. A file with two counts on
/// every line is refused.
pub(crate) fn parse(text: &str) -> Result<FoldedStacks> {
    let (mut folded, mut distinct) = (FoldedStacks::default(), DistinctStacks::default());
    // The position of each frame, by its text and whether it is the innermost.
    let mut positions = HashMap::<(&str, bool), u32>::default();
    let mut stack = Vec::new();
    let mut all_have_two_counts = None;
    let has_offsets = has_offsets_in_functions(text);
    for line in lines_of_stacks(text) {
        let line = line?;
        let Some((frames, count)) = split_count(line.text) else {
            if !line.ended {
                folded.cut_at = Some(line.number);
            } else if line.text.contains(';') {
                return Err(line.expected("`OUTER;INNER COUNT`"));
            } else {
                folded.skipped.add(line.number);
            }
            continue;
        };
        if all_have_two_counts != Some(false) {
            all_have_two_counts = Some(split_count(frames).is_some());
        }
        stack.clear();
        let names = frames.rsplit(';').map(str::trim);
        for name in names.filter(|name| !name.is_empty()) {
            let is_innermost = stack.is_empty();
            let position = match positions.entry((name, is_innermost)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(distinct.stacks.intern(frame(
                    name,
                    is_innermost,
                    has_offsets,
                ))?),
            };
            stack.push(position);
        }
        let position = distinct.position_of(&stack);
        let position = position.map_err(|error| error.at_line(line.number))?;
        folded.counts.resize(distinct.stacks.len(), 0.0);
        folded.counts[position] += count;
    }
    folded.stacks = distinct.stacks;
    if all_have_two_counts == Some(true) {
        let cause = "each stack has two counts, as in a comparison of two profiles; give each of those in a file of its own";
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    Ok(folded)
}

/// The frame with this text: a name or, for `0x` and hex digits, an address that the tool could not
/// name. That is a return address unless the frame `is_innermost`. In a file that `has_offsets`, a function
/// loses its offset.
fn frame(text: &str, is_innermost: bool, has_offsets: bool) -> RawFrame {
    if let Some(address) = parse_hex(text).filter(|_| text.starts_with("0x")) {
        return RawFrame::of_sample(address, is_innermost);
    }
    let in_kernel = text.strip_suffix("_[k]");
    let text = in_kernel.unwrap_or(text);
    let name = match split_offset(text) {
        Some((function, _)) if has_offsets && !is_binary(function) => function,
        _ => text,
    };
    RawFrame {
        module: in_kernel.map(|_| RawModule::new(KERNEL, ModulePosition::Unknown).into()),
        ..RawFrame::named(name)
    }
}
