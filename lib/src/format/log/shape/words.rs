//! The hex numbers and the paths among the words of a line.

use std::ops::Range;

use crate::address::PAGE_SIZE;
use crate::text::{file_name, is_module_name};

/// No module is larger.
pub(super) const MAX_MODULE_SIZE: u64 = 1 << 32;
/// The most bytes that are searched for a module's path, on either side of a number.
pub(super) const MAX_PATH: usize = 512;

/// A word that consists of hex digits.
pub(super) struct HexWord {
    pub span: Range<usize>,
    pub value: u64,
    pub digits: usize,
    pub has_prefix: bool,
}

impl HexWord {
    /// Whether it has `0x`, or else at least so many `digits`. A shorter word is more likely a count or
    /// a name.
    pub(super) fn has_prefix_or(&self, digits: usize) -> bool {
        self.has_prefix || self.digits >= digits
    }
}

/// Whether `address` is the first or the last of a page.
pub(super) fn is_page_bound(address: u64) -> bool {
    matches!(address % PAGE_SIZE, 0 | 0xfff)
}

/// The words of `line` that are hex numbers. WinDbg puts a backquote between the halves of one.
pub(super) fn hex_words(line: &str) -> Vec<HexWord> {
    let (mut words, mut start) = (Vec::<HexWord>::new(), 0);
    for word in (line.as_bytes()).split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_') {
        let span = start..start + word.len();
        start = span.end + 1;
        let has_prefix = matches!(word, [b'0', b'x' | b'X', ..]);
        let digits = &word[if has_prefix { 2 } else { 0 }..];
        let text = str::from_utf8(digits).unwrap_or_default();
        let Ok(value) = u64::from_str_radix(text, 16) else {
            continue;
        };
        match words.last_mut() {
            Some(high)
                if (high.digits, digits.len()) == (8, 8)
                    && &line[high.span.end..span.start] == "`" =>
            {
                (high.value, high.digits) = (high.value << 32 | value, 16);
                high.span.end = span.end;
            }
            _ => words.push(HexWord {
                span,
                value,
                digits: digits.len(),
                has_prefix,
            }),
        }
    }
    words
}

/// Whether `character` is taken for part of a module's path. One with spaces is known by its last word.
pub(super) fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || "_./\\-+~$!=".contains(character)
}

/// The word of a path's characters that `text` ends with.
pub(super) fn last_word(text: &str) -> &str {
    let characters = text.chars().rev().take(MAX_PATH);
    let length: usize = characters
        .take_while(|&it| is_in_path(it))
        .map(char::len_utf8)
        .sum();
    module_in(&text[text.len() - length..])
}

/// The word of a path's characters that `text` starts with.
pub(super) fn first_word(text: &str) -> &str {
    let characters = text.chars().take(MAX_PATH);
    &text[..characters
        .take_while(|&it| is_in_path(it))
        .map(char::len_utf8)
        .sum()]
}

/// The module in `word`, without a key or an Android package before it, as in `module=app` and
/// `base.apk!libcodec.so`. Android's folders have `=` in their names too.
pub(super) fn module_in(word: &str) -> &str {
    let word = word.rsplit('!').next().unwrap_or(word);
    let value = word.split_once('=').filter(|(key, _)| !key.contains('/'));
    value
        .map_or(word, |(_, value)| value)
        .trim_start_matches(['+', '-', '='])
}

pub(super) fn has_module_extension(path: &str) -> bool {
    is_module_name(file_name(path))
}
