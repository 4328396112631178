//! The log that glibc's `mtrace` writes: a line for each allocation and each free.

use super::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use super::scan::{self, Scanner};
use crate::address::{AddressKind, parse_hex};
use crate::files::text::Line;
use crate::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub line: usize,
    /// For [`Caller::parse`]; empty if the log does not say.
    pub caller: &'a str,
    pub event: Event,
    /// Whether the line has its ending. glibc ends every line.
    pub is_whole: bool,
}

/// A `realloc` is a free and an allocation.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Allocated {
        block: u64,
        size: u64,
    },
    Freed {
        block: u64,
    },
    /// An allocation that returned null.
    Failed,
    /// The file ends in the middle of this line.
    Cut,
}

/// `path:(symbol+offset)[address]`, of which only the address is always there.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Caller<'a> {
    pub path: &'a str,
    /// A dynamic symbol, and how far after it the address is.
    pub symbol: Option<(&'a str, u64)>,
    /// A return address. Since glibc 2.36 it is relative to the module, if that has a path.
    pub address: u64,
}

/// Whether the first line is mtrace's `= Start`, or an entry with a caller.
pub(super) fn is_mtrace(bytes: &[u8]) -> bool {
    scan::starts_with(bytes, |line| {
        Scanner(line).has("= Start") || line.starts_with("@ ") && parse_entry(line).is_some()
    })
}

/// The allocations and frees of a log, without its `= Start` and `= End` marks. A last line that
/// was cut too short to read gives `Event::Cut`, and any other unreadable line an error.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = Result<Entry<'_>>> {
    let is_marker =
        |line: &Line<'_>| line.text.starts_with('=') && (line.ended || line.text == "= End");
    let lines = scan::content(text).filter(move |line| !line.as_ref().is_ok_and(is_marker));
    lines.map(|line| {
        let line = line?;
        let (caller, event) = match parse_entry(line.text) {
            Some(entry) => entry,
            None if line.text.contains('\0') => {
                let cause = "two processes wrote over each other's lines; unset MALLOC_TRACE once \
                             mtrace() has been called, so that children do not inherit it";
                return Err(Error::malformed(cause).at_line(line.number));
            }
            None if line.ended => {
                return Err(line.expected("`@ CALLER + ADDRESS SIZE` or `@ CALLER - ADDRESS`"));
            }
            None => ("", Event::Cut),
        };
        Ok(Entry {
            line: line.number,
            caller,
            event,
            is_whole: line.ended,
        })
    })
}

/// Reads `@ CALLER OPERATION ADDRESS [SIZE]` as the caller, which may be absent, and its event. An
/// allocation of a null block, or the operation `!`, is a failure.
fn parse_entry(line: &str) -> Option<(&str, Event)> {
    // A path may hold any of these, but the numbers after the operation do not.
    let is_operation = |byte| matches!(byte, b'+' | b'-' | b'<' | b'>' | b'!');
    let (caller, rest) = line.split_at(line.bytes().rposition(is_operation)?);
    let (operation, rest) = rest.split_at(1);
    let caller = match caller {
        "" => caller,
        _ => caller.strip_prefix('@')?.strip_suffix([' ', '\t'])?.trim(),
    };
    let mut rest = Scanner(rest);
    let block = if rest.has("(nil)") { 0 } else { rest.hex()? };
    let event = match (operation, block) {
        ("-" | "<", _) => Event::Freed { block },
        ("!", _) | (_, 0) => rest.hex().map(|_| Event::Failed)?,
        _ => Event::Allocated {
            block,
            size: rest.hex()?,
        },
    };
    rest.rest().is_empty().then_some((caller, event))
}

impl<'a> Caller<'a> {
    /// The caller in the form that all formats share.
    pub(crate) fn to_raw(&self) -> RawFrame {
        let path = Some(self.path).filter(|path| !path.is_empty());
        RawFrame {
            module: path.map(|path| RawModule::new(path, ModulePosition::Unsure).into()),
            function: self.symbol.map(|(name, _)| RawFunction::named(name)),
            ..RawFrame::at(self.address, AddressKind::Return)
        }
    }

    /// Reads a caller, `PATH:(SYMBOL+OFFSET)[ADDRESS]`, of which only the address is required.
    /// `None` for the `file:line` of very old versions.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (place, address) = text.strip_suffix(']')?.rsplit_once('[')?;
        let named = place
            .strip_suffix(')')
            .and_then(|place| place.rsplit_once('('));
        let (path, symbol) = named.unwrap_or((place, ""));
        Some(Self {
            path: path.strip_suffix(':').unwrap_or(path),
            symbol: symbol
                .rsplit_once('+')
                .and_then(|(name, offset)| Some((name, parse_hex(offset)?))),
            address: parse_hex(address)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_reads() {
        let text = "= Start\n@ ./my c++ app:[0x11] + 0x10 0\n@ [0x12] < 0x10\n> 0x20 0x40\n\
                    @ a:[0x13] ! 0x20 0xffff\n@ a:[0x13] + (nil) 0xffff\n= End\n@ a:(f+1";
        let found: Vec<_> = entries(text)
            .map(Result::unwrap)
            .map(|at| (at.caller, at.event))
            .collect();
        let allocated = |block, size| Event::Allocated { block, size };
        assert_eq!(
            found,
            [
                ("./my c++ app:[0x11]", allocated(0x10, 0)),
                ("[0x12]", Event::Freed { block: 0x10 }),
                ("", allocated(0x20, 0x40)),
                ("a:[0x13]", Event::Failed),
                ("a:[0x13]", Event::Failed),
                ("", Event::Cut),
            ]
        );
    }

    #[test]
    fn a_log_that_a_child_process_truncated_is_explained() {
        let first = entries("= Start\n\0\0\0[0x11] - 0x10\n").next().unwrap();
        assert!(first.unwrap_err().to_string().contains("two processes"));
    }

    #[test]
    fn a_symbols_offset_is_hex_with_or_without_its_prefix() {
        for text in ["/a (1)/b.so:(f+18)[0x1131]", "/a (1)/b.so:(f+0x18)[0x1131]"] {
            let Caller {
                path,
                symbol,
                address,
            } = Caller::parse(text).unwrap();
            assert_eq!(
                (path, symbol, address),
                ("/a (1)/b.so", Some(("f", 0x18)), 0x1131)
            );
        }
    }
}
