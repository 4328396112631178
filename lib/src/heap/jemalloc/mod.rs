//! jemalloc 5, shared or linked in. No symbol is needed.
//!
//! Each arena has extents, which are slabs of small blocks or single large ones. Their records are in
//! base blocks, and a radix tree lists them. The walk finds the base blocks and the tree, reads the
//! extents, and takes out the free blocks in the threads' caches and jemalloc's own blocks.

mod arenas;
mod base;
mod extents;
mod layout;
mod profiler;
mod tcache;
mod tree;

use std::collections::HashSet;

use arenas::Arenas;
use base::{BaseBlock, CACHE_LINE};
use extents::Extent;
use layout::JemallocLayout;
use profiler::StackReader;
use tcache::{CacheSearch, ThreadCache};
use tree::RadixTree;

use super::blocks::{BlockIndex, BlockSet};
use super::busy::BusyThreads;
use super::findings::{Findings, runtime_range};
use super::statistics::{Pool, Tally};
use super::variables::{module_of_variable, search_words, variable_memory};
use super::walker::{WalkInput, Walker};
use crate::Result;
use crate::address::RuntimeAddress;
use crate::process::{Memory, Process, Ranges};

pub(super) const WALKER: Walker = Walker {
    name: "jemalloc",
    title: "jemalloc",
    detect,
    walk,
    max_padding: Some(|block, _| layout::max_padding(block.size)),
    own_functions: &[],
    stack_settings: "MALLOC_CONF=prof:true,lg_prof_sample:0",
    idle_advice: Some(
        "With MALLOC_CONF=background_thread:true, it returns them even while the program is idle.",
    ),
    fragmentation_advice: None,
};

/// Finds the variables that point into the first page of a base block, as `b0` does.
fn detect(input: &WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>> {
    let memory = &input.process.memory;
    let found = search_words(memory, &variable_memory(input.process), |address, word| {
        let is_base =
            word.is_multiple_of(CACHE_LINE) && BaseBlock::in_page_of(memory, word).is_some();
        is_base.then_some(RuntimeAddress(address))
    });
    Ok((!found.is_empty()).then_some(found))
}

/// Walks each copy of jemalloc in the process. Libraries and plugins may bring their own.
fn walk(input: &WalkInput<'_>, _: &[RuntimeAddress]) -> Result<Option<Findings>> {
    let (process, memory) = (input.process, &input.process.memory);
    let base_blocks = BaseBlock::search(memory, &process_data(process));
    let records: Ranges = base_blocks.iter().map(BaseBlock::range).collect();
    let variables = variable_memory(process).without(&records);
    let (slots, pointers): (Vec<u64>, Vec<u64>) =
        search_words(memory, &variables, |address, word| {
            records.contains(word).then_some((address, word))
        })
        .into_iter()
        .unzip();
    let mut trees = Vec::from_iter(
        slots
            .iter()
            .filter_map(|&slot| RadixTree::with_slot_at(memory, &records, slot)),
    );
    trees.sort_by_key(|tree| tree.root);
    trees.dedup();

    let shared = SharedRecords { records, pointers };
    let copies = trees
        .iter()
        .filter_map(|tree| walk_copy(input, &shared, tree));
    let Some(mut findings) = copies.reduce(Findings::merged_with) else {
        return Ok(None);
    };
    add_base_blocks(memory, &base_blocks, &mut findings);
    Ok(Some(findings))
}

/// The writable memory that has no file behind it.
fn process_data(process: &Process) -> Ranges {
    let memory = &process.memory;
    memory.segments_where(|segment| segment.writable && process.files.is_anonymous(segment.start))
}

/// The records of all copies of jemalloc.
struct SharedRecords {
    /// The memory of the base blocks.
    records: Ranges,
    /// The addresses in it that variables point at.
    pointers: Vec<u64>,
}

fn add_base_blocks(memory: &Memory, base_blocks: &[BaseBlock], findings: &mut Findings) {
    let mut pool = Pool::new("jemalloc's records");
    for block in base_blocks {
        pool.reserved += block.used_size();
        findings.own(block.range());
        findings
            .roots
            .extend(block.hooks(memory).map(runtime_range));
        findings.lacks_metadata |= !memory.present.covers(block.range());
    }
    findings.pools.push(pool);
}

/// Walks the extents of `tree`. Returns `None` if they fit no known layout.
fn walk_copy(input: &WalkInput<'_>, shared: &SharedRecords, tree: &RadixTree) -> Option<Findings> {
    let (process, memory) = (input.process, &input.process.memory);
    let extent_records = tree.extent_records(memory, &shared.records);
    let layout = extents::fitting_layout(memory, tree.page_shift, &extent_records)?;
    let module = module_of_variable(process, tree.root);
    let busy = BusyThreads::find(input, module, &shared.records);
    let records_in_use = records_in_use(&busy, tree, &layout, &shared.records);

    let mut findings = Findings::default();
    let extents = Extent::read_all(memory, &layout, &extent_records);
    let arenas = Arenas::new(&layout, extents, &records_in_use, &mut findings);
    let blocks = arenas.allocated_blocks();
    let search = CacheSearch {
        memory,
        layout: &layout,
        records: &shared.records,
        blocks: &blocks,
    };
    let elsewhere = process_data(process)
        .without(&findings.owned_memory())
        .without(&shared.records);
    let caches = search.find_all(&elsewhere, &shared.pointers);

    let mut walk = JemallocWalk {
        memory,
        layout,
        cached: BlockSet::new(blocks.len()),
        internal: BlockSet::new(blocks.len()),
        blocks,
        arenas,
        findings,
    };
    for cache in &caches {
        walk.add_cache(cache, busy.may_use(cache.address));
    }
    walk.doubt_blocks_of(&records_in_use);
    walk.add_stacks();
    let mut findings = walk.finish();
    findings.warnings.extend(busy.warning(WALKER.title));
    findings.allocator_modules.extend(module.map(str::to_owned));
    Some(findings)
}

/// The addresses of the extent records that `busy` threads may point at or into.
fn records_in_use(
    busy: &BusyThreads<'_>,
    tree: &RadixTree,
    layout: &JemallocLayout,
    records: &Ranges,
) -> HashSet<u64> {
    let record_size = layout.extent_union_offset() + layout.max_regions() / 8;
    let lines = busy.words().map(|word| tree.record_in(word));
    lines
        .filter(|&line| records.contains(line))
        .flat_map(|line| {
            (0..record_size)
                .step_by(CACHE_LINE as usize)
                .map(move |offset| line.saturating_sub(offset))
        })
        .collect()
}

/// Sorts the blocks that one jemalloc has allocated into the program's, the cached and its own.
struct JemallocWalk<'a> {
    memory: &'a Memory,
    layout: JemallocLayout,
    arenas: Arenas<'a>,
    blocks: BlockIndex,
    cached: BlockSet,
    internal: BlockSet,
    findings: Findings,
}

