//! The stacks of a file. Every format that has stacks gives them in this one form.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::frame::{RawFrame, UNKNOWN_INLINED};
use super::limit::check_limit;
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::stack_list::StackList;
use crate::text::grouped;
use crate::{Error, ErrorKind, Result};

const MAX_DEPTH: usize = 1 << 17;
// These keep a small compressed file from asking for more than about a gigabyte.
const MAX_STACKS: usize = 1 << 23;
const MAX_TOTAL_FRAMES: usize = 1 << 26;
const MAX_DISTINCT_FRAMES: usize = 1 << 21;
/// How many frames of a log or a heap are named together. It is far below the limits above.
pub(crate) const BATCH_SIZE: usize = 1 << 20;
/// The limit on the distinct frames of a dump of bare addresses. It is lower, since each takes only a
/// few bytes of the file.
const MAX_ADDRESSES: usize = 1 << 20;

/// A list of stacks whose addresses have not been located or named yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawStacks {
    /// The stacks, innermost frame first. A frame is a position in [`frames`](Self::frames), so that
    /// it is looked up once however often it occurs.
    pub list: StackList<u32>,
    frames: Vec<RawFrame>,
    /// The positions of the frames that were [interned](Self::intern), by their hashes.
    positions: HashTable<u32>,
    hasher: RandomState,
    /// The positions of return addresses by their hex digits, so that each is parsed once.
    by_digits: HashMap<Digits, u32>,
    /// The stack that is being parsed.
    buffer: Vec<u32>,
}

/// The characters of an address of at most 16 digits, the first in the lowest byte.
type Digits = u128;

impl RawStacks {
    /// The distinct frames of all stacks.
    pub(crate) fn frames(&self) -> &[RawFrame] {
        &self.frames
    }

    pub(crate) fn frame(&self, position: u32) -> &RawFrame {
        &self.frames[position as usize]
    }

