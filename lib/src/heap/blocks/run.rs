//! Blocks that lie close together, as a bitmap of their starts.
//!
//! A slot is an aligned address at which a block could start. The bitmap has a bit for each slot, and
//! the number of set bits before a slot is the position of its block in the table of sizes.

use std::ops::Range;

use super::block::Block;
use super::set::BlockSet;
use crate::address::RuntimeAddress;
use crate::process::prefetch;

/// A longer step from one start to the next begins a new run, so that the bitmap stays dense.
const MAX_STEP: u64 = 256 << 10;
/// Short runs are the units of parallel work, and cheap to rebuild.
const MAX_SPAN: u64 = 16 << 20;
const SLOTS_PER_CELL: usize = u64::BITS as usize;
/// Over up to this many cells, stepping is faster than searching.
const MAX_STEPPED_CELLS: usize = 32;
/// How far ahead of a selected block the cells and the sizes are prefetched.
const CELLS_AHEAD: usize = 64;
const SIZES_AHEAD: usize = 512;
/// Stands for a size that does not fit in the table. Only the last block of a run can be so large.
const HUGE_SIZE: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct BlockRun {
    /// The address of the first block.
    pub start: u64,
    /// The end of the last block.
    pub end: u64,
    /// The id of the first block.
    pub first_id: usize,
    /// Slots are `1 << slot_shift` bytes apart.
    slot_shift: u32,
    cells: Vec<BitmapCell>,
    sizes: Vec<u32>,
}

/// All that a look-up needs to know about 64 slots.
#[derive(Clone, Copy, Debug)]
struct BitmapCell {
    /// A bit for each slot at which a block starts.
    starts: u64,
    /// The number of blocks that start in earlier cells.
    rank: u32,
    /// The slot of the last block that starts in an earlier cell.
    previous_start: u32,
}

impl BlockRun {
    fn empty(start: u64, slot_shift: u32) -> Self {
        Self {
            start,
            end: start,
            first_id: 0,
            slot_shift,
            cells: Vec::new(),
            sizes: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    pub(crate) fn ids(&self) -> Range<usize> {
        self.first_id..self.first_id + self.len()
    }

    /// The slot of `address`, or the last slot for an address that is further into the last block.
    #[inline]
    fn slot_of(&self, address: u64) -> usize {
        let last = self.cells.len() * SLOTS_PER_CELL - 1;
        ((address - self.start) >> self.slot_shift).min(last as u64) as usize
    }

    /// The address of a `slot`, which is a place at which a block can start.
    #[inline]
    fn address_of_slot(&self, slot: usize) -> u64 {
        self.start + ((slot as u64) << self.slot_shift)
    }

    /// Starts to fetch what [`last_start_up_to`](Self::last_start_up_to) will read for `address`.
    #[inline]
    pub(crate) fn prefetch_cell(&self, address: u64) {
        prefetch(&self.cells[self.slot_of(address) / SLOTS_PER_CELL]);
    }

    /// Finds the last block that starts at or before `address`. Returns its position in this run,
    /// and its start.
    #[inline]
    pub(crate) fn last_start_up_to(&self, address: u64) -> (usize, u64) {
        let slot = self.slot_of(address);
        let cell = &self.cells[slot / SLOTS_PER_CELL];
        // The shift drops the later slots, and makes this one the top bit.
        let starts = cell.starts << (SLOTS_PER_CELL - 1 - slot % SLOTS_PER_CELL);
        let start = match starts {
            0 => cell.previous_start as usize,
            _ => slot - starts.leading_zeros() as usize,
        };
        let index = cell.rank + starts.count_ones() - 1;
        (index as usize, self.address_of_slot(start))
    }

    /// The block at position `index` in this run, whose `start` the caller knows.
    #[inline]
    pub(crate) fn block(&self, index: usize, start: u64) -> Block {
        let size = match self.sizes[index] {
            HUGE_SIZE => self.end - start,
            size => size.into(),
        };
        let id = self.first_id + index;
        Block { id, start, size }
    }

    /// The size of the block with `id`, which is in this run.
    #[inline]
    pub(crate) fn size_of(&self, id: usize) -> u64 {
        match self.sizes[id - self.first_id] {
            HUGE_SIZE => self.with_id(id).size,
            size => size.into(),
        }
    }

    /// Starts to fetch what [`size_of`](Self::size_of) will read for `id`.
    #[inline]
    pub(super) fn prefetch_size(&self, id: usize) {
        prefetch(&self.sizes[id - self.first_id]);
    }

    /// The block with `id`, which is in this run.
    pub(super) fn with_id(&self, id: usize) -> Block {
        let index = id - self.first_id;
        self.block_in_cell(index, self.cell_of_block(index, 0))
    }

    /// The blocks, in the order of their addresses.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Block> {
        self.with_ids(self.ids())
    }

    /// The blocks of this run whose ids are among `ids`, in order.
    pub(super) fn with_ids(&self, ids: Range<usize>) -> impl Iterator<Item = Block> + use<'_> {
        let first = ids.start.saturating_sub(self.first_id);
        let end = (ids.end - self.first_id).min(self.len());
        let mut cell_number = self.cell_of_block(first, 0);
        let mut starts = self.starts_from(first, cell_number);
        (first..end).map(move |index| {
            while starts == 0 {
                cell_number += 1;
                starts = self.cells[cell_number].starts;
            }
            let slot = cell_number * SLOTS_PER_CELL + starts.trailing_zeros() as usize;
            starts = without_lowest_bit(starts);
            self.block(index, self.address_of_slot(slot))
        })
    }

