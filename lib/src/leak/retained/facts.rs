//! What memory says of each block: its fingerprint, and where the pointer to it is.
//!
//! The table of edges has neither, so the heap is read once more, in the order of its addresses.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::nodes::NodeGraph;
use super::search::SearchTree;
use crate::heap::blocks::BlockSet;
use crate::leak::edges::EdgeTable;
use crate::leak::graph::HeapGraph;
use crate::leak::names::BlockSignature;
use crate::leak::root_edges::RootEdges;
use crate::process::prefetch;

/// In a record, lower numbers are the nodes of holders, and the rest count offsets from here.
const FIRST_OFFSET: u32 = 1 << 31;
/// Stands for a block that has no holder, or for an offset that is too large to keep.
const UNKNOWN: u32 = u32::MAX;
/// The number of a block's first words that its [`Fingerprint::Pointers`] has a bit for.
const FINGERPRINT_WORDS: u32 = 16;
/// In a record, lower fingerprints are bits for pointers, and the rest count signatures from here.
const FIRST_SIGNATURE: u32 = 1 << FINGERPRINT_WORDS;
/// The number of pointers whose targets' records are prefetched together.
const BATCH_POINTERS: usize = 256;

/// What tells one kind of block from another, where there is no type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fingerprint {
    /// A bit for each of the first words that is a pointer.
    Pointers(u32),
    /// The block has an allocation stack or may have a vtable. This is the position of its
    /// signature, and differs from run to run.
    Signature(usize),
}

/// A word that points into a run of blocks.
struct FoundPointer {
    /// The node of the variable or the block that has the word, and the word's offset there.
    holder: usize,
    offset: u64,
    address: u64,
    /// The position of the run.
    run: usize,
}

struct BlockRecord {
    /// The node of the root or the block from which the search came to this block. Once the pointer
    /// has been found there, its offset takes that place.
    holder_or_offset: AtomicU32,
    fingerprint: AtomicU32,
}

pub(super) struct BlockFacts<'a> {
    records: Vec<BlockRecord>,
    held_by_interior_pointer: BlockSet,
    signatures: Mutex<IndexSet<BlockSignature<'a>>>,
}

impl<'a> BlockFacts<'a> {
    /// Finds the block or root that holds each block in `tree`, then reads the variables and all
    /// blocks for each block's fingerprint and the place of the pointer to it.
    pub(super) fn read(
        graph: &HeapGraph<'a>,
        roots: &RootEdges,
        nodes: &NodeGraph<'_>,
        tree: &SearchTree,
    ) -> Self {
        let facts = Self {
            records: records_with_holders(nodes, tree),
            held_by_interior_pointer: BlockSet::new(nodes.top()),
            signatures: Mutex::default(),
        };
        let mut batch = Vec::new();
        for (position, root) in roots.named.iter().enumerate() {
            if let Some(place) = roots.variable_of(root) {
                let holder = (nodes.node_of_root(position), place.start.0);
                for piece in roots.pieces_of(root, graph.memory) {
                    facts.read_piece(graph, holder, piece, &mut batch);
                }
            }
        }
        facts.note_pointers(graph, &mut batch);
        let runs = (0..graph.blocks.runs().len()).into_par_iter();
        runs.for_each(|run| facts.read_run(graph, nodes.edges, run));
        facts
    }

    /// Records the fingerprint of each block in run number `run`, and the offsets of its pointers
    /// to the blocks that it holds.
    fn read_run(&self, graph: &HeapGraph<'a>, edges: &EdgeTable, run: usize) {
        let mut known_signatures = HashMap::default();
        let mut batch = Vec::new();
        for block in graph.blocks.runs()[run].iter() {
            graph.prefetch_after(run, block);
            let (holder, mut pointer_bits) = ((block.id, block.start), 0);
            if edges.of(block.id).is_empty() {
                // Many blocks have no pointer, and need not be searched for one.
            } else if let Some(bytes) = graph.bytes_if_small(run, block) {
                pointer_bits = self.read_piece(graph, holder, (block.start, bytes), &mut batch);
            } else {
                for piece in graph.contents(block) {
                    pointer_bits |= self.read_piece(graph, holder, piece, &mut batch);
                }
            }
            let signature = BlockSignature::of(graph, block);
            let fingerprint = if signature.is_only_a_size() {
                pointer_bits
            } else {
                *known_signatures
                    .entry(signature)
                    .or_insert_with(|| self.number_for(signature))
            };
            self.records[block.id]
                .fingerprint
                .store(fingerprint, Relaxed);
        }
        self.note_pointers(graph, &mut batch);
    }

