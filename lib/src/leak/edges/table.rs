//! The edges of every block, in the order of the blocks' ids.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::edge::Edge;
use super::reader::{EdgeLists, EdgeReader, MAX_PIECE, edges_in_memory};
use super::shortcuts::{Shortcut, Shortcuts};
use crate::leak::graph::HeapGraph;
use crate::process::prefetch;

/// The number of blocks whose edges are kept together, and read by one thread.
const SHARD_BLOCKS: usize = 4096;
/// How many blocks ahead of a search their edges are prefetched.
const BLOCKS_AHEAD: usize = 24;
/// A list of at most this many edges is copied in one step of a fixed size.
const SHORT_LIST: usize = 4;

/// The pointers in every block of a heap. A block's edges are in the order of its words, and
/// those of unaligned pointers are last.
pub(in crate::leak) struct EdgeTable {
    shards: Vec<Shard>,
    block_count: usize,
    shortcuts: OnceLock<Shortcuts>,
}

/// The edges of [`SHARD_BLOCKS`] blocks with consecutive ids.
struct Shard {
    /// A list for each block. That of a large block is empty, which keeps positions within 32 bits.
    lists: EdgeLists,
    /// The ids and the edges of the blocks that are larger than [`MAX_PIECE`].
    large_blocks: Vec<(usize, Vec<Edge>)>,
    has_ambiguous_edges: bool,
}

impl EdgeTable {
    /// Reads every block, on the threads of the current rayon pool. Any of them tells `progress`
    /// how many more bytes it has read.
    pub(in crate::leak) fn read(graph: &HeapGraph<'_>, progress: impl Fn(u64) + Sync) -> Self {
        let block_count = graph.blocks.len();
        let first_ids = (0..block_count).into_par_iter().step_by(SHARD_BLOCKS);
        let shards = first_ids.map(|first| {
            let ids = first..block_count.min(first + SHARD_BLOCKS);
            Shard::read(graph, ids, &progress)
        });
        Self {
            shards: shards.collect(),
            block_count,
            shortcuts: OnceLock::new(),
        }
    }

    /// Gives the blocks that hold the unaligned pointers of `graph` an ambiguous edge for each.
    pub(in crate::leak) fn add_unaligned(&mut self, graph: &HeapGraph<'_>) {
        let holders = graph
            .unaligned
            .iter()
            .filter_map(|it| graph.blocks.containing(it.location));
        let mut stale = Vec::from_iter(holders.map(|holder| holder.id / SHARD_BLOCKS));
        stale.dedup();
        let shards = self.shards.par_iter_mut().enumerate();
        shards
            .filter(|(position, _)| stale.binary_search(position).is_ok())
            .for_each(|(position, shard)| shard.add_unaligned(graph, position * SHARD_BLOCKS));
        self.shortcuts = OnceLock::new();
    }

    pub(in crate::leak) fn block_count(&self) -> usize {
        self.block_count
    }

    pub(in crate::leak) fn edge_count(&self) -> usize {
        self.shards.iter().map(Shard::edge_count).sum()
    }

    /// The edges from the block with `id`.
    #[inline(always)]
    pub(in crate::leak) fn of(&self, id: usize) -> &[Edge] {
        let shard = &self.shards[id / SHARD_BLOCKS];
        let (starts, index) = (&shard.lists.starts, id % SHARD_BLOCKS);
        let edges = &shard.lists.edges[starts[index] as usize..starts[index + 1] as usize];
        if !shard.large_blocks.is_empty() && edges.is_empty() {
            return shard.edges_of_large_block(id);
        }
        edges
    }

    /// Appends the edges from the blocks with `ids` to `gathered`.
    pub(in crate::leak) fn gather(&self, ids: &[u32], gathered: &mut Vec<Edge>) {
        for &id in ids {
            let shard = &self.shards[id as usize / SHARD_BLOCKS];
            let edges = self.of(id as usize);
            let start = shard.lists.starts[id as usize % SHARD_BLOCKS] as usize;
            match shard.lists.edges[start..].first_chunk::<SHORT_LIST>() {
                // Most lists are short. To copy too many and drop the rest takes no call and no loop.
                Some(window) if edges.len() <= SHORT_LIST && shard.large_blocks.is_empty() => {
                    gathered.extend_from_slice(window);
                    gathered.truncate(gathered.len() - (SHORT_LIST - edges.len()));
                }
                _ => gathered.extend_from_slice(edges),
            }
        }
    }

    /// The ids of the blocks that have an ambiguous edge, in order.
    pub(in crate::leak) fn with_ambiguous_edges(&self) -> impl Iterator<Item = usize> {
        let shards = self.shards.iter().zip((0..).step_by(SHARD_BLOCKS));
        shards
            .filter(|(shard, _)| shard.has_ambiguous_edges)
            .flat_map(|(_, first)| first..self.block_count.min(first + SHARD_BLOCKS))
            .filter(|&id| has_ambiguous_edge(self.of(id)))
    }

    /// Starts to fetch the record of where the edges of the block with `id` are.
    #[inline(always)]
    fn prefetch_position(&self, id: usize) {
        prefetch(&self.shards[id / SHARD_BLOCKS].lists.starts[id % SHARD_BLOCKS]);
    }

