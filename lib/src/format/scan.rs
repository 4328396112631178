//! Picks apart the lines of text dumps. Keywords match in any letter case.

use std::borrow::Cow;

use crate::files::text::{self, Line};

/// The first 16 KiB of a file, decoded: enough to tell its format by.
pub(super) fn head(bytes: &[u8]) -> Cow<'_, str> {
    text::decode(&bytes[..bytes.len().min(16 << 10)])
}

/// The lines that are neither blank nor `#` comments.
pub(super) fn content(text: &str) -> impl Iterator<Item = crate::Result<Line<'_>>> {
    text::lines(text).filter(|line| !matches!(line, Ok(line) if line.text.starts_with('#')))
}

/// Whether `line` is a comment in a file whose other lines may start with a thread's name, such as
/// `#3 io`.
pub(super) fn is_spaced_comment(line: &str) -> bool {
    line == "#" || line.starts_with("# ")
}

/// Whether the first line of a file, comments aside, passes `test`.
pub(super) fn starts_with(bytes: &[u8], test: impl Fn(&str) -> bool) -> bool {
    matches!(content(&head(bytes)).next(), Some(Ok(line)) if test(line.text))
}

/// What is left of a line. Every method skips the blanks before what it takes.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    /// The text that has not been taken, without its leading blanks.
    pub(super) fn rest(self) -> &'a str {
        self.0.trim_ascii_start()
    }

    /// Takes `keyword`, in any letter case, if it comes next. Returns the scanner, to go on from there.
    pub(super) fn keyword(&mut self, keyword: &str) -> Option<&mut Self> {
        let (start, rest) = self.rest().split_at_checked(keyword.len())?;
        start.eq_ignore_ascii_case(keyword).then(|| {
            self.0 = rest;
            self
        })
    }

    /// Takes `keyword`, in any letter case, if it comes next, and says whether it did.
    pub(super) fn has(&mut self, keyword: &str) -> bool {
        self.keyword(keyword).is_some()
    }

    /// Takes a decimal number, if one that fits in 64 bits comes next.
    pub(super) fn decimal(&mut self) -> Option<u64> {
        self.take(|byte| byte.is_ascii_digit()).parse().ok()
    }

    /// Takes a hex number, with or without `0x`.
    pub(super) fn hex(&mut self) -> Option<u64> {
        self.keyword("0x");
        u64::from_str_radix(self.take(|byte| byte.is_ascii_hexdigit()), 16).ok()
    }

    /// Takes the text up to the next blank. It is empty at the end of the line.
    pub(super) fn word(&mut self) -> &'a str {
        self.take(|byte| !byte.is_ascii_whitespace())
    }

    /// Takes everything up to and including `end`, in any letter case, and returns what came before it.
    /// Takes nothing if there is no `end`.
    pub(super) fn until(&mut self, end: &str) -> Option<&'a str> {
        let mut windows = self.0.as_bytes().windows(end.len());
        let at = windows.position(|window| window.eq_ignore_ascii_case(end.as_bytes()))?;
        let before = &self.0[..at];
        self.0 = &self.0[at + end.len()..];
        Some(before)
    }

    /// Skips blanks, then consumes and returns the run of bytes for which `belongs` is true.
    fn take(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let taken;
        (taken, self.0) = rest.split_at(rest.bytes().take_while(|&byte| belongs(byte)).count());
        taken
    }
}
