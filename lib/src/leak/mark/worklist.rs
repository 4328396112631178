//! The memory that a mark phase has yet to scan.

use std::mem::take;

use crate::heap::Tally;
use crate::heap::blocks::Block;
use crate::leak::graph::HeapGraph;

/// Longer memory is split, so that it can be shared and its pointers fit in a batch.
pub(super) const MAX_PIECE: usize = 4096;

#[derive(Default)]
pub(super) struct Worklist<'a> {
    /// The memory to scan. Each piece starts at a whole word.
    pub pieces: Vec<&'a [u8]>,
    /// The total length of `pieces`.
    pub pending_bytes: usize,
    /// The blocks that were marked, whether or not they have been scanned since.
    pub marked: Tally,
}

impl<'a> Worklist<'a> {
    pub(super) fn push_memory(&mut self, bytes: &'a [u8]) {
        self.pending_bytes += bytes.len();
        self.pieces.extend(bytes.chunks(MAX_PIECE));
    }

    /// Counts a block that has just been marked, and adds its contents.
    pub(super) fn push_block(&mut self, graph: &HeapGraph<'a>, block: Block) {
        self.marked += Tally::one(block.size);
        for (_, bytes) in graph.contents(block) {
            self.push_memory(bytes);
        }
    }

    /// Moves all pieces to `batch`, whose earlier contents are dropped and whose room is reused.
    pub(super) fn drain_into(&mut self, batch: &mut Vec<&'a [u8]>) {
        batch.clear();
        std::mem::swap(&mut self.pieces, batch);
        self.pending_bytes = 0;
    }

    /// Moves the pieces and the count of `other` to this worklist.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.pieces.append(&mut other.pieces);
        self.pending_bytes += take(&mut other.pending_bytes);
        self.marked += take(&mut other.marked);
    }
}
