//! Wine keeps the stacks on which it does a kernel's work inside the process. They have old copies of the
//! program's registers and arguments, and are no roots.

use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

use crate::format::elf_core::Thread;
use crate::process::environment_block::EnvironmentBlock;
use crate::process::{Memory, Ranges};

/// Each thread has an aligned slot of this size, with its environment blocks and then a stack for signals.
const SLOT_SIZE: u64 = 64 << 10;
const SIGNAL_STACK_OFFSET: u64 = 16 << 10;

/// The memory that is Wine's own, and the slots of those that are no longer among the `threads`. There is
/// none on Windows itself.
pub(super) fn own_memory(memory: &Memory, threads: &[Thread]) -> Ranges {
    if !is_wine() {
        return Ranges::default();
    }
    let mut ranges = Vec::new();
    let blocks = EnvironmentBlock::all(memory);
    let (living, ended): (Vec<_>, Vec<_>) = blocks.iter().partition(|it| it.is_of_any(threads));
    let slot_of = |block: &EnvironmentBlock| block.address / SLOT_SIZE * SLOT_SIZE;
    for &block in &living {
        ranges.push(slot_of(block) + SIGNAL_STACK_OFFSET..slot_of(block) + SLOT_SIZE);
        // The stack for system calls starts where the thread's own ends, and the block has that address
        // twice.
        let words = memory.words(slot_of(block)..slot_of(block) + SIGNAL_STACK_OFFSET);
        if words.filter(|&(_, word)| word == block.stack.end).count() > 1 {
            ranges.extend(memory.segment_at(block.stack.end).map(|it| it.range()));
        }
    }
    let slots_of_ended = ended.into_iter().map(slot_of);
    let unused = slots_of_ended.filter(|&slot| living.iter().all(|it| slot_of(it) != slot));
    ranges.extend(unused.map(|slot| slot..slot + SLOT_SIZE));
    Ranges::from_iter(ranges)
}

fn is_wine() -> bool {
    // SAFETY: both names end in a zero, and every process has that module.
    unsafe {
        let ntdll = GetModuleHandleA(c"ntdll.dll".as_ptr().cast());
        GetProcAddress(ntdll, c"wine_get_version".as_ptr().cast()).is_some()
    }
}
