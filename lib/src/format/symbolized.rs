//! A dump that carries its names, as `jeprof --raw` and `pprof --raw` write one:
//!
//! ```text
//! --- symbol
//! binary=server
//! 0x000000000040110f fill_cache--inlined_helper
//! ---
//! --- heap
//! ```
//!
//! The dump follows as it was: a heap dump of jemalloc or gperftools, or a CPU profile.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use super::frame::{RawFrame, RawFunction};
use super::limit::check_limit;
use super::scan::{self, Scanner};
use super::skipped::SkippedLines;
use super::stacks::{RawStacks, check_depth};
use crate::address::{CodeAddress, RuntimeAddress};
use crate::files::text;
use crate::stack_list::StackList;
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

/// Twice the addresses of a dump, since each may be listed with the byte before it.
const MAX_ADDRESSES: usize = 1 << 21;

/// The lines that start with `---`: `--- symbol` before the names, and `---` after them.
const MARKS_AROUND_NAMES: usize = 2;
/// One more such line may give the kind of the dump, as `--- heap` does.
const MARKS_BEFORE_DUMP: usize = MARKS_AROUND_NAMES + 1;

/// What separates the name of a function from that of one that was inlined into it.
const INLINE_MARK: &str = "--";

/// The functions at each address, outermost first.
#[derive(Debug, Default)]
pub(crate) struct AddressNames(pub BTreeMap<RuntimeAddress, Vec<Arc<str>>>);

#[derive(Debug, Default)]
pub(crate) struct SymbolizedDump<'a> {
    pub names: AddressNames,
    pub skipped: SkippedLines,
    /// How many lines come before the dump.
    pub header_lines: usize,
    pub dump: &'a [u8],
}

/// Whether `bytes` start with a `--- symbol` line.
pub(super) fn is_symbolized(bytes: &[u8]) -> bool {
    scan::starts_with(bytes, |line| {
        Scanner(line)
            .keyword("---")
            .is_some_and(|rest| rest.has("symbol"))
    })
}

impl<'a> SymbolizedDump<'a> {
    /// Reads the names at the top of the file, and leaves the rest unparsed in `dump`. Fails if the
    /// file ends before the dump starts.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut file = Self {
            dump: bytes,
            ..Self::default()
        };
        let mut marks = 0;
        while marks < MARKS_BEFORE_DUMP {
            let number = file.header_lines + 1;
            let (line, ending, rest) = text::split_first_line(file.dump);
            if ending.is_empty() {
                let cause = "the file ends among its names, before the dump";
                return Err(Error::new(ErrorKind::Truncated, cause).at_line(number));
            }
            let is_after_names = marks == MARKS_AROUND_NAMES;
            if line.len() > text::MAX_LINE && !is_after_names {
                return Err(text::line_too_long().at_line(number));
            }
            let line = String::from_utf8_lossy(line.trim_ascii());
            if line.starts_with("---") {
                marks += 1;
            } else if is_after_names && !line.is_empty() {
                // pprof also takes a heap dump with no mark before it.
                break;
            } else {
                file.read_name(&line)?;
            }
            file.dump = rest;
            file.header_lines += 1;
        }
        Ok(file)
    }

    /// Records the functions of a line `ADDRESS NAME--NAME`, without the unknown ones. Comments and settings
    /// such as `binary=PATH` are passed over, and other lines are counted as skipped. Fails past 2^21 named
    /// addresses.
    fn read_name(&mut self, line: &str) -> Result<()> {
        let (mut rest, number) = (Scanner(line), self.header_lines + 1);
        let Some(address) = rest.keyword("0x").and_then(Scanner::hex) else {
            if !line.is_empty() && !line.starts_with('#') && !line.contains('=') {
                self.skipped.add(number);
            }
            return Ok(());
        };
        let parts = split_names(rest.rest());
        let names: Vec<Arc<str>> = parts.into_iter().filter_map(function_name).collect();
        if !names.is_empty() {
            self.names.0.insert(RuntimeAddress(address), names);
        }
        check_limit(self.names.0.len(), MAX_ADDRESSES, "named addresses")
            .map_err(|error| error.at_line(number))
    }
}

