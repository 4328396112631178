//! Which threads may have been stopped inside jemalloc or tcmalloc.
//!
//! Their fast paths take no lock, so the heap itself does not say. A block that such a thread is
//! moving is on no list, and perhaps nothing points at it.

use super::variables::module_of_variable;
use super::walker::WalkInput;
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::diagnostic::LeakWarning;
use crate::format::elf_core::{Machine, Thread};
use crate::process::{Modules, Process, Ranges, interrupted_code};
use crate::unwind::without_signature;

/// How much of a stack is searched. It is more than an allocator's frames take, with their arrays.
const STACK_DEPTH: u64 = 8 << 10;
/// How much is searched of a thread at a lock, whose innermost frames would be the allocator's.
const LOCK_STACK_DEPTH: u64 = 512;
/// How far a thread's local storage is taken to reach from its thread pointer.
const LOCAL_STORAGE_REACH: u64 = 1 << 20;
/// AArch64's instruction `svc #0`, which makes a system call.
const SVC: [u8; 4] = 0xd400_0001_u32.to_le_bytes();

// From `futex.h`. Locks wait and wake with the first two operations, and conditions with later ones.
const FUTEX_WAKE: u64 = 1;
const FUTEX_PRIVATE_FLAG: u64 = 128;

/// The system calls that an allocator makes on one processor.
struct SystemCalls {
    /// The position of the call's number in `user_regs_struct`.
    number_register: usize,
    /// The positions of the call's first two arguments.
    argument_registers: [usize; 2],
    /// The numbers of `mmap`, `mprotect`, `munmap`, `brk`, `sched_yield` and `madvise`, from `unistd.h`.
    of_allocators: [u64; 6],
    /// The numbers of `futex` and, where there is one, `futex_time64`.
    futex: &'static [u64],
}

const X86_64_CALLS: SystemCalls = SystemCalls {
    number_register: 15,          // orig_rax
    argument_registers: [14, 13], // rdi, rsi
    of_allocators: [9, 10, 11, 12, 24, 28],
    futex: &[202],
};

const I386_CALLS: SystemCalls = SystemCalls {
    number_register: 11,        // orig_eax
    argument_registers: [0, 1], // ebx, ecx
    of_allocators: [192, 125, 91, 45, 158, 219],
    futex: &[240, 422],
};

const AARCH64_CALLS: SystemCalls = SystemCalls {
    number_register: 8,         // x8
    argument_registers: [0, 1], // x0, x1
    of_allocators: [222, 226, 215, 214, 124, 233],
    futex: &[98],
};

/// The threads that may be inside one allocator.
pub(super) struct BusyThreads<'a> {
    process: &'a Process,
    threads: Vec<&'a Thread>,
}

impl<'a> BusyThreads<'a> {
    /// Guesses from their registers and stack words which threads are inside the allocator: a
    /// running one that holds an address in the code of `module`, its binary, or one at a lock that
    /// seems to be its own. `records` is the memory in which the allocator keeps its records.
    pub(super) fn find(input: &WalkInput<'a>, module: Option<&str>, records: &Ranges) -> Self {
        let (process, modules) = (input.process, input.modules);
        let variables = process.variable_memory();
        let is_busy = |thread: &&Thread| match activity_of(process, modules, thread) {
            Activity::Running => {
                let mut words = words_of_registers_and_stack(process, thread, STACK_DEPTH);
                words.any(|word| may_be_code_of(process, module, word))
            }
            Activity::AtLock(lock) if variables.contains(lock) => {
                // If the allocator is linked in, the lock may be the program's.
                module_of_variable(process, lock) == module
                    && words_of_registers_and_stack(process, thread, LOCK_STACK_DEPTH)
                        .any(|word| records.contains(word))
            }
            Activity::AtLock(lock) => records.contains(lock),
            Activity::Elsewhere => false,
        };
        let threads = process.threads.iter().filter(is_busy).collect();
        Self { process, threads }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// The words in the threads' registers and at the tops of their stacks.
    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        let threads = self.threads.iter();
        threads.flat_map(|thread| words_of_registers_and_stack(self.process, thread, STACK_DEPTH))
    }

    /// Whether a busy thread may be using what is at `address`. In a thread's local storage, only
    /// that thread can be; anywhere else, it is true if any thread is busy.
    pub(super) fn may_use(&self, address: u64) -> bool {
        match thread_with_local_storage_at(self.process, address) {
            Some(owner) => self.threads.iter().any(|thread| thread.id == owner.id),
            None => !self.is_empty(),
        }
    }

