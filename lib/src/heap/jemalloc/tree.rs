//! The radix tree that maps pages to the records of their extents. It follows `rtree.h`.
//!
//! Its root is an array among the library's variables, with no name in a stripped binary. A variable
//! is a slot of the root if it leads to a record whose address would be looked up along that path.

use std::ops::Range;

use super::base::CACHE_LINE;
use super::layout::PAGE_SHIFTS;
use crate::address::Width;
use crate::process::{Memory, Ranges};

/// The number of entries of a node that are tried. The first may be the end of an extent that starts elsewhere.
const PROBED_ENTRIES: usize = 3;
/// A tree has two levels for keys of up to this many bits, and three for longer ones.
const MAX_BITS_OF_TWO_LEVELS: u32 = 36;
/// The offset of `e_addr` in an extent.
const ADDRESS_OFFSET: u64 = 8;

/// The bits of an address that a 64-bit build uses, and the size of a leaf's entry. With 48 bits,
/// the size class fits above the pointer.
const SHAPES_64: [(u32, u64); 2] = [(48, 8), (57, 16)];
/// The same for 32-bit builds: from 5.3 on, and before.
const SHAPES_32: [(u32, u64); 2] = [(32, 8), (32, 12)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RadixTree {
    /// The address of the root's first slot.
    pub root: u64,
    pub page_shift: u32,
    address_bits: u32,
    leaf_entry_size: u64,
    word_size: u64,
}

/// A slot of a node, or an entry of a leaf, that is not empty.
struct TreeSlot {
    /// The lowest address that is looked up through the slot.
    key: u64,
    value: u64,
}

impl RadixTree {
    /// Takes the variable at `slot` for a slot of a tree's root, and returns the first layout under
    /// which it leads to an extent, with the root's address worked out from that. `records` is the
    /// memory of the base blocks.
    pub(super) fn with_slot_at(memory: &Memory, records: &Ranges, slot: u64) -> Option<Self> {
        let child = memory.word(slot)?;
        if !child.is_multiple_of(CACHE_LINE) {
            return None;
        }
        Self::candidate_layouts(memory).find_map(|tree| {
            let address = tree.first_mapped_address(memory, records, child, 1, 0)?;
            let root = slot.checked_sub(tree.slot_index(address, 0) * tree.word_size)?;
            Some(Self { root, ..tree })
        })
    }

    /// A tree, with no root yet, for each page size and address width that a build of jemalloc can
    /// have.
    fn candidate_layouts(memory: &Memory) -> impl Iterator<Item = Self> {
        let shapes = match memory.width() {
            Width::Bits64 => SHAPES_64,
            Width::Bits32 => SHAPES_32,
        };
        PAGE_SHIFTS.into_iter().flat_map(move |page_shift| {
            shapes.map(|(address_bits, leaf_entry_size)| Self {
                root: 0,
                page_shift,
                address_bits,
                leaf_entry_size,
                word_size: memory.word_size(),
            })
        })
    }

    /// The address of a mapped extent under `node` that starts at the page which its entry stands
    /// for, as evidence that this layout is right. Only three entries of each node are tried. `key`
    /// has the bits of the address that the path from the root's slot to `node` gives.
    fn first_mapped_address(
        &self,
        memory: &Memory,
        records: &Ranges,
        node: u64,
        level: u32,
        key: u64,
    ) -> Option<u64> {
        if !records.contains(node) {
            return None;
        }
        // The entry of an extent that was unmapped has no record, but is not zero.
        let slots = self.slots(memory, node, level, key);
        let in_use = slots.filter(|slot| self.record_in(slot.value) != 0);
        in_use.take(PROBED_ENTRIES).find_map(|slot| {
            if level + 1 < self.height() {
                return self.first_mapped_address(memory, records, slot.value, level + 1, slot.key);
            }
            let record = self.record_in(slot.value);
            let address = self.page_of_extent(memory, record)?;
            let is_mapped = records.contains(record)
                && memory.segment_at(address).is_some()
                && !records.contains(address)
                && address % (1 << self.shift(0)) == slot.key;
            is_mapped.then_some(address)
        })
    }

    /// Walks the whole tree, and returns the addresses of the extents' records, in the order of the
    /// extents' own addresses. Only the entry of an extent's first page counts, and nodes outside
    /// `records` are skipped.
    pub(super) fn extent_records(&self, memory: &Memory, records: &Ranges) -> Vec<u64> {
        let mut slots = Vec::from_iter(self.slots(memory, self.root, 0, 0));
        for level in 1..self.height() {
            // Nodes do not overlap, which bounds the work on a damaged tree.
            let room = records.size() / self.node_size(level);
            let nodes = slots.iter().filter(|slot| records.contains(slot.value));
            slots = nodes
                .take(room as usize)
                .flat_map(|node| self.slots(memory, node.value, level, node.key))
                .collect();
        }
        let entries = slots
            .iter()
            .map(|slot| (slot.key, self.record_in(slot.value)));
        entries
            .filter(|&(page, record)| self.page_of_extent(memory, record) == Some(page))
            .map(|(_, record)| record)
            .collect()
    }

    /// Whether the last of `pages` leads to `record`, as the last page of every extent does.
    pub(super) fn has_last_page(&self, memory: &Memory, record: u64, pages: &Range<u64>) -> bool {
        !pages.is_empty() && self.look_up(memory, pages.end - 1) == Some(record)
    }

    /// The address of the record that the tree has for the page of `address`.
    fn look_up(&self, memory: &Memory, address: u64) -> Option<u64> {
        if address >> self.address_bits != 0 {
            return None;
        }
        let mut pointer = self.root;
        for level in 0..self.height() {
            let offset = self.slot_index(address, level) * self.slot_size(level);
            pointer = memory.word(pointer.checked_add(offset)?)?;
        }
        Some(self.record_in(pointer))
    }

    /// The address of the record in a leaf's `entry`, without the flags above and below it.
    pub(super) fn record_in(&self, entry: u64) -> u64 {
        entry % (1 << self.address_bits) / CACHE_LINE * CACHE_LINE
    }

    /// The address of the first page of the extent whose record is at `record`.
    fn page_of_extent(&self, memory: &Memory, record: u64) -> Option<u64> {
        let address = memory.word(record + ADDRESS_OFFSET)?;
        Some(address >> self.page_shift << self.page_shift)
    }

    /// The slots of `node` that are not empty. `key` is the lowest address under the node.
    fn slots(
        &self,
        memory: &Memory,
        node: u64,
        level: u32,
        key: u64,
    ) -> impl Iterator<Item = TreeSlot> {
        let (slot_size, shift) = (self.slot_size(level), self.shift(level));
        let words = memory.words(node..node.saturating_add(self.node_size(level)));
        words
            .filter(move |&(address, value)| {
                value != 0 && (address - node).is_multiple_of(slot_size)
            })
            .map(move |(address, value)| TreeSlot {
                key: key | ((address - node) / slot_size) << shift,
                value,
            })
    }

    /// The number of an address's bits that the tree looks at, which are those above the offset in a
    /// page.
    fn key_bits(&self) -> u32 {
        self.address_bits - self.page_shift
    }

    /// The number of levels, the leaves included.
    fn height(&self) -> u32 {
        if self.key_bits() <= MAX_BITS_OF_TWO_LEVELS {
            2
        } else {
            3
        }
    }

    /// The number of an address's bits that `level` looks at. The lower levels get those left over.
    fn bits(&self, level: u32) -> u32 {
        (self.key_bits() + level) / self.height()
    }

    /// The position of the lowest of an address's bits that `level` looks at.
    fn shift(&self, level: u32) -> u32 {
        self.address_bits - (0..=level).map(|upper| self.bits(upper)).sum::<u32>()
    }

    /// The position of the slot for `address` in a node of `level`.
    fn slot_index(&self, address: u64, level: u32) -> u64 {
        (address >> self.shift(level)) % (1 << self.bits(level))
    }

    /// The size in bytes of an entry at `level`: that of a leaf's entry on the last level, and a
    /// word above it.
    fn slot_size(&self, level: u32) -> u64 {
        if level + 1 == self.height() {
            self.leaf_entry_size
        } else {
            self.word_size
        }
    }

    fn node_size(&self, level: u32) -> u64 {
        self.slot_size(level) << self.bits(level)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Input;
    use crate::format::elf_core::Machine;
    use crate::format::elf_core::tests::CoreBuilder;
    use crate::process::Process;

    #[test]
    fn an_extent_that_is_longer_than_the_tree_says_lacks_its_last_page() {
        const ROOT: u64 = 0x1000;
        const LEAF: u64 = 0x2000;
        const RECORD: u64 = 0x3000;
        let builder = CoreBuilder::new(Machine::X86_64);
        let (root, leaf) = (
            builder.words(&[LEAF]),
            builder.words(&[0, RECORD, RECORD, 0]),
        );
        let core = builder.memory(ROOT, root).memory(LEAF, leaf).bytes();
        let process = Process::from_input(Input::from_bytes("core", core).unwrap()).unwrap();
        let tree = RadixTree {
            root: ROOT,
            page_shift: 12,
            address_bits: 48,
            leaf_entry_size: 8,
            word_size: 8,
        };
        let ends_at = |end| tree.has_last_page(&process.memory, RECORD, &(0x1000..end));
        assert!(ends_at(0x3000));
        for end in [0x1000, 0x4000, 1 << 40, (1 << 48) + 0x3000] {
            assert!(!ends_at(end), "{end:#x}");
        }
    }
}
