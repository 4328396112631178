//! libumem's vmem arenas: the memory that it has from the system, and its largest blocks.

use std::collections::HashSet;

use super::records::{BUFFER_ALIGNMENT, VMEM_ALLOC, VMEM_FREE, VMEM_SPAN, VmemArena, VmemSegment};
use super::walk::UmemWalk;
use crate::address::RuntimeAddress;
use crate::heap::findings::{RecordedStack, runtime_range};
use crate::heap::statistics::{Pool, Tally};

/// Far more arenas than libumem stacks on each other, which is six.
const MAX_SOURCES: usize = 64;
/// The most frames in a segment's stack, from `vmem_impl_user.h`.
const VMEM_STACK_DEPTH: u8 = 20;
const BROKEN_LIST: &str = "the list of vmem arenas is broken here";

impl UmemWalk<'_> {
    /// Adds the segments of every vmem arena, given the address of any one. A broken or circular
    /// list of arenas is recorded, and ends the walk.
    pub(super) fn walk_arenas(&mut self, any_arena: u64) {
        let Some(root) = self.root_source(any_arena) else {
            return self
                .note_hidden_blocks(any_arena, "the sources of this vmem arena lead in a circle");
        };
        let mut seen = HashSet::new();
        let mut address = root;
        loop {
            let Some(arena) = self.read_arena(address).filter(|_| seen.insert(address)) else {
                self.note_broken_list(address, address, BROKEN_LIST);
                return;
            };
            self.walk_segments(address, &arena, address == root);
            if arena.next == 0 {
                return;
            }
            address = arena.next;
        }
    }

    fn read_arena(&self, address: u64) -> Option<VmemArena> {
        self.memory.record(address, (&self.layout,))
    }

    /// Follows the sources of the arena at `address` to one that has none or cannot be read. That
    /// was made first, and so heads the list of arenas, whose own symbol is often stripped. `None`
    /// after 64 steps, as in a circle.
    fn root_source(&self, mut address: u64) -> Option<u64> {
        for _ in 0..MAX_SOURCES {
            match self.read_arena(address) {
                Some(arena) if arena.source != 0 => address = arena.source,
                _ => return Some(address),
            }
        }
        None
    }

    /// Follows the segments of one arena, adds its blocks and, if it is an arena of blocks, a pool
    /// with its statistics. The spans of the arena that `is_root` become the allocator's memory. A
    /// broken list is recorded, and ends the walk.
    fn walk_segments(&mut self, arena_address: u64, arena: &VmemArena, is_root: bool) {
        let mut pool = Pool::new(arena.name.as_str());
        let (memory, head) = (self.memory, arena_address + self.layout.vm_seg0);
        let read = |address| memory.record::<VmemSegment>(address, (memory.width(),));
        // No segment can come twice, as each must point back at the one before it.
        let (mut previous, mut address) = (head, read(head).map_or(0, |head| head.next));
        while address != head {
            let Some(segment) =
                read(address).filter(|segment| segment.previous == previous && self.spend(1))
            else {
                let message = format!("the list of the segments of {} is broken here", arena.name);
                self.note_broken_list(previous, address, message);
                break;
            };
            // The first records are static. Their bounds would keep alive the blocks that they describe.
            self.findings
                .owned
                .push(runtime_range(address..address + 2 * memory.word_size()));
            let size = segment.end.wrapping_sub(segment.start);
            match segment.kind {
                VMEM_SPAN if is_root => self
                    .findings
                    .owned
                    .push(runtime_range(segment.start..segment.end)),
                VMEM_SPAN => pool.reserved = pool.reserved.saturating_add(size),
                VMEM_FREE => pool.free += Tally::one(size),
                VMEM_ALLOC => self.add_allocated_segment(arena, address, &segment, &mut pool),
                _ => {}
            }
            (previous, address) = (address, segment.next);
        }
        if arena.holds_blocks() && pool.reserved > 0 {
            self.findings.pools.push(pool);
        }
    }

    /// Adds the memory that `segment`, the record at `address`, has handed out: as a block of
    /// `pool` with its stack in an arena of blocks, or as a root in an arena that the program made.
    /// A block that is unmapped or misaligned is recorded as damage.
    fn add_allocated_segment(
        &mut self,
        arena: &VmemArena,
        address: u64,
        segment: &VmemSegment,
        pool: &mut Pool,
    ) {
        let range = segment.start..segment.end;
        let is_mapped = !range.is_empty()
            && self.memory.segment_at(range.start).is_some()
            && self.memory.segment_at(range.end - 1).is_some();
        if !arena.holds_blocks() {
            // What the program takes from an arena of its own is like memory that it maps.
            if is_mapped && !arena.is_libumems_own() {
                self.findings.roots.push(runtime_range(range));
            }
            return;
        }
        if !is_mapped || !range.start.is_multiple_of(BUFFER_ALIGNMENT) {
            return self.note_hidden_blocks(address, "this segment is of no mapped memory");
        }
        let stack = (1..=VMEM_STACK_DEPTH)
            .contains(&segment.depth)
            .then(|| RecordedStack {
                frames: RuntimeAddress(address + self.layout.vs_stack),
                depth: segment.depth.into(),
            });
        let block = self.add_block(range, true, stack);
        pool.used += Tally::one(block.end - block.start);
    }
}
