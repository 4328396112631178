//! One live block, as the scan sees it.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    /// The block's position among all blocks, in the order of their addresses.
    pub id: usize,
    /// The address that `malloc` returned.
    pub start: u64,
    pub size: u64,
}

impl Block {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    /// Whether `address` is in the block. A block of no bytes holds its own address.
    #[inline]
    pub(crate) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size.max(1)
    }
}
