//! The set of roots that lead to each block.
//!
//! The roots take turns. Each marks all that it leads to, and adds itself to the sets of those
//! blocks. Blocks with the same set share one record of it.
//!
//! A structure that hundreds of threads share would be searched hundreds of times. So a set can be
//! *closed*: it then says only that more roots lead to its blocks, and later roots skip those. They
//! miss nothing by that, since whatever such a block leads to has a closed set too.

use rayon::prelude::*;

use super::block_list::BlockList;
use super::edges::{Edge, EdgeTable};
use super::mark::{Follow, Marker, Thresholds};
use crate::heap::blocks::BlockSet;

/// The most roots that a set names.
const MAX_ROOTS: usize = 256;
/// The most roots that a set names once the searches have used up their budget.
const MAX_ROOTS_OVER_BUDGET: usize = 3;
/// The budget is this many searches of the whole heap, on top of [`BASE_BUDGET`].
const BUDGET_IN_SEARCHES: usize = 3;
/// The number of blocks and edges that may be searched in any heap, however small.
const BASE_BUDGET: usize = 50_000_000;

/// The limits on the number of roots that a set names.
#[derive(Clone, Copy, Debug)]
pub(super) struct SetLimits {
    /// The most roots in any set.
    pub roots: usize,
    /// The number of blocks and edges that are searched before the next limit applies.
    pub work: usize,
    /// From then on, a set that has this many roots gains no more.
    pub roots_after_work: usize,
}

impl SetLimits {
    /// Limits of 256 roots to a set, which drop to 3 after the work of three searches of the whole
    /// heap and of 50 million more blocks and edges.
    pub(super) fn for_heap(edges: &EdgeTable) -> Self {
        Self {
            roots: MAX_ROOTS,
            work: BUDGET_IN_SEARCHES * (edges.block_count() + edges.edge_count()) + BASE_BUDGET,
            roots_after_work: MAX_ROOTS_OVER_BUDGET,
        }
    }
}

/// The position of a set among those of an [`Ownership`]. It depends on the order in which blocks
/// were visited, so it means nothing to another search of the same heap.
pub(super) type RootSetId = u32;

/// What a set holds, which is the same in every search of a heap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct RootSetKey {
    /// The numbers of its roots, the highest first.
    roots: Vec<usize>,
    is_closed: bool,
}

/// The set of a block that no root leads to.
const EMPTY_SET: RootSetId = 0;

/// A set of roots, as a smaller set and one more root.
#[derive(Clone, Copy, Default)]
struct RootSet {
    without_last: RootSetId,
    /// The number of the last root. A closed set has none, and stands for any that come later.
    last_root: Option<u32>,
    root_count: u32,
    /// The root that last extended this set, and the set that resulted, which the root's other
    /// blocks then share.
    successor: Option<(u32, RootSetId)>,
}

/// Which roots lead to each block, along any edges.
pub(super) struct Ownership<'a> {
    edges: &'a EdgeTable,
    limits: SetLimits,
    /// Before each root's turn, the marked blocks are exactly those whose sets are closed.
    marker: Marker<'a>,
    sets: Vec<RootSet>,
    set_of_block: Vec<RootSetId>,
    root_count: u32,
    work_done: usize,
}

impl<'a> Ownership<'a> {
    /// The ownership of a heap that has no roots yet.
    pub(super) fn new(edges: &'a EdgeTable, thresholds: Thresholds, limits: SetLimits) -> Self {
        let marks = BlockSet::new(edges.block_count());
        Self {
            edges,
            limits,
            marker: Marker::new(edges, Follow::AllEdges, thresholds, marks),
            sets: vec![RootSet::default()],
            // Pages that the system zeroes would fault twice, since each entry is read before it is written.
            set_of_block: rayon::iter::repeat_n(EMPTY_SET, edges.block_count()).collect(),
            root_count: 0,
            work_done: 0,
        }
    }

    /// Adds a root that has `root_edges` to the set of every block that it leads to. A set that is
    /// at the limit of roots is closed instead, and that limit drops once the budget of work is
    /// spent. Roots are numbered from 0, in the order of these calls.
    pub(super) fn add_root(&mut self, root_edges: &[Edge]) {
        let root = self.root_count;
        self.root_count += 1;
        let most_roots = if self.work_done < self.limits.work {
            self.limits.roots
        } else {
            self.limits.roots_after_work
        };
        let mut still_open = BlockList::new(self.edges.block_count());
        self.marker.push_targets(root_edges);
        self.marker.run(|ids| {
            for &id in ids {
                let set = &mut self.set_of_block[id as usize];
                *set = with_root(&mut self.sets, *set, root, most_roots);
                if self.sets[*set as usize].last_root.is_some() {
                    still_open.add(id);
                }
                self.work_done += 1 + self.edges.of(id as usize).len();
            }
        });
        still_open.remove_from(&mut self.marker.marks);
    }

    /// The set of the block with `id`.
    #[inline]
    pub(super) fn set_of(&self, id: usize) -> RootSetId {
        self.set_of_block[id]
    }

    /// The number of sets. Not all of them still have blocks.
    pub(super) fn set_count(&self) -> usize {
        self.sets.len()
    }

    /// The numbers of the roots that `set` names, the highest first.
    pub(super) fn roots_in(&self, set: RootSetId) -> impl Iterator<Item = usize> {
        let subsets = std::iter::successors(Some(set), |&set| {
            (set != EMPTY_SET).then(|| self.sets[set as usize].without_last)
        });
        subsets.filter_map(|set| Some(self.sets[set as usize].last_root? as usize))
    }

    /// Whether more roots lead to the blocks of `set` than it names.
    pub(super) fn is_closed(&self, set: RootSetId) -> bool {
        set != EMPTY_SET && self.sets[set as usize].last_root.is_none()
    }

    /// What identifies `set` in any search of this heap.
    pub(super) fn key_of(&self, set: RootSetId) -> RootSetKey {
        RootSetKey {
            roots: self.roots_in(set).collect(),
            is_closed: self.is_closed(set),
        }
    }
}

/// Returns the set that has the roots of `set` and `root`, which is added to `sets` unless it has
/// been made before. If that would be more than `most_roots`, it is `set` closed instead.
#[inline(always)]
fn with_root(sets: &mut Vec<RootSet>, set: RootSetId, root: u32, most_roots: usize) -> RootSetId {
    let RootSet {
        successor,
        root_count,
        ..
    } = sets[set as usize];
    let has_room = (root_count as usize) < most_roots;
    // A set that has no room always has the same successor, whichever root closed it.
    if let Some((latest_root, larger)) = successor
        && (latest_root == root || sets[larger as usize].last_root.is_none())
    {
        return larger;
    }
    let larger = sets.len() as RootSetId;
    sets[set as usize].successor = Some((root, larger));
    sets.push(RootSet {
        without_last: set,
        last_root: has_room.then_some(root),
        root_count: root_count + 1,
        successor: None,
    });
    larger
}
