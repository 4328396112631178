//! A set of blocks, one bit each, that threads can share.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug)]
pub(crate) struct BlockSet(Box<[AtomicU64]>);

impl BlockSet {
    /// An empty set with room for the ids below `count`.
    pub(crate) fn new(count: usize) -> Self {
        Self((0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    pub(crate) fn contains(&self, id: usize) -> bool {
        self.0[id / 64].load(Relaxed) & 1 << (id % 64) != 0
    }

    /// True for the one caller that adds it.
    #[inline]
    pub(crate) fn insert(&self, id: usize) -> bool {
        let bit = 1 << (id % 64);
        !self.contains(id) && self.0[id / 64].fetch_or(bit, Relaxed) & bit == 0
    }

    pub(crate) fn remove(&self, id: usize) {
        self.0[id / 64].fetch_and(!(1 << (id % 64)), Relaxed);
    }

    /// The ids in `range` that are in the set.
    pub(crate) fn members(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        self.select(range, 0)
    }

    /// The ids in `range` that are not in the set. It may grow meanwhile, unseen.
    pub(crate) fn others(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        self.select(range, u64::MAX)
    }

    fn select(&self, range: Range<usize>, flip: u64) -> impl Iterator<Item = usize> {
        let ids = (range.start / 64..range.end.div_ceil(64)).flat_map(move |index| {
            let mut bits = self.0[index].load(Relaxed) ^ flip;
            (0..bits.count_ones()).map(move |_| {
                let id = index * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                id
            })
        });
        ids.filter(move |id| range.contains(id))
    }
}

impl Clone for BlockSet {
    fn clone(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|bits| bits.load(Relaxed).into())
                .collect(),
        )
    }
}