impl JemallocWalk<'_> {
    /// Notes the free blocks in `cache`.
    ///
    /// If a thread `may_be_using` it, the bins may lag behind their stacks. While a bin is filled,
    /// its new blocks are only in the unused slots. While it is flushed, its blocks are in the arena
    /// too, and another thread may have got them already.
    fn add_cache(&mut self, cache: &ThreadCache, may_be_using: bool) {
        if let Some(block) = self.blocks.starting_at(cache.stacks.start) {
            self.internal.insert(block.id);
        }
        if may_be_using {
            let slots = self.memory.words(cache.stacks.clone());
            let pointers = slots.filter_map(|(_, pointer)| self.blocks.starting_at(pointer));
            self.findings
                .doubtful
                .extend(pointers.map(|block| RuntimeAddress(block.start)));
        }
        for (class, slots) in &cache.filled {
            let size = self.layout.class_size(*class);
            for (_, pointer) in self.memory.words(slots.clone()) {
                let block = self
                    .blocks
                    .starting_at(pointer)
                    .filter(|block| block.size == size);
                let is_new = block.is_some_and(|block| self.cached.insert(block.id));
                if may_be_using {
                    self.findings
                        .unwalked
                        .extend(block.map(|block| runtime_range(block.range())));
                } else if !is_new {
                    self.note_bad_cache_entry(pointer, size, block.is_some());
                }
            }
        }
    }

    fn note_bad_cache_entry(&mut self, pointer: u64, size: u64, is_cached_twice: bool) {
        let message = if is_cached_twice {
            "it is in the threads' caches twice, so it was freed twice".to_owned()
        } else {
            format!(
                "it is in a thread's cache, but is no allocated block of {size} bytes; was it freed twice, or with the wrong size?"
            )
        };
        self.findings.add_problem(RuntimeAddress(pointer), message);
    }

    /// Doubts the blocks of the extents that have `records`. A thread that is allocating or freeing
    /// one of them may know it only by its extent.
    fn doubt_blocks_of(&mut self, records: &HashSet<u64>) {
        let extents = self.arenas.extents.iter();
        for extent in extents.filter(|extent| records.contains(&extent.record)) {
            let doubtful = &mut self.findings.doubtful;
            self.arenas
                .for_each_block(extent, |start, _| doubtful.push(RuntimeAddress(start)));
        }
    }

    /// Reads the stack of each sampled block. The profiler's records become roots, as they point at
    /// further blocks of its own.
    fn add_stacks(&mut self) {
        let mut reader = StackReader::new(self.memory, &self.layout, &self.blocks);
        for extent in &self.arenas.extents {
            if let Some((start, _)) = self.arenas.single_block(extent)
                && let Some(stack) = reader.stack_of_extent(extent.record)
            {
                self.findings.stacks.push((RuntimeAddress(start), stack));
            }
        }
        for block in reader.own_blocks {
            if self.internal.insert(block.id) {
                self.findings.roots.push(runtime_range(block.range()));
            }
        }
    }

    /// Leaves only the program's blocks, and counts the cached ones as free.
    fn finish(mut self) -> Findings {
        let dropped = self.internal;
        for block in self.blocks.inside(&self.cached) {
            dropped.insert(block.id);
        }
        for block in self.blocks.inside(&dropped) {
            if let Some(pool) = self.arenas.pool_of(block) {
                pool.used.remove(block.size);
                if self.cached.contains(block.id) {
                    pool.free += Tally::one(block.size);
                }
            }
        }
        self.findings.blocks = self.blocks.without(&dropped);
        self.findings.pools.extend(self.arenas.into_pools());
        self.findings
    }
}
