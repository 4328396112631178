//! The allocation stacks that jemalloc's profiler keeps under `prof:true`.
//!
//! A sampled block has an extent of its own, whose record points at a `prof_tctx_t`. That counts one
//! thread's samples of one stack, and points at the `prof_gctx_t` that has the stack.

use std::io::SeekFrom::Start;

use binrw::BinRead;
use foldhash::HashMap;

use super::layout::{JemallocLayout, Release};
use crate::address::{RuntimeAddress, Width};
use crate::format::word;
use crate::heap::blocks::{Block, BlockIndex};
use crate::heap::findings::RecordedStack;
use crate::process::Memory;

/// Where the profiler's records have the fields that lead to a stack, from `prof_structs.h`.
struct ProfilerLayout {
    width: Width,
    /// The offsets in an extent that `e_prof_tctx` may have.
    in_extent: Vec<u64>,
    /// The offset of `gctx` in `prof_tctx_t`.
    global_context: u64,
    /// The offset of `bt` in `prof_gctx_t`.
    backtrace: u64,
}

impl ProfilerLayout {
    /// Works out the offsets in the profiler's structures, for this release of jemalloc and its word size.
    fn new(layout: &JemallocLayout) -> Self {
        let (word_size, union) = (layout.word_size(), layout.extent_union_offset());
        const U64_SIZE: u64 = size_of::<u64>() as u64;
        // In `prof_gctx_t`, the lock, `nlimbo`, the tree of threads and two links precede the counters.
        const WORDS_BEFORE_GLOBAL_COUNTERS: u64 = 5;
        let in_extent = match layout.release {
            // 5.2 put the time of the allocation first.
            Release::V5_0 | Release::V5_2 => vec![union + U64_SIZE, union],
            // The time and the size of the allocation come first.
            Release::V5_3 => vec![union + U64_SIZE + word_size],
        };
        // The numbers of 64-bit fields: those that follow `tdata` in `prof_tctx_t`, and those of
        // `prof_cnt_t`.
        let (thread_fields, counters) = match layout.release {
            Release::V5_0 | Release::V5_2 => (2, 4),
            Release::V5_3 => (3, 8),
        };
        Self {
            width: layout.width,
            in_extent,
            global_context: word_size + (thread_fields + counters) * U64_SIZE,
            backtrace: WORDS_BEFORE_GLOBAL_COUNTERS * word_size + counters * U64_SIZE,
        }
    }
}

/// `prof_tctx_t`.
#[derive(BinRead)]
#[br(import(layout: &ProfilerLayout))]
struct ThreadContext {
    #[br(parse_with = word::read, args(layout.width))]
    thread_data: u64,
    #[br(seek_before = Start(layout.global_context), parse_with = word::read, args(layout.width))]
    global_context: u64,
}

/// `prof_gctx_t`. The frames follow these fields.
#[derive(BinRead)]
#[br(import(layout: &ProfilerLayout))]
struct GlobalContext {
    #[br(seek_before = Start(layout.backtrace), parse_with = word::read, args(layout.width))]
    frames: u64,
    depth: u32,
}

/// Reads the stacks of sampled blocks.
pub(super) struct StackReader<'a> {
    memory: &'a Memory,
    layout: ProfilerLayout,
    blocks: &'a BlockIndex,
    /// The stack of each `prof_tctx_t` that has been read.
    stacks: HashMap<u64, RecordedStack>,
    /// The blocks that have turned out to be the profiler's own records.
    pub own_blocks: Vec<Block>,
}

impl<'a> StackReader<'a> {
    pub(super) fn new(memory: &'a Memory, layout: &JemallocLayout, blocks: &'a BlockIndex) -> Self {
        Self {
            memory,
            layout: ProfilerLayout::new(layout),
            blocks,
            stacks: HashMap::default(),
            own_blocks: Vec::new(),
        }
    }

    /// The allocation stack of the block whose extent has its record at `record`, if it was
    /// sampled. A stack that is new is cached, and the profiler's records of it are added to
    /// `own_blocks`.
    pub(super) fn stack_of_extent(&mut self, record: u64) -> Option<RecordedStack> {
        (0..self.layout.in_extent.len()).find_map(|index| {
            let context = self.memory.word(record + self.layout.in_extent[index])?;
            self.stacks
                .get(&context)
                .copied()
                .or_else(|| self.read_stack(context))
        })
    }

    /// Follows the `prof_tctx_t` at `address` to its stack, remembers that, and adds the records on
    /// the way to `own_blocks`. `None` if they do not fit, as without the profiler an extent has
    /// stale data in that field.
    fn read_stack(&mut self, address: u64) -> Option<RecordedStack> {
        let (memory, word_size) = (self.memory, self.memory.word_size());
        let thread_block = self.blocks.starting_at(address)?;
        let thread: ThreadContext = memory.record(address, (&self.layout,))?;
        let global_block = self.blocks.starting_at(thread.global_context)?;
        let global: GlobalContext = memory.record(global_block.start, (&self.layout,))?;
        if global.frames != global_block.start + self.layout.backtrace + 2 * word_size
            || global.frames + u64::from(global.depth) * word_size > global_block.range().end
        {
            return None;
        }
        self.own_blocks.extend([thread_block, global_block]);
        self.own_blocks
            .extend(self.blocks.starting_at(thread.thread_data));
        let stack = RecordedStack {
            frames: RuntimeAddress(global.frames),
            depth: global.depth,
        };
        self.stacks.insert(address, stack);
        Some(stack)
    }
}
