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
mod stray_caches;
mod tcache;
mod tree;
mod walk;

use std::collections::HashSet;

use arenas::Arenas;
use base::{BaseBlock, CACHE_LINE};
use extents::Extent;
use layout::{JemallocLayout, Release};
use tcache::CacheSearch;
use tree::RadixTree;
use walk::JemallocWalk;

use super::busy::BusyThreads;
use super::findings::{Findings, runtime_range};
use super::statistics::Pool;
use super::variables::module_of_variable;
use super::walker::{MAX_COPIES, ReleaseCall, WalkInput, Walker};
use crate::address::RuntimeAddress;
use crate::format::limit::check_limit;
use crate::process::{Memory, Ranges, search_words};
use crate::{Error, ErrorKind, Result};

pub(super) const WALKER: Walker = Walker {
    name: "jemalloc",
    title: "jemalloc",
    detect,
    walk,
    max_padding: Some(|block, _| layout::max_padding(block.size)),
    stack_settings: "MALLOC_CONF=prof:true,lg_prof_sample:N (a sample in each 2^N bytes costs a stack \
                     walk and a page, so lower N from 19 by a few at a time)",
    release: Some(ReleaseCall {
        call: "mallctl(\"arena.4096.purge\")",
        setting: Some("MALLOC_CONF=background_thread:true"),
        undoes_fragmentation: false,
    }),
};

/// Each variable that points into a base block is tried as a slot of the radix tree. jemalloc has one
/// for each of up to 4,095 arenas, and one for each gigabyte of the heap.
const MAX_POINTERS_TO_RECORDS: usize = 1 << 16;

