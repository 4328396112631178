//! Marking every block that some edges lead to.
//!
//! The worklist holds the blocks that are marked and not yet scanned. While it is short, it is a
//! queue. When it gets long it is dropped, and the mark bits themselves stand for it: the newly
//! marked blocks are then scanned in the order of their ids, which reads the table of edges from end
//! to end instead of at random. If it stays very short, the marker is on a linked list, and takes the
//! table's shortcuts along that.
//!
//! With only the queue, a scan of ten million blocks takes twice as long for a tree, and four times
//! as long for a list.

use super::block_list::BlockList;
use super::edges::{Edge, EdgeTable, Shortcut};
use crate::heap::blocks::BlockSet;

/// A marker hands on the blocks that it has scanned once it has this many.
const VISITS_PER_BATCH: usize = 1024;
/// A queue with fewer blocks than this has too few to prefetch.
const SHORT_QUEUE: usize = 16;

/// Which edges a search follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Follow {
    ExactEdges,
    AllEdges,
}

impl Follow {
    #[inline(always)]
    pub(super) fn includes(self, edge: Edge) -> bool {
        self == Self::AllEdges || !edge.is_ambiguous()
    }
}

/// The numbers of blocks at which a marker changes its way of working. What it marks does not
/// depend on them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thresholds {
    /// From this length of the worklist on, blocks are scanned in the order of their ids.
    pub id_order: usize,
    /// Once this many blocks have been scanned with a short queue, shortcuts are built.
    pub shortcuts: usize,
}

impl Thresholds {
    /// A pass in the order of ids pays once one block in this many is on the worklist.
    const ID_ORDER_ONE_IN: usize = 256;
    /// Shortcuts pay once one block in this many has been scanned with a short queue.
    const SHORTCUTS_ONE_IN: usize = 128;
    /// A small heap fits the processor's cache, where neither pays.
    const LOWEST: Self = Self {
        id_order: 1 << 10,
        shortcuts: 16 << 10,
    };

    /// The thresholds for a heap of `block_count` blocks: a 256th of them for the order of ids, but
    /// at least 1,024, and a 128th for shortcuts, but at least 16,384. Both steps take a time that
    /// grows with the heap.
    pub(super) fn for_heap(block_count: usize) -> Self {
        Self {
            id_order: (block_count / Self::ID_ORDER_ONE_IN).max(Self::LOWEST.id_order),
            shortcuts: (block_count / Self::SHORTCUTS_ONE_IN).max(Self::LOWEST.shortcuts),
        }
    }
}

/// Marks blocks. Give it some to start from and [`run`](Self::run) it, as often as needed.
pub(super) struct Marker<'a> {
    edges: &'a EdgeTable,
    follow: Follow,
    thresholds: Thresholds,
    /// The mark bits. A block that is in the set from the start is not scanned, so the set must
    /// also have the blocks that its exact edges lead to.
    pub marks: BlockSet,
    /// The worklist, and before it the scanned blocks that have not been handed on yet.
    queue: Vec<u32>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(
        edges: &'a EdgeTable,
        follow: Follow,
        thresholds: Thresholds,
        marks: BlockSet,
    ) -> Self {
        Self {
            edges,
            follow,
            thresholds,
            marks,
            queue: Vec::new(),
        }
    }

    /// Marks the block with `id` and adds it to the worklist. Returns false if it was marked already.
    #[inline(always)]
    pub(super) fn push_block(&mut self, id: usize) -> bool {
        let is_new = self.marks.add(id);
        if is_new {
            self.queue.push(id as u32);
        }
        is_new
    }

    /// Pushes the targets of those `edges` that this marker follows.
    #[inline(always)]
    pub(super) fn push_targets(&mut self, edges: &[Edge]) {
        for &edge in edges {
            if self.follow.includes(edge) {
                self.push_block(edge.target());
            }
        }
    }

    /// Marks all that the worklist leads to. `visit` gets the id of each block that was marked
    /// since the last run, in batches.
    pub(super) fn run(&mut self, mut visit: impl FnMut(&[u32])) {
        let (mut scanned, mut scanned_with_short_queue) = (0, 0);
        let mut on_shortcuts = BlockList::new(self.edges.block_count());
        while scanned < self.queue.len() {
            let waiting = self.queue.len() - scanned;
            let is_long = waiting >= self.thresholds.id_order;
            if is_long || scanned >= VISITS_PER_BATCH.max(waiting) {
                visit(&self.queue[..scanned]);
                self.queue.drain(..scanned);
                scanned = 0;
            }
            if is_long {
                self.scan_in_id_order(&mut visit);
                continue;
            }
            if waiting < SHORT_QUEUE {
                scanned_with_short_queue += 1;
                if scanned_with_short_queue == self.thresholds.shortcuts {
                    self.edges.build_shortcuts();
                }
            }
            let id = self.queue[scanned] as usize;
            if let Some(shortcut) = self.edges.shortcut_from(id) {
                self.take_shortcut(shortcut, &mut on_shortcuts);
            } else {
                self.edges.prefetch_for_queue(&self.queue[scanned..]);
                self.push_targets(self.edges.of(id));
            }
            scanned += 1;
        }
        visit(&self.queue);
        self.queue.clear();
        on_shortcuts.visit(VISITS_PER_BATCH, visit);
    }

    /// Marks the blocks of `shortcut`, which need no scan, and pushes what its exits lead to. Adds the
    /// blocks that were not marked before to `newly_marked`.
    fn take_shortcut(&mut self, shortcut: &Shortcut, newly_marked: &mut BlockList) {
        for &id in &shortcut.blocks {
            if self.marks.add(id as usize) {
                newly_marked.add(id);
            }
        }
        self.push_targets(&shortcut.exits);
    }

    /// Empties the worklist, and marks what it leads to by passes over the heap in the order of
    /// ids, for as long as each finds many blocks to scan. `visit` gets the scanned blocks, and the
    /// last few that are not go back on the worklist.
    fn scan_in_id_order(&mut self, visit: &mut impl FnMut(&[u32])) {
        let mut scanned = self.marks.clone();
        for id in self.queue.drain(..) {
            scanned.remove(id as usize);
        }
        let block_count = self.edges.block_count();
        let (mut batch, mut gathered) = (Vec::new(), Vec::new());
        loop {
            let mut count = 0;
            for first in (0..block_count).step_by(VISITS_PER_BATCH) {
                let ids = first..block_count.min(first + VISITS_PER_BATCH);
                batch.clear();
                self.marks
                    .copy_new_to(&scanned, ids)
                    .for_each(|id| batch.push(id as u32));
                self.mark_targets_of(&batch, &mut gathered);
                visit(&batch);
                count += batch.len();
            }
            if count < self.thresholds.id_order {
                break;
            }
        }
        let unscanned = self.marks.copy_new_to(&scanned, 0..block_count);
        self.queue.extend(unscanned.map(|id| id as u32));
    }

    /// Sets the mark bits of what the blocks with `ids` point at. `gathered` is room for their edges.
    fn mark_targets_of(&mut self, ids: &[u32], gathered: &mut Vec<Edge>) {
        // The edges are gathered first. A loop for each block would be mispredicted at every one,
        // and then the bits could not be fetched side by side.
        gathered.clear();
        self.edges.gather(ids, gathered);
        for &edge in gathered.iter() {
            if self.follow.includes(edge) {
                self.marks.add(edge.target());
            }
        }
    }
}