    /// The address of each of [`frames`](Self::frames) that has one.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = RuntimeAddress> + Clone {
        self.frames.iter().filter_map(RawFrame::address)
    }

    /// The stacks, and the frames that they refer to.
    pub(crate) fn into_parts(self) -> (StackList<u32>, Vec<RawFrame>) {
        (self.list, self.frames)
    }

    /// The addresses of the stack at `index`, innermost first.
    pub(crate) fn addresses_of(&self, index: usize) -> impl Iterator<Item = RuntimeAddress> {
        let stack = self.list.get(index).iter();
        stack.filter_map(|&position| self.frame(position).address())
    }

    /// Replaces each address by the one that `moved` gives for it. Frames that are interned afterwards are no
    /// longer matched with these.
    pub(crate) fn move_addresses(&mut self, moved: impl Fn(CodeAddress) -> RuntimeAddress) {
        for code in self.frames.iter_mut().filter_map(|it| it.code.as_mut()) {
            code.address = moved(*code);
        }
        // Both tables are keyed by the old addresses. Without them a frame may be listed twice.
        self.positions.clear();
        self.by_digits.clear();
    }

    /// Takes each return address for which `is_in_call` holds as an address inside its call. Frames that are
    /// interned afterwards are no longer matched with these.
    pub(crate) fn mark_in_call(&mut self, is_in_call: impl Fn(RuntimeAddress) -> bool) {
        for code in self.frames.iter_mut().filter_map(|it| it.code.as_mut()) {
            if code.kind == AddressKind::Return && is_in_call(code.address) {
                code.kind = AddressKind::InCall;
            }
        }
        self.positions.clear();
    }

    /// The number of stacks.
    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    /// The position of `frame`, which is added unless an equal one has been interned before.
    pub(crate) fn intern(&mut self, frame: RawFrame) -> Result<u32> {
        let hash = self.hasher.hash_one(&frame);
        if let Some(&known) = self.positions.find(hash, |&it| *self.frame(it) == frame) {
            return Ok(known);
        }
        let position = self.add_frame(frame)?;
        let hash_at = |&it: &u32| self.hasher.hash_one(&self.frames[it as usize]);
        self.positions.insert_unique(hash, position, hash_at);
        Ok(position)
    }

    /// Adds a frame without looking for an equal one, and returns its position. Fails past the limit on
    /// distinct frames.
    pub(crate) fn add_frame(&mut self, frame: RawFrame) -> Result<u32> {
        self.frames.push(frame);
        check_limit(self.frames.len(), MAX_DISTINCT_FRAMES, "distinct frames")?;
        Ok(self.frames.len() as u32 - 1)
    }

    /// Adds a stack of the positions of frames. Fails past the limits on depth, stacks and frames in
    /// all.
    pub(crate) fn push(&mut self, stack: &[u32]) -> Result<()> {
        check_depth(stack.len())?;
        self.list.push(stack);
        check_totals(self.list.len(), self.list.all_frames().len())
    }

    /// Adds a stack of `frames`, which are interned.
    pub(crate) fn push_frames(&mut self, frames: impl IntoIterator<Item = RawFrame>) -> Result<()> {
        let mut stack = Vec::new();
        for frame in frames {
            stack.push(self.intern(frame)?);
            check_depth(stack.len())?;
        }
        self.push(&stack)
    }

    /// Adds a stack to a batch that is not [full](Self::is_full_batch), for an input that is named a
    /// batch at a time and so has no limit. Frames past the greatest depth are left out.
    #[cfg_attr(not(feature = "leaks"), expect(dead_code))]
    pub(crate) fn push_to_batch(&mut self, frames: impl Iterator<Item = RawFrame>) {
        let pushed = self.push_frames(frames.take(MAX_DEPTH));
        pushed.expect("a batch that is not full has room for the deepest stack");
    }

    /// Whether there are as many stacks or frames as are named in one batch.
    #[cfg_attr(not(feature = "leaks"), expect(dead_code))]
    pub(crate) fn is_full_batch(&self) -> bool {
        self.list.len().max(self.list.all_frames().len()) >= BATCH_SIZE
    }

    /// Adds a stack, and marks as inlined each frame that has its caller's address but another function
    /// or line. Some tools show an inlined function in no other way. One that Valgrind could not name
    /// counts as the function that it is in.
    pub(crate) fn push_marking_inlined(&mut self, stack: &[u32]) -> Result<()> {
        let mut marked = stack.to_vec();
        // The last frame that was not inlined, going inward.
        let mut host = None;
        for (depth, &position) in stack.iter().enumerate().rev() {
            let frame = self.frame(position);
            // A function that calls itself repeats its address too, but with its name and its line.
            let is_inlined = host.map(|host| self.frame(host)).is_some_and(|host| {
                frame.code.is_some()
                    && frame.address() == host.address()
                    && (&frame.function, frame.line) != (&host.function, host.line)
            });
            if is_inlined {
                let is_unknown = frame.function_name() == Some(UNKNOWN_INLINED);
                let named = if is_unknown {
                    self.frame(marked[depth + 1])
                } else {
                    frame
                };
                marked[depth] = self.intern(RawFrame {
                    inlined: true,
                    function: named.function.clone(),
                    ..frame.clone()
                })?;
            } else {
                host = Some(position);
            }
        }
        self.push(&marked)
    }

    /// Adds a stack of return addresses in hex, with blanks between them. Returns false, and adds no
    /// stack, if `text` holds anything else. Nearly all of a large dump passes through here.
    pub(crate) fn push_returns(&mut self, text: &str) -> Result<bool> {
        let mut stack = std::mem::take(&mut self.buffer);
        stack.clear();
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
                position = self.position_of_digits(rest, length)?;
            }
            let Some(position) = position else {
                return Ok(false);
            };
            stack.push(position);
            rest = rest[length..].trim_ascii_start();
        }
        self.push(&stack)?;
        self.buffer = stack;
        Ok(true)
    }

    /// Adds the stacks of `other` after these, sharing the frames that are equal. Fails past the limits
    /// on addresses, stacks and frames.
    pub(crate) fn append(&mut self, mut other: Self) -> Result<()> {
        let frames = other.frames.into_iter();
        let positions: Vec<u32> = frames.map(|it| self.intern(it)).collect::<Result<_>>()?;
        for frame in other.list.all_frames_mut() {
            *frame = positions[*frame as usize];
        }
        self.list.append(&other.list);
        self.check_address_count()?;
        check_totals(self.list.len(), self.list.all_frames().len())
    }

    /// Keeps only the first `count` stacks, and the frames that those have.
    pub(crate) fn truncate(&mut self, count: usize) {
        if count >= self.len() {
            return;
        }
        self.list.truncate(count);
        // Frames are numbered in the order in which they first occur.
        let last = self.list.all_frames().iter().max();
        let used = last.map_or(0, |&last| last + 1);
        self.frames.truncate(used as usize);
        self.positions.retain(|position| *position < used);
        self.by_digits.retain(|_, position| *position < used);
    }

    /// Refuses a dump of bare addresses that has too many of them.
    pub(crate) fn check_address_count(&self) -> Result<()> {
        let addresses = self.frames.len().max(self.by_digits.len());
        check_limit(addresses, MAX_ADDRESSES, "distinct addresses")
    }

    /// The position of the return address that the first `length` bytes of `text` spell, if they spell
    /// one. A new address is added as a frame, which fails past the limit on distinct addresses.
    fn position_of_digits(&mut self, text: &[u8], length: usize) -> Result<Option<u32>> {
        let Some(key) = digits(text, length) else {
            return Ok(None);
        };
        if let Some(&known) = self.by_digits.get(&key) {
            return Ok(Some(known));
        }
        let Some(address) = parse_address(&text[..length]) else {
            return Ok(None);
        };
        let position = self.intern(RawFrame::at(address.0, AddressKind::Return))?;
        self.by_digits.insert(key, position);
        self.check_address_count()?;
        Ok(Some(position))
    }
}

