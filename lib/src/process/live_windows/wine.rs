//! Wine keeps the stacks on which it does a kernel's work inside the process. They have old copies of the
//! program's registers and arguments, and are no roots.

use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

use crate::format::elf_core::Thread;
use crate::process::environment_block::EnvironmentBlock;
use crate::process::{Memory, Ranges};

/// Each thread has an aligned slot of this size, with its environment blocks and then a stack for signals.
const SLOT_SIZE: u64 = 64 << 10;
const SIGNAL_STACK_OFFSET: u64 = 16 << 10;

/// The memory that is Wine's own, and that of threads which are no longer among `threads`. There is
/// none on Windows itself.
pub(super) fn own_memory(memory: &Memory, threads: &[Thread]) -> Ranges {
    if !is_wine() {
        return Ranges::default();
    }
    let mut ranges = Vec::new();
    for block in EnvironmentBlock::all(memory) {
        let slot = block.address / SLOT_SIZE * SLOT_SIZE;
        let signal_stack = slot + SIGNAL_STACK_OFFSET..slot + SLOT_SIZE;
        let has_ended = !block.is_of_any(threads);
        ranges.push(if has_ended {
            slot..signal_stack.end
        } else {
            signal_stack.clone()
        });
        // A thread's stacks are unmapped when the next thread ends. Its slot then starts with a link to
        // another free one, or with zero.
        if memory.word(slot).is_none_or(|word| word % SLOT_SIZE == 0) {
            continue;
        }
        // The stack for system calls starts where the thread's own ends, and the slot has that address
        // twice.
        let words = memory.words(slot..signal_stack.start);
        if words.filter(|&(_, word)| word == block.stack.end).count() > 1 {
            ranges.extend(memory.segment_at(block.stack.end).map(|it| it.range()));
        }
        if has_ended {
            ranges.push(block.stack);
        }
    }
    Ranges::from_iter(ranges)
}

fn is_wine() -> bool {
    // SAFETY: both names end in a zero, and every process has that module.
    unsafe {
        let ntdll = GetModuleHandleA(c"ntdll.dll".as_ptr().cast());
        GetProcAddress(ntdll, c"wine_get_version".as_ptr().cast()).is_some()
    }
}
