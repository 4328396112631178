//! How much of a heap is used, and by what.

use std::iter::Sum;
use std::ops::AddAssign;

use rayon::prelude::*;
use serde::Serialize;

use super::Heap;
use super::blocks::Run;
use crate::address::RuntimeAddress;

/// A number of blocks and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// How many blocks.
    pub blocks: u64,
    /// Their total size.
    pub bytes: u64,
}

impl Tally {
    pub(crate) fn one(bytes: u64) -> Self {
        Self { blocks: 1, bytes }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// An arena or a cache.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pool {
    /// Such as `main arena 0x7f657cdf1c60` or `umem_alloc_64`.
    pub name: String,
    /// The program's blocks.
    pub used: Tally,
    /// What the allocator can hand out, its threads' caches included.
    pub free: Tally,
    /// The bytes that it takes up, with its own records.
    pub reserved: u64,
}

impl Pool {
    pub(super) fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            used: Tally::default(),
            free: Tally::default(),
            reserved: 0,
        }
    }
}

/// The blocks that are larger than half of `up_to` bytes, and no larger than all of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SizeClass {
    /// A power of two.
    pub up_to: u64,
    /// The blocks.
    #[serde(flatten)]
    pub tally: Tally,
}

/// Damage to a heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The block, or the allocator's record.
    pub address: RuntimeAddress,
    /// What is wrong with it.
    pub message: String,
}

impl Heap<'_> {
    /// The live blocks by size, the smallest first. Empty classes are left out.
    pub fn histogram(&self) -> Vec<SizeClass> {
        let count = |run: &Run| {
            let mut classes = [Tally::default(); 64];
            for block in run.iter() {
                classes[block.size.next_power_of_two().ilog2() as usize] += Tally::one(block.size);
            }
            classes
        };
        let add = |mut sum: [Tally; 64], more: [Tally; 64]| {
            sum.iter_mut()
                .zip(more)
                .for_each(|(sum, more)| *sum += more);
            sum
        };
        let classes = self
            .found
            .blocks
            .runs()
            .par_iter()
            .map(count)
            .reduce_with(add);
        (classes.into_iter().flatten().enumerate())
            .filter(|(_, tally)| tally.blocks > 0)
            .map(|(bits, tally)| SizeClass {
                up_to: 1 << bits,
                tally,
            })
            .collect()
    }
}
