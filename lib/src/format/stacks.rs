//! Stacks of runtime addresses, as sampling profilers record them.

use foldhash::HashMap;

use super::limit::check_limit;
use crate::address::RuntimeAddress;
use crate::{Error, ErrorKind, Result};

const MAX_FRAMES: usize = 1 << 17;
// These three keep a small compressed file from asking for more than about a gigabyte.
const MAX_STACKS: usize = 1 << 23;
const MAX_TOTAL_FRAMES: usize = 1 << 26;
const MAX_ADDRESSES: usize = 1 << 20;

/// A list of stacks, innermost frame first. A frame is a position in
/// [`addresses`](Self::addresses), so that each address is looked up once however often it occurs.
#[derive(Debug, Default)]
pub(crate) struct Stacks {
    pub addresses: Vec<RuntimeAddress>,
    /// Beside `addresses` and not one `IndexSet`, whose indirection triples the cost of a frame.
    positions: HashMap<RuntimeAddress, u32>,
    /// The same positions by the hex digits of each address, so that each is parsed once.
    by_digits: HashMap<Digits, u32>,
    frames: Vec<u32>,
    ends: Vec<usize>,
}

/// The characters of an address of at most 16 digits, the first in the lowest byte.
type Digits = u128;

impl Stacks {
    pub(crate) fn push(&mut self, stack: impl IntoIterator<Item = RuntimeAddress>) -> Result<()> {
        let start = self.frames.len();
        for address in stack {
            check_depth(self.frames.len() - start + 1)?;
            let position = self.position_of(address);
            self.frames.push(position);
        }
        self.end_stack()
    }

    /// Adds a stack of hex addresses with blanks between them. Returns false, and adds no stack, if
    /// `text` holds anything else. Nearly all of a large dump passes through here.
    pub(crate) fn push_text(&mut self, text: &str) -> Result<bool> {
        let start = self.frames.len();
        let mut rest = text.as_bytes().trim_ascii_start();
        // Most addresses are as long as the one before, and have been seen already.
        let mut length = 1;
        while !rest.is_empty() {
            if let [b'0', b'x' | b'X', digits @ ..] = rest {
                rest = digits;
            }
            let mut position =
                digits(rest, length).and_then(|key| self.by_digits.get(&key).copied());
            if position.is_none() {
                length = rest
                    .iter()
                    .take_while(|byte| !byte.is_ascii_whitespace())
                    .count();
                position = self.position_of_digits(rest, length);
            }
            let Some(position) = position else {
                self.frames.truncate(start);
                return Ok(false);
            };
            self.frames.push(position);
            rest = rest[length..].trim_ascii_start();
        }
        check_depth(self.frames.len() - start)?;
        self.end_stack().map(|()| true)
    }

    /// Adds the stacks of `other` after these.
    pub(crate) fn append(&mut self, other: Self) -> Result<()> {
        let addresses = other.addresses.into_iter();
        let positions: Vec<u32> = addresses.map(|address| self.position_of(address)).collect();
        let start = self.frames.len();
        self.frames.extend(
            other
                .frames
                .into_iter()
                .map(|frame| positions[frame as usize]),
        );
        self.ends
            .extend(other.ends.into_iter().map(|end| start + end));
        self.check_limits()
    }

    /// Keeps only the first `count` stacks, and the addresses that those have.
    pub(crate) fn truncate(&mut self, count: usize) {
        if count >= self.len() {
            return;
        }
        self.ends.truncate(count);
        self.frames.truncate(self.ends.last().copied().unwrap_or(0));
        // Addresses are numbered in the order in which they first occur.
        let used = self.frames.iter().max().map_or(0, |&last| last + 1);
        self.addresses.truncate(used as usize);
        self.positions.retain(|_, position| *position < used);
        self.by_digits.retain(|_, position| *position < used);
    }

    fn end_stack(&mut self) -> Result<()> {
        self.ends.push(self.frames.len());
        self.check_limits()
    }

    fn check_limits(&self) -> Result<()> {
        let addresses = self.addresses.len().max(self.by_digits.len());
        check_limit(addresses, MAX_ADDRESSES, "distinct addresses")?;
        check_totals(self.ends.len(), self.frames.len())
    }

