//! The heap as a graph: its blocks, and the words in them that point at blocks.

use std::ops::Range;

use serde::Serialize;

use super::allocation_stack::FunctionTest;
use crate::heap::Findings;
use crate::heap::blocks::{Block, BlockIndex};
use crate::process::{Memory, Process, prefetch};

/// From this size on it pays to ask which of a block's pages were ever written.
const LARGE_BLOCK: u64 = 16 << 10;
/// How many bytes ahead of the block that is being read the heap is prefetched.
const BYTES_AHEAD: u64 = 2048;
/// The number of bits in a user's address on x86-64, unless the process asks for more. Programs keep
/// tags and counters in the bits above them.
const USUAL_ADDRESS_BITS: u32 = 47;

/// A process's heap, seen as blocks that point at each other.
pub(super) struct HeapGraph<'a> {
    pub process: &'a Process,
    pub memory: &'a Memory,
    pub findings: &'a Findings,
    pub blocks: &'a BlockIndex,
    /// The addresses from the first block's start to the last one's end.
    pub bounds: Range<u64>,
    /// The bits of a pointer that the processor does not ignore.
    pointer_mask: u64,
    /// The bits of a pointer that are left when a program's tag is taken off.
    pub address_mask: u64,
    /// For each run of blocks, the memory from its start on.
    run_bytes: Vec<&'a [u8]>,
    /// The unaligned pointers that have been found, in the order of their locations.
    pub unaligned: Vec<Pointer>,
    /// Whether a function is a wrapper, whose blocks go by the name of its caller.
    pub is_hidden: Box<FunctionTest>,
}

/// A word that points into a block.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    /// The address of the word itself.
    pub location: u64,
    /// The address that it points at.
    pub address: u64,
    pub target: Block,
    pub disguise: Option<Disguise>,
}

/// Why a word may or may not be the pointer that it looks like. A block that only such words lead to
/// is a [possible](super::Verdict::Possible) leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Disguise {
    /// The word has a tag or a counter in its top bits, as in lock-free structures and in the values
    /// of many interpreters.
    Tagged,
    /// The word is among the instructions of code that the program made, as a JIT compiler does.
    InCode,
    /// The word does not start at a multiple of its size, as in a packed structure.
    Unaligned,
}

impl<'a> HeapGraph<'a> {
    /// The graph of the blocks in `findings`. It takes an address to have 47 bits, or as many as
    /// the heap needs, and any higher ones for a tag.
    pub(super) fn new(process: &'a Process, findings: &'a Findings) -> Self {
        let (memory, blocks) = (&process.memory, &findings.blocks);
        let heap_bits = u64::BITS - blocks.bounds().end.leading_zeros();
        Self {
            process,
            memory,
            findings,
            blocks,
            is_hidden: Box::new(|_, _| false),
            bounds: blocks.bounds(),
            pointer_mask: memory.machine.address_mask(),
            address_mask: u64::MAX >> (u64::BITS - heap_bits.max(USUAL_ADDRESS_BITS)),
            run_bytes: blocks
                .runs()
                .iter()
                .map(|run| memory.bytes_from(run.start))
                .collect(),
            unaligned: Vec::new(),
        }
    }

    /// Whether `word` has bits set above its address that the processor does not ignore.
    pub(super) fn has_tag(&self, word: u64) -> bool {
        word & self.pointer_mask & !self.address_mask != 0
    }

    /// The bytes of a block in run number `run`, if it is under 16 KiB and the core has it in one
    /// piece.
    #[inline]
    pub(super) fn bytes_if_small(&self, run: usize, block: Block) -> Option<&'a [u8]> {
        if block.size >= LARGE_BLOCK {
            return None;
        }
        let offset = (block.start - self.blocks.runs()[run].start) as usize;
        self.run_bytes[run].get(offset..offset + block.size as usize)
    }

    /// Prefetches for a pass that reads run number `run` in order, and has come to `block`.
    #[inline]
    pub(super) fn prefetch_after(&self, run: usize, block: Block) {
        let offset = (block.start - self.blocks.runs()[run].start + BYTES_AHEAD) as usize;
        if let Some(byte) = self.run_bytes[run].get(offset) {
            prefetch(byte);
        }
    }

    /// The bytes of a block that can hold pointers, in pieces, each with its address. Pages that
    /// the core lacks are left out and, in a block of 16 KiB or more, so are those that were never
    /// written.
    pub(super) fn contents(&self, block: Block) -> impl Iterator<Item = (u64, &'a [u8])> {
        let run = self.blocks.run_containing(block.start);
        let (whole, pieces) = match run.and_then(|run| self.bytes_if_small(run, block)) {
            Some(bytes) => (Some((block.start, bytes)), None),
            None => (None, Some(self.memory.aligned_pieces(block.range()))),
        };
        whole.into_iter().chain(pieces.into_iter().flatten())
    }

    /// The words of `bytes`, which are at the address `start`, that point into a live block. One
    /// that does so only without the tag in its top bits is marked as disguised.
    pub(super) fn pointers_in_piece(
        &self,
        (start, bytes): (u64, &[u8]),
    ) -> impl Iterator<Item = Pointer> {
        let word_size = self.memory.word_size();
        let words = self.memory.split_into_words(bytes).zip(0..);
        words.filter_map(move |(word, index)| {
            let address = word & self.address_mask;
            if !self.bounds.contains(&address) {
                return None;
            }
            Some(Pointer {
                location: start + index * word_size,
                address,
                target: self.blocks.containing(address)?,
                disguise: self.has_tag(word).then_some(Disguise::Tagged),
            })
        })
    }

    /// The unaligned pointers that have been found, and that start in `range`.
    pub(super) fn unaligned_in(&self, range: Range<u64>) -> impl Iterator<Item = Pointer> {
        let first = self
            .unaligned
            .partition_point(|it| it.location < range.start);
        let later = self.unaligned[first..].iter().copied();
        later.take_while(move |pointer| pointer.location < range.end)
    }

    pub(super) fn pointers_in_block(&self, block: Block) -> impl Iterator<Item = Pointer> {
        self.contents(block)
            .flat_map(|piece| self.pointers_in_piece(piece))
            .chain(self.unaligned_in(block.range()))
    }

    /// The most by which `block` may be larger than what was asked for.
    pub(super) fn max_padding(&self, block: Block) -> u64 {
        self.findings.max_padding(block, self.memory.width())
    }

    /// Whether `address` is aligned to a word and is in a mapping of an executable or a library, as
    /// that of a vtable is.
    pub(super) fn may_be_vtable(&self, address: u64) -> bool {
        address.is_multiple_of(self.memory.word_size()) && self.process.files.is_in_binary(address)
    }
}
