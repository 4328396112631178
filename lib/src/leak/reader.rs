//! Picking the words that may be pointers out of memory, a batch at a time.

use super::flood::Flood;
use super::marker::{Marker, PIECE};
use crate::address::Width;
use crate::heap::Tally;
use crate::heap::blocks::Block;
use crate::process::prefetch;

/// The most pieces and bytes in a batch.
const BATCH_PIECES: usize = 64;
const BATCH_BYTES: usize = 4 * PIECE;
/// The most words in a batch, as a power of two.
const BATCH_WORDS: usize = BATCH_BYTES / 4;
/// A bin gathers the words that point into 4 MiB of addresses, or a multiple of 1 GiB further.
const BIN_SHIFT: u32 = 22;
const BINS: usize = 256;
const BIN_WORDS: usize = 1024;

/// One thread's share of a flood.
pub(super) struct Reader<'a> {
    pub marker: Marker<'a>,
    batch: Vec<&'a [u8]>,
    batch_bytes: usize,
    words: Box<[u64; BATCH_WORDS]>,
    /// Where words wait for their neighbours, so that a few pages of the index serve them all.
    bins: Option<Box<[Vec<u64>; BINS]>>,
}

impl<'a> Reader<'a> {
    /// For a little memory at a time.
    pub(super) fn direct(flood: &'a Flood<'a>) -> Self {
        Self {
            marker: Marker::new(flood),
            batch: Vec::new(),
            batch_bytes: 0,
            words: Box::new([0; BATCH_WORDS]),
            bins: None,
        }
    }

    /// For much memory between two calls of [`flush`](Self::flush).
    pub(super) fn sorting(flood: &'a Flood<'a>) -> Self {
        Self {
            bins: Some(Box::new([const { Vec::new() }; BINS])),
            ..Self::direct(flood)
        }
    }

    /// Reads at most [`PIECE`] bytes, by the next [`flush`](Self::flush) at the latest.
    #[inline(always)]
    pub(super) fn read(&mut self, piece: &'a [u8]) {
        if self.batch.len() == BATCH_PIECES || self.batch_bytes + piece.len() > BATCH_BYTES {
            self.read_batch();
        }
        // The first two cache lines and the last. The processor guesses the rest of a longer piece.
        if let Some(last) = piece.len().checked_sub(1) {
            for index in [0, last.min(64), last] {
                prefetch(&piece[index]);
            }
        }
        self.batch_bytes += piece.len();
        self.batch.push(piece);
    }

    /// Counts a block of run number `run`, and reads it or, if it is large, queues it.
    #[inline(always)]
    pub(super) fn read_block(&mut self, run: usize, block: Block) {
        let graph = self.marker.graph;
        match graph.small(run, block) {
            Some(bytes) => {
                self.marker.found.marked += Tally::one(block.size);
                bytes.chunks(PIECE).for_each(|piece| self.read(piece));
            }
            None => self.marker.found.add_block(graph, block),
        }
    }

    pub(super) fn flush(&mut self) {
        self.read_batch();
        for bin in self.bins.iter_mut().flat_map(|bins| bins.iter_mut()) {
            self.marker.follow(bin);
            bin.clear();
        }
    }

    fn read_batch(&mut self) {
        let count = match self.marker.graph.memory.width() {
            Width::Bits64 => self.sift(u64::from_le_bytes),
            Width::Bits32 => self.sift(|bytes| u32::from_le_bytes(bytes).into()),
        };
        self.batch.clear();
        self.batch_bytes = 0;
        let Some(bins) = &mut self.bins else {
            return self.marker.follow(&self.words[..count]);
        };
        for &word in &self.words[..count] {
            let bin = &mut bins[(word >> BIN_SHIFT) as usize % BINS];
            bin.push(word);
            bin.spare_capacity_mut()
                .get(16)
                .into_iter()
                .for_each(prefetch);
            if bin.len() == BIN_WORDS {
                self.marker.follow(bin);
                bin.clear();
            }
        }
    }

    /// Keeps the batch's words that are between the first block and the last, and counts them.
    fn sift<const SIZE: usize>(&mut self, read: impl Fn([u8; SIZE]) -> u64) -> usize {
        let graph = self.marker.graph;
        let (bounds, mask) = (graph.blocks.bounds(), graph.memory.machine.address_mask());
        let span = bounds.end - bounds.start;
        let mut count = 0;
        for piece in &self.batch {
            for &bytes in piece.as_chunks().0 {
                // No branch, as no predictor can tell which words are pointers.
                let word = read(bytes) & mask;
                self.words[count % BATCH_WORDS] = word;
                count += usize::from(word.wrapping_sub(bounds.start) < span);
            }
        }
        count
    }
}
