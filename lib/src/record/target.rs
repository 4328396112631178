//! Lets the unwinder read a thread of a running process.

use std::ops::Range;

use super::binaries::Binaries;
use super::code_map::{CodeMap, Place};
use super::system::Thread;
use crate::address::{PAGE_SIZE, RuntimeAddress};
use crate::unwind::{self, Code, Registers, Stack, Target};

/// How much is copied at a time. Most stacks need one such piece.
const PIECE_SIZE: usize = 16 << 10;

/// The pieces of a process's memory that have been copied for one sample.
#[derive(Default)]
pub(super) struct Copies {
    /// The address of each piece, and where `bytes` has it.
    pieces: Vec<(u64, Range<usize>)>,
    /// It keeps its length from one sample to the next.
    bytes: Vec<u8>,
}

/// A thread that is not running, for the time of one sample.
pub(super) struct LiveThread<'a> {
    thread: &'a Thread,
    code: &'a mut CodeMap,
    binaries: &'a mut Binaries,
    copies: &'a mut Copies,
    program_counter: RuntimeAddress,
}

/// Unwinds `thread`, which has `registers` and is not running.
pub(super) fn stack_of(
    thread: &Thread,
    registers: Registers,
    code: &mut CodeMap,
    binaries: &mut Binaries,
    copies: &mut Copies,
) -> Stack {
    let program_counter = RuntimeAddress(registers.program_counter);
    let mut target = LiveThread::new(thread, program_counter, code, binaries, copies);
    let stack = unwind::unwind(registers, &mut target);
    code.end_sample(stack.frames.iter().map(|it| it.address), thread, binaries);
    stack
}

impl<'a> LiveThread<'a> {
    /// Starts a sample of `thread`, which is at `program_counter`. It must be [ended](CodeMap::end_sample).
    pub(super) fn new(
        thread: &'a Thread,
        program_counter: RuntimeAddress,
        code: &'a mut CodeMap,
        binaries: &'a mut Binaries,
        copies: &'a mut Copies,
    ) -> Self {
        code.start_sample();
        copies.pieces.clear();
        Self {
            thread,
            code,
            binaries,
            copies,
            program_counter,
        }
    }
}

impl Copies {
    /// The `length` bytes at `address`, if one piece has them.
    fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        self.pieces.iter().rev().find_map(|(start, in_bytes)| {
            let offset = usize::try_from(address.checked_sub(*start)?).ok()?;
            self.bytes[in_bytes.clone()].get(offset..)?.get(..length)
        })
    }

    /// Copies as much as there is of the piece that starts with the page of `address`.
    fn add_piece(&mut self, address: u64, thread: &Thread) {
        let page = address - address % PAGE_SIZE;
        let start = self.pieces.last().map_or(0, |(_, in_bytes)| in_bytes.end);
        if self.bytes.len() < start + PIECE_SIZE {
            self.bytes.resize(start + PIECE_SIZE, 0);
        }
        let length = thread.read(page, &mut self.bytes[start..][..PIECE_SIZE]);
        self.pieces.push((page, start..start + length));
    }
}

impl Target for LiveThread<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        if self.copies.get(address, bytes.len()).is_none() {
            self.copies.add_piece(address, self.thread);
        }
        bytes.copy_from_slice(self.copies.get(address, bytes.len())?);
        Some(())
    }

    fn code_at(&mut self, address: RuntimeAddress) -> Option<Code> {
        let is_innermost = address == self.program_counter;
        match (self.code).look_up(address, is_innermost, self.thread, self.binaries) {
            Place::NoCode => None,
            Place::Generated => Some(Code::Unknown),
            Place::Binary(loaded, mapping) => {
                let files = self.thread.files_behind(mapping);
                Some(loaded.binary.tables(files).map_or(Code::Unknown, |tables| {
                    let shift = loaded.shift(&tables.image);
                    Code::Binary(tables, shift)
                }))
            }
        }
    }
}
