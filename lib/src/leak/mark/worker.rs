//! One thread's part in a mark phase: picking the possible pointers out of memory, a batch at a time.

use super::marker::{MarkRules, Marker};
use super::worklist::MAX_PIECE;
use crate::address::Width;
use crate::heap::Tally;
use crate::heap::blocks::Block;
use crate::process::prefetch;

// A batch is scanned once it has this many pieces or bytes.
const BATCH_PIECES: usize = 64;
const BATCH_BYTES: usize = 4 * MAX_PIECE;
/// The most words in a batch, which a 32-bit target has. It is a power of two.
const BATCH_WORDS: usize = BATCH_BYTES / size_of::<u32>();
const CACHE_LINE: usize = 64;

/// A bucket gathers the words that point into 4 MiB of addresses, or a multiple of 1 GiB further.
const BUCKET_SHIFT: u32 = 22;
const BUCKETS: usize = 256;
/// A bucket's words are followed once it has this many.
const BUCKET_WORDS: usize = 1024;
/// How many words ahead a bucket's free room is prefetched.
const BUCKET_PREFETCH_DISTANCE: usize = 16;

/// Reads memory for one thread, and hands the words that may be pointers to its [`Marker`].
pub(super) struct Worker<'a> {
    pub marker: Marker<'a>,
    /// The pieces that are being fetched, and will be scanned together.
    batch: Vec<&'a [u8]>,
    batch_bytes: usize,
    /// Room for the possible pointers of one batch.
    words: Box<[u64; BATCH_WORDS]>,
    /// Here words wait for others that point nearby, so that a few pages of the index serve them all.
    buckets: Option<Box<[Vec<u64>; BUCKETS]>>,
}

impl<'a> Worker<'a> {
    /// A worker that follows each batch's pointers at once. It suits a little memory at a time.
    pub(super) fn new(rules: MarkRules<'a>) -> Self {
        Self {
            marker: Marker::new(rules),
            batch: Vec::new(),
            batch_bytes: 0,
            words: Box::new([0; BATCH_WORDS]),
            buckets: None,
        }
    }

    /// A worker that sorts pointers into buckets first. It suits much memory between two calls of
    /// [`flush`](Self::flush).
    pub(super) fn with_buckets(rules: MarkRules<'a>) -> Self {
        Self {
            buckets: Some(Box::new([const { Vec::new() }; BUCKETS])),
            ..Self::new(rules)
        }
    }

    /// Scans a piece of at most [`MAX_PIECE`] bytes, by the next [`flush`](Self::flush) at the latest.
    #[inline(always)]
    pub(super) fn scan_piece(&mut self, piece: &'a [u8]) {
        if self.batch.len() == BATCH_PIECES || self.batch_bytes + piece.len() > BATCH_BYTES {
            self.scan_batch();
        }
        // The first two cache lines and the last are fetched. The processor guesses the rest.
        if let Some(last) = piece.len().checked_sub(1) {
            for index in [0, last.min(CACHE_LINE), last] {
                prefetch(&piece[index]);
            }
        }
        self.batch_bytes += piece.len();
        self.batch.push(piece);
    }

    /// Counts a marked block of run number `run`, and scans it. A large one goes to the worklist
    /// instead, so that other workers can share it.
    #[inline(always)]
    pub(super) fn scan_block(&mut self, run: usize, block: Block) {
        let graph = self.marker.rules.graph;
        match graph.bytes_if_small(run, block) {
            Some(bytes) => {
                self.marker.worklist.marked += Tally::one(block.size);
                for piece in bytes.chunks(MAX_PIECE) {
                    self.scan_piece(piece);
                }
            }
            None => self.marker.worklist.push_block(graph, block),
        }
    }

    /// Follows every pointer in the pieces that this worker has been given.
    pub(super) fn flush(&mut self) {
        self.scan_batch();
        if let Some(buckets) = &mut self.buckets {
            for bucket in buckets.iter_mut() {
                self.marker.mark_targets(bucket);
                bucket.clear();
            }
        }
    }

    /// Empties the batch, and follows its pointers or sorts them into the buckets.
    fn scan_batch(&mut self) {
        let count = match self.marker.rules.graph.memory.width() {
            Width::Bits64 => self.collect_possible_pointers(u64::from_le_bytes),
            Width::Bits32 => {
                self.collect_possible_pointers(|bytes| u32::from_le_bytes(bytes).into())
            }
        };
        self.batch.clear();
        self.batch_bytes = 0;
        let Some(buckets) = &mut self.buckets else {
            return self.marker.mark_targets(&self.words[..count]);
        };
        for &word in &self.words[..count] {
            let bucket = &mut buckets[(word >> BUCKET_SHIFT) as usize % BUCKETS];
            bucket.push(word);
            if let Some(ahead) = bucket.spare_capacity_mut().get(BUCKET_PREFETCH_DISTANCE) {
                prefetch(ahead);
            }
            if bucket.len() == BUCKET_WORDS {
                self.marker.mark_targets(bucket);
                bucket.clear();
            }
        }
    }

    /// Copies to `words` those of the batch that point between the first block and the last, with or
    /// without a tag. Returns their number.
    fn collect_possible_pointers<const SIZE: usize>(
        &mut self,
        decode: impl Fn([u8; SIZE]) -> u64,
    ) -> usize {
        let graph = self.marker.rules.graph;
        let (bounds, address_mask) = (graph.blocks.bounds(), graph.address_mask);
        let span = bounds.end - bounds.start;
        let mut count = 0;
        for piece in &self.batch {
            for &bytes in piece.as_chunks().0 {
                // This has no branch, as no predictor can tell which words are pointers.
                let word = decode(bytes);
                self.words[count % BATCH_WORDS] = word;
                count += usize::from((word & address_mask).wrapping_sub(bounds.start) < span);
            }
        }
        count
    }
}
