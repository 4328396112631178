//! Where the threads' stacks are, and which part of each is in use.
//!
//! A mapping is not a stack: the kernel merges neighbours, and a coroutine or a signal handler can
//! run anywhere. Memory counts as unused only inside a stack whose bounds are on record.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::{Memory, Process};
use crate::format::elf_core::{Machine, Thread};

/// How far above the stack pointer a signal frame or a nested stack's bounds are looked for.
const SEARCH: u64 = 256 << 10;
/// How far from the top of its stack, or from the thread pointer, a thread's descriptor may be.
const NEAR: u64 = 16 << 10;
/// How much thread-local storage may lie between a descriptor and the top of its stack.
const MAX_TLS: u64 = 16 << 20;
/// More than the part of glibc's `struct pthread` on either side of its robust list.
const DESCRIPTOR_REACH: u64 = 2048;

#[derive(Clone, Debug)]
pub(crate) struct Stack {
    /// With the thread-local storage at its top, where it has any.
    pub range: Range<u64>,
    /// What is below this is left over from calls that have returned.
    pub floor: u64,
    /// `None` for the stack of a thread that has ended, which glibc keeps for the next.
    pub thread: Option<u32>,
}

impl Process {
    /// Every stack whose bounds are known, in the order of their addresses.
    pub(crate) fn stacks(&self) -> Vec<Stack> {
        let mut stacks = self.recorded_stacks();
        let mut floors: BTreeMap<u64, (u64, u32)> = BTreeMap::new();
        for thread in &self.threads {
            let red_zone = self.memory.machine.red_zone();
            let (alternate, pointer) = position(&self.memory, thread);
            if let Some(range) = alternate {
                let floor = thread
                    .stack_pointer
                    .saturating_sub(red_zone)
                    .max(range.start);
                let thread = Some(thread.id);
                stacks.push(Stack {
                    range,
                    floor,
                    thread,
                });
            }
            if let Some(pointer) = pointer {
                floors.insert(pointer, (pointer.saturating_sub(red_zone), thread.id));
            }
        }
        for stack in stacks
            .iter_mut()
            .filter(|stack| stack.floor == stack.range.start)
        {
            if let Some((_, &(floor, thread))) = floors.range(stack.range.clone()).next() {
                stack.floor = floor.max(stack.range.start);
                stack.thread = Some(thread);
            }
        }
        stacks.sort_by_key(|stack| stack.range.start);
        stacks
    }

    /// The first thread's stack, and those that glibc made. A living thread's is all in use, so far.
    fn recorded_stacks(&self) -> Vec<Stack> {
        let memory = &self.memory;
        let living: HashSet<u32> = self.threads.iter().map(|thread| thread.id).collect();
        let mut stacks = BTreeMap::new();
        if let Some(segment) = self.first_stack.and_then(|address| memory.segment(address)) {
            let stack = Stack {
                range: segment.start..segment.end,
                floor: segment.start,
                thread: self.threads.iter().map(|thread| thread.id).min(),
            };
            stacks.insert(segment.start, stack);
        }
        let below = |top: u64| top.saturating_sub(NEAR)..top;
        let tops = (memory.segments.iter())
            .filter(|segment| segment.writable && self.file_at(segment.start).is_none())
            .map(|segment| below(segment.end));
        let pointers = (self.threads.iter())
            .filter_map(|thread| thread.thread_pointer)
            .map(|pointer| below(pointer.saturating_add(DESCRIPTOR_REACH)));
        for mut window in pointers.chain(tops) {
            // Stacks without guard pages between them share a mapping.
            while let Some(found) = Descriptor::find(memory, window)
                && !stacks.contains_key(&found.stack.start)
            {
                let thread = found.ids.into_iter().find(|id| living.contains(id));
                // The kernel clears the id when the thread ends. Ids may be from another namespace.
                let has_ended = found.ids[0] == 0 || found.ids[0] == u32::MAX;
                let floor = if has_ended && thread.is_none() {
                    found.address.saturating_sub(DESCRIPTOR_REACH / 2)
                } else {
                    0
                };
                window = below(found.stack.start);
                let stack = Stack {
                    floor: floor.max(found.stack.start),
                    range: found.stack,
                    thread,
                };
                stacks.insert(stack.range.start, stack);
            }
        }
        stacks.into_values().collect()
    }
}

