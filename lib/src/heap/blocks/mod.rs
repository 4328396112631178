//! The live blocks of a heap, found by any address in constant time.
//!
//! The index takes four bytes a block and a sixty-fourth of the heap (a thirty-second where blocks
//! are aligned to eight bytes).

mod run;
mod set;

use std::ops::Range;

use rayon::prelude::*;
pub(crate) use run::{Run, Runs};
pub(crate) use set::BlockSet;

/// Addresses are grouped in tiles of a megabyte, and tiles that are 64 GiB apart share a hint.
const TILE_SHIFT: u32 = 20;
const HINTS: usize = 1 << 16;
const NO_RUN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    /// Its position among all blocks, in the order of their addresses.
    pub id: usize,
    /// What `malloc` returned.
    pub start: u64,
    pub size: u64,
}

impl Block {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    #[inline]
    pub(crate) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size.max(1)
    }
}

#[derive(Debug)]
pub(crate) struct Blocks {
    runs: Vec<Run>,
    /// For each tile, the first run in it.
    hints: Box<[u32; HINTS]>,
    count: usize,
}

impl Default for Blocks {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Blocks {
    /// The runs must not overlap.
    pub(crate) fn new(mut runs: Vec<Run>) -> Self {
        runs.sort_unstable_by_key(|run| run.start);
        let mut count = 0;
        for run in &mut runs {
            run.first = count;
            count += run.len();
        }
        let tiles = |run: &Run| run.start >> TILE_SHIFT..=(run.end - 1) >> TILE_SHIFT;
        let span: u64 = runs
            .iter()
            .map(|run| (run.end - run.start) >> TILE_SHIFT)
            .sum();
        // A hint is only a guess, so a heap too large for the table can have the same one everywhere.
        let is_vast = span > 4 * HINTS as u64;
        let mut hints = Box::new([if is_vast { 0 } else { NO_RUN }; HINTS]);
        for (index, run) in runs.iter().enumerate().rev().filter(|_| !is_vast) {
            tiles(run).for_each(|tile| hints[tile as usize % HINTS] = index as u32);
        }
        Self { runs, hints, count }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// From the first block's start to the last one's end.
    pub(crate) fn bounds(&self) -> Range<u64> {
        let ends = self.runs.first().zip(self.runs.last());
        ends.map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The position of the run that spans `address`.
    #[inline]
    pub(crate) fn run_of(&self, address: u64) -> Option<usize> {
        let hint = self.hints[(address >> TILE_SHIFT) as usize % HINTS] as usize;
        // A tile often has the end of one run and the start of the next.
        let hint = hint + usize::from(self.runs.get(hint)?.end <= address);
        if self
            .runs
            .get(hint)
            .is_some_and(|run| (run.start..run.end).contains(&address))
        {
            Some(hint)
        } else {
            self.search(address)
        }
    }

    #[inline(never)]
    fn search(&self, address: u64) -> Option<usize> {
        let index = self.runs.partition_point(|run| run.end <= address);
        (self.runs.get(index)?.start <= address).then_some(index)
    }

    /// The block that holds `address`.
    #[inline]
    pub(crate) fn around(&self, address: u64) -> Option<Block> {
        let run = &self.runs[self.run_of(address)?];
        let (index, start) = run.at_or_before(address);
        Some(run.block(index, start)).filter(|block| block.holds(address))
    }

    /// The block that starts at `address`.
    pub(crate) fn at(&self, address: u64) -> Option<Block> {
        self.around(address).filter(|block| block.start == address)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Block> {
        self.runs.iter().flat_map(Run::iter)
    }

    /// The blocks that are not in `set`, in order.
    pub(crate) fn outside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.runs.iter().flat_map(|run| run.outside(set))
    }

    /// The blocks that are in `set`, in order.
    pub(crate) fn inside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.runs
            .iter()
            .flat_map(|run| run.select(set.members(run.ids())))
    }

    /// The index without the blocks in `set`, which changes the ids.
    pub(crate) fn without(self, set: &BlockSet) -> Self {
        let filter = |run: Run| match set.members(run.ids()).next() {
            Some(_) => Runs::filter(&run, |block| set.contains(block.id)),
            None => vec![run],
        };
        Self::new(self.runs.into_par_iter().flat_map_iter(filter).collect())
    }
}

impl Run {
    pub(crate) fn ids(&self) -> Range<usize> {
        self.first..self.first + self.len()
    }

    /// The blocks that are not in `set`, in order.
    pub(crate) fn outside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.select(set.others(self.ids()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_address_finds_the_block_that_a_search_would(
            steps in prop::collection::vec((0u32..38, 0u32..34, 0u64..100), 1..60),
        ) {
            let mut runs = Runs::new(8);
            let mut expected = Vec::new();
            for (id, (gap, size, odd)) in steps.into_iter().enumerate() {
                // Mostly small, with some of every magnitude.
                let scaled = |bits: u32| if odd < 80 { odd * u64::from(bits % 4) } else { (1 << bits) + odd };
                let start = (runs.end() + scaled(gap)).next_multiple_of(8);
                runs.push(start, scaled(size));
                expected.push(Block { id, start, size: scaled(size) });
            }
            let blocks = Blocks::new(runs.finish());
            prop_assert_eq!(&blocks.iter().collect::<Vec<_>>(), &expected);
            for block in &expected {
                let only = BlockSet::new(blocks.len());
                only.insert(block.id);
                prop_assert_eq!(blocks.inside(&only).collect::<Vec<_>>(), [*block]);
                let Range { start, end } = block.range();
                for address in [start.wrapping_sub(1), start, start.midpoint(end), end.wrapping_sub(1), end] {
                    let searched = expected.iter().find(|block| block.holds(address));
                    prop_assert_eq!(blocks.around(address), searched.copied());
                }
            }
        }
    }
}
