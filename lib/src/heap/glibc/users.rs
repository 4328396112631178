//! Which arena each thread allocates from.

use foldhash::HashMap;

use super::Malloc;
use crate::format::elf_core::{Machine, Thread};
use crate::heap::statistics::Pool;

/// How far from its thread pointer a thread's `thread_arena` is looked for. The executable's own
/// thread-local variables come between them.
const LOCAL_STORAGE_REACH: u64 = 64 << 10;
/// It is looked for in this many threads. The first thread has nearly always allocated.
const THREADS_SEARCHED: usize = 16;

impl Malloc<'_> {
    /// Adds each thread that has allocated to the pool of its arena. `pools` are in the order of the arenas.
    pub(super) fn add_threads(&self, pools: &mut [Pool]) {
        let positions =
            HashMap::<u64, usize>::from_iter(self.arenas.iter().map(|it| it.address).zip(0..));
        // The variable is as far from each thread's pointer, and old copies on a stack are further away.
        let distance = (self.process.threads.iter().take(THREADS_SEARCHED)).find_map(|thread| {
            let mut distances = (0..LOCAL_STORAGE_REACH).step_by(self.layout.word_size() as usize);
            distances.find(|&it| {
                self.local_word(thread, it)
                    .is_some_and(|it| positions.contains_key(&it))
            })
        });
        for thread in &self.process.threads {
            let arena = distance.and_then(|distance| self.local_word(thread, distance));
            if let Some(&position) = arena.and_then(|arena| positions.get(&arena)) {
                pools[position].threads.push(thread.id);
            }
        }
    }

    /// The word of `thread`'s local storage that is at `distance` from its thread pointer.
    fn local_word(&self, thread: &Thread, distance: u64) -> Option<u64> {
        let pointer = thread.thread_pointer?;
        self.memory.word(match self.memory.machine {
            Machine::X86_64 | Machine::I386 => pointer.checked_sub(distance)?,
            Machine::AArch64 => pointer.checked_add(distance)?,
        })
    }
}