/// Finds the variables that point into the first page of a base block, as `b0` does.
fn detect(input: &WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>> {
    let memory = &input.process.memory;
    let found = search_words(memory, &input.process.variable_memory(), |address, word| {
        let is_base =
            word.is_multiple_of(CACHE_LINE) && BaseBlock::in_page_of(memory, word).is_some();
        is_base.then_some(RuntimeAddress(address))
    });
    Ok((!found.is_empty()).then_some(found))
}

/// Finds jemalloc's base blocks and radix trees, walks the copy of jemalloc that each tree belongs
/// to, and merges the findings, with the base blocks as one more pool. `None` if no copy fits a
/// known layout, and an error if there are too many.
fn walk(input: &WalkInput<'_>, _: &[RuntimeAddress]) -> Result<Option<Findings>> {
    let (process, memory) = (input.process, &input.process.memory);
    let base_blocks = BaseBlock::search(memory, &process.anonymous_writable_memory());
    let records: Ranges = base_blocks.iter().map(BaseBlock::range).collect();
    let variables = process.variable_memory().without(&records);
    let (slots, pointers): (Vec<u64>, Vec<u64>) =
        search_words(memory, &variables, |address, word| {
            records.contains(word).then_some((address, word))
        })
        .into_iter()
        .unzip();
    check_limit(
        slots.len(),
        MAX_POINTERS_TO_RECORDS,
        "variables that point at jemalloc's records",
    )?;
    let mut trees = Vec::from_iter(
        slots
            .iter()
            .filter_map(|&slot| RadixTree::with_slot_at(memory, &records, slot)),
    );
    trees.sort_by_key(|tree| tree.root);
    trees.dedup();
    check_limit(trees.len(), MAX_COPIES, "copies of jemalloc")?;

    let shared = SharedRecords { records, pointers };
    let copies = trees
        .iter()
        .filter_map(|tree| walk_copy(input, &shared, tree).transpose());
    let Some(mut findings) = Findings::merge_all(copies)? else {
        return Ok(None);
    };
    add_base_blocks(memory, &base_blocks, &mut findings);
    Ok(Some(findings))
}

/// The records of all copies of jemalloc.
struct SharedRecords {
    /// The memory of the base blocks.
    records: Ranges,
    /// The addresses in it that variables point at.
    pointers: Vec<u64>,
}

/// Adds the memory in which jemalloc keeps its own records to `findings`, as a pool. The pointers
/// to extent hooks become roots, and a block that is not wholly in the core counts as lacking
/// metadata.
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

/// Walks the jemalloc that has `tree`: reads its extents, takes out the cached blocks and its own,
/// adds the profiler's stacks, and notes damage and the blocks that busy threads may hold. Returns
/// `None` if the extents fit no known layout, and an error if they do and the caches do not.
fn walk_copy(
    input: &WalkInput<'_>,
    shared: &SharedRecords,
    tree: &RadixTree,
) -> Result<Option<Findings>> {
    let (process, memory) = (input.process, &input.process.memory);
    let extent_records = tree.extent_records(memory, &shared.records);
    let Some(layout) = extents::fitting_layout(memory, tree.page_shift, &extent_records) else {
        return Ok(None);
    };
    let module = module_of_variable(process, tree.root);
    let busy = BusyThreads::find(input, module, &shared.records);
    let records_in_use = records_in_use(&busy, tree, &layout, &shared.records);

    let mut findings = Findings::default();
    let mut extents = Extent::read_all(memory, &layout, &extent_records);
    // Free memory is not scanned, so a free extent with a damaged size could hide roots.
    let has_wrong_size = |extent: &mut Extent<'_>| {
        extent.is_free() && !tree.has_last_page(memory, extent.record, &extent.pages)
    };
    for extent in extents.extract_if(.., has_wrong_size) {
        if busy.is_empty() && !process.is_cut_short {
            let start = extent.pages.start;
            let message =
                format!("the free extent at {start:#x} has a size that the radix tree contradicts");
            findings.add_problem(RuntimeAddress(extent.record), message);
        }
    }
    let arenas = Arenas::new(&layout, extents, &records_in_use, &mut findings);
    let blocks = arenas.allocated_blocks()?;
    let search = CacheSearch {
        memory,
        layout: &layout,
        records: &shared.records,
        blocks: &blocks,
    };
    // A thread whose stack came from `malloc` has its local storage, and so its cache, in that block.
    let thread_pointers = process
        .threads
        .iter()
        .filter_map(|thread| thread.thread_pointer);
    let stack_blocks =
        thread_pointers.filter_map(|pointer| Some(blocks.containing(pointer)?.range()));
    let elsewhere = process
        .anonymous_writable_memory()
        .without(&findings.owned_memory().without(&stack_blocks.collect()))
        .without(&shared.records);
    let caches = search.find_all(&elsewhere, &shared.pointers);
    if caches.is_empty() && !process.is_cut_short && search.sees_traces(&process.threads) {
        let cause = "the caches of jemalloc's threads are not laid out as in 5.0 to 5.3, so free blocks \
                     cannot be told from live ones; run the program with MALLOC_CONF=tcache:false";
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    let mut strays = search.stacks_without_bins(&caches);
    if !strays.is_empty() && layout.release != Release::V5_3 {
        strays.extend(search.ticker_tables());
    }
    findings
        .doubtful
        .extend(strays.iter().map(|block| RuntimeAddress(block.start)));

    let mut walk = JemallocWalk::new(memory, layout, arenas, blocks, findings);
    for cache in &caches {
        walk.add_cache(cache, busy.may_use(cache.address));
    }
    walk.doubt_blocks_of(&records_in_use);
    walk.add_stacks();
    let mut findings = walk.finish();
    findings.warnings.extend(busy.warning(WALKER.title));
    Ok(Some(findings))
}

/// The addresses of the extent records that `busy` threads may point at or into.
fn records_in_use(
    busy: &BusyThreads<'_>,
    tree: &RadixTree,
    layout: &JemallocLayout,
    records: &Ranges,
) -> HashSet<u64> {
    let record_size = layout.max_extent_record_size();
    let mut in_use = HashSet::new();
    for word in busy.words() {
        let cache_line = tree.record_in(word);
        if records.contains(cache_line) {
            // The record may start at this cache line, or at one of those before it.
            let offsets = (0..record_size).step_by(CACHE_LINE as usize);
            in_use.extend(offsets.map(|offset| cache_line.saturating_sub(offset)));
        }
    }
    in_use
}
