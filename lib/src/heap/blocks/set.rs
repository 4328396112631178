//! A set of blocks, one bit each, that threads can share.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const IDS_PER_WORD: usize = u64::BITS as usize;

#[derive(Debug)]
pub(crate) struct BlockSet(Box<[AtomicU64]>);

impl BlockSet {
    /// An empty set with room for the ids below `count`.
    pub(crate) fn new(count: usize) -> Self {
        Self(
            (0..count.div_ceil(IDS_PER_WORD))
                .map(|_| AtomicU64::new(0))
                .collect(),
        )
    }

    #[inline]
    pub(crate) fn contains(&self, id: usize) -> bool {
        self.0[id / IDS_PER_WORD].load(Relaxed) & 1 << (id % IDS_PER_WORD) != 0
    }

    /// Adds `id`. Of the threads that add one id, only the first gets true.
    #[inline]
    pub(crate) fn insert(&self, id: usize) -> bool {
        let bit = 1 << (id % IDS_PER_WORD);
        !self.contains(id) && self.0[id / IDS_PER_WORD].fetch_or(bit, Relaxed) & bit == 0
    }

    /// Adds `id`, and returns whether it is new. This is faster than `insert`, but only for a set
    /// that no other thread uses.
    #[inline]
    pub(crate) fn add(&mut self, id: usize) -> bool {
        let (word, bit) = (
            self.0[id / IDS_PER_WORD].get_mut(),
            1 << (id % IDS_PER_WORD),
        );
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    pub(crate) fn remove(&mut self, id: usize) {
        *self.0[id / IDS_PER_WORD].get_mut() &= !(1 << (id % IDS_PER_WORD));
    }

    /// Removes the members of `other`, which has room for as many ids.
    pub(crate) fn remove_all(&mut self, other: &Self) {
        for (word, removed) in self.0.iter_mut().zip(&other.0) {
            *word.get_mut() &= !removed.load(Relaxed);
        }
    }

    /// The ids in `range` that are in the set.
    pub(crate) fn members(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        ids_of_bits(range, |index, mask| self.0[index].load(Relaxed) & mask)
    }

    /// The ids in `range` that are not in the set. Ids that are added meanwhile may be among them.
    pub(crate) fn non_members(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        ids_of_bits(range, |index, mask| !self.0[index].load(Relaxed) & mask)
    }

    /// Adds the members in `range` to `other`, and yields those that are new to it.
    pub(crate) fn copy_new_to<'a>(
        &'a self,
        other: &'a Self,
        range: Range<usize>,
    ) -> impl Iterator<Item = usize> {
        ids_of_bits(range, |index, mask| {
            let new = self.0[index].load(Relaxed) & !other.0[index].load(Relaxed) & mask;
            if new != 0 {
                other.0[index].fetch_or(new, Relaxed);
            }
            new
        })
    }
}

/// Yields the ids of the bits that `pick` returns. `pick` gets the position of each word of a set,
/// and a mask of that word's bits that are in `range`.
fn ids_of_bits(
    range: Range<usize>,
    pick: impl Fn(usize, u64) -> u64,
) -> impl Iterator<Item = usize> {
    (range.start / IDS_PER_WORD..range.end.div_ceil(IDS_PER_WORD)).flat_map(move |index| {
        let first = index * IDS_PER_WORD;
        let from_start = u64::MAX << range.start.saturating_sub(first);
        let up_to_end = u64::MAX >> (first + IDS_PER_WORD).saturating_sub(range.end);
        let mut bits = pick(index, from_start & up_to_end);
        std::iter::from_fn(move || {
            let id = (bits != 0).then(|| first + bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(id)
        })
    })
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
