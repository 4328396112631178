//! Blocks that lie close together, as a bitmap of their starts.

use super::Block;
use crate::process::prefetch;

/// A longer step from one start to the next begins a new run, so that the bitmap stays dense.
const MAX_STEP: u64 = 256 << 10;
/// Short runs are the units of parallel work, and cheap to rebuild.
const MAX_SPAN: u64 = 16 << 20;
/// Up to so many cells, stepping is faster than searching.
const NEAR: usize = 32;

#[derive(Debug)]
pub(crate) struct Run {
    /// The address of its first block.
    pub start: u64,
    /// The end of its last block.
    pub end: u64,
    /// The id of its first block.
    pub first: usize,
    /// Starts are `1 << shift` bytes apart, or a multiple of that.
    shift: u32,
    cells: Vec<Cell>,
    /// `u32::MAX` stands for a size that does not fit, which only the last block can have.
    sizes: Vec<u32>,
}

/// All that a look-up needs about 64 places where a block could start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    starts: u64,
    /// The number of starts in earlier cells.
    rank: u32,
    /// The place of the last of those.
    previous: u32,
}

impl Run {
    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    fn place(&self, address: u64) -> usize {
        ((address - self.start) >> self.shift).min(self.cells.len() as u64 * 64 - 1) as usize
    }

    /// What [`at_or_before`](Self::at_or_before) will read, for prefetching.
    #[inline]
    pub(crate) fn cell(&self, address: u64) -> &Cell {
        &self.cells[self.place(address) / 64]
    }

    /// The position in this run and the start of the last block that starts at or before `address`.
    #[inline]
    pub(crate) fn at_or_before(&self, address: u64) -> (usize, u64) {
        let place = self.place(address);
        let cell = self.cell(address);
        let starts = cell.starts << (63 - place % 64);
        let start = match starts {
            0 => u64::from(cell.previous),
            _ => place as u64 - u64::from(starts.leading_zeros()),
        };
        let index = cell.rank + starts.count_ones() - 1;
        (index as usize, self.start + (start << self.shift))
    }

    /// What [`block`](Self::block) will read, for prefetching.
    #[inline]
    pub(crate) fn size_entry(&self, index: usize) -> &u32 {
        &self.sizes[index]
    }

    #[inline]
    pub(crate) fn block(&self, index: usize, start: u64) -> Block {
        let size = match self.sizes[index] {
            u32::MAX => self.end - start,
            size => size.into(),
        };
        let id = self.first + index;
        Block { id, start, size }
    }

    /// The blocks, in the order of their addresses.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Block> {
        self.cells
            .iter()
            .zip(0u64..)
            .flat_map(move |(cell, number)| {
                let mut starts = cell.starts;
                let ranks = cell.rank..cell.rank + starts.count_ones();
                ranks.map(move |index| {
                    let place = number * 64 + u64::from(starts.trailing_zeros());
                    starts &= starts - 1;
                    self.block(index as usize, self.start + (place << self.shift))
                })
            })
    }

    /// The blocks that have the ascending `ids`.
    pub(crate) fn select(&self, ids: impl Iterator<Item = usize>) -> impl Iterator<Item = Block> {
        let mut number = 0;
        ids.map(move |id| {
            let index = id - self.first;
            let later = &self.cells[number + 1..];
            self.sizes
                .get(index + 16 * NEAR)
                .into_iter()
                .for_each(prefetch);
            later.get(2 * NEAR).into_iter().for_each(prefetch);
            let is_passed = |cell: &Cell| cell.rank as usize <= index;
            number += match later.get(NEAR) {
                Some(far) if is_passed(far) => later.partition_point(is_passed),
                _ => later.iter().take_while(|cell| is_passed(cell)).count(),
            };
            self.in_cell(number, index)
        })
    }

    fn in_cell(&self, number: usize, index: usize) -> Block {
        let Cell { starts, rank, .. } = self.cells[number];
        let starts = (rank as usize..index).fold(starts, |starts, _| starts & (starts - 1));
        let place = number as u64 * 64 + u64::from(starts.trailing_zeros());
        self.block(index, self.start + (place << self.shift))
    }
}

/// Makes runs of blocks that come in the order of their addresses.
#[derive(Debug)]
pub(crate) struct Runs {
    done: Vec<Run>,
    open: Run,
    /// The start of the latest block.
    latest: u64,
}

impl Runs {
    /// Every block must start at a multiple of `alignment`, a power of two.
    pub(crate) fn new(alignment: u64) -> Self {
        Self {
            done: Vec::new(),
            open: Self::empty(0, alignment.ilog2()),
            latest: 0,
        }
    }

    fn empty(start: u64, shift: u32) -> Run {
        Run {
            start,
            end: start,
            first: 0,
            shift,
            cells: Vec::new(),
            sizes: Vec::new(),
        }
    }

    /// The end of the latest block. The next must not start before it.
    pub(crate) fn end(&self) -> u64 {
        self.open.end
    }

    #[inline]
    pub(crate) fn push(&mut self, start: u64, size: u64) {
        if start - self.latest > MAX_STEP
            || start - self.open.start >= MAX_SPAN
            || self.open.len() == 0
        {
            self.close(start);
        }
        let run = &mut self.open;
        let place = ((start - run.start) >> run.shift) as usize;
        while run.cells.len() <= place / 64 {
            run.cells.push(Cell {
                starts: 0,
                rank: run.sizes.len() as u32,
                previous: ((self.latest - run.start) >> run.shift) as u32,
            });
        }
        run.cells[place / 64].starts |= 1 << (place % 64);
        run.sizes.push(u32::try_from(size).unwrap_or(u32::MAX));
        // A block of no bytes still has an address.
        run.end = start + size.max(1);
        self.latest = start;
    }

    #[cold]
    fn close(&mut self, next: u64) {
        let empty = Self::empty(next, self.open.shift);
        let mut run = std::mem::replace(&mut self.open, empty);
        self.latest = next;
        if run.len() > 0 {
            run.cells.shrink_to_fit();
            run.sizes.shrink_to_fit();
            self.done.push(run);
        }
    }

    pub(crate) fn finish(mut self) -> Vec<Run> {
        self.close(0);
        self.done
    }

    /// What is left of `run` without the blocks that `is_dropped` picks.
    pub(super) fn filter(run: &Run, is_dropped: impl Fn(&Block) -> bool) -> Vec<Run> {
        let mut runs = Self::new(1 << run.shift);
        (run.iter().filter(|block| !is_dropped(block)))
            .for_each(|block| runs.push(block.start, block.size));
        runs.finish()
    }
}
