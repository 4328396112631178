//! Stacks of runtime addresses, as sampling profilers record them.

use foldhash::HashMap;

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
    frames: Vec<u32>,
    ends: Vec<usize>,
}

impl Stacks {
    pub(crate) fn push(&mut self, stack: impl IntoIterator<Item = RuntimeAddress>) -> Result<()> {
        let start = self.frames.len();
        for address in stack {
            check_depth(self.frames.len() - start + 1)?;
            let known = self.positions.get(&address).copied();
            let position = known.unwrap_or_else(|| self.add(address));
            self.frames.push(position);
        }
        self.ends.push(self.frames.len());
        check_address_count(self.addresses.len())?;
        check_totals(self.ends.len(), self.frames.len())
    }

    #[cold]
    fn add(&mut self, address: RuntimeAddress) -> u32 {
        let position = self.addresses.len() as u32;
        self.addresses.push(address);
        self.positions.insert(address, position);
        position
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

fn check_address_count(addresses: usize) -> Result<()> {
    if addresses > MAX_ADDRESSES {
        let cause = "it has more distinct addresses than the limit of 1,048,576";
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

/// Reads hex addresses with blanks between them into `stack`, or returns `None` if `text` holds
/// anything else. Nearly all of a large dump passes through here.
pub(crate) fn parse_addresses(text: &str, stack: &mut Vec<RuntimeAddress>) -> Option<()> {
    const NOT_HEX: u8 = 16;
    const DIGITS: [u8; 256] = {
        let (mut digits, mut byte) = ([NOT_HEX; 256], 0);
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    stack.clear();
    let mut rest = text.as_bytes().trim_ascii_start();
    while !rest.is_empty() {
        if let [b'0', b'x' | b'X', digits @ ..] = rest {
            rest = digits;
        }
        let (mut address, mut length) = (0u64, 0);
        // Four digits at a time depend less on each other, and nearly every address has them.
        while let Some(four) = rest[length..].first_chunk::<4>() {
            let [a, b, c, d] = four.map(|at| u64::from(DIGITS[usize::from(at)]));
            if a | b | c | d >= NOT_HEX.into() {
                break;
            }
            address = address << 16 | a << 12 | b << 8 | c << 4 | d;
            length += 4;
        }
        while let Some(digit @ ..NOT_HEX) = rest.get(length).map(|&at| DIGITS[usize::from(at)]) {
            address = address << 4 | u64::from(digit);
            length += 1;
        }
        if !(1..=16).contains(&length) {
            return None;
        }
        stack.push(RuntimeAddress(address));
        rest = rest[length..].trim_ascii_start();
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
        }
    }
}
