//! Sums the samples of a text file by their stacks.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::stacks::RawStacks;
use crate::Result;

/// Each distinct stack of a file, with sums of type `T`.
#[derive(Debug, Default)]
pub(crate) struct SampledStacks<T> {
    pub stacks: RawStacks,
    /// The sums of each stack, in the order of `stacks`.
    pub sums: Vec<T>,
    /// The position of each of `stacks`, by the hash of its frames.
    positions: HashTable<usize>,
    hasher: RandomState,
}

impl<T: Default> SampledStacks<T> {
    /// The sums of `stack`, whose frames have been interned. It is added if it is new.
    pub(super) fn sums_of(&mut self, stack: &[u32]) -> Result<&mut T> {
        let hash = self.hasher.hash_one(stack);
        if let Some(&known) = self
            .positions
            .find(hash, |&it| self.stacks.list.get(it) == stack)
        {
            return Ok(&mut self.sums[known]);
        }
        let position = self.stacks.len();
        self.stacks.push(stack)?;
        self.sums.push(T::default());
        let hash_at = |&it: &usize| self.hasher.hash_one(self.stacks.list.get(it));
        self.positions.insert_unique(hash, position, hash_at);
        Ok(&mut self.sums[position])
    }
}