    /// Adds the pointers in a `piece` of a variable or a block to `batch`, which is emptied whenever it
    /// is full. `holder` is the node of that variable or block, and `holder_start` is its address.
    /// Returns the piece's bits of a [`Fingerprint::Pointers`].
    fn read_piece(
        &self,
        graph: &HeapGraph<'_>,
        (holder, holder_start): (usize, u64),
        (start, bytes): (u64, &[u8]),
        batch: &mut Vec<FoundPointer>,
    ) -> u32 {
        let (word_size, mut pointer_bits) = (graph.memory.word_size(), 0);
        let offsets = (start - holder_start..).step_by(word_size as usize);
        for (word, offset) in graph.memory.split_into_words(bytes).zip(offsets) {
            let address = word & graph.address_mask;
            if graph.bounds.contains(&address)
                && let Some(run) = graph.blocks.run_containing(address)
            {
                if offset < u64::from(FINGERPRINT_WORDS) * word_size {
                    pointer_bits |= 1 << (offset / word_size);
                }
                batch.push(FoundPointer {
                    holder,
                    offset,
                    address,
                    run,
                });
                if batch.len() == BATCH_POINTERS {
                    self.note_pointers(graph, batch);
                }
            }
        }
        pointer_bits
    }

    /// The number that stands for `signature` in a record. A new signature is added to the shared
    /// table.
    fn number_for(&self, signature: BlockSignature<'a>) -> u32 {
        let mut signatures = self
            .signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        FIRST_SIGNATURE + signatures.insert_full(signature).0 as u32
    }

    /// Empties `batch`, and records for each target the offset of its holder's first pointer to it,
    /// and whether that is an interior pointer. A block has one holder, so only one thread writes
    /// to each record's offset.
    fn note_pointers(&self, graph: &HeapGraph<'_>, batch: &mut Vec<FoundPointer>) {
        // Each step is a loop of its own, so that its waits for memory overlap.
        let runs = graph.blocks.runs();
        for pointer in batch.iter() {
            runs[pointer.run].prefetch_cell(pointer.address);
        }
        let targets = Vec::from_iter(batch.iter().map(|pointer| {
            let (index, start) = runs[pointer.run].last_start_up_to(pointer.address);
            (runs[pointer.run].first_id + index, start)
        }));
        for &(id, _) in &targets {
            self.prefetch(id);
        }
        for (pointer, (id, start)) in batch.drain(..).zip(targets) {
            let holder_or_offset = &self.records[id].holder_or_offset;
            if holder_or_offset.load(Relaxed) as usize != pointer.holder {
                continue;
            }
            if pointer.address != start {
                if pointer.address - start >= graph.blocks.size_of(id) {
                    continue;
                }
                self.held_by_interior_pointer.insert(id);
            }
            let offset = u32::try_from(u64::from(FIRST_OFFSET) + pointer.offset);
            holder_or_offset.store(offset.unwrap_or(UNKNOWN), Relaxed);
        }
    }

    /// Starts to fetch what is known of the block with `id`.
    #[inline]
    pub(super) fn prefetch(&self, id: usize) {
        prefetch(&self.records[id]);
    }

    /// What tells the block with `id` from blocks of other kinds.
    #[inline]
    pub(super) fn fingerprint(&self, id: usize) -> Fingerprint {
        let number = self.records[id].fingerprint.load(Relaxed);
        match number.checked_sub(FIRST_SIGNATURE) {
            Some(position) => Fingerprint::Signature(position as usize),
            None => Fingerprint::Pointers(number),
        }
    }

    /// The offset of the pointer that the search followed to the block with `id`, if that is in a
    /// block or a variable.
    #[inline]
    pub(super) fn offset_in_holder(&self, id: usize) -> Option<u64> {
        let number = self.records[id].holder_or_offset.load(Relaxed);
        let is_offset = (FIRST_OFFSET..UNKNOWN).contains(&number);
        is_offset.then(|| u64::from(number - FIRST_OFFSET))
    }

    /// Whether the pointer that the search followed to the block with `id` is to a later byte of it.
    pub(super) fn is_held_by_interior_pointer(&self, id: usize) -> bool {
        self.held_by_interior_pointer.contains(id)
    }

    /// All signatures, at the positions that a [`Fingerprint::Signature`] gives.
    pub(super) fn signatures(&self) -> Vec<BlockSignature<'a>> {
        let signatures = self
            .signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        signatures.iter().copied().collect()
    }
}

/// A record for each block, in which only the holder is known.
fn records_with_holders(nodes: &NodeGraph<'_>, tree: &SearchTree) -> Vec<BlockRecord> {
    let blank = (0..nodes.top()).into_par_iter().map(|_| BlockRecord {
        holder_or_offset: AtomicU32::new(UNKNOWN),
        fingerprint: AtomicU32::new(0),
    });
    let records: Vec<_> = blank.collect();
    tree.nodes.par_iter().enumerate().for_each(|(rank, &node)| {
        if let Some(record) = records.get(node as usize) {
            let holder = tree.holder_of(rank, nodes) as u32;
            record.holder_or_offset.store(holder, Relaxed);
        }
    });
    records
}
