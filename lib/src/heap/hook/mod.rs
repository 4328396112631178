//! The blocks that the heap hook has noted, each with its stack and the size that was asked for.
//!
//! A walker knows best which blocks of its allocator are live and which memory is the allocator's, so
//! the hook's notes only add to its findings. Blocks that are in no walker's memory are a heap of their own.

mod tables;
mod windows;

use foldhash::HashMap;

use super::blocks::{Block, BlockIndex, RunBuilder};
use super::findings::{Findings, runtime_range};
use super::statistics::{Pool, Tally};
use super::walker::{WalkInput, Walker};
use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::process::{Process, Ranges};
use crate::stack_list::StackList;
use tables::{NotedBlock, Tables};

/// How to run a program so that every block has a stack.
pub(super) const STACK_SETTINGS: &str =
    "`gmonfix leaks -- COMMAND` or `gmonfix record --heap -- COMMAND`";

/// What stands for an allocator that only the hook knows.
pub(super) static WALKER: Walker = Walker {
    name: "malloc",
    title: "malloc",
    detect: |_| Ok(None),
    walk: |_, _| Ok(None),
    max_padding: None,
    stack_settings: STACK_SETTINGS,
    release: None,
};

/// mimalloc takes its memory in aligned segments of at least this size.
const MIMALLOC_SEGMENT: u64 = 4 << 20;

/// What the hook has noted in one process.
pub(super) struct Notes<'a> {
    process: &'a Process,
    tables: Tables<'a>,
    /// In the order of their addresses. There are none if the hook has stopped.
    blocks: Vec<NotedBlock>,
    /// The memory in which blocks have started.
    regions: Ranges,
}

/// The stacks of the blocks of a heap, as the hook has noted them.
#[derive(Debug, Default)]
pub(crate) struct NotedStacks {
    /// The modules of the stacks, those that were unloaded too. One that shared its addresses with
    /// another has been moved.
    pub mappings: Vec<Mapping>,
    /// The blocks that are left in the findings.
    pub(super) used: Tally,
    /// The distinct stacks, as the process's words.
    list: StackList<u8>,
    /// For each block's id, the position of its stack. The first stack is empty.
    positions: Vec<u32>,
}

impl NotedStacks {
    pub(super) fn of(&self, block: Block) -> &[u8] {
        self.list.get(self.positions[block.id] as usize)
    }
}

impl<'a> Notes<'a> {
    /// `None` unless the hook has run in `process`.
    pub(super) fn find(process: &'a Process) -> Option<Self> {
        let tables = Tables::find(process)?;
        let (blocks, regions) = if tables.is_on() {
            tables.blocks()
        } else {
            Default::default()
        };
        Some(Self {
            process,
            tables,
            blocks,
            regions,
        })
    }

    /// The hook's own memory, which is no root.
    pub(super) fn own_memory(&self) -> Ranges {
        self.tables.own_memory()
    }

    /// The heap of the blocks that are in no memory which `input` has claimed. `None` if there are none,
    /// unless no heap `was_walked` either, as in a program that has allocated nothing.
    pub(super) fn other_heap(&self, input: &WalkInput<'_>, was_walked: bool) -> Option<Findings> {
        let mut blocks = self.blocks.clone();
        blocks.retain(|block| !input.claimed.contains(block.start));
        if blocks.is_empty() && (was_walked || !self.tables.is_on()) {
            return None;
        }
        let mut findings = unwalked_heap(input, &mut blocks);
        // mimalloc's free blocks are in the regions that have had one, if it still has their segment.
        if self.process.files.has_library("libmimalloc") {
            let starts = blocks
                .iter()
                .map(|it| it.start / MIMALLOC_SEGMENT * MIMALLOC_SEGMENT);
            let segments: Ranges = starts
                .map(|start| start..start + MIMALLOC_SEGMENT)
                .collect();
            let used = segments.intersection(&self.regions);
            findings.owned.extend(used.iter().map(runtime_range));
        }
        let (mut runs, mut pool) = (
            RunBuilder::new(alignment_of(&blocks)),
            Pool::new("noted blocks"),
        );
        for block in blocks {
            // A block that overlaps the one before has been freed unseen, or that one has.
            if block.start >= runs.end().0 {
                runs.push(RuntimeAddress(block.start), block.size);
                pool.used += Tally::one(block.size);
            }
        }
        findings.blocks = BlockIndex::new(runs.finish());
        findings.pools.push(pool);
        // A block that the hook has missed is a root, but only Windows lists it as a block.
        if self.process.files.are_of_windows() {
            findings.lacks_blocks |= self.tables.has_missed_calls();
        } else {
            findings.lacks_metadata |= self.tables.may_lack_blocks();
        }
        Some(findings)
    }

