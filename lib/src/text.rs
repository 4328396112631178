//! Numbers and users' text as messages and tables show them.

use std::borrow::Cow;

/// Text that is safe on a terminal and stays on one line: control characters become escapes.
///
/// ```
/// assert_eq!(gmonfix::text::printable("a\x1b[2J\n"), r"a\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    // Without an early exit, the test is vectorized.
    let is_plain = text
        .bytes()
        .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_control) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_control(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    Cow::Owned(safe)
}

/// Besides C0 and C1: line separators, the marks that reorder text, and the two that XML forbids.
fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// A whole number with thousands separators: `28,896`.
pub fn grouped(number: u64) -> String {
    grouped_digits(&number.to_string())
}

pub(crate) fn grouped_digits(digits: &str) -> String {
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A number and its noun: `1 arc`, `6,550 arcs`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

/// The first `most` items, joined by commas, and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(most)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), grouped(more as u64)),
    }
}

/// At most `most` characters of `text`; an ellipsis marks a cut.
pub(crate) fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most || text.chars().nth(most).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(
        text.chars()
            .take(most.saturating_sub(1))
            .chain(['…'])
            .collect(),
    )
}

/// The last part of a path from any system, which `Path` would split only at this system's separator.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Bytes as lower-case hex, as tools print a build ID.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_by_thousands() {
        assert_eq!(grouped(999), "999");
        assert_eq!(grouped(1_234_567), "1,234,567");
        assert_eq!(counted(1, "arc"), "1 arc");
        assert_eq!(counted(1000, "arc"), "1,000 arcs");
    }

    #[test]
    fn only_control_characters_are_escaped() {
        assert_eq!(printable("größe<T>"), "größe<T>");
        assert_eq!(printable("a\u{202e}b\u{9b}"), r"a\u{202e}b\u{9b}");
    }

    #[test]
    fn cuts_count_characters_and_say_what_is_left() {
        assert_eq!(shortened("größe", 5), "größe");
        assert_eq!(shortened("größer", 5), "größ…");
        assert_eq!(listed(1..=5, 2), "1, 2 and 3 more");
    }
}
