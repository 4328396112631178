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

/// Whether `character` must be escaped: it is a C0 or C1 control, a line separator, a mark that
/// reorders text, or one of the two that XML forbids.
fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// A whole number with thousands separators: `28,896`.
pub fn grouped(number: u64) -> String {
    grouped_digits(&number.to_string())
}

/// Puts a comma between each three of `digits`, from the right.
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

/// A size as a sentence gives it, in two or three digits: `312 B`, `1.9 MiB`, `193 MiB`.
pub fn rounded_size(bytes: u64) -> String {
    /// A smaller number is still below ten when it is rounded to one decimal.
    const LEAST_WITHOUT_DECIMAL: f64 = 9.95;
    let bytes = bytes as f64;
    let mut units = ByteUnit::ALL.into_iter();
    let unit = units.find(|unit| (bytes / unit.bytes).round() < 1024.0);
    let unit = unit.unwrap_or(ByteUnit::TIB);
    unit.format(bytes, bytes / unit.bytes < LEAST_WITHOUT_DECIMAL)
}

/// Formats a size in the unit that suits `largest`, the largest in its column: whole bytes below 10
/// MiB, then MiB, and GiB from 10 GiB, as in `409,600 B` and `11.2 MiB`.
pub(crate) fn size_in_column(bytes: f64, largest: f64) -> String {
    let mut units = [ByteUnit::GIB, ByteUnit::MIB].into_iter();
    let unit = units.find(|unit| largest >= 10.0 * unit.bytes);
    unit.unwrap_or(ByteUnit::B).format(bytes.round(), true)
}

/// A unit in which sizes are written.
#[derive(Clone, Copy)]
struct ByteUnit {
    symbol: &'static str,
    bytes: f64,
}

impl ByteUnit {
    const B: Self = Self::new("B", 0);
    const KIB: Self = Self::new("KiB", 10);
    const MIB: Self = Self::new("MiB", 20);
    const GIB: Self = Self::new("GiB", 30);
    const TIB: Self = Self::new("TiB", 40);
    const ALL: [Self; 5] = [Self::B, Self::KIB, Self::MIB, Self::GIB, Self::TIB];

    const fn new(symbol: &'static str, power_of_two: u32) -> Self {
        let bytes = (1_u64 << power_of_two) as f64;
        Self { symbol, bytes }
    }

    /// Writes `bytes` in this unit. Single bytes never have a decimal.
    fn format(self, bytes: f64, has_decimal: bool) -> String {
        let (size, symbol) = (bytes / self.bytes, self.symbol);
        if has_decimal && self.bytes > 1.0 {
            format!("{size:.1} {symbol}")
        } else {
            format!("{} {symbol}", grouped_digits(&format!("{size:.0}")))
        }
    }
}

/// Puts `sign` before a `number` that is written without one, unless it was rounded to zero.
pub(crate) fn with_sign(sign: char, number: String) -> String {
    if number.contains(|digit| matches!(digit, '1'..='9')) {
        format!("{sign}{number}")
    } else {
        number
    }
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

/// The bytes that [`hex`] would write as `text`, in either case. `None` unless it is pairs of hex digits.
pub(crate) fn bytes_of_hex(text: &str) -> Option<Vec<u8>> {
    let (pairs @ [_, ..], []) = text.as_bytes().as_chunks() else {
        return None;
    };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes = pairs
        .iter()
        .map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
    bytes.collect()
}

/// Whether `name` is that of a shared library, or of a part of the kernel such as `[vdso]`.
pub(crate) fn is_library(name: &str) -> bool {
    let mut extensions = name.split('.').skip(1);
    let is_shared = |it: &str| ["so", "dll", "dylib"].contains(&&*it.to_ascii_lowercase());
    name.starts_with('[') || extensions.any(is_shared)
}

/// Whether `name` is that of the C library, as `libc.so.6` and `libc-2.17.so` are and `libc-client.so` is not.
pub(crate) fn is_libc(name: &str) -> bool {
    let is_version = |rest: &str| rest.starts_with(|first: char| first.is_ascii_digit());
    name.starts_with("libc.so") || name.strip_prefix("libc-").is_some_and(is_version)
}

/// Whether `name` is that of a library or of a program of Windows.
pub(crate) fn is_module_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, it)| it);
    is_library(name) || extension.eq_ignore_ascii_case("exe")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_whose_name_starts_as_libcs_does_is_another() {
        let names = ["libc.so.6", "libc-2.17.so", "libc-client.so", "libcurl.so"];
        assert_eq!(names.map(is_libc), [true, true, false, false]);
    }

    #[test]
    fn numbers_are_grouped_by_thousands() {
        assert_eq!(grouped(999), "999");
        assert_eq!(grouped(1_234_567), "1,234,567");
        assert_eq!(counted(1, "arc"), "1 arc");
        assert_eq!(counted(1000, "arc"), "1,000 arcs");
    }

    #[test]
    fn a_size_that_rounds_up_is_written_as_the_larger_one_would_be() {
        let sizes = [0, 1023, 1024, (10 << 10) - 1, 1023 << 10, (1 << 20) - 1];
        let expected = [
            "0 B",
            "1,023 B",
            "1.0 KiB",
            "10 KiB",
            "1,023 KiB",
            "1.0 MiB",
        ];
        assert_eq!(sizes.map(rounded_size), expected);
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
