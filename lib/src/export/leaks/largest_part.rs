//! What the largest part of a process's memory is, and what would make it smaller.

use crate::heap::Pool;
use crate::leak::{MemoryUse, OtherKind, OtherMemory, Scan};
use crate::text::{counted, grouped, rounded_size};

/// A part of less than this is not worth a sentence. Every process has some of each.
const NOTABLE_MEMORY: u64 = 2 << 20;
/// What pins free memory is named if it pins one byte in this many of that.
const NOTABLE_PINNED_SHARE: u64 = 4;

#[derive(Clone, Copy)]
pub(super) enum LargestPart<'a> {
    /// Live blocks, or nothing in particular.
    Blocks,
    /// Free memory between live blocks.
    Fragmentation,
    /// Free pages that the allocator keeps for reuse.
    IdlePages,
    Other(&'a OtherMemory),
}

impl<'a> LargestPart<'a> {
    /// Compares the live and the free `memory` with the parts of the `other`, the largest of which is first.
    pub(super) fn of(scan: &Scan<'_>, memory: &MemoryUse, other: &'a [OtherMemory]) -> Self {
        let to_beat = memory.live.max(NOTABLE_MEMORY);
        if let Some(part) = (other.first()).filter(|it| it.bytes > to_beat.max(memory.free)) {
            return Self::Other(part);
        }
        let release = scan.heap().walker.release.as_ref();
        let keeps_pages = release.is_some_and(|it| !it.undoes_fragmentation);
        if memory.free <= to_beat {
            Self::Blocks
        } else if keeps_pages && memory.returnable > memory.free / 2 {
            Self::IdlePages
        } else {
            Self::Fragmentation
        }
    }

    /// Whether it is a heap in which the scan sees no blocks.
    pub(super) fn is_unseen(self) -> bool {
        let Self::Other(part) = self else {
            return false;
        };
        matches!(
            part.kind,
            OtherKind::Mappings | OtherKind::RuntimeHeap(_) | OtherKind::PythonHeap
        )
    }

    /// Says what the part is, unless that is live blocks or has been said, and what would help.
    pub(super) fn sentences(self, scan: &Scan<'_>, memory: &MemoryUse) -> Vec<String> {
        let opening = |bytes| {
            if bytes > memory.resident / 2 {
                "Most of the memory is"
            } else {
                "The largest part is"
            }
        };
        let allocator = scan.heap().walker.title;
        match self {
            Self::Blocks => Vec::new(),
            Self::Fragmentation => free_memory_sentences(scan, memory),
            Self::IdlePages => {
                let opening = opening(memory.free);
                let what = format!("{opening} free pages that {allocator} keeps for reuse.");
                [vec![what], free_memory_sentences(scan, memory)].concat()
            }
            Self::Other(part) => {
                vec![format!(
                    "{} {}.",
                    opening(part.bytes),
                    description(scan, part)
                )]
            }
        }
    }
}

/// The parts of the `other` memory that the program can no longer use, and that are worth a sentence.
pub(super) fn lost_parts(other: &[OtherMemory]) -> impl Iterator<Item = &OtherMemory> {
    other.iter().filter(|part| match part.kind {
        OtherKind::UnreferencedMappings => true,
        OtherKind::UnjoinedStacks { .. } => part.bytes >= NOTABLE_MEMORY / 4,
        _ => false,
    })
}

/// The words for `part` that follow "The largest part is".
pub(super) fn description(scan: &Scan<'_>, part: &OtherMemory) -> String {
    let (size, name) = (rounded_size(part.bytes), part.name);
    match part.kind {
        OtherKind::UnjoinedStacks { threads, reserved } => format!(
            "{size} in the stacks of {} that ended and {} never joined, which take {} of address space; \
             join or detach each thread",
            counted(threads, "thread"),
            if threads == 1 { "was" } else { "were" },
            rounded_size(reserved)
        ),
        OtherKind::Stacks => {
            let threads = scan.heap().process.thread_count() as u64;
            format!("{size} in the stacks of {}", counted(threads, "thread"))
        }
        OtherKind::Overhead if scan.heap().findings.has_stacks() => {
            let allocator = scan.heap().walker.title;
            format!("{size} of {allocator}'s overhead, which recording stacks adds to")
        }
        OtherKind::Mappings | OtherKind::RuntimeHeap(_) => {
            format!("{size} in {name}; that is not from malloc, and a leak inside that is not seen")
        }
        _ => format!("{size} in {name}"),
    }
}

/// Says how much of the free `memory` the allocator's call would return, which blocks pin the rest, and
/// which arena has the most.
fn free_memory_sentences(scan: &Scan<'_>, memory: &MemoryUse) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(release) = &scan.heap().walker.release {
        let (call, size) = (release.call, rounded_size(memory.returnable));
        let returned = match (memory.returnable, release.setting) {
            (0, _) => "nothing".to_owned(),
            (bytes, _) if bytes <= memory.free / 2 => format!("only {size}"),
            (_, Some(setting)) => format!("{size}, as {setting} does while the program is idle"),
            (_, None) => size,
        };
        sentences.push(format!("A call of {call} would return {returned}."));
    }
    let notable = memory.free / NOTABLE_PINNED_SHARE;
    if memory.free - memory.returnable > notable
        && let Some(blocks) = scan.pinning_blocks().filter(|it| it.pinned > notable / 2)
    {
        sentences.push(format!(
            "{} of the rest is pinned by {} of the group {}; allocate those apart from the blocks that go.",
            rounded_size(blocks.pinned),
            grouped(blocks.count),
            blocks.name
        ));
    }
    sentences.extend(arena_sentence(scan.heap().pools()));
    sentences
}

/// Names the threads that use the arena which has most of the free memory, if there are other arenas.
fn arena_sentence(pools: &[Pool]) -> Option<String> {
    let all_free: u64 = pools.iter().map(|pool| pool.free.bytes).sum();
    let arena = pools.iter().find(|pool| pool.free.bytes > all_free / 2)?;
    let is_other_in_use = |it: &Pool| !it.threads.is_empty() && it.name != arena.name;
    let users = arena.users().unwrap_or("no living thread".to_owned());
    (pools.iter().any(is_other_in_use)).then(|| {
        format!(
            "Most of the free memory is in the {}, used by {users}.",
            arena.name
        )
    })
}

/// Says what to set, if CPython keeps objects where the scan cannot tell them apart.
pub(super) fn python_sentence(other: &[OtherMemory]) -> Option<String> {
    let advice =
        "A leak of objects inside CPython's own heap is not seen; run it with PYTHONMALLOC=malloc.";
    (other.iter().any(|it| it.kind == OtherKind::PythonHeap)).then(|| advice.to_owned())
}
