//! The pointers into a block that programs keep instead of one to its start.

use byteorder::{ByteOrder, LittleEndian};

use super::graph::HeapGraph;
use crate::heap::blocks::Block;

/// The numbers of control bytes that hashbrown, which is Rust's `HashMap`, reads at a time: with
/// SSE2, with NEON or 64-bit words, and with 32-bit words.
const HASH_GROUP_WIDTHS: [u64; 3] = [16, 8, 4];
const FEWEST_HASH_BUCKETS: u64 = 4;
/// The control byte of a bucket that has never been used. An eighth of the buckets always have it.
const EMPTY_BUCKET: u8 = 0xff;
/// The control byte of a bucket whose entry was removed. That of a full bucket is lower.
const DELETED_BUCKET: u8 = 0x80;
/// How many of a hash table's control bytes are checked.
const CHECKED_CONTROL_BYTES: u64 = 1024;

/// The low bits of the byte before an SDS string are the type of its header, from Redis's `sds.h`.
const SDS_TYPE_BITS: u32 = 3;
/// For each type of header, the number of bytes in its length and in its capacity.
const SDS_FIELD_SIZES: [u64; 5] = [0, 1, 2, 4, 8];

/// Whether a pointer to `address` keeps `block`, which holds that address, alive for certain. It
/// does if it is to the start, or is of a known interior kind: past an array's count or a string's
/// header, into a DTV, at an aligned part that knows the start, or at a hash table's control bytes or a later base class.
pub(super) fn counts_as_start(graph: &HeapGraph<'_>, block: Block, address: u64) -> bool {
    let (offset, word_size) = (address - block.start, graph.memory.word_size());
    if offset == 0 {
        return true;
    }
    let pointer = InteriorPointer {
        graph,
        block,
        offset,
    };
    if !offset.is_multiple_of(word_size) {
        return pointer.is_at_characters_of_sds_string();
    }
    let follows_known_header = match offset / word_size {
        1 => pointer.follows_element_count(1),
        // The count is padded to two words only for elements that are aligned to as much.
        2 => pointer.follows_element_count(2 * word_size) || pointer.is_into_dtv(),
        3 => pointer.is_at_characters_of_old_string(),
        _ => false,
    };
    follows_known_header
        || pointer.follows_address_of_start()
        || pointer.is_at_control_bytes()
        || pointer.is_at_later_base_class()
}

struct InteriorPointer<'a> {
    graph: &'a HeapGraph<'a>,
    block: Block,
    /// How many bytes into the block it points.
    offset: u64,
}

