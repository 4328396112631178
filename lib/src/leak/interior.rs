//! The pointers into a block that programs keep instead of one to its start.

use super::graph::Graph;
use crate::heap::blocks::Block;

impl Graph<'_> {
    /// Whether a pointer to `address` keeps `block`, which holds it, alive for certain.
    pub(super) fn counts_as_start(&self, block: Block, address: u64) -> bool {
        let (offset, size) = (address - block.start, self.memory.word_size());
        if offset == 0 || offset % size != 0 {
            return offset == 0;
        }
        let interior = Interior {
            graph: self,
            block,
            offset,
        };
        let is_known = match offset / size {
            1 => interior.is_past_count(1),
            2 => interior.is_past_count(2 * size) || interior.is_thread_vector(),
            3 => interior.is_old_string(),
            _ => false,
        };
        is_known || interior.is_base_class()
    }
}

struct Interior<'a> {
    graph: &'a Graph<'a>,
    block: Block,
    offset: u64,
}

impl Interior<'_> {
    fn word(&self, offset: u64) -> u64 {
        self.graph
            .memory
            .word(self.block.start + offset)
            .unwrap_or(0)
    }

    /// Whether the block could have been made for `size` bytes past the pointer.
    fn has_room_for_just(&self, size: Option<u64>) -> bool {
        let spare = size.and_then(|size| (self.block.size - self.offset).checked_sub(size));
        spare.is_some_and(|spare| spare <= self.graph.heap.padding(self.block))
    }

    /// `new[]` puts the number of elements before the first, if they have destructors. SQLite and
    /// others put the number of bytes there. An element's size is a multiple of `alignment`.
    fn is_past_count(&self, alignment: u64) -> bool {
        let count = self.word(self.offset - self.graph.memory.word_size());
        let element = (self.block.size - self.offset)
            .checked_div(count)
            .unwrap_or(0)
            / alignment
            * alignment;
        element > 0 && self.has_room_for_just(Some(element * count))
    }

    /// glibc's table of a thread's local storage: its length, and then entries of two words.
    fn is_thread_vector(&self) -> bool {
        let length = self.word(0);
        length > 0 && self.has_room_for_just(length.saturating_add(1).checked_mul(self.offset))
    }

    /// libstdc++'s `std::string` before C++11: length, capacity, reference count, characters.
    fn is_old_string(&self) -> bool {
        let (length, capacity) = (self.word(0), self.word(self.graph.memory.word_size()));
        capacity > 0 && length <= capacity && self.has_room_for_just(capacity.checked_add(1))
    }

    /// A base class after the first has its own vtable, which gives its distance from the start.
    fn is_base_class(&self) -> bool {
        let Graph {
            memory, process, ..
        } = self.graph;
        let vtable = self.word(self.offset);
        let is_unlisted = process.files.is_empty();
        if !self.graph.may_be_vtable(vtable) && !is_unlisted {
            return false;
        }
        let distance = vtable.wrapping_sub(2 * memory.word_size());
        match memory
            .written
            .around(distance)
            .and_then(|_| memory.word(distance))
        {
            Some(distance) => memory.width().wrap(distance.wrapping_neg()) == self.offset,
            // The vtables of a binary that is not relocated are read-only, and so not dumped.
            None => {
                let is_read_only = |address| {
                    memory
                        .segment(address)
                        .is_none_or(|segment| !segment.writable)
                };
                let first = self.word(0);
                first != vtable
                    && [first, vtable]
                        .into_iter()
                        .all(|table| self.graph.may_be_vtable(table) && is_read_only(table))
            }
        }
    }
}
