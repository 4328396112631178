//! libumem's vmem arenas: the memory that it has from the system, and its largest blocks.

use std::collections::HashSet;

use super::Walk;
use super::records::{Arena, Segment};
use crate::heap::{Pool, Tally, Trace};

/// libumem stacks six arenas at most.
const MAX_SOURCES: usize = 64;
const MAX_FRAMES: u8 = 20;

impl Walk<'_> {
    /// Walks every arena. The one that `start` draws on in the end was made first, and so heads
    /// their list, whose own symbol is local and often stripped.
    pub(super) fn arenas(&mut self, start: u64) {
        let (memory, layout) = (self.memory, self.layout);
        let read = |address| memory.record::<Arena>(address, (&layout,));
        let sources = std::iter::successors(Some(start), |&arena| Some(read(arena)?.source));
        let root = sources
            .take(MAX_SOURCES)
            .find(|&arena| read(arena).is_some_and(|arena| arena.source == 0));
        let mut seen = HashSet::new();
        let mut next = root;
        while next != Some(0) {
            let Some((address, arena)) = next
                .filter(|&next| seen.insert(next))
                .and_then(|next| Some((next, read(next)?)))
            else {
                return self.broken(
                    next.unwrap_or(start),
                    "the list of vmem arenas is broken here".into(),
                );
            };
            self.arena(address, &arena, next == root);
            next = Some(arena.next);
        }
    }

    fn arena(&mut self, address: u64, arena: &Arena, is_root: bool) {
        let holds_blocks = matches!(&*arena.name, "umem_oversize" | "umem_memalign");
        let is_libumems = ["umem_", "vmem_", "mmap_", "sbrk_"]
            .iter()
            .any(|own| arena.name.starts_with(own));
        let mut pool = Pool::new(arena.name.as_str());
        let (memory, head) = (self.memory, address + self.layout.vm_seg0);
        let read = |address| memory.record::<Segment>(address, (memory.width(),));
        let (mut previous, mut address) = (head, read(head).map_or(0, |head| head.next));
        while address != head {
            let Some(segment) =
                read(address).filter(|segment| segment.previous == previous && self.spend(1))
            else {
                self.broken(
                    previous,
                    format!("the list of the segments of {} is broken here", arena.name),
                );
                break;
            };
            // The first records are static, and would keep alive the blocks that they describe.
            self.findings
                .owned
                .push(address..address + 2 * memory.word_size());
            let range = segment.start..segment.end;
            let is_mapped = || {
                !range.is_empty()
                    && memory
                        .segment(range.start)
                        .and(memory.segment(range.end - 1))
                        .is_some()
            };
            let size = range.end.wrapping_sub(range.start);
            match segment.kind {
                Segment::SPAN if is_root => self.findings.owned.push(range),
                Segment::SPAN => pool.reserved = pool.reserved.saturating_add(size),
                Segment::FREE => pool.free += Tally::one(size),
                Segment::ALLOCATED
                    if holds_blocks && is_mapped() && range.start.is_multiple_of(8) =>
                {
                    let trace = (1..=MAX_FRAMES).contains(&segment.depth).then(|| Trace {
                        frames: address + self.layout.vs_stack,
                        depth: segment.depth.into(),
                    });
                    let block = self.add(range, true, trace);
                    pool.used += Tally::one(block.end - block.start);
                }
                Segment::ALLOCATED if holds_blocks => {
                    self.broken(address, "this segment is of no mapped memory".into())
                }
                // What the program takes from an arena of its own is like memory that it maps.
                Segment::ALLOCATED if !is_libumems && is_mapped() => {
                    self.findings.roots.push(range)
                }
                _ => {}
            }
            (previous, address) = (address, segment.next);
        }
        if holds_blocks && pool.reserved > 0 {
            self.findings.pools.push(pool);
        }
    }
}
