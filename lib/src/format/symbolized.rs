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

use super::scan::{self, Scanner};
use super::skipped::SkippedLines;
use crate::address::RuntimeAddress;
use crate::files::text;
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

/// Twice the addresses of a dump, since each may be listed with the byte before it.
const MAX_ADDRESSES: usize = 1 << 21;

/// What parts the name of a function from that of one that was inlined into it.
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

pub(super) fn is_symbolized(bytes: &[u8]) -> bool {
    scan::starts_with(bytes, |line| {
        Scanner(line)
            .keyword("---")
            .is_some_and(|rest| rest.has("symbol"))
    })
}

impl<'a> SymbolizedDump<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut file = Self {
            dump: bytes,
            ..Self::default()
        };
        // The marks are `--- symbol`, `---` after the names, and the kind of the dump.
        let mut marks = 0;
        while marks < 3 {
            let Some(end) = memchr::memchr2(b'\n', b'\r', file.dump) else {
                let cause = "the file ends among its names, before the dump";
                return Err(Error::new(ErrorKind::Truncated, cause).at_line(file.header_lines + 1));
            };
            if end > text::MAX_LINE && marks < 2 {
                return Err(text::line_too_long().at_line(file.header_lines + 1));
            }
            let line = String::from_utf8_lossy(file.dump[..end].trim_ascii());
            if line.starts_with("---") {
                marks += 1;
            } else if marks == 2 && !line.is_empty() {
                // pprof also takes a heap dump with no mark before it.
                break;
            } else {
                file.read_name(&line)?;
            }
            let ending = if file.dump[end..].starts_with(b"\r\n") {
                2
            } else {
                1
            };
            file.dump = &file.dump[end + ending..];
            file.header_lines += 1;
        }
        Ok(file)
    }

    /// Reads `ADDRESS NAME--NAME`, and passes over `binary=PATH`.
    fn read_name(&mut self, line: &str) -> Result<()> {
        let (mut rest, number) = (Scanner(line), self.header_lines + 1);
        let Some(address) = rest.keyword("0x").and_then(Scanner::hex) else {
            if !line.is_empty() && !line.starts_with('#') && !line.contains('=') {
                self.skipped.add(number);
            }
            return Ok(());
        };
        let names: Vec<Arc<str>> = split_names(rest.rest()).filter_map(function_name).collect();
        if !names.is_empty() {
            self.names.0.insert(RuntimeAddress(address), names);
        }
        if self.names.0.len() > MAX_ADDRESSES {
            let cause = "it names more addresses than the limit of 2,097,152";
            return Err(Error::new(ErrorKind::Limit, cause).at_line(number));
        }
        Ok(())
    }
}

/// Splits at each [`INLINE_MARK`] but that of C++'s `operator--`.
fn split_names(text: &str) -> impl Iterator<Item = &str> {
    let marks = text
        .match_indices(INLINE_MARK)
        .map(|(position, _)| position);
    let ends = marks.filter(|&position| !text[..position].ends_with("operator"));
    ends.chain([text.len()]).scan(0, |start, end| {
        let name = &text[*start..end];
        *start = end + INLINE_MARK.len();
        Some(name)
    })
}

/// The function that `text` names, unless it is what pprof writes where it found none.
fn function_name(text: &str) -> Option<Arc<str>> {
    let is_address = |text: &str| text.len() >= 8 && text.bytes().all(|it| it.is_ascii_hexdigit());
    // A name from `nm` ends in its address, as in `main<0000000000001139>`.
    let name = match text.strip_suffix('>').and_then(|it| it.rsplit_once('<')) {
        Some((name, address)) if is_address(address) => name,
        _ => text.trim(),
    };
    let is_unknown = name.is_empty() || name == "??" || name.starts_with("0x") || is_address(name);
    (!is_unknown).then(|| name.into())
}

impl AddressNames {
    /// The functions of the call that returns to `address`. jeprof and pprof list them under the
    /// byte before it, but under the address itself if it is the first of a stack.
    pub(crate) fn of_call(&self, address: RuntimeAddress) -> Option<&[Arc<str>]> {
        let before = RuntimeAddress(address.0.saturating_sub(1));
        self.of_instruction(before).or(self.of_instruction(address))
    }

    pub(crate) fn of_instruction(&self, address: RuntimeAddress) -> Option<&[Arc<str>]> {
        self.0.get(&address).map(Vec::as_slice)
    }

    /// Writes all that comes before a dump, which may have a `mark` such as `--- heap`.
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
        mark.map_or(Ok(()), |mark| writeln!(out, "{mark}"))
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