    /// Starts to fetch the edges of the block with `id`.
    #[inline(always)]
    fn prefetch_edges(&self, id: usize) {
        let lists = &self.shards[id / SHARD_BLOCKS].lists;
        if let Some(edge) = lists.edges.get(lists.starts[id % SHARD_BLOCKS] as usize) {
            prefetch(edge);
        }
    }

    /// Prefetches the edges of blocks further along `queue`, for a breadth-first search that is
    /// about to scan its first. If the queue is short, it prefetches along any shortcut from that
    /// first block instead.
    #[inline(always)]
    pub(in crate::leak) fn prefetch_for_queue(&self, queue: &[u32]) {
        let Some(&soon) = queue.get(BLOCKS_AHEAD) else {
            return self.prefetch_shortcut(queue[0] as usize);
        };
        self.prefetch_edges(soon as usize);
        if let Some(&later) = queue.get(2 * BLOCKS_AHEAD) {
            self.prefetch_position(later as usize);
        }
    }

    /// Prefetches for a search that has come to the block with `id`, and has no others to go on
    /// with meanwhile. It does nothing before [`build_shortcuts`](Self::build_shortcuts).
    #[inline(always)]
    fn prefetch_shortcut(&self, id: usize) {
        if let Some(shortcut) = self.shortcut_from(id) {
            self.prefetch_all(&shortcut.blocks);
        }
    }

    /// Starts to fetch the edges of all the blocks with `ids`.
    fn prefetch_all(&self, ids: &[u32]) {
        ids.iter()
            .for_each(|&id| self.prefetch_position(id as usize));
        ids.iter().for_each(|&id| self.prefetch_edges(id as usize));
    }

    /// The shortcut from the block with `id`, if shortcuts have been built and that is an entry.
    #[inline(always)]
    pub(in crate::leak) fn shortcut_from(&self, id: usize) -> Option<&Shortcut> {
        self.shortcuts.get()?.starting_at(id)
    }

    /// Builds the shortcuts that speed up searches along long lists, unless that has been done. It
    /// takes about as long as one search of the whole heap.
    pub(in crate::leak) fn build_shortcuts(&self) {
        self.shortcuts.get_or_init(|| {
            Shortcuts::build(self.block_count, |queue| {
                self.prefetch_for_queue(queue);
                self.of(queue[0] as usize)
            })
        });
    }
}

fn has_ambiguous_edge(edges: &[Edge]) -> bool {
    edges.iter().any(|edge| edge.is_ambiguous())
}

impl Shard {
    /// Reads the pointers in the blocks `ids` as edges, and tells `progress` how many bytes that
    /// was. The edges of large blocks are kept apart.
    fn read(graph: &HeapGraph<'_>, ids: Range<usize>, progress: impl Fn(u64)) -> Self {
        let mut reader = EdgeReader::new(graph);
        let (mut large_blocks, mut bytes_read) = (Vec::new(), 0);
        for (run, blocks) in graph.blocks.with_ids(ids) {
            for block in blocks {
                graph.prefetch_after(run, block);
                if let Some(bytes) = graph.bytes_if_small(run, block) {
                    reader.read(bytes);
                } else if block.size <= MAX_PIECE as u64 {
                    graph
                        .contents(block)
                        .for_each(|(_, bytes)| reader.read(bytes));
                } else {
                    large_blocks.push((block.id, edges_in_memory(graph, graph.contents(block))));
                }
                reader.end_list();
                bytes_read += block.size;
            }
        }
        progress(bytes_read);
        let lists = reader.finish();
        Self {
            has_ambiguous_edges: has_ambiguous_edge(&lists.edges)
                || large_blocks
                    .iter()
                    .any(|(_, edges)| has_ambiguous_edge(edges)),
            lists,
            large_blocks,
        }
    }

    /// Appends to each block's edges those of its unaligned pointers. The first block has `first_id`.
    fn add_unaligned(&mut self, graph: &HeapGraph<'_>, first_id: usize) {
        let (mut edges, mut starts) = (Vec::new(), vec![0]);
        for (id, bounds) in (first_id..).zip(self.lists.starts.windows(2)) {
            edges.extend(&self.lists.edges[bounds[0] as usize..bounds[1] as usize]);
            let list = match self.large_blocks.binary_search_by_key(&id, |&(id, _)| id) {
                Ok(position) => &mut self.large_blocks[position].1,
                Err(_) => &mut edges,
            };
            let pointers = graph.unaligned_in(graph.blocks.with_id(id).range());
            list.extend(pointers.map(|pointer| Edge::new(pointer.target.id, true)));
            starts.push(edges.len() as u32);
        }
        self.lists = EdgeLists { edges, starts };
        self.has_ambiguous_edges = true;
    }

    fn edge_count(&self) -> usize {
        let in_large_blocks = self.large_blocks.iter().map(|(_, edges)| edges.len());
        self.lists.edges.len() + in_large_blocks.sum::<usize>()
    }

    /// The edges of the block with `id`, if that is one of the large blocks, and otherwise none.
    fn edges_of_large_block(&self, id: usize) -> &[Edge] {
        match self.large_blocks.binary_search_by_key(&id, |&(id, _)| id) {
            Ok(position) => &self.large_blocks[position].1,
            Err(_) => &[],
        }
    }
}
