//! Blocks that a thread inside `malloc` or `free` has in its hands.
//!
//! Such a block looks used, and is on no list. The thread knows it by its header, which is in the
//! block before, so nothing seems to point at it.

use super::arena::Arena;
use super::cached::Cached;
use crate::format::elf_core::Thread;
use crate::heap::Findings;
use crate::heap::blocks::{BlockSet, Blocks};
use crate::process::Process;

/// More than the frames that `malloc` stacks up, with a signal frame on top.
const FRAMES: u64 = 8 << 10;
/// With a single thread glibc takes no locks, so the only sign is where that thread is.
const UNLOCKED_FRAMES: u64 = 256;

/// Whether a thread runs code of the module that has the main arena.
fn is_in_glibc(process: &Process, arenas: &[Arena], thread: &Thread) -> bool {
    let path_of = |address| process.file_at(address).map(|file| &file.path);
    let glibc = arenas.first().and_then(|main| path_of(main.address));
    !thread.in_system_call && path_of(thread.program_counter) == glibc
}

pub(super) fn warn(process: &Process, arenas: &[Arena], findings: &mut Findings) {
    let is_locked = arenas.iter().any(|arena| arena.is_locked);
    let mut threads = process.threads.iter();
    let may_be_busy = is_locked || threads.any(|thread| is_in_glibc(process, arenas, thread));
    let message = match findings.problem_count {
        0 if is_locked => {
            "a thread was inside malloc; the blocks that it was working on are at worst possible leaks"
        }
        1.. if may_be_busy => {
            "a thread may have been inside malloc, whose unfinished work looks like damage; \
             damage that is real shows in the same place in another core or scan"
        }
        _ => return,
    };
    findings.warn("allocator-busy", message);
}

pub(super) fn in_flight(
    process: &Process,
    arenas: &[Arena],
    blocks: &Blocks,
    cached: &Cached<'_>,
) -> Vec<u64> {
    let memory = &process.memory;
    let header = 2 * memory.word_size();
    let is_locked = arenas.iter().any(|arena| arena.is_locked);
    let seen = BlockSet::new(blocks.len());
    let mut found = Vec::new();
    for thread in &process.threads {
        let depth = match () {
            () if is_locked => FRAMES,
            () if is_in_glibc(process, arenas, thread) => UNLOCKED_FRAMES,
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
