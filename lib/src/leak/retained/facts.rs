//! What memory says of each block: what it looks like, and where the pointer to it is.
//!
//! The table of edges has neither, so the heap is read once more, in the order of its addresses.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::dominators::DominatorTree;
use super::nodes::{Node, NodeGraph};
use crate::heap::blocks::{Block, BlockRun, BlockSet};
use crate::leak::edges::EdgeTable;
use crate::leak::graph::{HeapGraph, Pointer};
use crate::leak::names::BlockSignature;
use crate::leak::scan::Scan;
use crate::process::prefetch;

/// Stands for a holder or an offset that is not known.
const UNKNOWN: u32 = u32::MAX;
/// The number of a block's first words that its [`Look::Pointers`] has a bit for. Higher numbers
/// than those bits can make stand for signatures.
const WORDS_IN_LOOK: u32 = 16;
/// The number of pointers whose targets' records are prefetched together.
const BATCH_POINTERS: usize = 64;

/// What tells one kind of block from another, where there is no type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    /// A bit for each of the first words that is a pointer.
    Pointers(u32),
    /// The block has an allocation stack or may have a vtable. This is the position of its
    /// signature, and differs from run to run.
    Signature(usize),
}

/// Where the pointer is by which the search came to a block.
#[derive(Clone, Copy)]
pub(super) struct PointerPlace {
    /// Its offset in the variable or the block that holds it.
    pub offset: u64,
    pub is_interior: bool,
}

struct BlockRecord {
    /// The node of the root or the block from which the search came to this block.
    holder: u32,
    offset_in_holder: AtomicU32,
    look: AtomicU32,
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
        for (position, root) in scan.roots.named.iter().enumerate() {
            if let Some((part, start)) = scan.roots.variable_of(root) {
                for pointer in part.pointers(&scan.graph) {
                    facts.note_pointer(nodes.node_of_root(position), start, &pointer);
                }
            }
        }
        let graph = &scan.graph;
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
            // Most blocks have no pointer, and need not be searched for one.
            if !edges.of(block.id).is_empty() {
                for pointer in graph.pointers_in_block(block) {
                    let word_number = (pointer.location - block.start) / graph.memory.word_size();
                    if word_number < WORDS_IN_LOOK.into() {
                        pointer_bits |= 1 << word_number;
                    }
                    self.prefetch(pointer.target.id);
                    batch.push((block, pointer));
                    if batch.len() == BATCH_POINTERS {
                        self.note_pointers(&mut batch);
                    }
                }
            }
            let signature = BlockSignature::of(graph, block);
            let look = if signature.is_only_a_size() {
                pointer_bits
            } else {
                *known_signatures
                    .entry(signature)
                    .or_insert_with(|| self.number_for(signature))
            };
            self.records[block.id].look.store(look, Relaxed);
        }
        self.note_pointers(&mut batch);
    }

    /// The number that stands for `signature` in a record.
    fn number_for(&self, signature: BlockSignature<'a>) -> u32 {
        let mut signatures = self
            .signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        (1 << WORDS_IN_LOOK) + signatures.insert_full(signature).0 as u32
    }

    /// Empties a `batch` of pointers, each after the block that holds it.
    fn note_pointers(&self, batch: &mut Vec<(Block, Pointer)>) {
        for (holder, pointer) in batch.drain(..) {
            self.note_pointer(holder.id, holder.start, &pointer);
        }
    }

    /// Notes where `pointer` is, if it is the first to its target in that block's holder. It is in
    /// the node `holder`, which is at `start`. So only one thread writes to each record's offset.
    fn note_pointer(&self, holder: usize, start: u64, pointer: &Pointer) {
        let record = &self.records[pointer.target.id];
        if record.holder as usize != holder || record.offset_in_holder.load(Relaxed) != UNKNOWN {
            return;
        }
        let offset = u32::try_from(pointer.location - start).unwrap_or(UNKNOWN);
        record.offset_in_holder.store(offset, Relaxed);
        if pointer.address != pointer.target.start {
            self.held_by_interior_pointer.insert(pointer.target.id);
        }
    }

    /// Starts to fetch what is known of the block with `id`.
    #[inline]
    pub(super) fn prefetch(&self, id: usize) {
        prefetch(&self.records[id]);
    }

    #[inline]
    pub(super) fn look(&self, id: usize) -> Look {
        let number = self.records[id].look.load(Relaxed);
        match number.checked_sub(1 << WORDS_IN_LOOK) {
            Some(position) => Look::Signature(position as usize),
            None => Look::Pointers(number),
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

    /// The signature that a [`Look::Signature`] has the `position` of.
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
        look: AtomicU32::new(0),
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
