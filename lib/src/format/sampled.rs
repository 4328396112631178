//! Numbers the stacks of a file of samples, in which most occur many times.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::stacks::RawStacks;
use crate::Result;

/// Each distinct stack of a file.
#[derive(Debug, Default)]
pub(super) struct DistinctStacks {
    pub stacks: RawStacks,
    /// The position of each of `stacks`, by the hash of its frames.
    positions: HashTable<u32>,
    hasher: RandomState,
}

impl DistinctStacks {
    /// The position of `stack`, whose frames have been interned. It is added if it is new.
    pub(super) fn position_of(&mut self, stack: &[u32]) -> Result<usize> {
        let hash = self.hasher.hash_one(stack);
        let is_it = |&it: &u32| self.stacks.list.get(it as usize) == stack;
        if let Some(&known) = self.positions.find(hash, is_it) {
            return Ok(known as usize);
        }
        let position = self.stacks.len();
        self.stacks.push(stack)?;
        let hash_at = |&it: &u32| self.hasher.hash_one(self.stacks.list.get(it as usize));
        self.positions.insert_unique(hash, position as u32, hash_at);
        Ok(position)
    }
}
