//! The pointers into a block that programs keep instead of one to its start.

use super::graph::HeapGraph;
use crate::heap::blocks::Block;

/// Whether a pointer to `address` keeps `block`, which holds that address, alive for certain.
pub(super) fn counts_as_start(graph: &HeapGraph<'_>, block: Block, address: u64) -> bool {
    let (offset, word_size) = (address - block.start, graph.memory.word_size());
    if offset == 0 {
        return true;
    }
    if !offset.is_multiple_of(word_size) {
        return false;
    }
    let pointer = InteriorPointer {
        graph,
        block,
        offset,
    };
    let follows_known_header = match offset / word_size {
        1 => pointer.follows_element_count(1),
        // The count is padded to two words only for elements that are aligned to as much.
        2 => pointer.follows_element_count(2 * word_size) || pointer.is_into_dtv(),
        3 => pointer.is_at_characters_of_old_string(),
        _ => false,
    };
    follows_known_header || pointer.is_at_later_base_class()
}

struct InteriorPointer<'a> {
    graph: &'a HeapGraph<'a>,
    block: Block,
    /// How many bytes into the block it points.
    offset: u64,
}

impl InteriorPointer<'_> {
    /// The word that is `offset` bytes into the block.
    fn word_of_block(&self, offset: u64) -> u64 {
        self.graph
            .memory
            .word(self.block.start + offset)
            .unwrap_or(0)
    }

    /// Whether the block could have been allocated to hold just `size` bytes past the pointer.
    fn is_sized_for(&self, size: u64) -> bool {
        let spare = (self.block.size - self.offset).checked_sub(size);
        spare.is_some_and(|spare| spare <= self.graph.max_padding(self.block))
    }

    /// Whether the word before the pointer counts elements that fill the rest of the block, and whose
    /// size is a multiple of `alignment`.
    ///
    /// `new[]` puts the number of elements there, if they have destructors. SQLite and others put the
    /// number of bytes there.
    fn follows_element_count(&self, alignment: u64) -> bool {
        let count = self.word_of_block(self.offset - self.graph.memory.word_size());
        if count == 0 {
            return false;
        }
        let element_size = (self.block.size - self.offset) / count / alignment * alignment;
        element_size > 0 && self.is_sized_for(element_size * count)
    }

    /// Whether the block is glibc's table of a thread's local storage, the DTV. Its entries are two
    /// words each. The first holds its length, and glibc points at the second.
    fn is_into_dtv(&self) -> bool {
        let (length, entry_size) = (self.word_of_block(0), self.offset);
        length > 0 && self.is_sized_for(length.saturating_add(1).saturating_mul(entry_size))
    }

    /// Whether the block is a `std::string` of libstdc++ from before C++11. That has a length, a
    /// capacity and a reference count before its characters.
    fn is_at_characters_of_old_string(&self) -> bool {
        let length = self.word_of_block(0);
        let capacity = self.word_of_block(self.graph.memory.word_size());
        capacity > 0 && length <= capacity && self.is_sized_for(capacity.saturating_add(1))
    }

    /// Whether the pointer is at a base class after the first. Such a base has its own vtable, and
    /// two words before that is the negated distance from the start of the object.
    fn is_at_later_base_class(&self) -> bool {
        let (graph, memory) = (self.graph, self.graph.memory);
        let vtable = self.word_of_block(self.offset);
        if !graph.may_be_vtable(vtable) && !graph.process.files.is_empty() {
            return false;
        }
        let offset_to_top_at = vtable.wrapping_sub(2 * memory.word_size());
        if memory.written.contains(offset_to_top_at)
            && let Some(offset_to_top) = memory.word(offset_to_top_at)
        {
            return memory.width().wrap(offset_to_top.wrapping_neg()) == self.offset;
        }
        // The vtables of a binary that is not relocated are read-only, and so not in the core.
        let first_vtable = self.word_of_block(0);
        first_vtable != vtable
            && self.may_be_read_only_vtable(first_vtable)
            && self.may_be_read_only_vtable(vtable)
    }

    fn may_be_read_only_vtable(&self, address: u64) -> bool {
        let segment = self.graph.memory.segment_at(address);
        self.graph.may_be_vtable(address) && segment.is_none_or(|segment| !segment.writable)
    }
}