/// What is needed of glibc's `struct pthread`, whose layout changes with most releases.
struct Descriptor {
    /// That of its robust list.
    address: u64,
    /// The thread's id, and what follows it.
    ids: [u32; 2],
    stack: Range<u64>,
}

impl Descriptor {
    /// The highest in `window`.
    fn find(memory: &Memory, window: Range<u64>) -> Option<Self> {
        (memory.words(window))
            .filter(|(address, word)| address == word)
            .filter_map(|(address, _)| Self::at(memory, address))
            .last()
    }

    /// An empty robust list points at itself, and then gives a small negative offset in a mutex.
    fn at(memory: &Memory, address: u64) -> Option<Self> {
        let size = memory.word_size();
        let offset = memory
            .width()
            .wrap(memory.word_at(address, 1)?.wrapping_neg());
        if !(1..=64).contains(&offset) {
            return None;
        }
        // The id comes after a doubly linked list node: two words before the robust list, or one
        // on i386 since glibc dropped the process id.
        let is_linked =
            |node: u64| memory.word(node).and_then(|next| memory.word_at(next, 1)) == Some(node);
        let node = [4, 3]
            .into_iter()
            .filter_map(|words| address.checked_sub(words * size))
            .find(|&node| is_linked(node))?;
        // `stackblock` and `stackblock_size`.
        let stack =
            memory
                .words(address..address + DESCRIPTOR_REACH)
                .find_map(|(place, start)| {
                    let end = start.checked_add(memory.word_at(place, 1)?)?;
                    let fits = start.saturating_add(NEAR / 2) < address
                        && (address..address + MAX_TLS).contains(&end)
                        && memory.segment(start).is_some();
                    fits.then_some(start..end)
                })?;
        Some(Self {
            address,
            ids: memory.record(node + 2 * size, ())?,
            stack,
        })
    }
}

/// The alternate signal stack that a thread is on, and its pointer on the stack that it came from.
/// There is no such pointer if it runs on a stack inside another and left no trace of the way back.
fn position(memory: &Memory, thread: &Thread) -> (Option<Range<u64>>, Option<u64>) {
    let pointer = thread.stack_pointer;
    let Some(segment) = memory.segment(pointer) else {
        return (None, None);
    };
    let mut is_nested = false;
    for (address, start) in memory.words(pointer..segment.end.min(pointer + SEARCH)) {
        if !(segment.start..pointer).contains(&start) {
            continue;
        }
        // A `stack_t` around the pointer: in a signal frame, in a `ucontext_t`, or on its own.
        let flags: Option<u32> = memory.record(address + memory.word_size(), ());
        let end = start.saturating_add(memory.word_at(address, 2).unwrap_or(0));
        if flags.is_none_or(|flags| flags << 1 > 2) || !(pointer..=segment.end).contains(&end) {
            continue;
        }
        match interrupted_pointer(memory, address).filter(|_| address < end) {
            Some(interrupted) if !(start..end).contains(&interrupted) => {
                return (Some(start..end), Some(interrupted));
            }
            _ => is_nested = true,
        }
    }
    (None, (!is_nested).then_some(pointer))
}

/// The stack pointer that the kernel saved, if the `stack_t` at `address` is in a signal frame.
fn interrupted_pointer(memory: &Memory, address: u64) -> Option<u64> {
    let word = |index| memory.word_at(address, index);
    // The user code segment, or the magic number of the floating-point record.
    let (is_frame, index) = match memory.machine {
        Machine::X86_64 => (word(21)? as u16 == 0x33, 18),
        Machine::I386 => (matches!(word(18)? as u16, 0x23 | 0x73), 10),
        Machine::AArch64 => (word(56)? as u32 == 0x4650_8001, 52),
    };
    word(index).filter(|_| is_frame)
}
