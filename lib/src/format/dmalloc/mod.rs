//! dmalloc's log, which holds its transactions, its lists of blocks that were not freed, or both,
//! among many other messages.

mod ebcdic;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::scan::{self, Scanner};
use crate::Result;
use crate::address::RuntimeAddress;
use crate::files::text;

const NO_BREAK_SPACE: char = '\u{a0}';

pub(crate) struct Log<'a> {
    text: Cow<'a, str>,
    pub is_ebcdic: bool,
}

/// Where dmalloc was called from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site<'a> {
    Unknown,
    ReturnAddress(RuntimeAddress),
    /// `file.c:9`
    Source(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block<'a> {
    pub address: u64,
    pub size: u64,
    pub site: Site<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    Started,
    Allocated(Block<'a>),
    Freed(u64),
    /// If the block moved, its allocation and its free have been logged already.
    Reallocated {
        from: u64,
        to: Block<'a>,
    },
    /// A list of blocks follows: all of them, or those that changed since a mark.
    Listing {
        is_complete: bool,
    },
    NotFreed(Block<'a>),
    /// dmalloc's own count of the bytes in use.
    InUse(u64),
    /// dmalloc caught the program misusing its heap.
    Complaint(&'a str),
    Ended,
}

/// Reads the rest of a message after the words that it starts with.
type Reader = for<'a> fn(Scanner<'a>) -> Option<Message<'a>>;

const MESSAGES: [(&str, Reader); 14] = [
    ("*** alloc:", allocated),
    ("*** free:", |mut line| {
        line.until("' pnt '")?;
        line.pointer().map(Message::Freed)
    }),
    ("not freed:", |mut line| {
        let address = line.keyword("'")?.pointer()?;
        let size = line.keyword("(")?.decimal()?;
        line.until("from '")?;
        let site = Site::parse(line.rest().rsplit_once('\'')?.0);
        Some(Message::NotFreed(Block {
            address,
            size,
            site,
        }))
    }),
    ("*** calloc:", allocated),
    ("*** memalign:", allocated),
    ("*** valloc:", allocated),
    ("*** realloc:", reallocated),
    ("*** recalloc:", reallocated),
    ("Dumping Not-Freed", |mut line| {
        let is_complete = line.until("Since Mark").is_none();
        Some(Message::Listing { is_complete })
    }),
    ("current memory in use:", |mut line| {
        line.decimal().map(Message::InUse)
    }),
    ("ERROR:", |line| Some(Message::Complaint(line.rest()))),
    ("Dmalloc version", |_| Some(Message::Started)),
    ("starting time", |_| Some(Message::Started)),
    ("ending time", |_| Some(Message::Ended)),
];

/// Reads the message of an allocation: `at 'SITE' for N bytes, got 'POINTER'`.
fn allocated(mut line: Scanner<'_>) -> Option<Message<'_>> {
    let site = Site::parse(line.keyword("at '")?.until("' for ")?);
    let size = line.decimal()?;
    let address = line.keyword("bytes, got '")?.pointer()?;
    Some(Message::Allocated(Block {
        address,
        size,
        site,
    }))
}

/// Reads the message of a reallocation:
/// `at 'SITE' from 'POINTER' (N bytes) file 'SITE' to 'POINTER' (N bytes)`.
fn reallocated(mut line: Scanner<'_>) -> Option<Message<'_>> {
    let site = Site::parse(line.keyword("at '")?.until("' from '")?);
    let from = line.pointer()?;
    line.until("' to '")?;
    let address = line.pointer()?;
    let size = line.keyword("(")?.decimal()?;
    line.keyword("bytes")?;
    let to = Block {
        address,
        size,
        site,
    };
    Some(Message::Reallocated { from, to })
}

impl Scanner<'_> {
    /// Takes an address, any of `|sN`, `|iN`, `|wTIME` and `|tN`, and the closing quote. Returns the
    /// address.
    fn pointer(&mut self) -> Option<u64> {
        let address = self.hex()?;
        self.until("'").map(|_| address)
    }
}

impl<'a> Site<'a> {
    /// Reads `unknown`, `ra=ADDRESS`, or else a place in the source. An unreadable address is unknown too.
    fn parse(text: &'a str) -> Self {
        if text.eq_ignore_ascii_case("unknown") {
            return Self::Unknown;
        }
        let mut rest = Scanner(text);
        if !rest.has("ra=") {
            return Self::Source(text);
        }
        match return_address(rest.0) {
            Some((address, _)) => Self::ReturnAddress(address),
            None => Self::Unknown,
        }
    }
}

/// The address at the start of `text`, which follows `ra=`, and the length of its word. There is
/// none if that word is 0, or only starts with hexadecimal digits, as `ERROR` and `failed` do.
fn return_address(text: &str) -> Option<(RuntimeAddress, usize)> {
    let word = text
        .split(|next: char| !next.is_ascii_alphanumeric())
        .next()?;
    let mut rest = Scanner(word);
    let address = rest.hex()?;
    if address == 0 || !rest.0.is_empty() {
        return None;
    }
    Some((RuntimeAddress(address), word.len()))
}

/// Finds a known message in `line`, and returns its reader and the text after its first words. How
/// dmalloc was built decides what precedes a message: any of a time, an iteration and a process id,
/// each ending in `: `.
fn message(line: &str) -> Option<(Reader, Scanner<'_>)> {
    let after_fields = line
        .match_indices(": ")
        .take(5)
        .map(|(at, _)| &line[at + 2..]);
    let starts = [line].into_iter().chain(after_fields);
    let mut starts = starts.filter(|text| !text.starts_with(|first: char| first.is_ascii_digit()));
    starts.find_map(|text| {
        let mut known = MESSAGES.iter();
        known.find_map(|(start, reader)| Some((*reader, *Scanner(text).keyword(start)?)))
    })
}

/// Whether `head` has a line that is recognized as a message of dmalloc's, other than a complaint
/// or the end of the log.
fn has_messages(head: &str) -> bool {
    let messages = text::lines(head)
        .flatten()
        .filter_map(|line| message(line.text));
    let mut messages = messages.filter_map(|(reader, rest)| reader(rest));
    messages.any(|message| !matches!(message, Message::Complaint(_) | Message::Ended))
}

/// Whether the first 4 KiB hold messages of dmalloc's when they are read as EBCDIC.
fn is_ebcdic(bytes: &[u8]) -> bool {
    // EBCDIC's letters and digits are all above ASCII.
    let head = &bytes[..bytes.len().min(4096)];
    !head.is_ascii() && has_messages(&ebcdic::decode(head))
}

pub(super) fn is_dmalloc(bytes: &[u8]) -> bool {
    has_messages(&scan::head(bytes)) || is_ebcdic(bytes)
}

impl<'a> Log<'a> {
    /// Decodes a log's bytes, which may be EBCDIC, and turns no-break spaces into plain ones.
    pub(crate) fn decode(bytes: &'a [u8]) -> Self {
        let is_ebcdic = is_ebcdic(bytes);
        let mut text = match is_ebcdic {
            true => ebcdic::decode(bytes).into(),
            false => text::decode(bytes),
        };
        // A log that was pasted from a web page has these, and unknown messages are passed over.
        if text.contains(NO_BREAK_SPACE) {
            text = text.replace(NO_BREAK_SPACE, " ").into();
        }
        Self { text, is_ebcdic }
    }

    /// The known messages, each with its line number. Other lines are passed over. A known message that
    /// is malformed gives an error, unless the file ends in it.
    pub(crate) fn messages(&self) -> impl Iterator<Item = Result<(usize, Message<'_>)>> {
        text::lines(&self.text).filter_map(|line| {
            let line = match line {
                Ok(line) => line,
                Err(error) => return Some(Err(error)),
            };
            let (reader, rest) = message(line.text)?;
            match reader(rest) {
                Some(message) => Some(Ok((line.number, message))),
                None => line
                    .ended
                    .then(|| Err(line.expected("a message as dmalloc words it"))),
            }
        })
    }

    /// The address after each `ra=` in any message, and where its digits are.
    fn sites(&self) -> impl Iterator<Item = (Range<usize>, RuntimeAddress)> {
        self.text.match_indices("ra=").filter_map(|(at, key)| {
            // A word such as `extra=` ends in the same letters.
            if !self.text[..at].ends_with(['\'', ' ']) {
                return None;
            }
            let start = at + key.len();
            let (address, length) = return_address(&self.text[start..])?;
            Some((start..start + length, address))
        })
    }

    /// The distinct addresses after `ra=` anywhere in the log, in ascending order.
    pub(crate) fn return_addresses(&self) -> Vec<RuntimeAddress> {
        let addresses: BTreeSet<_> = self.sites().map(|(_, address)| address).collect();
        addresses.into_iter().collect()
    }

    /// The log in its own encoding, with each return address replaced by what `moved` gives for it.
    pub(crate) fn moved(&self, moved: impl Fn(RuntimeAddress) -> u64) -> Vec<u8> {
        let (mut text, mut copied) = (String::with_capacity(self.text.len()), 0);
        for (digits, address) in self.sites() {
            text += &self.text[copied..digits.start];
            text += &format!("{:#x}", moved(address));
            copied = digits.end;
        }
        text += &self.text[copied..];
        match self.is_ebcdic {
            true => ebcdic::encode(&text),
            false => text.into_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_prefix_and_any_pointer_details_read_alike() {
        for line in [
            "1: 55:  not freed: '0x80|s1' (700 bytes) from 'ra=0x40120c'",
            "Tue Mar  3 10:11:12 2020: 55: p77:  not freed: '0x80|s1|i2|w0:00:01|t3' (700 bytes) from 'ra=0x40120c'",
            "not\u{a0}freed: '00000080' (700 bytes) from 'ra=0040120C'",
        ] {
            let log = Log::decode(line.as_bytes());
            let block = Block {
                address: 0x80,
                size: 700,
                site: Site::ReturnAddress(RuntimeAddress(0x40_120c)),
            };
            assert_eq!(
                log.messages().next().unwrap().unwrap().1,
                Message::NotFreed(block)
            );
        }
    }

    #[test]
    fn a_moved_log_keeps_its_encoding_and_everything_else() {
        let log = |address| {
            format!(
                "1: 2: not freed: '0x80' (7 bytes) from 'ra={address}'\n1: 2: 7 1 ra={address}\nextra=5 [ok]\n"
            )
        };
        let bytes = ebcdic::encode(&log("0x1010"));
        assert_eq!(bytes[..3], [0xf1, 0x7a, 0x40]);
        let moved = Log::decode(&bytes).moved(|address| address.0 & 0xff);
        assert_eq!(moved, ebcdic::encode(&log("0x10")));
    }

    #[test]
    fn only_a_whole_number_right_after_ra_is_a_caller() {
        for text in ["ra=ERROR", "ra=failed", "ra=0x1g", "ra=0", "ra="] {
            assert!(matches!(Site::parse(text), Site::Unknown), "{text}");
        }
        let site = Site::parse("ra=0x1f");
        assert!(matches!(site, Site::ReturnAddress(RuntimeAddress(0x1f))));
    }

    #[test]
    fn only_a_whole_number_right_after_ra_is_moved() {
        let log = "1: 2: from 'ra=ERROR', ra=failed, ra=0x1g or ra=\n3: 4: ending time\n";
        assert_eq!(Log::decode(log.as_bytes()).moved(|_| 7), log.as_bytes());
    }
}
