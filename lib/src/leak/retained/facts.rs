//! What memory says of each block: its fingerprint, and where the pointer to it is.
//!
//! The table of edges has neither, so the heap is read once more, in the order of its addresses.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::dominators::DominatorTree;
use super::nodes::{Node, NodeGraph};
use crate::heap::blocks::{BlockRun, BlockSet};
use crate::leak::edges::EdgeTable;
use crate::leak::graph::HeapGraph;
use crate::leak::names::BlockSignature;
use crate::leak::scan::Scan;
use crate::process::prefetch;

/// Stands for a holder or an offset that is not known.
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

/// The place of the pointer that the depth-first search followed to a block.
#[derive(Clone, Copy)]
pub(super) struct PointerPlace {
    /// Its offset in the variable or the block that holds it.
    pub offset: u64,
    pub is_interior: bool,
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
    /// The node of the root or the block from which the search came to this block.
    holder: u32,
    offset_in_holder: AtomicU32,
    fingerprint: AtomicU32,
}

pub(super) struct BlockFacts<'a> {
    records: Vec<BlockRecord>,
    held_by_interior_pointer: BlockSet,
    signatures: Mutex<IndexSet<BlockSignature<'a>>>,
}

impl<'a> BlockFacts<'a> {
    pub(super) fn read(scan: &Scan<'a>, nodes: &NodeGraph<'_>, tree: &DominatorTree) -> Self {
        let facts = Self {
            records: records_with_holders(nodes, tree),
            held_by_interior_pointer: BlockSet::new(nodes.top()),
            signatures: Mutex::default(),
        };
        let (graph, mut batch) = (&scan.graph, Vec::new());
        for (position, root) in scan.roots.named.iter().enumerate() {
            if let Some((part, start)) = scan.roots.variable_of(root) {
                let holder = (nodes.node_of_root(position), start);
                for piece in part.pieces(graph.memory) {
                    facts.read_piece(graph, holder, piece, &mut batch);
                }
            }
        }
        facts.note_pointers(graph, &mut batch);
        graph
            .blocks
            .runs()
            .par_iter()
            .for_each(|run| facts.read_run(graph, nodes.edges, run));
        facts
    }

    fn read_run(&self, graph: &HeapGraph<'a>, edges: &EdgeTable, run: &BlockRun) {
        let mut known_signatures = HashMap::default();
        let mut batch = Vec::new();
        for block in run.iter() {
            let mut pointer_bits = 0;
            // Many blocks have no pointer, and need not be searched for one.
            if !edges.of(block.id).is_empty() {
                for piece in graph.contents(block) {
                    pointer_bits |=
                        self.read_piece(graph, (block.id, block.start), piece, &mut batch);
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
                graph.blocks.runs()[run].prefetch_cell(address);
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

    /// The number that stands for `signature` in a record.
    fn number_for(&self, signature: BlockSignature<'a>) -> u32 {
        let mut signatures = self
            .signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        FIRST_SIGNATURE + signatures.insert_full(signature).0 as u32
    }

    /// Empties `batch`, and records for each target the offset of its holder's first pointer to it.
    /// A block has one holder, so only one thread writes to each record's offset.
    fn note_pointers(&self, graph: &HeapGraph<'_>, batch: &mut Vec<FoundPointer>) {
        let targets = Vec::from_iter(batch.iter().map(|pointer| {
            let run = &graph.blocks.runs()[pointer.run];
            let (index, start) = run.last_start_up_to(pointer.address);
            self.prefetch(run.first_id + index);
            (run.first_id + index, start)
        }));
        for (pointer, (id, start)) in batch.drain(..).zip(targets) {
            let record = &self.records[id];
            if record.holder as usize != pointer.holder
                || record.offset_in_holder.load(Relaxed) != UNKNOWN
            {
                continue;
            }
            if pointer.address != start {
                if pointer.address - start >= graph.blocks.size_of(id) {
                    continue;
                }
                self.held_by_interior_pointer.insert(id);
            }
            let offset = u32::try_from(pointer.offset).unwrap_or(UNKNOWN);
            record.offset_in_holder.store(offset, Relaxed);
        }
    }

    /// Starts to fetch what is known of the block with `id`.
    #[inline]
    pub(super) fn prefetch(&self, id: usize) {
        prefetch(&self.records[id]);
    }

    #[inline]
    pub(super) fn fingerprint(&self, id: usize) -> Fingerprint {
        let number = self.records[id].fingerprint.load(Relaxed);
        match number.checked_sub(FIRST_SIGNATURE) {
            Some(position) => Fingerprint::Signature(position as usize),
            None => Fingerprint::Pointers(number),
        }
    }

    /// Where the pointer to the block with `id` is, if it is in a block or a variable.
    #[inline]
    pub(super) fn pointer_place(&self, id: usize) -> Option<PointerPlace> {
        let offset = self.records[id].offset_in_holder.load(Relaxed);
        (offset != UNKNOWN).then(|| PointerPlace {
            offset: offset.into(),
            is_interior: self.held_by_interior_pointer.contains(id),
        })
    }

    /// The node of the root or the block from which the search came to the block with `id`.
    pub(super) fn holder(&self, id: usize) -> usize {
        self.records[id].holder as usize
    }

    /// The signature at the `position` that a [`Fingerprint::Signature`] gives.
    pub(super) fn signature(&self, position: usize) -> BlockSignature<'a> {
        self.signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner)[position]
    }
}

/// A record for each block, in which only the holder is known.
fn records_with_holders(nodes: &NodeGraph<'_>, tree: &DominatorTree) -> Vec<BlockRecord> {
    let blank = (0..nodes.top()).into_par_iter().map(|_| BlockRecord {
        holder: UNKNOWN,
        offset_in_holder: AtomicU32::new(UNKNOWN),
        fingerprint: AtomicU32::new(0),
    });
    let mut records: Vec<_> = blank.collect();
    for (&node, &parent) in tree.nodes.iter().zip(&tree.parents) {
        if let Some(record) = records.get_mut(node as usize) {
            let parent = tree.nodes[parent as usize];
            record.holder = match nodes.node(parent as usize) {
                Node::Field { holder, .. } => holder as u32,
                _ => parent,
            };
        }
    }
    records
}
