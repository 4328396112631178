//! Where the threads' stacks are, and which part of each is in use.
//!
//! A mapping is not a stack: the kernel merges neighbours, and a coroutine or a signal handler can
//! run anywhere. Memory counts as unused only inside a stack whose bounds are on record.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::descriptor::{DESCRIPTOR_REACH, ThreadDescriptor};
use super::ranges::Ranges;
use super::search::search_words;
use super::signal_stack::{CurrentStack, context_stack, described_stack};
use super::state::Process;

/// How far below the top of its stack, or the thread pointer, a descriptor is looked for.
const SEARCH_DISTANCE: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub(crate) struct ThreadStack {
    /// The whole stack, with the thread-local storage at its top where it has any.
    pub range: Range<u64>,
    /// The lowest address in use. Below it lies what calls that have returned left behind.
    pub in_use_from: u64,
    /// The id of its thread. A thread that has ended has none, and glibc keeps its stack for the next.
    pub thread: Option<u32>,
    /// Whether its thread has ended, and has been neither joined nor detached.
    pub awaits_join: bool,
}

impl ThreadStack {
    pub(crate) fn in_use(&self) -> Range<u64> {
        self.in_use_from..self.range.end
    }

    pub(crate) fn unused(&self) -> Range<u64> {
        self.range.start..self.in_use_from
    }
}

/// Every stack whose bounds are known, alternate signal stacks too, in the order of their
/// addresses. Each is in use from just below its thread's stack pointer on, or wholly if the thread
/// has left it for a coroutine whose `ucontext_t` is in `searched`.
pub(crate) fn thread_stacks(process: &Process, searched: &Ranges) -> Vec<ThreadStack> {
    if process.files.are_of_windows() {
        return windows_stacks(process);
    }
    let red_zone = process.memory.machine.red_zone();
    let mut stacks = recorded_stacks(process);
    let coroutine_stacks = coroutine_stacks_inside(process, &stacks, searched);
    let mut threads_by_pointer = BTreeMap::new();
    for thread in &process.threads {
        match CurrentStack::of(thread, &process.memory) {
            // The frames that switched to the coroutine are below its stack, and are in use.
            CurrentStack::Ordinary if coroutine_stacks.contains(thread.stack_pointer) => {}
            CurrentStack::Ordinary => {
                threads_by_pointer.insert(thread.stack_pointer, thread.id);
            }
            CurrentStack::Alternate {
                range,
                interrupted_pointer,
            } => {
                threads_by_pointer.insert(interrupted_pointer, thread.id);
                stacks.push(ThreadStack {
                    in_use_from: thread
                        .stack_pointer
                        .saturating_sub(red_zone)
                        .max(range.start),
                    range,
                    thread: Some(thread.id),
                    awaits_join: false,
                });
            }
            CurrentStack::Unknown => {}
        }
    }
    for stack in &mut stacks {
        if stack.unused().is_empty()
            && let Some((pointer, &id)) = threads_by_pointer.range(stack.range.clone()).next()
        {
            stack.in_use_from = pointer.saturating_sub(red_zone).max(stack.range.start);
            stack.thread = Some(id);
        }
    }
    stacks.sort_by_key(|stack| stack.range.start);
    stacks
}

/// The stacks that the threads of a Windows process have on record, in the order of their addresses. One
/// that its thread has left is wholly in use. The second stack of a 32-bit thread is not the program's.
fn windows_stacks(process: &Process) -> Vec<ThreadStack> {
    let mut stacks = Vec::from_iter(process.environment_blocks.iter().map(|block| {
        let thread = process.threads.iter().find(|it| it.id == block.thread);
        let in_use_from = match thread.map(|thread| thread.stack_pointer) {
            Some(pointer) if block.stack.contains(&pointer) => pointer,
            _ if block.is_programs => block.stack.start,
            _ => block.stack.end,
        };
        ThreadStack {
            range: block.stack.clone(),
            in_use_from,
            thread: Some(block.thread),
            awaits_join: false,
        }
    }));
    stacks.sort_by_key(|stack| stack.range.start);
    stacks
}