impl InteriorPointer<'_> {
    /// The word that is `offset` bytes into the block, or 0 if the core lacks it.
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

    /// Whether the word before the pointer can be a count of elements that fill the rest of the
    /// block, and whose size is a multiple of `alignment`. `new[]` puts the number of elements
    /// there, if they have destructors, and SQLite and others the number of bytes.
    fn follows_element_count(&self, alignment: u64) -> bool {
        let count = self.word_of_block(self.offset - self.graph.memory.word_size());
        if count == 0 {
            return false;
        }
        let element_size = (self.block.size - self.offset) / count / alignment * alignment;
        element_size > 0 && self.is_sized_for(element_size * count)
    }

    /// Whether the word before the pointer has the block's start, as it does where the pointer is to an
    /// aligned part of the block. On Windows, Rust, MinGW and Microsoft's C++ library align in that way.
    /// So does GCC's thread-local storage there. An empty list has its own address too, but twice.
    fn follows_address_of_start(&self) -> bool {
        let (start, word_size) = (self.block.start, self.graph.memory.word_size());
        let alignment = 1 << (start + self.offset).trailing_zeros();
        let is_empty_list = || [0, word_size].map(|it| self.word_of_block(it)) == [start; 2];
        self.offset - word_size <= alignment
            && self.word_of_block(self.offset - word_size) == start
            && !is_empty_list()
    }

    /// Whether the block can be glibc's table of a thread's local storage, the DTV: its first word
    /// is a number of entries that fits its size. The entries are two words each, and glibc points
    /// at the second.
    fn is_into_dtv(&self) -> bool {
        let (length, entry_size) = (self.word_of_block(0), self.offset);
        length > 0 && self.is_sized_for(length.saturating_add(1).saturating_mul(entry_size))
    }

    /// Whether the block can be a `std::string` of libstdc++ from before C++11: it starts with a
    /// length and a capacity that fit each other and its size. A reference count follows, and then
    /// the characters.
    fn is_at_characters_of_old_string(&self) -> bool {
        let length = self.word_of_block(0);
        let capacity = self.word_of_block(self.graph.memory.word_size());
        capacity > 0 && length <= capacity && self.is_sized_for(capacity.saturating_add(1))
    }

    /// Whether the pointer seems to be at the characters of an SDS string, as Redis keeps its keys
    /// and values: a length, a capacity and a type before them fit the block, and a zero follows
    /// them.
    fn is_at_characters_of_sds_string(&self) -> bool {
        let Some(header_type) = SDS_FIELD_SIZES
            .iter()
            .position(|size| 2 * size + 1 == self.offset)
        else {
            return false;
        };
        let bytes = self
            .graph
            .memory
            .bytes_at(self.block.start, self.block.size);
        let Some((header, characters)) = bytes.split_at_checked(self.offset as usize) else {
            return false;
        };
        let Some((&flags, fields)) = header.split_last() else {
            return false;
        };
        let (length, capacity) = if fields.is_empty() {
            // The shortest header has its length above the type, and no room to spare.
            let length = u64::from(flags >> SDS_TYPE_BITS);
            (length, length)
        } else {
            let field_size = fields.len() / 2;
            let length = LittleEndian::read_uint(fields, field_size);
            let capacity = LittleEndian::read_uint(&fields[field_size..], field_size);
            (length, capacity)
        };
        usize::from(flags % (1 << SDS_TYPE_BITS)) == header_type
            && capacity > 0
            && length <= capacity
            && self.is_sized_for(capacity.saturating_add(1))
            && characters.get(length as usize) == Some(&0)
    }

    /// Whether the pointer seems to be at the control bytes of one of Rust's hash tables: for some
    /// power of two of buckets, the block has the right size and valid control bytes follow the
    /// pointer.
    fn is_at_control_bytes(&self) -> bool {
        let room = self.block.size - self.offset;
        for group_width in HASH_GROUP_WIDTHS {
            let Some(most_buckets) = room.saturating_sub(group_width).checked_ilog2() else {
                continue;
            };
            let mut buckets = 1 << most_buckets;
            while buckets >= FEWEST_HASH_BUCKETS && self.is_sized_for(buckets + group_width) {
                if self.offset.is_multiple_of(buckets.max(group_width))
                    && self.has_control_bytes(buckets, group_width)
                {
                    return true;
                }
                buckets /= 2;
            }
        }
        false
    }

    /// Whether the bytes after the pointer can be the control bytes of `buckets` buckets: the first
    /// 1,024 are valid, one of those is for an empty bucket, and a group that ends with a copy of
    /// the first follows them all.
    fn has_control_bytes(&self, buckets: u64, group_width: u64) -> bool {
        let (memory, start) = (self.graph.memory, self.block.start + self.offset);
        let first_bytes = memory.bytes_at(start, buckets.min(CHECKED_CONTROL_BYTES));
        let copy = memory.bytes_at(start + buckets.max(group_width), buckets.min(group_width));
        let is_valid = |&byte: &u8| byte <= DELETED_BUCKET || byte == EMPTY_BUCKET;
        !copy.is_empty()
            && first_bytes.starts_with(copy)
            && first_bytes.contains(&EMPTY_BUCKET)
            && first_bytes.iter().all(is_valid)
    }

    /// Whether the pointer is at a base class after the first, whose vtable has the negated offset
    /// of that base two words before it. If the core lacks that word, it is enough that the base
    /// and the block start with two different addresses that may be read-only vtables.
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

    /// Whether `address` can be that of a vtable which the core leaves out, because it is read-only.
    fn may_be_read_only_vtable(&self, address: u64) -> bool {
        let segment = self.graph.memory.segment_at(address);
        self.graph.may_be_vtable(address) && segment.is_none_or(|segment| !segment.writable)
    }
}
