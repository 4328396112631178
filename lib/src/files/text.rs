//! Text as people really save it: with a byte order mark, blank lines and any line ending.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;

pub(crate) use super::file_lines::FileLines;
use super::input::Input;
use crate::diagnostic::{DumpWarning, NOT_UTF8};
use crate::{Error, ErrorKind, Result, Warning};

pub(crate) const MAX_LINE: usize = 1 << 20;
/// So much of a large file is read at a time. It fits the processor's cache.
pub(super) const PIECE_SIZE: usize = 256 << 10;

/// Decodes UTF-8, or what a byte order mark announces. Other bytes become U+FFFD without a word,
/// so this is for recognizing a file; [`parse`] is for reading one.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    decode_checked(bytes).0
}

/// Decodes what a byte order mark announces, and leaves any other file as it is. This is for a file
/// that is only partly text, or too large to be read twice.
pub(crate) fn decode_if_marked(bytes: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(bytes).map(|_| decode(bytes)) {
        Some(Cow::Borrowed(text)) => text.as_bytes().into(),
        Some(Cow::Owned(text)) => text.into_bytes().into(),
        None => bytes.into(),
    }
}

/// Whether `bytes` are valid UTF-8, or valid in the encoding that a byte order mark announces, and
/// have no null character.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    decode_checked(bytes).1
}

/// Decodes `bytes` as UTF-8, or as a byte order mark says. Also returns whether they were valid
/// text, with no null character.
fn decode_checked(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    checked(text, had_errors)
}

/// As [`decode_checked`], for UTF-8 from the middle of a file, where a byte order mark announces nothing.
pub(super) fn decode_piece(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, had_errors) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    checked(text, had_errors)
}

/// Returns the decoded `text`, and whether it is valid.
fn checked(text: Cow<'_, str>, had_errors: bool) -> (Cow<'_, str>, bool) {
    // UTF-16 with no mark is valid UTF-8, but no text file has null characters.
    let is_text = !had_errors && memchr::memchr(0, text.as_bytes()).is_none();
    (text, is_text)
}

/// Gives the text of `file` to `parser`. If it is in another encoding, the parser's error says so
/// too or, where there is no error, a warning does.
pub(crate) fn parse<T>(
    file: &Input,
    warnings: &mut impl Extend<Warning>,
    parser: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    let (text, is_text) = decode_checked(file.bytes());
    with_remarks_on_encoding(parser(&text), is_text, file, warnings)
}

/// As [`parse`], but gives `parser` the lines in turn, so that a large file in UTF-8 is never all in memory.
pub(crate) fn parse_lines<T>(
    file: &Input,
    warnings: &mut impl Extend<Warning>,
    parser: impl FnOnce(FileLines<'_>) -> Result<T>,
) -> Result<T> {
    let bytes = decode_if_marked(file.bytes());
    let is_valid = AtomicBool::new(matches!(bytes, Cow::Borrowed(_)) || is_text(file.bytes()));
    let parsed = parser(FileLines::new(file, &bytes, &is_valid));
    with_remarks_on_encoding(parsed, is_valid.into_inner(), file, warnings)
}

/// Names `file` in the error of `parsed`. Unless the file `is_text`, that error says so too, or else a warning does.
fn with_remarks_on_encoding<T>(
    parsed: Result<T>,
    is_text: bool,
    file: &Input,
    warnings: &mut impl Extend<Warning>,
) -> Result<T> {
    let parsed = parsed.map_err(|error| error.in_file(file.path()));
    if is_text {
        return parsed;
    }
    if parsed.is_ok() {
        warnings.extend([Warning::new(DumpWarning::NotUtf8).about(file.path().display())]);
    }
    parsed.map_err(|error| error.and(format!("{NOT_UTF8}, so save it as that")))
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
    /// An error at this line, which says `what` should have been there and quotes the line,
    /// shortened to 60 characters.
    pub(crate) fn expected(&self, what: &str) -> Error {
        let found = crate::text::shortened(self.text, 60);
        Error::malformed(format!("expected {what}, found `{found}`")).at_line(self.number)
    }
}

/// The error for a line of more than [`MAX_LINE`] bytes.
pub(crate) fn line_too_long() -> Error {
    let cause = "the line is longer than the limit of 1 MiB";
    Error::new(ErrorKind::Limit, cause)
}

/// Splits `bytes` into their first line, its ending, and the rest. The ending is LF, CRLF or CR, or
/// is empty for a last line that has none.
pub(crate) fn split_first_line(bytes: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let end = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
    let (line, rest) = bytes.split_at(end);
    let (ending, rest) = match rest {
        [b'\r', b'\n', ..] => rest.split_at(2),
        [_, ..] => rest.split_at(1),
        [] => (rest, rest),
    };
    (line, ending, rest)
}

/// Splits `bytes` into whole lines of about 256 KiB in all, and the rest.
pub(crate) fn split_first_piece(bytes: &[u8]) -> (&[u8], &[u8]) {
    let (_, _, rest) = split_first_line(&bytes[PIECE_SIZE.min(bytes.len())..]);
    bytes.split_at(bytes.len() - rest.len())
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
    pub(super) rest: &'a str,
    /// The number of the line before `rest`.
    pub(super) number: usize,
}

/// Ctrl-Z ends files that went through `copy` on Windows; `cat` leaves marks inside a file.
pub(super) fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{1a}' | '\u{feff}')
}

impl<'a> Iterator for Lines<'a> {
    type Item = Result<Line<'a>>;

    /// The next line that is not blank, trimmed at both ends. A line longer than `MAX_LINE` gives
    /// an error, and is the last.
    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            self.number += 1;
            let end = memchr::memchr2(b'\n', b'\r', self.rest.as_bytes());
            let (line, ending) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            if line.len() > MAX_LINE {
                self.rest = "";
                return Some(Err(line_too_long().at_line(self.number)));
            }
            self.rest = ending
                .strip_prefix("\r\n")
                .or(ending.get(1..))
                .unwrap_or("");
            let unindented = line.trim_ascii_start().trim_start_matches(is_blank);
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

    const CLEAN: &str = "ab größe\n";

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn text_with_a_byte_order_mark_reads_as_the_clean_text() {
        let marked = format!("\u{feff}{CLEAN}");
        for bytes in [
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            marked.clone().into_bytes(),
        ] {
            assert_eq!(decode_checked(&bytes), (CLEAN.into(), true));
        }
    }

    #[test]
    fn another_encoding_is_named_in_a_warning_or_in_the_error() {
        for bytes in [utf16("ab\n", u16::to_le_bytes), b"gr\xf6\xdfe".to_vec()] {
            let file = Input::from_bytes("rules", bytes).unwrap();
            let mut warnings = Vec::new();
            let error = parse::<()>(&file, &mut warnings, |_| Err(Error::malformed("no rule")));
            assert_eq!(
                error.unwrap_err().to_string(),
                "rules: no rule; it is not UTF-8 text, so save it as that"
            );
            parse(&file, &mut warnings, |_| Ok(())).unwrap();
            let codes: Vec<_> = warnings.iter().map(Warning::code).collect();
            assert_eq!(codes, ["not-utf8"]);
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
