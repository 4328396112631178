//! Addresses that stand in a line by themselves, as a program's own messages have them.

use crate::address::RuntimeAddress;
use crate::format::log::FrameName;

/// With no `0x`, a shorter word is more likely a number or a name than an address.
const MIN_DIGITS_WITHOUT_PREFIX: usize = 8;

/// The words of `line` that may be addresses, each after the position of its end: hex numbers that
/// start with `0x`, or have at least eight digits.
pub(super) fn find_addresses(line: &str) -> Vec<(usize, RuntimeAddress)> {
    let mut addresses = Vec::new();
    let mut start = 0;
    for word in line
        .as_bytes()
        .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
    {
        let end = start + word.len();
        let digits = match word {
            [b'0', b'x' | b'X', ..] => &line[start + 2..end],
            _ if word.len() >= MIN_DIGITS_WITHOUT_PREFIX => &line[start..end],
            _ => "",
        };
        if let Ok(address) = u64::from_str_radix(digits, 16) {
            addresses.push((end, RuntimeAddress(address)));
        }
        start = end + 1;
    }
    addresses
}

/// The text that follows an address that has `names`: ` <inner at a.c:3, inlined in outer at a.c:9>`.
pub(super) fn annotation(names: &[FrameName]) -> String {
    let parts = names.iter().map(|name| match &name.source {
        Some((file, line)) => format!("{} at {file}:{line}", name.function),
        None => name.function.clone(),
    });
    format!(" <{}>", Vec::from_iter(parts).join(", inlined in "))
}
