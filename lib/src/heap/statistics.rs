//! How much of a heap is used, and by what.

use std::iter::Sum;
use std::ops::AddAssign;

use rayon::prelude::*;
use serde::Serialize;

use super::blocks::{BlockIndex, BlockRun};
use crate::address::RuntimeAddress;
use crate::text::listed;

/// A number of blocks and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The number of blocks.
    pub blocks: u64,
    /// The total size of the blocks, in bytes.
    pub bytes: u64,
}

impl Tally {
    /// The tally of a single block.
    pub(crate) fn one(bytes: u64) -> Self {
        Self { blocks: 1, bytes }
    }

    /// The tally of a number of blocks that have one size.
    pub(super) fn many(blocks: u64, size: u64) -> Self {
        let bytes = blocks * size;
        Self { blocks, bytes }
    }

    /// Takes out a block of `bytes` that was counted.
    pub(super) fn remove(&mut self, bytes: u64) {
        self.blocks -= 1;
        self.bytes -= bytes;
    }
}

impl AddAssign for Tally {
    /// Adds the blocks and the bytes of `other`. The bytes saturate.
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

/// One of the parts that an allocator divides its heap into: an arena or a cache.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pool {
    /// A name such as `main arena 0x7f657cdf1c60` or `umem_alloc_64`.
    pub name: String,
    /// The blocks that the program has.
    pub used: Tally,
    /// The blocks that the allocator can hand out, with those in its threads' caches.
    pub free: Tally,
    /// The bytes that the pool takes up, with the allocator's records.
    pub reserved: u64,
    /// The IDs of the threads that allocate from it, for an arena of glibc.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<u32>,
}

impl Pool {
    pub(super) fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            used: Tally::default(),
            free: Tally::default(),
            reserved: 0,
            threads: Vec::new(),
        }
    }

    /// The threads that allocate from it as a phrase, such as `threads 7 and 9`, if any are known to.
    pub(crate) fn users(&self) -> Option<String> {
        const MOST_LISTED: usize = 4;
        match self.threads[..] {
            [] => None,
            [only] => Some(format!("thread {only}")),
            _ => Some(format!("threads {}", listed(&self.threads, MOST_LISTED))),
        }
    }
}

/// The blocks that are larger than half of `up_to` bytes, and no larger than all of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SizeClass {
    /// The largest size in the class, which is a power of two.
    pub up_to: u64,
    /// The live blocks in the class.
    #[serde(flatten)]
    pub tally: Tally,
}

/// Damage to a heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The address of the damaged block, or of the allocator's record.
    pub address: RuntimeAddress,
    /// A sentence that says what is wrong there.
    pub message: String,
}

/// A tally for each power of two.
type TalliesBySize = [Tally; u64::BITS as usize];

/// Counts `blocks` by their sizes rounded up to powers of two, the smallest first. Empty classes
/// are left out.
pub(super) fn histogram(blocks: &BlockIndex) -> Vec<SizeClass> {
    let runs = blocks.runs().par_iter();
    let Some(tallies) = runs.map(count_by_size).reduce_with(add_tallies) else {
        return Vec::new();
    };
    let classes = tallies
        .into_iter()
        .enumerate()
        .map(|(bits, tally)| SizeClass {
            up_to: 1 << bits,
            tally,
        });
    classes.filter(|class| class.tally.blocks > 0).collect()
}

/// Tallies the blocks of `run` by their sizes, each rounded up to a power of two.
fn count_by_size(run: &BlockRun) -> TalliesBySize {
    let mut tallies = [Tally::default(); u64::BITS as usize];
    for block in run.iter() {
        tallies[block.size.next_power_of_two().ilog2() as usize] += Tally::one(block.size);
    }
    tallies
}

fn add_tallies(mut sums: TalliesBySize, more: TalliesBySize) -> TalliesBySize {
    for (sum, tally) in sums.iter_mut().zip(more) {
        *sum += tally;
    }
    sums
}
