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

    /// Adds the frames and the stacks of `other` that are new, and returns the position here of each of its
    /// frames and of each of its stacks.
    pub(super) fn append(&mut self, other: Self) -> Result<(Vec<u32>, Vec<usize>)> {
        let (list, frames) = other.stacks.into_parts();
        let frames: Vec<u32> = frames
            .into_iter()
            .map(|it| self.stacks.intern(it))
            .collect::<Result<_>>()?;
        let (mut stacks, mut stack) = (Vec::new(), Vec::new());
        for own in list.iter() {
            stack.clear();
            stack.extend(own.iter().map(|&it| frames[it as usize]));
            stacks.push(self.position_of(&stack)?);
        }
        Ok((frames, stacks))
    }
}
