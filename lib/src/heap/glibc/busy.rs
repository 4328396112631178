//! Blocks that a thread inside `malloc` or `free` has in its hands.
//!
//! Such a block looks used, and is on no list. The thread knows it by its header, which is in the
//! block before, so nothing seems to point at it.

use super::arena::Arena;
use super::cached::Cached;
use crate::heap::blocks::{BlockSet, Blocks};
use crate::process::Process;

/// More than the frames that `malloc` stacks up, with a signal frame on top.
const FRAMES: u64 = 8 << 10;
/// With a single thread glibc takes no locks, so the only sign is where that thread is.
const UNLOCKED_FRAMES: u64 = 256;

pub(super) fn in_flight(
    process: &Process,
    arenas: &[Arena],
    blocks: &Blocks,
    cached: &Cached<'_>,
) -> Vec<u64> {
    let memory = &process.memory;
    let header = 2 * memory.word_size();
    let is_locked = arenas.iter().any(|arena| arena.is_locked);
    let path_of = |address| process.file_at(address).map(|file| &file.path);
    let glibc = arenas.first().and_then(|main| path_of(main.address));
    let seen = BlockSet::new(blocks.len());
    let mut found = Vec::new();
    for thread in &process.threads {
        let depth = match () {
            () if is_locked => FRAMES,
            () if !thread.in_system_call && path_of(thread.program_counter) == glibc => {
                UNLOCKED_FRAMES
            }
            () => continue,
        };
        let pointer = thread.stack_pointer;
        let frames = memory.words(
            pointer.saturating_sub(memory.machine.red_zone())..pointer.saturating_add(depth),
        );
        for word in memory
            .words_of(&thread.general)
            .chain(frames.map(|(_, word)| word))
        {
            // To merge a fastbin, glibc first takes the whole list off the arena.
            let mut next = blocks.at(word.wrapping_add(header));
            while let Some(block) = next.filter(|block| seen.insert(block.id)) {
                found.push(block.start);
                next = cached.next(block, header, Some(block.size)).flatten();
            }
        }
    }
    found
}
