//! Picking the pointers out of memory, a batch at a time.
//!
//! Finding the block that a word points into misses the cache in the index. So each step is taken
//! for all the words of a batch before the next, and prefetches for the next.

use rayon::prelude::*;

use super::edge::Edge;
use crate::address::Width;
use crate::heap::blocks::BlockRun;
use crate::leak::graph::HeapGraph;
use crate::leak::interior::counts_as_start;

/// A batch is looked up once it has this many words.
const BATCH_WORDS: usize = 256;
/// The most bytes that one thread reads at a time. It is a whole number of words.
pub(super) const MAX_PIECE: usize = 256 << 10;

/// Reads the edges in `pieces` of memory, which start at whole words, on all threads. An edge that
/// repeats the one just before it may be dropped.
pub(in crate::leak) fn edges_in_memory<'m>(
    graph: &HeapGraph<'_>,
    pieces: impl Iterator<Item = (u64, &'m [u8])>,
) -> Vec<Edge> {
    let pieces = Vec::from_iter(pieces.flat_map(|(_, bytes)| bytes.chunks(MAX_PIECE)));
    let lists = pieces.into_par_iter().map(|piece| {
        let mut reader = EdgeReader::new(graph);
        reader.read(piece);
        reader.end_list();
        let mut edges = reader.finish().edges;
        // A table that is filled with one pointer needs only one edge.
        edges.dedup();
        edges.shrink_to_fit();
        edges
    });
    lists.collect::<Vec<_>>().concat()
}

/// Lists of edges, one after the other.
pub(super) struct EdgeLists {
    pub edges: Vec<Edge>,
    /// The position in `edges` at which each list starts, and then their number.
    pub starts: Vec<u32>,
}

/// Turns memory into lists of edges, for one thread.
pub(super) struct EdgeReader<'a> {
    graph: &'a HeapGraph<'a>,
    /// The first `batch_length` of these are the words that may be pointers. The rest is room.
    batch: Vec<u64>,
    batch_length: usize,
    /// The position in `batch` at which each of its lists ends.
    batch_ends: Vec<usize>,
    /// The run that each word of the batch points into.
    runs: Vec<Option<&'a BlockRun>>,
    /// The number of edges that come before each word of the batch, and before its end.
    edges_before: Vec<u32>,
    lists: EdgeLists,
}

impl<'a> EdgeReader<'a> {
    pub(super) fn new(graph: &'a HeapGraph<'a>) -> Self {
        Self {
            graph,
            batch: Vec::new(),
            batch_length: 0,
            batch_ends: Vec::new(),
            runs: Vec::new(),
            edges_before: Vec::new(),
            lists: EdgeLists {
                edges: Vec::new(),
                starts: vec![0],
            },
        }
    }

    /// Queues for the current list the words of `bytes` that point between the first block and the
    /// last. They become edges when the batch is looked up. `bytes` must start at a whole word.
    #[inline(always)]
    pub(super) fn read(&mut self, bytes: &[u8]) {
        match self.graph.memory.width() {
            Width::Bits64 => self.add_to_batch(bytes.as_chunks().0, u64::from_le_bytes),
            Width::Bits32 => {
                self.add_to_batch(bytes.as_chunks().0, |word| u32::from_le_bytes(word).into());
            }
        }
    }

    /// Ends the current list, and starts the next. Once the batch is full, its words are turned
    /// into edges.
    #[inline(always)]
    pub(super) fn end_list(&mut self) {
        self.batch_ends.push(self.batch_length);
        if self.batch_length >= BATCH_WORDS {
            self.look_up_batch();
        }
    }

    /// Turns the last batch into edges, and returns the lists that have been ended.
    pub(super) fn finish(mut self) -> EdgeLists {
        self.look_up_batch();
        self.lists.edges.shrink_to_fit();
        self.lists.starts.shrink_to_fit();
        self.lists
    }

    /// Keeps the `words` that point between the first block and the last, with or without a tag.
    #[inline(always)]
    fn add_to_batch<const SIZE: usize>(
        &mut self,
        words: &[[u8; SIZE]],
        decode: impl Fn([u8; SIZE]) -> u64,
    ) {
        let (bounds, address_mask) = (&self.graph.bounds, self.graph.address_mask);
        let (lowest, span) = (bounds.start, bounds.end - bounds.start);
        let mut length = self.batch_length;
        if self.batch.len() < length + words.len() {
            self.batch.resize(length + words.len(), 0);
        }
        let batch = &mut self.batch[..];
        for &bytes in words {
            // This has no branch, as no predictor can tell which words are pointers.
            let word = decode(bytes);
            batch[length] = word;
            length += usize::from((word & address_mask).wrapping_sub(lowest) < span);
        }
        self.batch_length = length;
    }

    /// Empties the batch, and makes an edge of each word that points into a block. The lists that
    /// ended in the batch get their bounds.
    fn look_up_batch(&mut self) {
        let graph = self.graph;
        let words = &self.batch[..self.batch_length];
        self.runs.clear();
        self.runs.extend(words.iter().map(|&word| {
            let address = word & graph.address_mask;
            let run = &graph.blocks.runs()[graph.blocks.run_containing(address)?];
            run.prefetch_cell(address);
            Some(run)
        }));
        // One loop takes all the words, as no predictor can tell where a block's pointers end.
        let EdgeLists { edges, starts } = &mut self.lists;
        self.edges_before.clear();
        for (&word, run) in words.iter().zip(&self.runs) {
            self.edges_before.push(edges.len() as u32);
            if let Some(edge) = run.and_then(|run| edge_of(graph, run, word)) {
                edges.push(edge);
            }
        }
        self.edges_before.push(edges.len() as u32);
        starts.extend(self.batch_ends.drain(..).map(|end| self.edges_before[end]));
        self.batch_length = 0;
    }
}

/// The edge of a `word` that points into `run`, unless it points between two blocks. It is
/// ambiguous if the word has a tag, or is an interior pointer of no known kind.
#[inline(always)]
fn edge_of(graph: &HeapGraph<'_>, run: &BlockRun, word: u64) -> Option<Edge> {
    let address = word & graph.address_mask;
    let (index, start) = run.last_start_up_to(address);
    if word == start {
        return Some(Edge::new(run.first_id + index, false));
    }
    let block = run.block(index, start);
    if !block.holds(address) {
        return None;
    }
    let is_ambiguous = graph.has_tag(word) || !counts_as_start(graph, block, address);
    Some(Edge::new(block.id, is_ambiguous))
}
