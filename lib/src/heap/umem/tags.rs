//! What libumem writes around a buffer: `malloc`'s tag before it, and `UMEM_DEBUG`'s after.

use std::ops::Range;

use super::records::{BufferTag, Cache, MallocTag};
use crate::address::{RuntimeAddress, Width};
use crate::heap::findings::Findings;
use crate::process::Memory;

// What the two fields of a `malloc` tag add up to, from `malloc.c`.
const MALLOC_MAGIC: u32 = 0x3a10_c000;
const MALLOC_SECOND_MAGIC: u32 = 0x16ba_7000;
const MALLOC_OVERSIZE_MAGIC: u32 = 0x06e4_7000;
const MEMALIGN_MAGIC: u32 = 0x3e3a_1000;
const MALLOC_TAG_SIZE: u64 = 8;

// The patterns of `UMEM_DEBUG`, from `umem_impl.h`.
const BUFTAG_ALLOCATED: u64 = 0xa110_c8ed;
const BUFTAG_FREE: u64 = 0xf4ee_f4ee;
const FREE_PATTERN: u32 = 0xdead_beef;
const REDZONE_PATTERN: u32 = 0xfeed_face;
/// This byte comes right after the bytes that `umem_alloc` was asked for.
const REDZONE_BYTE: u8 = 0xbb;
/// A redzone holds the size of the request, multiplied by this number, plus one.
const SIZE_ENCODING: u32 = 251;

/// What the start of a buffer says about its use.
pub(super) enum BufferUse {
    /// `malloc` returned it, and was asked for these bytes.
    Malloc(Range<u64>),
    /// `free` has seen it, so it is on its way to a magazine or in a thread's own cache.
    Freed,
    /// It came straight from `umem_alloc`.
    Untagged,
}

/// Tells from the tag that `malloc` puts at the start of `buffer` which of its bytes were
/// requested, or else that it has been freed or has no tag.
pub(super) fn read_malloc_tag(memory: &Memory, buffer: &Range<u64>) -> BufferUse {
    // On 64-bit targets all but the smallest blocks have room for two tags, to stay aligned.
    let tag_counts: &[u64] = match memory.width() {
        Width::Bits64 => &[2, 1],
        Width::Bits32 => &[1],
    };
    let mut found = BufferUse::Untagged;
    for &count in tag_counts {
        let block = buffer.start + count * MALLOC_TAG_SIZE;
        let Some(tag) = memory.record::<MallocTag>(block - MALLOC_TAG_SIZE, ()) else {
            continue;
        };
        let size = stated_size(memory, buffer.start, tag, count);
        let end = buffer.start.saturating_add(size.unwrap_or(tag.size.into()));
        if !(block..=buffer.end).contains(&end) {
            continue;
        }
        if size.is_some() {
            return BufferUse::Malloc(block..end);
        }
        if tag.status == FREE_PATTERN {
            found = BufferUse::Freed;
        }
    }
    found
}

/// The size, with the tags, that `tag` states, if it is valid as the last of `count` tags in `buffer`.
fn stated_size(memory: &Memory, buffer: u64, tag: MallocTag, count: u64) -> Option<u64> {
    let size = u64::from(tag.size);
    match (count, tag.size.wrapping_add(tag.status)) {
        (1, MALLOC_MAGIC) | (2, MALLOC_SECOND_MAGIC) => Some(size),
        (1, MEMALIGN_MAGIC) if memory.width() == Width::Bits32 => Some(size),
        (2, MALLOC_OVERSIZE_MAGIC | MEMALIGN_MAGIC) => {
            // The first tag holds the high half of the size.
            let first: MallocTag = memory.record(buffer, ())?;
            Some(u64::from(first.size) << u32::BITS | size)
        }
        _ => None,
    }
}

/// Checks the tag after a buffer, and the buffer's redzone or its free pattern. Damage is recorded
/// in `findings`, and so is a tag that the core lacks.
pub(super) fn verify(
    memory: &Memory,
    cache: &Cache,
    buffer: u64,
    is_free: bool,
    findings: &mut Findings,
) {
    let Some(tag) = memory.record(buffer.saturating_add(cache.tag_at), (memory.width(),)) else {
        findings.is_partly_unchecked = true;
        return;
    };
    let Some(damage) = describe_damage(memory, cache, buffer, &tag, is_free) else {
        return;
    };
    let block = match read_malloc_tag(memory, &(buffer..buffer + cache.buffer_size)) {
        BufferUse::Malloc(block) => block.start,
        BufferUse::Freed | BufferUse::Untagged => buffer,
    };
    findings.add_problem(RuntimeAddress(block), format!("{damage} ({})", cache.name));
}

/// Says what is wrong with the `tag`, the redzone or the free pattern of `buffer`, if anything is.
fn describe_damage(
    memory: &Memory,
    cache: &Cache,
    buffer: u64,
    tag: &BufferTag,
    is_free: bool,
) -> Option<String> {
    let expected = if is_free {
        BUFTAG_FREE
    } else {
        BUFTAG_ALLOCATED
    };
    if tag.control ^ tag.status != expected {
        return Some("the tag after it is overwritten, or says that it was freed twice".to_owned());
    }
    if is_free {
        let offset = first_change_to_free_pattern(memory, cache, buffer)?;
        return Some(format!(
            "it was written after free, {offset} bytes into its buffer"
        ));
    }
    if !has_intact_redzone(memory, cache, buffer, tag) {
        return Some("it was written past its end, into the redzone".to_owned());
    }
    None
}

/// The offset in a free buffer of the first word that does not hold the free pattern.
fn first_change_to_free_pattern(memory: &Memory, cache: &Cache, buffer: u64) -> Option<usize> {
    if !cache.has_free_pattern() {
        return None;
    }
    let (words, _) = memory
        .bytes_at(buffer, cache.pattern_size.min(cache.chunk_size))
        .as_chunks();
    let index = words
        .iter()
        .position(|&word| u32::from_le_bytes(word) != FREE_PATTERN)?;
    Some(index * size_of::<u32>())
}

/// Whether the guard after `buffer` is as libumem wrote it. In a cache of `malloc`'s, that includes
/// the encoded size, and the byte just after the requested ones.
fn has_intact_redzone(memory: &Memory, cache: &Cache, buffer: u64, tag: &BufferTag) -> bool {
    if !cache.serves_malloc() {
        return tag.redzone == [REDZONE_PATTERN; 2];
    }
    let [pattern, encoded_size] = tag.redzone;
    let size = u64::from(encoded_size / SIZE_ENCODING);
    // When the request fills the buffer, the redzone byte replaces the first byte of the pattern.
    let unchecked = if size == cache.tag_at { 0xff } else { 0 };
    encoded_size % SIZE_ENCODING == 1
        && size <= cache.tag_at
        && memory.bytes_at(buffer + size, 1) == [REDZONE_BYTE]
        && pattern | unchecked == REDZONE_PATTERN | unchecked
}