    /// Gives each block of `findings` its stack and the size that was asked for. In a process at the end
    /// of a command, a block that was inherited is a root: the process that allocated it answers for it.
    pub(super) fn add_to(&self, findings: &mut Findings) {
        findings.hook_memory = self.own_memory();
        (findings.owned).extend(self.own_memory().iter().map(runtime_range));
        if !self.tables.is_on() {
            return;
        }
        let mut stacks = NotedStacks {
            mappings: self.tables.mappings(),
            ..NotedStacks::default()
        };
        stacks.list.push(&[]);
        let mut positions = HashMap::default();
        let mut runs = RunBuilder::new(alignment_of(&self.blocks));
        let unnoted = self
            .with_notes(&findings.blocks)
            .filter(|it| it.1.is_none());
        let inherits_unnoted = self.tables.has_inherited_unnoted(unnoted.count());
        for (mut block, note) in self.with_notes(&findings.blocks) {
            // After a missed call, a note may be of an earlier and smaller block at that address.
            if let Some(note) = note.filter(|_| !self.tables.has_missed_calls()) {
                block.size = note.size.min(block.size);
            }
            let is_inherited = note.map_or(inherits_unnoted, |it| self.tables.is_inherited(it));
            if self.process.is_of_command && is_inherited {
                findings.roots.push(runtime_range(block.range()));
                continue;
            }
            let position = note.map_or(0, |NotedBlock { node, .. }| {
                let add = || self.add_stack(node, &mut stacks.list);
                *positions.entry(node).or_insert_with(add)
            });
            runs.push(RuntimeAddress(block.start), block.size);
            stacks.positions.push(position);
            stacks.used += Tally::one(block.size);
        }
        findings.blocks = BlockIndex::new(runs.finish());
        findings.noted = Some(stacks);
    }

    /// Each of `blocks`, with its note if it has one.
    fn with_notes(&self, blocks: &BlockIndex) -> impl Iterator<Item = (Block, Option<NotedBlock>)> {
        let mut notes = self.blocks.iter().copied().peekable();
        blocks.iter().map(move |block| {
            while notes.next_if(|note| note.start < block.start).is_some() {}
            (block, notes.next_if(|note| note.start == block.start))
        })
    }

    /// Adds the stack with the number `node` to `list`, and returns its position.
    fn add_stack(&self, node: u32, list: &mut StackList<u8>) -> u32 {
        let size = self.process.memory.width().bytes();
        let words = self.tables.stack(node);
        list.push(&Vec::from_iter(
            words.flat_map(|it| it.to_le_bytes().into_iter().take(size)),
        ));
        list.len() as u32 - 1
    }
}

/// The memory of the allocator that has handed out `blocks`, as far as that is sure. Blocks that cannot
/// be live are dropped. The allocator's other memory stays a root, so it can only hide a leak.
fn unwalked_heap(input: &WalkInput<'_>, blocks: &mut Vec<NotedBlock>) -> Findings {
    let mapped = input.process.memory.segments_where(|_| true);
    blocks.retain(|block| {
        let end = block.start.checked_add(block.size.max(1));
        end.is_some_and(|end| mapped.covers(block.start..end))
    });
    let mut findings = Findings::default();
    if input.process.files.are_of_windows() {
        windows::add_heaps(&input.process.memory, blocks, &mut findings);
    }
    for block in blocks {
        findings.own(block.start..block.start + block.size);
    }
    findings
}

/// The power of two, up to 8, of which the start of each of `blocks` is a multiple.
fn alignment_of(blocks: &[NotedBlock]) -> u64 {
    1 << blocks
        .iter()
        .fold(8, |bits, block| bits | block.start)
        .trailing_zeros()
}
