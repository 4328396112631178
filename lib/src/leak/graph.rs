//! Blocks and the words in them that point at blocks.

use super::flood::Widths;
use crate::heap::Findings;
use crate::heap::blocks::{Block, Blocks};
use crate::process::{Memory, Process, prefetch};

/// From this size on it pays to ask which of a block's pages were ever written.
const LARGE: u64 = 16 << 10;

pub(super) struct Graph<'a> {
    pub process: &'a Process,
    pub memory: &'a Memory,
    pub heap: &'a Findings,
    pub blocks: &'a Blocks,
    pub widths: Widths,
    /// For each run of blocks, the memory from its start on.
    bytes: Vec<&'a [u8]>,
}

/// A word that points into a block.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    /// Where the word is.
    pub place: u64,
    pub value: u64,
    pub target: Block,
}

impl<'a> Graph<'a> {
    pub(super) fn new(process: &'a Process, heap: &'a Findings) -> Self {
        let memory = &process.memory;
        Self {
            process,
            memory,
            heap,
            blocks: &heap.blocks,
            widths: Widths::of(&heap.blocks),
            bytes: heap
                .blocks
                .runs()
                .iter()
                .map(|run| memory.starting_at(run.start))
                .collect(),
        }
    }

    /// The bytes of a block in run number `run`, if it is small and all in one piece.
    #[inline]
    pub(super) fn small(&self, run: usize, block: Block) -> Option<&'a [u8]> {
        let offset = (block.start - self.blocks.runs()[run].start) as usize;
        (block.size < LARGE).then(|| self.bytes[run].get(offset..offset + block.size as usize))?
    }

    /// Starts to fetch the memory at `address`, which is in run number `run`.
    #[inline]
    pub(super) fn prefetch(&self, run: usize, address: u64) {
        let offset = (address - self.blocks.runs()[run].start) as usize;
        self.bytes[run].get(offset).into_iter().for_each(prefetch);
    }

    /// The parts of a block that can hold pointers, each with its address.
    pub(super) fn contents(&self, block: Block) -> impl Iterator<Item = (u64, &'a [u8])> {
        let small = self
            .blocks
            .run_of(block.start)
            .and_then(|run| self.small(run, block));
        let pieces = small
            .is_none()
            .then(|| self.memory.aligned_pieces(block.range()));
        (small.map(|bytes| (block.start, bytes)).into_iter()).chain(pieces.into_iter().flatten())
    }

    /// The pointers in `bytes`, which are at the address `start`.
    pub(super) fn pointers(&self, (start, bytes): (u64, &[u8])) -> impl Iterator<Item = Pointer> {
        let (size, mask) = (self.memory.word_size(), self.memory.machine.address_mask());
        let bounds = self.blocks.bounds();
        self.memory
            .words_of(bytes)
            .zip(0..)
            .filter_map(move |(word, index)| {
                let value = Some(word & mask).filter(|value| bounds.contains(value))?;
                Some(Pointer {
                    place: start + index * size,
                    value,
                    target: self.blocks.around(value)?,
                })
            })
    }

    pub(super) fn pointers_in(&self, block: Block) -> impl Iterator<Item = Pointer> {
        self.contents(block).flat_map(|piece| self.pointers(piece))
    }

    /// Whether `address` is in a part of a binary where a vtable can be.
    pub(super) fn may_be_vtable(&self, address: u64) -> bool {
        address.is_multiple_of(self.memory.word_size()) && self.process.is_in_binary(address)
    }
}
