//! Short cuts along linked lists.
//!
//! A search along a list learns of each block only from the one before, and so waits for memory at
//! every step. But many parts of the list can be walked at once, and then their waits overlap. So
//! one block in a few hundred is made a *trailhead*, and the blocks that follow it, up to the next
//! trailheads, are noted as its *trail*. A marker that comes to a trailhead takes its whole trail in
//! one step. A search that must go block by block at least prefetches them.

use super::edge::Edge;
use crate::heap::blocks::BlockSet;

/// A block is a trailhead if its id is a multiple of this. It is a prime, so that a program which
/// allocates a few kinds of block in turn gets trailheads of each kind.
const SPACING: usize = 251;
/// The number of trails that are walked at once.
const TRAILS_AT_ONCE: usize = 512;
/// The most threads that lay trails. Each keeps its own record of the blocks that it has walked, so
/// more would repeat each other's work.
const MAX_THREADS: usize = 4;

/// The trails, in the order of their trailheads.
pub(super) struct Trails(Vec<Trail>);

/// What follows a trailhead.
#[derive(Clone, Default)]
pub(in crate::leak) struct Trail {
    /// The ids of blocks that strong edges lead to from the trailhead.
    pub blocks: Vec<u32>,
    /// The edges from the trailhead and from those blocks that may lead off the trail.
    pub exits: Vec<Edge>,
}

/// How a walk came to a block.
#[derive(Clone, Copy)]
struct Step {
    /// The position of the trail among those that are being walked.
    trail: u32,
    previous_block: u32,
}

impl Trails {
    /// Walks from every trailhead. `edges_of_first` is given a queue of blocks, and returns the
    /// edges of the first.
    pub(super) fn lay<'e>(
        block_count: usize,
        edges_of_first: impl Fn(&[u32]) -> &'e [Edge] + Copy + Send,
    ) -> Self {
        let trailheads = Vec::from_iter((0..block_count as u32).step_by(SPACING));
        let share = trailheads
            .len()
            .div_ceil(rayon::current_num_threads().min(MAX_THREADS));
        // The pool's own threads may all be waiting for these trails.
        Self(std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for trailheads in trailheads.chunks(share.max(1)) {
                threads
                    .push(scope.spawn(move || walk_from(trailheads, block_count, edges_of_first)));
            }
            let shares = threads.into_iter().map(|thread| thread.join());
            shares
                .flat_map(|trails| trails.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        }))
    }

    /// The trail from the block with `id`, if that is a trailhead.
    #[inline(always)]
    pub(super) fn starting_at(&self, id: usize) -> Option<&Trail> {
        is_trailhead(id).then(|| &self.0[id / SPACING])
    }
}

#[inline(always)]
fn is_trailhead(id: usize) -> bool {
    id.is_multiple_of(SPACING)
}

/// The blocks that are on trails. Each may be on two, one for each direction of a doubly linked list.
struct WalkedBlocks {
    once: BlockSet,
    twice: BlockSet,
}

/// The trails from `trailheads`, in a heap of `block_count` blocks.
fn walk_from<'e>(
    trailheads: &[u32],
    block_count: usize,
    edges_of_first: impl Fn(&[u32]) -> &'e [Edge] + Copy,
) -> Vec<Trail> {
    let mut walked = WalkedBlocks {
        once: BlockSet::new(block_count),
        twice: BlockSet::new(block_count),
    };
    let mut trails = Vec::new();
    for trailheads in trailheads.chunks(TRAILS_AT_ONCE) {
        // A copy has none of the spare room that a trail gained as it grew.
        trails.extend_from_slice(&walk_together(trailheads, &mut walked, edges_of_first));
    }
    trails
}

/// Searches breadth first from all `trailheads` at once, and returns their trails.
fn walk_together<'e>(
    trailheads: &[u32],
    walked: &mut WalkedBlocks,
    edges_of_first: impl Fn(&[u32]) -> &'e [Edge],
) -> Vec<Trail> {
    let mut trails = vec![Trail::default(); trailheads.len()];
    let mut queue = trailheads.to_vec();
    let mut steps = Vec::from_iter(trailheads.iter().zip(0..).map(|(&id, trail)| Step {
        trail,
        previous_block: id,
    }));
    let mut position = 0;
    while position < queue.len() {
        let (block, step) = (queue[position], steps[position]);
        let trail = &mut trails[step.trail as usize];
        for &edge in edges_of_first(&queue[position..]) {
            let next = edge.target();
            if next == step.previous_block as usize {
                continue;
            }
            let is_walkable = !edge.is_weak() && !is_trailhead(next);
            if is_walkable && (walked.once.add(next) || walked.twice.add(next)) {
                trail.blocks.push(next as u32);
                queue.push(next as u32);
                steps.push(Step {
                    trail: step.trail,
                    previous_block: block,
                });
            } else {
                trail.exits.push(edge);
            }
        }
        position += 1;
    }
    trails
}