    /// Warns that the blocks which the threads were working on are not judged. `None` if no thread
    /// is busy.
    pub(super) fn warning(&self, allocator: &str) -> Option<Warning> {
        (!self.is_empty())
            .then(|| Warning::new(LeakWarning::MaybeInsideAllocator(allocator.to_owned())))
    }
}

/// Whether `word` can be an address in the code of `module`, as the program counter or a return
/// address is in a thread that runs it. A stack's stale pointers to that module's data say nothing.
fn may_be_code_of(process: &Process, module: Option<&str>, word: u64) -> bool {
    let address = without_signature(process.memory.machine, word);
    // `gcore` writes no segment for code.
    let segment = process.memory.segment_at(address);
    process.files.path_at(address) == module && segment.is_none_or(|segment| segment.executable)
}

/// The words in a thread's general registers, its red zone and the top `depth` bytes of its stack.
/// In a signal handler, they are those of the interrupted code too.
fn words_of_registers_and_stack(
    process: &Process,
    thread: &Thread,
    depth: u64,
) -> impl Iterator<Item = u64> {
    let (memory, pointer) = (&process.memory, thread.stack_pointer);
    let top_of_stack = |pointer: u64| {
        pointer.saturating_sub(memory.machine.red_zone())..pointer.saturating_add(depth)
    };
    let mut ranges = vec![top_of_stack(pointer)];
    if let Some((registers, interrupted_pointer)) = interrupted_code(thread, memory) {
        ranges.extend([registers, top_of_stack(interrupted_pointer)]);
    }
    let stack = ranges.into_iter().flat_map(|range| memory.words(range));
    memory
        .split_into_words(&thread.general_registers)
        .chain(stack.map(|(_, word)| word))
}

enum Activity {
    /// The thread runs, asks the system for memory, or was interrupted by a signal.
    Running,
    /// The thread waits for the lock at this address, or wakes those that do.
    AtLock(u64),
    /// The thread is in a system call that no allocator makes.
    Elsewhere,
}

/// Tells from its registers whether `thread` runs, waits for a lock, or is in another system call.
/// It counts as running in a signal handler, and in a system call that allocators make.
fn activity_of(process: &Process, modules: &Modules<'_>, thread: &Thread) -> Activity {
    let memory = &process.memory;
    let (calls, is_in_call) = match memory.machine {
        Machine::X86_64 => (X86_64_CALLS, thread.is_in_system_call),
        Machine::I386 => (I386_CALLS, thread.is_in_system_call),
        Machine::AArch64 => (AARCH64_CALLS, is_at_svc(modules, thread)),
    };
    let registers = Vec::from_iter(memory.split_into_words(&thread.general_registers));
    let number = registers[calls.number_register];
    let [futex, operation] = calls.argument_registers.map(|register| registers[register]);
    if !is_in_call
        || calls.of_allocators.contains(&number)
        || interrupted_code(thread, memory).is_some()
    {
        Activity::Running
    } else if calls.futex.contains(&number) && (operation & !FUTEX_PRIVATE_FLAG) <= FUTEX_WAKE {
        Activity::AtLock(futex)
    } else {
        Activity::Elsewhere
    }
}

/// Whether an AArch64 thread has just made a system call, or is set to make it again.
fn is_at_svc(modules: &Modules<'_>, thread: &Thread) -> bool {
    let previous = thread.program_counter.wrapping_sub(SVC.len() as u64);
    let code = modules.bytes_from(RuntimeAddress(previous));
    let mut instructions = code.unwrap_or_default().chunks(SVC.len()).take(2);
    instructions.any(|instruction| instruction == SVC)
}

/// Guesses whose static local storage is at `address`: it is the thread with the nearest thread
/// pointer in the same mapping, within 1 MiB. The storage lies above that pointer on AArch64, and
/// below it elsewhere.
fn thread_with_local_storage_at(process: &Process, address: u64) -> Option<&Thread> {
    let segment = process.memory.segment_at(address)?.range();
    let distances = process.threads.iter().filter_map(|thread| {
        let pointer = thread.thread_pointer?;
        let distance = match process.memory.machine {
            Machine::AArch64 => address.checked_sub(pointer)?,
            Machine::X86_64 | Machine::I386 => pointer.checked_sub(address)?,
        };
        (distance < LOCAL_STORAGE_REACH && segment.contains(&pointer)).then_some((distance, thread))
    });
    let (_, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
    Some(nearest)
}