    /// The blocks that are not in `set`, in order.
    pub(crate) fn outside<'a>(&'a self, set: &'a BlockSet) -> impl Iterator<Item = Block> {
        self.select(set.non_members(self.ids()))
    }

    /// The blocks that have `ids`, which must be ascending.
    pub(crate) fn select(&self, ids: impl Iterator<Item = usize>) -> impl Iterator<Item = Block> {
        let mut cell_number = 0;
        ids.map(move |id| {
            let index = id - self.first_id;
            cell_number = self.cell_of_block(index, cell_number);
            self.block_in_cell(index, cell_number)
        })
    }

    /// The number of the cell in which the block at `index` starts, which is `earliest` or a later
    /// one. It also prefetches the cells and the sizes further on.
    #[inline]
    fn cell_of_block(&self, index: usize, earliest: usize) -> usize {
        let later = &self.cells[earliest + 1..];
        if let Some(size) = self.sizes.get(index + SIZES_AHEAD) {
            prefetch(size);
        }
        if let Some(cell) = later.get(CELLS_AHEAD) {
            prefetch(cell);
        }
        let is_reached = |cell: &BitmapCell| cell.rank as usize <= index;
        if later.get(MAX_STEPPED_CELLS).is_some_and(is_reached) {
            return earliest + later.partition_point(is_reached);
        }
        earliest + later.iter().take_while(|cell| is_reached(cell)).count()
    }

    /// The block at position `index` in this run, which is known to start in the cell `cell_number`.
    fn block_in_cell(&self, index: usize, cell_number: usize) -> Block {
        let starts = self.starts_from(index, cell_number);
        let slot = cell_number * SLOTS_PER_CELL + starts.trailing_zeros() as usize;
        self.block(index, self.address_of_slot(slot))
    }

    /// The bits of a cell for the block at `index`, which starts in it, and for the later blocks.
    fn starts_from(&self, index: usize, cell_number: usize) -> u64 {
        let BitmapCell {
            mut starts, rank, ..
        } = self.cells[cell_number];
        for _ in rank as usize..index {
            starts = without_lowest_bit(starts);
        }
        starts
    }

    /// The runs that are left when the blocks in `set` are taken out of this one.
    pub(super) fn without(self, set: &BlockSet) -> Vec<Self> {
        if set.members(self.ids()).next().is_none() {
            return vec![self];
        }
        let mut builder = RunBuilder::new(1 << self.slot_shift);
        for block in self.iter().filter(|block| !set.contains(block.id)) {
            builder.push(RuntimeAddress(block.start), block.size);
        }
        builder.finish()
    }
}

#[inline]
fn without_lowest_bit(bits: u64) -> u64 {
    bits & (bits - 1)
}

/// Makes runs of blocks that come in the order of their addresses.
#[derive(Debug)]
pub(crate) struct RunBuilder {
    finished: Vec<BlockRun>,
    current: BlockRun,
    latest_start: u64,
}

impl RunBuilder {
    /// Starts with no blocks. Every block must start at a multiple of `alignment`, which is a power of two.
    pub(crate) fn new(alignment: u64) -> Self {
        Self {
            finished: Vec::new(),
            current: BlockRun::empty(0, alignment.ilog2()),
            latest_start: 0,
        }
    }

    /// The end of the latest block. The next must not start before it.
    pub(crate) fn end(&self) -> RuntimeAddress {
        RuntimeAddress(self.current.end)
    }

    /// Adds a block, which must come after all those that were added before. It begins a new run if
    /// it starts over 256 KiB after the latest block, or 16 MiB or more into the current run.
    #[inline(always)]
    pub(crate) fn push(&mut self, RuntimeAddress(start): RuntimeAddress, size: u64) {
        if start - self.latest_start > MAX_STEP
            || start - self.current.start >= MAX_SPAN
            || self.current.len() == 0
        {
            self.start_run(start);
        }
        let run = &mut self.current;
        let slot = ((start - run.start) >> run.slot_shift) as usize;
        while run.cells.len() <= slot / SLOTS_PER_CELL {
            run.cells.push(BitmapCell {
                starts: 0,
                rank: run.sizes.len() as u32,
                previous_start: ((self.latest_start - run.start) >> run.slot_shift) as u32,
            });
        }
        run.cells[slot / SLOTS_PER_CELL].starts |= 1 << (slot % SLOTS_PER_CELL);
        run.sizes.push(u32::try_from(size).unwrap_or(HUGE_SIZE));
        // A block of no bytes still has an address.
        run.end = start + size.max(1);
        self.latest_start = start;
    }

    /// Starts an empty run at `start`. The current one is kept among the finished, unless it has no
    /// blocks.
    #[cold]
    fn start_run(&mut self, start: u64) {
        let empty = BlockRun::empty(start, self.current.slot_shift);
        let mut run = std::mem::replace(&mut self.current, empty);
        self.latest_start = start;
        if run.len() > 0 {
            run.cells.shrink_to_fit();
            run.sizes.shrink_to_fit();
            self.finished.push(run);
        }
    }

    /// Ends the current run, and returns all runs that have blocks.
    pub(crate) fn finish(mut self) -> Vec<BlockRun> {
        self.start_run(0);
        self.finished
    }
}
