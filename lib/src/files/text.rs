//! Text as people really save it: with a byte order mark, in UTF-16, with any line ending.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{Error, ErrorKind, Result};

const MAX_LINE: usize = 1 << 20;

/// Decodes a text file, borrowing it where it is UTF-8 already.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (encoding, body) = match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, mark)), _) => (Some(encoding), &bytes[mark..]),
        (None, [1..=0x7f, 0, 1..=0x7f, 0, ..]) => (Some(UTF_16LE), bytes),
        (None, [0, 1..=0x7f, 0, 1..=0x7f, ..]) => (Some(UTF_16BE), bytes),
        (None, _) => (None, bytes),
    };
    match encoding {
        Some(encoding) => encoding.decode_without_bom_handling(body).0,
        None => str::from_utf8(body).map_or_else(|_| Cow::Owned(mixed(body)), Cow::Borrowed),
    }
}

/// What is not UTF-8 is most likely from a Western Windows code page.
fn mixed(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text
}

/// One line that is not blank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    /// Counted from 1, blank lines included.
    pub number: usize,
    /// Without its ending and the white space around it.
    pub text: &'a str,
    /// The white space before `text`, in bytes.
    pub indent: usize,
    /// False for a last line with no ending, which may have been cut short.
    pub ended: bool,
}

impl Line<'_> {
    /// An error that quotes this line and says what it should have been.
    pub(crate) fn expected(&self, what: &str) -> Error {
        let found = crate::text::shortened(self.text, 60);
        Error::malformed(format!("expected {what}, found `{found}`")).at_line(self.number)
    }
}

/// The lines that are not blank, whether they end in LF, CRLF or CR.
pub(crate) fn lines(text: &str) -> Lines<'_> {
    Lines {
        rest: text,
        number: 0,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Lines<'a> {
    rest: &'a str,
    number: usize,
}

impl<'a> Iterator for Lines<'a> {
    type Item = Result<Line<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        // Ctrl-Z ends files that went through `copy` on Windows; `cat` leaves marks inside a file.
        let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{1a}' | '\u{feff}');
        while !self.rest.is_empty() {
            self.number += 1;
            let end = memchr::memchr2(b'\n', b'\r', self.rest.as_bytes());
            let (line, ending) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            if line.len() > MAX_LINE {
                self.rest = "";
                let error = Error::new(
                    ErrorKind::Limit,
                    "the line is longer than the limit of 1 MiB",
                );
                return Some(Err(error.at_line(self.number)));
            }
            self.rest = ending
                .strip_prefix("\r\n")
                .or(ending.get(1..))
                .unwrap_or("");
            let unindented = line.trim_start_matches(is_blank);
            let text = unindented.trim_end_matches(is_blank);
            if !text.is_empty() {
                let indent = line.len() - unindented.len();
                return Some(Ok(Line {
                    number: self.number,
                    text,
                    indent,
                    ended: end.is_some(),
                }));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_as_the_clean_text() {
        let clean = "ab größe\n";
        let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{clean}")
                .encode_utf16()
                .flat_map(bytes)
                .collect()
        };
        for bytes in [
            format!("\u{feff}{clean}").into_bytes(),
            utf16("\u{feff}", u16::to_le_bytes),
            utf16("\u{feff}", u16::to_be_bytes),
            utf16("", u16::to_le_bytes),
            b"ab gr\xf6\xdfe\n".to_vec(),
        ] {
            assert_eq!(decode(&bytes), clean);
        }
    }

    #[test]
    fn lines_keep_their_numbers_under_any_ending() {
        let found: Vec<_> = lines("a\r\n\r\n  b \rc\n\u{1a}")
            .map(|line| line.map(|line| (line.number, line.text)).unwrap())
            .collect();
        assert_eq!(found, [(1, "a"), (3, "b"), (4, "c")]);
    }

    #[test]
    fn an_overlong_line_is_refused() {
        let text = "x".repeat(MAX_LINE + 1);
        assert_eq!(
            lines(&text).next().unwrap().unwrap_err().kind(),
            ErrorKind::Limit
        );
    }
}