/// Splits at each [`INLINE_MARK`] but that of C++'s `operator--`.
fn split_names(text: &str) -> Vec<&str> {
    let (mut names, mut start) = (Vec::new(), 0);
    for (position, _) in text.match_indices(INLINE_MARK) {
        if !text[..position].ends_with("operator") {
            names.push(&text[start..position]);
            start = position + INLINE_MARK.len();
        }
    }
    names.push(&text[start..]);
    names
}

/// The function that `text` names, without a final `<ADDRESS>`. `None` for what pprof writes where it
/// found none: nothing, `??` or an address.
fn function_name(text: &str) -> Option<Arc<str>> {
    /// pprof pads an address to 8 digits or to 16.
    const MIN_ADDRESS_DIGITS: usize = 8;
    let is_address = |text: &str| {
        text.len() >= MIN_ADDRESS_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit())
    };
    // A name from `nm` ends in its address, as in `main<0000000000001139>`.
    let name = match text.strip_suffix('>').and_then(|it| it.rsplit_once('<')) {
        Some((name, address)) if is_address(address) => name,
        _ => text.trim(),
    };
    let is_unknown = name.is_empty() || name == "??" || name.starts_with("0x") || is_address(name);
    (!is_unknown).then(|| name.into())
}

impl AddressNames {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy of `stacks` in which each listed address has a frame for each of its functions.
    pub(crate) fn added_to(&self, stacks: &RawStacks) -> Result<RawStacks> {
        let mut named = RawStacks::default();
        let mut positions = StackList::default();
        for frame in stacks.frames() {
            let frames = self.named_frames(frame).into_iter();
            let added: Result<Vec<u32>> = frames.map(|it| named.add_frame(it)).collect();
            positions.push(&added?);
        }
        let mut expanded = Vec::new();
        for stack in stacks.list.iter() {
            expanded.clear();
            for &position in stack {
                expanded.extend_from_slice(positions.get(position as usize));
                check_depth(expanded.len())?;
            }
            named.push(&expanded)?;
        }
        Ok(named)
    }

    /// A frame for each function that is listed at the address of `frame`, innermost first, or `frame`
    /// itself if there is none. jeprof and pprof list a call under the byte before its return address,
    /// but under the address itself if it is the first of a stack.
    fn named_frames(&self, frame: &RawFrame) -> Vec<RawFrame> {
        let listed = |code: CodeAddress| {
            let of_instruction = self.0.get(&code.instruction());
            of_instruction.or(self.0.get(&code.address))
        };
        let Some(functions) = frame.code.and_then(listed) else {
            return vec![frame.clone()];
        };
        let frames = functions.iter().enumerate().map(|(depth, name)| RawFrame {
            function: Some(RawFunction::named(Arc::clone(name))),
            inlined: depth > 0,
            ..frame.clone()
        });
        frames.rev().collect()
    }

    /// Writes the `--- symbol` section that comes before a dump: the binary and the names at each
    /// address. The dump's `mark`, such as `--- heap`, follows if it has one.
    pub(crate) fn write_header(
        &self,
        binary: &str,
        mark: Option<&str>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        writeln!(out, "--- symbol\nbinary={}", printable(binary))?;
        for (address, names) in &self.0 {
            let names = names.join(INLINE_MARK);
            writeln!(out, "{:#018x} {}", address.0, printable(&names))?;
        }
        writeln!(out, "---")?;
        if let Some(mark) = mark {
            writeln!(out, "{mark}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decrement_operator_is_one_name() {
        let text = b"--- symbol\n0x10 main<0000000000001139>--It::operator--(int)--step\n0x20 ??\n---\n--- heap\nrest";
        let file = SymbolizedDump::parse(text).unwrap();
        let names: Vec<&str> = file.names.0.values().flatten().map(|it| &**it).collect();
        assert_eq!(names, ["main", "It::operator--(int)", "step"]);
        assert_eq!(file.dump, b"rest");
    }
}
