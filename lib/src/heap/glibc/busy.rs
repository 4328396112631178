//! Blocks that a thread inside `malloc` or `free` is working on.
//!
//! Such a block looks used, and is on no list. The thread knows it by its header, which is in the
//! block before, so nothing seems to point at it.

use super::arena::Arena;
use super::free_lists::{FreeLists, ListKind, NextInList};
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::diagnostic::LeakWarning;
use crate::format::elf_core::Thread;
use crate::heap::blocks::{BlockIndex, BlockSet};
use crate::process::Process;

/// How much of each stack is searched while an arena is locked. It is more than the frames that
/// `malloc` stacks up, with a signal frame on top.
const LOCKED_STACK_DEPTH: u64 = 8 << 10;
/// How much is searched of a thread that runs glibc's code. With one thread glibc takes no locks,
/// so that is the only sign.
const UNLOCKED_STACK_DEPTH: u64 = 256;

fn is_any_locked(arenas: &[Arena]) -> bool {
    arenas.iter().any(|arena| arena.is_locked)
}

/// Whether `thread` is outside any system call, and runs code of the module that has the main
/// arena.
fn runs_glibc_code(process: &Process, arenas: &[Arena], thread: &Thread) -> bool {
    let glibc = arenas
        .first()
        .and_then(|main| process.files.path_at(main.address));
    !thread.is_in_system_call && process.files.path_at(thread.program_counter) == glibc
}

/// Warns that the damage may be `malloc`'s unfinished work, if the heap `seems_damaged` and a
/// thread may have been inside `malloc`. Otherwise warns only if an arena is locked.
pub(super) fn busy_thread_warning(
    process: &Process,
    arenas: &[Arena],
    seems_damaged: bool,
) -> Option<Warning> {
    let is_locked = is_any_locked(arenas);
    let may_be_busy = is_locked
        || process
            .threads
            .iter()
            .any(|thread| runs_glibc_code(process, arenas, thread));
    if seems_damaged && may_be_busy {
        Some(Warning::new(LeakWarning::MallocLooksDamaged))
    } else {
        is_locked.then(|| Warning::new(LeakWarning::InsideMalloc))
    }
}

/// The blocks whose headers a busy thread points at, from its registers or the top of its stack,
/// and those that follow them along fastbin links. While an arena is locked every thread counts as
/// busy, and otherwise only one that runs glibc's code.
pub(super) fn blocks_in_flight(
    process: &Process,
    arenas: &[Arena],
    blocks: &BlockIndex,
    lists: &FreeLists<'_>,
) -> Vec<RuntimeAddress> {
    let memory = &process.memory;
    let header_size = 2 * memory.word_size();
    let is_locked = is_any_locked(arenas);
    let seen = BlockSet::new(blocks.len());
    let mut found = Vec::new();
    for thread in &process.threads {
        let depth = if is_locked {
            LOCKED_STACK_DEPTH
        } else if runs_glibc_code(process, arenas, thread) {
            UNLOCKED_STACK_DEPTH
        } else {
            continue;
        };
        let lowest = thread
            .stack_pointer
            .saturating_sub(memory.machine.red_zone());
        let stack = memory.words(lowest..thread.stack_pointer.saturating_add(depth));
        let registers = memory.split_into_words(&thread.general_registers);
        for word in registers.chain(stack.map(|(_, word)| word)) {
            // To merge a fastbin, glibc first takes the whole list off the arena.
            let mut next = blocks.starting_at(word.wrapping_add(header_size));
            while let Some(block) = next.take_if(|block| seen.insert(block.id)) {
                found.push(RuntimeAddress(block.start));
                next = match lists.link_in(block, ListKind::Fastbin, Some(block.size)) {
                    NextInList::To(block) => Some(block),
                    _ => None,
                };
            }
        }
    }
    found
}
