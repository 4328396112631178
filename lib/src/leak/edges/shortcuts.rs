//! Shortcuts along linked lists.
//!
//! A search along a list learns of each block only from the one before, and so waits for memory at
//! every step. But many parts of the list can be walked at once, and then their waits overlap. So
//! one block in a few hundred is made an *entry*, and the blocks that follow it, up to the next
//! entries, are noted as its *shortcut*. A marker that comes to an entry takes its whole shortcut in
//! one step. A search that must go block by block at least prefetches them.

use super::edge::Edge;
use crate::heap::blocks::BlockSet;

/// A block is an entry if its id is a multiple of this. It is a prime, so that a program which
/// allocates a few kinds of block in turn gets entries of each kind.
const SPACING: usize = 251;
/// The number of shortcuts that are walked at once.
const SHORTCUTS_AT_ONCE: usize = 512;
/// The most threads that build shortcuts. Each keeps its own record of the blocks that it has walked, so
/// more would repeat each other's work.
const MAX_THREADS: usize = 4;

/// The shortcuts, in the order of their entries.
pub(super) struct Shortcuts(Vec<Shortcut>);

/// What follows an entry.
#[derive(Clone, Default)]
pub(in crate::leak) struct Shortcut {
    /// The ids of blocks that exact edges lead to from the entry.
    pub blocks: Vec<u32>,
    /// The edges from the entry and from those blocks that may lead off the shortcut.
    pub exits: Vec<Edge>,
}

/// How a walk came to a block.
#[derive(Clone, Copy)]
struct Step {
    /// The position of the shortcut among those that are being walked.
    shortcut: u32,
    previous_block: u32,
}

impl Shortcuts {
    /// Builds the shortcut from every entry, which is every 251st block, on up to four threads.
    /// `edges_of_first` is given a queue of blocks, and returns the edges of the first.
    pub(super) fn build<'e>(
        block_count: usize,
        edges_of_first: impl Fn(&[u32]) -> &'e [Edge] + Copy + Send,
    ) -> Self {
        let entries = Vec::from_iter((0..block_count as u32).step_by(SPACING));
        let share = entries
            .len()
            .div_ceil(rayon::current_num_threads().min(MAX_THREADS));
        // The pool's own threads may all be waiting for these shortcuts.
        Self(std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for entries in entries.chunks(share.max(1)) {
                threads.push(scope.spawn(move || walk_from(entries, block_count, edges_of_first)));
            }
            let shares = threads.into_iter().map(|thread| thread.join());
            shares
                .flat_map(|shortcuts| {
                    shortcuts.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        }))
    }

    /// The shortcut from the block with `id`, if that is an entry.
    #[inline(always)]
    pub(super) fn starting_at(&self, id: usize) -> Option<&Shortcut> {
        is_entry(id).then(|| &self.0[id / SPACING])
    }
}

/// Whether a shortcut starts at the block with `id`.
#[inline(always)]
fn is_entry(id: usize) -> bool {
    id.is_multiple_of(SPACING)
}

/// The blocks that are in shortcuts. Each may be in two, one for each direction of a doubly linked list.
struct WalkedBlocks {
    once: BlockSet,
    twice: BlockSet,
}

/// The shortcuts from `entries`, in a heap of `block_count` blocks.
fn walk_from<'e>(
    entries: &[u32],
    block_count: usize,
    edges_of_first: impl Fn(&[u32]) -> &'e [Edge] + Copy,
) -> Vec<Shortcut> {
    let mut walked = WalkedBlocks {
        once: BlockSet::new(block_count),
        twice: BlockSet::new(block_count),
    };
    let mut shortcuts = Vec::new();
    for entries in entries.chunks(SHORTCUTS_AT_ONCE) {
        // A copy has none of the spare room that a shortcut gained as it grew.
        shortcuts.extend_from_slice(&walk_together(entries, &mut walked, edges_of_first));
    }
    shortcuts
}

/// Searches breadth first from all `entries` at once, and returns their shortcuts. An edge is an
/// exit, and is not followed, if it is ambiguous, or leads to an entry or to a block that has been
/// `walked` twice.
fn walk_together<'e>(
    entries: &[u32],
    walked: &mut WalkedBlocks,
    edges_of_first: impl Fn(&[u32]) -> &'e [Edge],
) -> Vec<Shortcut> {
    let mut shortcuts = vec![Shortcut::default(); entries.len()];
    let mut queue = entries.to_vec();
    let mut steps = Vec::from_iter(entries.iter().zip(0..).map(|(&id, shortcut)| Step {
        shortcut,
        previous_block: id,
    }));
    let mut position = 0;
    while position < queue.len() {
        let (block, step) = (queue[position], steps[position]);
        let shortcut = &mut shortcuts[step.shortcut as usize];
        for &edge in edges_of_first(&queue[position..]) {
            let next = edge.target();
            if next == step.previous_block as usize {
                continue;
            }
            let is_walkable = !edge.is_ambiguous() && !is_entry(next);
            if is_walkable && (walked.once.add(next) || walked.twice.add(next)) {
                shortcut.blocks.push(next as u32);
                queue.push(next as u32);
                steps.push(Step {
                    shortcut: step.shortcut,
                    previous_block: block,
                });
            } else {
                shortcut.exits.push(edge);
            }
        }
        position += 1;
    }
    shortcuts
}
