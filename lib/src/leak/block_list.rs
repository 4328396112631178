//! Noting blocks in a way that costs little both for a few of them and for most of the heap.

use crate::heap::blocks::BlockSet;

/// A list for a few blocks, and a bit for each once they are many.
pub(super) struct BlockList {
    block_count: usize,
    /// The first blocks, until this list takes as much room as a bit for every block would.
    list: Vec<u32>,
    /// The blocks that came after the list was full.
    others: Option<BlockSet>,
}

impl BlockList {
    pub(super) fn new(block_count: usize) -> Self {
        Self {
            block_count,
            list: Vec::new(),
            others: None,
        }
    }

    /// Notes the block `id`: in the list while that has room, and afterwards in the set of bits.
    #[inline(always)]
    pub(super) fn add(&mut self, id: u32) {
        if self.list.len() < self.block_count / u32::BITS as usize {
            self.list.push(id);
        } else {
            let others = self
                .others
                .get_or_insert_with(|| BlockSet::new(self.block_count));
            others.add(id as usize);
        }
    }

    /// Takes the blocks of this list out of `set`.
    pub(super) fn remove_from(self, set: &mut BlockSet) {
        for id in self.list {
            set.remove(id as usize);
        }
        if let Some(others) = &self.others {
            set.remove_all(others);
        }
    }

    /// Calls `visit` with the ids, first all of the list, and then the others in batches of up to
    /// `batch_size`.
    pub(super) fn visit(self, batch_size: usize, mut visit: impl FnMut(&[u32])) {
        visit(&self.list);
        let Some(others) = self.others else {
            return;
        };
        for first in (0..self.block_count).step_by(batch_size) {
            let ids = others.members(first..self.block_count.min(first + batch_size));
            visit(&Vec::from_iter(ids.map(|id| id as u32)));
        }
    }
}
