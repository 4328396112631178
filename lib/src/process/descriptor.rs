//! glibc's `struct pthread`, which records the bounds of a thread's stack.
//!
//! Its layout changes with most releases, so it is found by the shape of its robust list.

use std::ops::Range;

use super::memory::Memory;

/// No field of a descriptor is further than this from its robust list.
pub(super) const DESCRIPTOR_REACH: u64 = 2048;
/// The most thread-local storage that may lie between a descriptor and the top of its stack.
const MAX_LOCAL_STORAGE: u64 = 16 << 20;
/// Every stack has at least this much room below its descriptor.
const MIN_STACK: u64 = 8 << 10;
/// Guard pages and changes of protection split a stack into no more mappings than this.
const MAX_STACK_MAPPINGS: usize = 64;
/// The lock of a mutex is at most this far before the mutex's link in a robust list.
const MAX_FUTEX_OFFSET: u64 = 64;
/// How many words before the robust list the descriptor has its node in glibc's list of stacks.
/// The second is for i386, since glibc dropped the process id.
const WORDS_FROM_NODE_TO_ROBUST_LIST: [u64; 2] = [4, 3];
/// How many words after the robust list `cancelhandling` is: the list's three, and two pointers to
/// cleanup handlers.
const WORDS_TO_CANCEL_FLAGS: u64 = 5;
/// The bit of `cancelhandling` that a thread sets on its way out, from `descr.h`.
const EXITING_BITMASK: u32 = 0x10;
/// The bit that is set when its stack is given back: by a join, or at its end if it is detached.
const TERMINATED_BITMASK: u32 = 0x20;

pub(super) struct ThreadDescriptor {
    /// The address of the descriptor's robust list.
    pub address: u64,
    /// The thread's id and, in older releases, the process's.
    pub ids: [u32; 2],
    pub stack: Range<u64>,
    cancel_flags: u32,
}

impl ThreadDescriptor {
    /// Finds the thread descriptor with the highest address in `range`, by the empty list of robust
    /// mutexes in it, which points at itself.
    pub(super) fn last_in(memory: &Memory, range: Range<u64>) -> Option<Self> {
        // An empty robust list points at itself.
        memory
            .words(range)
            .filter(|(address, word)| address == word)
            .filter_map(|(address, _)| Self::with_robust_list_at(memory, address))
            .last()
    }

    /// Whether the thread has run to its end. The kernel then clears its id, and a join sets it to -1.
    ///
    /// The child of a `fork` clears the ids of its parent's other threads too. But those never
    /// returned from their calls, so what their stacks point at was not lost by the program.
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.ids[0], 0 | u32::MAX) && self.cancel_flags & EXITING_BITMASK != 0
    }

    /// Whether the thread has ended, and keeps its stack until another joins it.
    pub(super) fn awaits_join(&self) -> bool {
        self.has_ended() && self.cancel_flags & TERMINATED_BITMASK == 0
    }

    /// Reads the descriptor whose list of robust mutexes is at `address`, if the words around that
    /// fit one.
    fn with_robust_list_at(memory: &Memory, address: u64) -> Option<Self> {
        let word_size = memory.word_size();
        let futex_offset = memory
            .width()
            .wrap(memory.nth_word(address, 1)?.wrapping_neg());
        if !(1..=MAX_FUTEX_OFFSET).contains(&futex_offset) {
            return None;
        }
        let node = WORDS_FROM_NODE_TO_ROBUST_LIST
            .into_iter()
            .filter_map(|words| address.checked_sub(words * word_size))
            .find(|&node| is_in_doubly_linked_list(memory, node))?;
        Some(Self {
            address,
            ids: memory.record(node + 2 * word_size, ())?,
            stack: recorded_stack(memory, address)?,
            cancel_flags: memory.record(address + WORDS_TO_CANCEL_FLAGS * word_size, ())?,
        })
    }
}

/// Whether the node after `node` links back to it.
fn is_in_doubly_linked_list(memory: &Memory, node: u64) -> bool {
    memory.word(node).and_then(|next| memory.nth_word(next, 1)) == Some(node)
}

/// Finds `stackblock` and `stackblock_size`: two words that describe a stack with the descriptor
/// near its top.
fn recorded_stack(memory: &Memory, robust_list: u64) -> Option<Range<u64>> {
    let mut fields = memory.words(robust_list..robust_list + DESCRIPTOR_REACH);
    fields.find_map(|(field, start)| {
        let end = start.checked_add(memory.nth_word(field, 1)?)?;
        let holds_descriptor = start.saturating_add(MIN_STACK) < robust_list
            && (robust_list..robust_list + MAX_LOCAL_STORAGE).contains(&end);
        (holds_descriptor && may_be_stack(memory, start..end)).then_some(start..end)
    })
}

/// Whether `range` is mapped without a gap, in at most 64 mappings, and does not start in code.
///
/// The thread's function and its argument are side by side in the descriptor too. In an executable
/// that is not relocated, the function's address is small enough for their sum to look like the top
/// of the stack.
fn may_be_stack(memory: &Memory, range: Range<u64>) -> bool {
    let Some(first) = memory.segment_at(range.start) else {
        return false;
    };
    if first.executable && !first.writable {
        return false;
    }
    std::iter::successors(Some(first), |segment| memory.segment_at(segment.end))
        .take(MAX_STACK_MAPPINGS)
        .any(|segment| segment.end >= range.end)
}