/// The parts of the sorted `stacks` that something in `searched` describes as a stack of their own,
/// as a `ucontext_t` does for a coroutine that runs in a local array. In a variable, a `stack_t` is enough.
fn coroutine_stacks_inside(process: &Process, stacks: &[ThreadStack], searched: &Ranges) -> Ranges {
    let (memory, variables) = (&process.memory, process.variable_memory());
    let lowest = stacks.first().map_or(0, |stack| stack.range.start);
    let described = search_words(memory, searched, |address, start| {
        if start <= lowest {
            return None;
        }
        let earlier = &stacks[..stacks.partition_point(|stack| stack.range.start < start)];
        let outer = earlier
            .last()
            .filter(|stack| stack.range.contains(&start))?;
        let inner = if variables.contains(address) {
            described_stack(memory, address, start)
        } else {
            None
        };
        let inner = inner.or_else(|| context_stack(memory, address, start))?;
        (inner.end <= outer.range.end).then_some(inner)
    });
    described.into_iter().collect()
}

/// The first thread's stack, and those that glibc's thread descriptors record, in the order of
/// their addresses. The stack of a living thread counts as wholly in use here, and of one that has
/// ended only the descriptor does.
fn recorded_stacks(process: &Process) -> Vec<ThreadStack> {
    let living: HashSet<u32> = process.threads.iter().map(|thread| thread.id).collect();
    let mut stacks = BTreeMap::<u64, ThreadStack>::new();
    for mut top in possible_stack_tops(process) {
        // Stacks without guard pages between them share a mapping, one below the other.
        while let Some(descriptor) =
            ThreadDescriptor::last_in(&process.memory, top.saturating_sub(SEARCH_DISTANCE)..top)
            && !stacks.contains_key(&descriptor.stack.start)
        {
            top = descriptor.stack.start;
            stacks.insert(top, stack_of(descriptor, &living));
        }
    }
    if let Some(segment) = process
        .main_stack
        .and_then(|address| process.memory.segment_at(address))
    {
        // The first thread has the lowest id. If that id is another stack's, the first has ended.
        let has_own_stack = |id| stacks.values().any(|stack| stack.thread == Some(id));
        let stack = ThreadStack {
            range: segment.range(),
            in_use_from: segment.start,
            thread: living
                .iter()
                .copied()
                .min()
                .filter(|&id| !has_own_stack(id)),
            awaits_join: false,
        };
        stacks.insert(segment.start, stack);
    }
    stacks.into_values().collect()
}

/// The addresses just below which a thread's descriptor may be: a little above each thread pointer,
/// and the end of each writable anonymous mapping.
fn possible_stack_tops(process: &Process) -> impl Iterator<Item = u64> {
    let above_thread_pointers = process
        .threads
        .iter()
        .filter_map(|thread| Some(thread.thread_pointer?.saturating_add(DESCRIPTOR_REACH)));
    let ends_of_mappings = process
        .memory
        .segments
        .iter()
        .filter(|segment| segment.writable && process.files.is_anonymous(segment.start))
        .map(|segment| segment.end);
    above_thread_pointers.chain(ends_of_mappings)
}

/// The stack that `descriptor` records. Of a thread that has ended, only the descriptor is in use.
fn stack_of(descriptor: ThreadDescriptor, living: &HashSet<u32>) -> ThreadStack {
    // In another namespace, the ids of living threads are not those that the core has.
    let thread = descriptor.ids.into_iter().find(|id| living.contains(id));
    let mut in_use_from = descriptor.stack.start;
    if descriptor.has_ended() && thread.is_none() {
        in_use_from = in_use_from.max(descriptor.address.saturating_sub(DESCRIPTOR_REACH / 2));
    }
    ThreadStack {
        awaits_join: thread.is_none() && descriptor.awaits_join(),
        range: descriptor.stack,
        in_use_from,
        thread,
    }
}
