//! The live blocks of a heap, found by any address in constant time.
//!
//! The index takes four bytes a block and a sixty-fourth of the heap (a thirty-second where blocks
//! are aligned to eight bytes). It is asked about every word that a scan reads, most of which are no
//! addresses at all, so it takes plain numbers.

mod block;
mod run;
mod set;

use std::ops::Range;

pub(crate) use block::Block;
use rayon::prelude::*;
pub(crate) use run::{BlockRun, RunBuilder};
pub(crate) use set::BlockSet;

use crate::{Error, ErrorKind, Result};

/// Addresses are grouped in tiles of a megabyte.
const TILE_SHIFT: u32 = 20;
/// The size of the table of guesses. Tiles that are 64 GiB apart share an entry.
const GUESSES: usize = 1 << 16;
/// The guess for a tile that no run reaches into.
const NO_RUN: u32 = u32::MAX;
/// The most blocks that a scan can number. It keeps an id, a few more numbers and a flag in 32 bits.
const MAX_BLOCKS: u64 = 2_000_000_000;
/// The run of every block whose id is a multiple of this is on record.
const ID_STEP: usize = 256;

/// Refuses a heap of `count` blocks if a scan could not number them. A walker whose records each
/// state many blocks must call this before it makes room for them.
pub(super) fn check_block_count(count: u64) -> Result<()> {
    if count > MAX_BLOCKS {
        let cause = "the heap has more blocks than the limit of 2 billion";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// All live blocks, in runs of blocks that lie close together.
#[derive(Debug)]
pub(crate) struct BlockIndex {
    runs: Vec<BlockRun>,
    /// For each tile, the position in `runs` of the first run in it, or in a tile that shares its entry.
    guesses: Box<[u32; GUESSES]>,
    /// For every [`ID_STEP`]th block, the position of its run in `runs`.
    runs_by_id: Vec<u32>,
    count: usize,
}

impl Default for BlockIndex {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl BlockIndex {
    /// Sorts `runs`, which must not overlap, numbers their blocks in the order of their addresses,
    /// and builds the tables that find a block by address or by id.
    pub(crate) fn new(mut runs: Vec<BlockRun>) -> Self {
        runs.sort_unstable_by_key(|run| run.start);
        let (mut count, mut runs_by_id) = (0, Vec::new());
        for (run, position) in runs.iter_mut().zip(0..) {
            run.first_id = count;
            count += run.len();
            runs_by_id.resize(count.div_ceil(ID_STEP), position);
        }
        Self {
            guesses: first_run_of_each_tile(&runs),
            runs,
            runs_by_id,
            count,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// The runs of neighbouring blocks, in the order of their addresses.
    pub(crate) fn runs(&self) -> &[BlockRun] {
        &self.runs
    }

    /// The addresses from the first block's start to the last one's end.
    pub(crate) fn bounds(&self) -> Range<u64> {
        match (self.runs.first(), self.runs.last()) {
            (Some(first), Some(last)) => first.start..last.end,
            _ => 0..0,
        }
    }

    /// The position in [`runs`](Self::runs) of the run that spans `address`.
    #[inline]
    pub(crate) fn run_containing(&self, address: u64) -> Option<usize> {
        let guess = self.guesses[(address >> TILE_SHIFT) as usize % GUESSES] as usize;
        // A tile often has the end of one run and the start of the next.
        let guess = guess + usize::from(self.runs.get(guess)?.end <= address);
        match self.runs.get(guess) {
            Some(run) if (run.start..run.end).contains(&address) => Some(guess),
            _ => self.search_for_run(address),
        }
    }

    /// Finds the run that spans `address` by a binary search, for when the guess from its tile is
    /// wrong.
    #[inline(never)]
    fn search_for_run(&self, address: u64) -> Option<usize> {
        let index = self.runs.partition_point(|run| run.end <= address);
        (self.runs.get(index)?.start <= address).then_some(index)
    }

    /// The live block that holds `address`, at its start or further in. `None` between blocks.
    #[inline]
    pub(crate) fn containing(&self, address: u64) -> Option<Block> {
        let run = &self.runs[self.run_containing(address)?];
        let (index, start) = run.last_start_up_to(address);
        let block = run.block(index, start);
        block.holds(address).then_some(block)
    }

    /// Whether any block has a byte in `range`, which must not be empty.
    pub(crate) fn overlaps(&self, range: Range<u64>) -> bool {
        let earlier = self.runs.partition_point(|run| run.start < range.end);
        self.runs[..earlier].last().is_some_and(|run| {
            let (index, start) = run.last_start_up_to(range.end - 1);
            run.block(index, start).range().end > range.start
        })
    }

    /// The block that starts at `address`.
    pub(crate) fn starting_at(&self, address: u64) -> Option<Block> {
        self.containing(address)
            .filter(|block| block.start == address)
    }

    /// The position in [`runs`](Self::runs) of the run that has the block with `id`.
    #[inline]
    fn run_with_id(&self, id: usize) -> usize {
        let mut position = self.runs_by_id[id / ID_STEP] as usize;
        while self.runs[position].ids().end <= id {
            position += 1;
        }
        position
    }

    /// The block with `id`.
    pub(crate) fn with_id(&self, id: usize) -> Block {
        self.runs[self.run_with_id(id)].with_id(id)
    }

    /// The size of the block with `id`, which is found faster than its address.
    #[inline]
    pub(crate) fn size_of(&self, id: usize) -> u64 {
        self.runs[self.run_with_id(id)].size_of(id)
    }

    /// Starts to fetch what [`size_of`](Self::size_of) will read for `id`.
    #[inline]
    pub(crate) fn prefetch_size(&self, id: usize) {
        self.runs[self.run_with_id(id)].prefetch_size(id);
    }

    /// The blocks with `ids`, which must not be empty, a run at a time. Each run's come with its
    /// position in [`runs`](Self::runs).
    pub(crate) fn with_ids(
        &self,
        ids: Range<usize>,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = Block>)> {
        let positions = self.run_with_id(ids.start)..=self.run_with_id(ids.end - 1);
        positions.map(move |position| (position, self.runs[position].with_ids(ids.clone())))
    }

    /// Every block, in the order of their addresses.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Block> {
        self.runs.iter().flat_map(BlockRun::iter)
    }

    /// The blocks that are not in `set`, in order.
    pub(crate) fn outside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.runs.iter().flat_map(|run| run.outside(set))
    }

    /// The blocks that are not in `set`, for the threads of the current rayon pool.
    pub(crate) fn par_outside<'a>(
        &'a self,
        set: &'a BlockSet,
    ) -> impl ParallelIterator<Item = Block> {
        self.runs.par_iter().flat_map_iter(|run| run.outside(set))
    }

    /// The blocks that are in `set`, in order.
    pub(crate) fn inside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.runs
            .iter()
            .flat_map(|run| run.select(set.members(run.ids())))
    }

    /// The index without the blocks in `set`. The others get new ids.
    pub(crate) fn without(self, set: &BlockSet) -> Self {
        let runs = self.runs.into_par_iter();
        Self::new(runs.flat_map_iter(|run| run.without(set)).collect())
    }
}

/// Builds the table that guesses, for each megabyte of addresses, which of the `runs` it is in. For
/// a heap of more than 256 GiB, every guess is the first run.
fn first_run_of_each_tile(runs: &[BlockRun]) -> Box<[u32; GUESSES]> {
    let tiles: u64 = runs
        .iter()
        .map(|run| (run.end - run.start) >> TILE_SHIFT)
        .sum();
    if tiles > 4 * GUESSES as u64 {
        // The heap is too large for the table. A wrong guess only costs a search.
        return Box::new([0; GUESSES]);
    }
    let mut guesses = Box::new([NO_RUN; GUESSES]);
    for (index, run) in runs.iter().enumerate().rev() {
        for tile in run.start >> TILE_SHIFT..=(run.end - 1) >> TILE_SHIFT {
            guesses[tile as usize % GUESSES] = index as u32;
        }
    }
    guesses
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::address::RuntimeAddress;

    proptest! {
        #[test]
        fn every_address_finds_the_block_that_a_search_would(
            steps in prop::collection::vec((0u32..38, 0u32..34, 0u64..100), 1..60),
        ) {
            let mut runs = RunBuilder::new(8);
            let mut expected = Vec::new();
            for (id, (gap, size, odd)) in steps.into_iter().enumerate() {
                // Mostly small, with some of every magnitude.
                let scaled = |bits: u32| if odd < 80 { odd * u64::from(bits % 4) } else { (1 << bits) + odd };
                let start = (runs.end().0 + scaled(gap)).next_multiple_of(8);
                runs.push(RuntimeAddress(start), scaled(size));
                expected.push(Block { id, start, size: scaled(size) });
            }
            let blocks = BlockIndex::new(runs.finish());
            prop_assert_eq!(&blocks.iter().collect::<Vec<_>>(), &expected);
            for block in &expected {
                let only = BlockSet::new(blocks.len());
                only.insert(block.id);
                prop_assert_eq!(blocks.inside(&only).collect::<Vec<_>>(), [*block]);
                prop_assert_eq!((blocks.with_id(block.id), blocks.size_of(block.id)), (*block, block.size));
                let later = blocks.with_ids(block.id..blocks.len()).flat_map(|(_, blocks)| blocks);
                prop_assert_eq!(&later.collect::<Vec<_>>(), &expected[block.id..]);
                let Range { start, end } = block.range();
                for address in [start.wrapping_sub(1), start, start.midpoint(end), end.wrapping_sub(1), end] {
                    let searched = expected.iter().find(|block| block.holds(address));
                    prop_assert_eq!(blocks.containing(address), searched.copied());
                }
            }
        }
    }
}