    /// The position of `address`, which is added if it is new.
    fn position_of(&mut self, address: RuntimeAddress) -> u32 {
        *self.positions.entry(address).or_insert_with(|| {
            self.addresses.push(address);
            self.addresses.len() as u32 - 1
        })
    }

    /// The position of the address that the first `length` bytes of `text` spell, if they spell one.
    fn position_of_digits(&mut self, text: &[u8], length: usize) -> Option<u32> {
        let key = digits(text, length)?;
        if let Some(&known) = self.by_digits.get(&key) {
            return Some(known);
        }
        let position = self.position_of(parse_address(&text[..length])?);
        self.by_digits.insert(key, position);
        Some(position)
    }

    /// The number of frames in all stacks.
    pub(crate) fn total_frames(&self) -> usize {
        self.frames.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.frames[start..self.ends[index]]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u32]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Refuses a file with too many stacks, or with too many frames in all of them.
pub(crate) fn check_totals(stacks: usize, frames: usize) -> Result<()> {
    if stacks > MAX_STACKS || frames > MAX_TOTAL_FRAMES {
        let cause = "it is past the limit of 8,388,608 stacks or 67,108,864 frames in all";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// Refuses a stack that is too deep.
pub(crate) fn check_depth(frames: usize) -> Result<()> {
    if frames > MAX_FRAMES {
        let cause = "a stack has more frames than the limit of 131,072";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// The first `length` bytes of `text` as a key, if they can be an address and a word ends there.
fn digits(text: &[u8], length: usize) -> Option<Digits> {
    const SIZE: usize = size_of::<Digits>();
    let ends_word = text
        .get(length)
        .map_or(length == text.len(), u8::is_ascii_whitespace);
    // A last byte of 0 would give the key of a shorter word.
    if !(1..=SIZE).contains(&length) || !ends_word || text[length - 1] == 0 {
        return None;
    }
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; SIZE];
        padded[..text.len()].copy_from_slice(text);
        padded
    });
    Some(Digits::from_le_bytes(bytes) & Digits::MAX >> (8 * (SIZE - length)))
}

/// Parses from 1 to 16 hex digits.
fn parse_address(digits: &[u8]) -> Option<RuntimeAddress> {
    let mut address = 0;
    for &digit in digits {
        address = address << 4 | u64::from(char::from(digit).to_digit(16)?);
    }
    (1..=16)
        .contains(&digits.len())
        .then_some(RuntimeAddress(address))
}

/// Reads hex addresses with blanks between them into `stack`, or returns `None` if `text` holds
/// anything else.
pub(crate) fn parse_addresses(text: &str, stack: &mut Vec<RuntimeAddress>) -> Option<()> {
    stack.clear();
    for word in text.split_ascii_whitespace() {
        let ([b'0', b'x' | b'X', digits @ ..] | digits) = word.as_bytes();
        stack.push(parse_address(digits)?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_64_bits_parse() {
        let mut stack = Vec::new();
        parse_addresses(" 0x1F\t2a  0XffffFFFFffffFFFF", &mut stack).unwrap();
        assert_eq!(stack, [0x1f, 0x2a, u64::MAX].map(RuntimeAddress));
        for text in ["0x", "0x1g", "0x1,0x2", "0x10x2", "0x10000000000000000"] {
            assert_eq!(parse_addresses(text, &mut stack), None, "{text}");
            assert!(!Stacks::default().push_text(text).unwrap(), "{text}");
        }
    }

    #[test]
    fn an_address_is_one_frame_however_it_is_spelled() {
        let mut stacks = Stacks::default();
        assert!(
            stacks
                .push_text("0x1f 0x1 f 0x001F 0x1f 0xffffffffffffffff 1")
                .unwrap()
        );
        assert_eq!(
            stacks.addresses,
            [0x1f, 1, 0xf, u64::MAX].map(RuntimeAddress)
        );
        assert_eq!(stacks.get(0), [0, 1, 2, 0, 0, 3, 1]);
    }
}
