//! The fields of one line of a heaptrack file. They are read as bytes, since nearly every line is
//! an event of one to three numbers.

use std::sync::Arc;

/// What is left of a line after its first letter.
pub(super) struct RecordFields<'a>(pub &'a [u8]);

impl RecordFields<'_> {
    /// Takes a hex number, if one comes next.
    pub(super) fn number(&mut self) -> Option<u64> {
        const MAX_DIGITS: usize = 16;
        let text = self.0.trim_ascii_start();
        let (mut number, mut length) = (0_u64, 0);
        for &byte in text {
            match DIGIT_VALUES[usize::from(byte)] {
                NO_DIGIT if byte.is_ascii_whitespace() => break,
                NO_DIGIT => return None,
                digit => number = number << 4 | u64::from(digit),
            }
            length += 1;
        }
        if length == 0 || length > MAX_DIGITS {
            return None;
        }
        self.0 = &text[length..];
        Some(number)
    }

    pub(super) fn two_numbers(&mut self) -> Option<(u64, u64)> {
        Some((self.number()?, self.number()?))
    }

    /// Takes a string that follows its length, as every string does from format 3 on.
    pub(super) fn sized_string(&mut self) -> Option<Arc<str>> {
        let length = usize::try_from(self.number()?).ok()?;
        let (string, rest) = self
            .0
            .get(1..)
            .unwrap_or_default()
            .split_at_checked(length)?;
        self.0 = rest;
        Some(String::from_utf8_lossy(string).into())
    }

    /// Takes a string that ends at a blank. It is empty at the end of the line.
    pub(super) fn word(&mut self) -> Arc<str> {
        let text = self.0.trim_ascii_start();
        let length = text.iter().position(u8::is_ascii_whitespace);
        let (word, rest) = text.split_at(length.unwrap_or(text.len()));
        self.0 = rest;
        String::from_utf8_lossy(word).into()
    }

    /// Takes the rest of the line.
    pub(super) fn rest(&mut self) -> Arc<str> {
        String::from_utf8_lossy(std::mem::take(&mut self.0).trim_ascii()).into()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.trim_ascii_start().is_empty()
    }
}

const NO_DIGIT: u8 = u8::MAX;

/// The value of each byte as a hex digit. A table is faster than tests for digits and letters,
/// whose branches the processor cannot predict.
static DIGIT_VALUES: [u8; 256] = {
    let mut values = [NO_DIGIT; 256];
    let mut byte = 0;
    while byte < values.len() {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            values[byte] = digit as u8;
        }
        byte += 1;
    }
    values
};