/// Refuses a file with too many stacks, or with too many frames in all of them.
pub(crate) fn check_totals(stacks: usize, frames: usize) -> Result<()> {
    if stacks > MAX_STACKS || frames > MAX_TOTAL_FRAMES {
        let [stacks, frames] = [MAX_STACKS, MAX_TOTAL_FRAMES].map(|limit| grouped(limit as u64));
        let cause = format!(
            "it is past the limit of {stacks} stacks or {frames} frames in all, inlined ones included"
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// Refuses a stack that is too deep.
#[inline]
pub(crate) fn check_depth(frames: usize) -> Result<()> {
    #[cold]
    fn too_deep() -> Error {
        let limit = grouped(MAX_DEPTH as u64);
        let cause = format!("a stack has more frames than the limit of {limit}");
        Error::new(ErrorKind::Limit, cause)
    }
    if frames > MAX_DEPTH {
        Err(too_deep())
    } else {
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_64_bits_parse() {
        let mut stacks = RawStacks::default();
        assert!(
            stacks
                .push_returns(" 0x1F\t2a  0XffffFFFFffffFFFF")
                .unwrap()
        );
        let stack = Vec::from_iter(stacks.addresses_of(0));
        assert_eq!(stack, [0x1f, 0x2a, u64::MAX].map(RuntimeAddress));
        for text in ["0x", "0x1g", "0x1,0x2", "0x10x2", "0x10000000000000000"] {
            assert!(!RawStacks::default().push_returns(text).unwrap(), "{text}");
        }
    }

    #[test]
    fn an_address_is_one_frame_however_it_is_spelled() {
        let mut stacks = RawStacks::default();
        assert!(
            stacks
                .push_returns("0x1f 0x1 f 0x001F 0x1f 0xffffffffffffffff 1")
                .unwrap()
        );
        assert_eq!(
            Vec::from_iter(stacks.addresses()),
            [0x1f, 1, 0xf, u64::MAX].map(RuntimeAddress)
        );
        assert_eq!(stacks.list.get(0), [0, 1, 2, 0, 0, 3, 1]);
    }
}
