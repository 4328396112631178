//! What libumem writes around a buffer: `malloc`'s tag before it, and `UMEM_DEBUG`'s after.

use std::ops::Range;

use super::Walk;
use super::records::{BufferTag, Cache, MallocTag};
use crate::address::Width;
use crate::process::Memory;

const MALLOC: u32 = 0x3a10_c000;
const MALLOC_SECOND: u32 = 0x16ba_7000;
const MALLOC_OVERSIZE: u32 = 0x06e4_7000;
const MEMALIGN: u32 = 0x3e3a_1000;

const ALLOCATED: u64 = 0xa110_c8ed;
const FREE: u64 = 0xf4ee_f4ee;
const FREE_PATTERN: u32 = 0xdead_beef;
const REDZONE: u32 = 0xfeed_face;
/// Right after the bytes that `umem_alloc` was asked for.
const REDZONE_BYTE: u8 = 0xbb;

pub(super) enum Tagged {
    /// The bytes that `malloc` was asked for.
    Block(Range<u64>),
    /// `free` has seen it, so it is on its way to a magazine or in a thread's own cache.
    Freed,
    /// It came straight from `umem_alloc`.
    No,
}

pub(super) fn malloc_tag(memory: &Memory, buffer: &Range<u64>) -> Tagged {
    let capacity = buffer.end - buffer.start;
    let tag = |offset: u64| {
        memory
            .record::<MallocTag>(buffer.start + offset, ())
            .filter(|_| offset + 8 <= capacity)
    };
    // On 64-bit targets all but the smallest blocks have room for two tags, to stay aligned.
    let is_wide = memory.width() == Width::Bits64;
    let second = tag(8).filter(|_| is_wide).map(|tag| (16, tag));
    let mut outcome = Tagged::No;
    for (offset, MallocTag { size, status }) in second.into_iter().chain(tag(0).map(|tag| (8, tag)))
    {
        let high = match (offset, size.wrapping_add(status), is_wide) {
            (16, MALLOC_SECOND, _) | (8, MALLOC, _) | (8, MEMALIGN, false) => Some(0),
            (16, MALLOC_OVERSIZE | MEMALIGN, _) => tag(0).map(|high| u64::from(high.size) << 32),
            _ => None,
        };
        let size = high.unwrap_or(0) + u64::from(size);
        match high {
            _ if !(offset..=capacity).contains(&size) => {}
            Some(_) => return Tagged::Block(buffer.start + offset..buffer.start + size),
            None if status == FREE_PATTERN => outcome = Tagged::Freed,
            None => {}
        }
    }
    outcome
}

impl Walk<'_> {
    /// Checks a buffer's tag, and its redzone or its free pattern.
    pub(super) fn verify(&mut self, cache: &Cache, buffer: u64, is_free: bool) {
        let memory = self.memory;
        let Some(tag) =
            memory.record::<BufferTag>(buffer.saturating_add(cache.tag_at), (memory.width(),))
        else {
            return;
        };
        let what = if tag.control ^ tag.status != if is_free { FREE } else { ALLOCATED } {
            "the tag after it is overwritten, or says that it was freed twice".to_owned()
        } else if is_free {
            let size = if cache.has_free_pattern() {
                cache.pattern_size.min(cache.chunk_size)
            } else {
                0
            };
            let (words, _) = memory.up_to(buffer, size).as_chunks();
            match words
                .iter()
                .position(|&word| u32::from_le_bytes(word) != FREE_PATTERN)
            {
                Some(index) => format!(
                    "it was written after free, {} bytes into its buffer",
                    4 * index
                ),
                None => return,
            }
        } else if has_redzone(memory, cache, buffer, &tag) {
            return;
        } else {
            "it was written past its end, into the redzone".to_owned()
        };
        let block = match malloc_tag(memory, &(buffer..buffer + cache.buffer_size)) {
            Tagged::Block(block) => block.start,
            _ => buffer,
        };
        self.findings
            .problem(block, format!("{what} ({})", cache.name));
    }
}

fn has_redzone(memory: &Memory, cache: &Cache, buffer: u64, tag: &BufferTag) -> bool {
    let [pattern, encoded_size] = tag.redzone;
    if !cache.serves_malloc() {
        return tag.redzone == [REDZONE; 2];
    }
    let size = u64::from(encoded_size / 251);
    // When the request fills the buffer, that byte is the first of the pattern.
    let unchecked = if size == cache.tag_at { 0xff } else { 0 };
    encoded_size % 251 == 1
        && size <= cache.tag_at
        && memory.up_to(buffer + size, 1) == [REDZONE_BYTE]
        && pattern | unchecked == REDZONE | unchecked
}
