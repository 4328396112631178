//! glibc's `malloc`, from 2.17 on.

mod arena;
mod bins;
mod busy;
mod cached;
mod chunks;
mod mapped;
mod parameters;
mod rows;

use std::collections::BTreeMap;

use arena::{Arena, Layout};
use cached::Cached;
use parameters::Parameters;
use rows::Rows;

use super::blocks::{Blocks, Run, Runs};
use super::{Depth, Findings, Pool, Tally};
use crate::process::{Memory, Process, Ranges};
use crate::text::{counted, grouped};

/// `None` if the process has no such heap.
pub(super) fn walk(process: &Process, depth: Depth) -> Option<Findings> {
    let memory = &process.memory;
    let arenas = arena::find(process);
    let main = arenas
        .iter()
        .find(|arena| arena.first_heap(memory).is_none());
    if arenas.is_empty() && memory.cut_off().is_empty() && !process.lacks_threads {
        return None;
    }
    let layout =
        (arenas.first().map(|arena| arena.layout)).or(Layout::all(memory.width()).next())?;
    let mut findings = Findings::new("glibc");
    findings.padding = layout.smallest_chunk() - 1;
    let anonymous: Ranges = (memory.segments.iter())
        .filter(|segment| process.file_at(segment.start).is_none())
        .map(|segment| segment.start..segment.end)
        .collect();

    let parameters = main.and_then(|main| Parameters::find(process, main));
    let first_break = parameters.as_ref().and_then(|found| found.first_break);

    let (mut runs, claimed, candidates) = walk_arenas(
        memory,
        &arenas,
        layout,
        &anonymous,
        first_break,
        &mut findings,
    );
    if depth == Depth::Verify {
        for (pool, arena) in arenas.iter().enumerate() {
            // One of the free chunks is the top.
            let free = findings.pools[pool].free.blocks.saturating_sub(1);
            bins::verify(
                memory,
                arena,
                findings.unwalked.is_empty().then_some(free),
                &mut findings,
            );
        }
    }
    let unclaimed = anonymous.without(&findings.owned.iter().cloned().collect());
    let expected = parameters.map(|found| found.mapped_chunks);
    runs.extend(add_mapped(
        memory,
        expected,
        &layout,
        &unclaimed,
        &mut findings,
    ));
    let blocks = Blocks::new(runs);

    let mut cached = Cached::new(memory, layout, &blocks);
    arenas
        .iter()
        .for_each(|arena| cached.add_fastbins(arena, &mut findings));
    cached.add_thread_caches(process, &candidates, &mut findings);
    findings
        .doubtful
        .extend(busy::in_flight(process, &arenas, &blocks, &cached));
    if !cached.broken_sizes.is_empty() {
        let suspects = blocks
            .iter()
            .filter(|block| cached.broken_sizes.contains(&block.size));
        findings.doubtful.extend(suspects.map(|block| block.start));
    }
    uncount(&blocks, &cached, &claimed, &mut findings.pools);
    let Cached { free, .. } = cached;
    findings.blocks = blocks.without(&free);

    busy::warn(process, &arenas, &mut findings);
    if main.is_none() {
        findings.lacks_metadata = true;
        let message = "glibc's main arena is not in the core, so some free blocks may look used";
        findings.warn("missing-arena", message);
    }
    let is_in_use = findings.pools.iter().any(|pool| pool.reserved > 0);
    is_in_use.then_some(findings)
}

/// Each row's start, with its end and its pool.
type Claimed = BTreeMap<u64, (u64, usize)>;

/// Makes one pool for each arena, in their order. Returns the blocks, the rows, and the blocks that
/// may be threads' caches.
fn walk_arenas(
    memory: &Memory,
    arenas: &[Arena],
    layout: Layout,
    anonymous: &Ranges,
    first_break: Option<u64>,
    findings: &mut Findings,
) -> (Vec<Run>, Claimed, Vec<u64>) {
    let is_main = |arena: &Arena| arena.first_heap(memory).is_none();
    for arena in arenas {
        let kind = if is_main(arena) {
            "main arena"
        } else {
            "arena"
        };
        findings
            .pools
            .push(Pool::new(format!("{kind} {:#x}", arena.address)));
        findings.owned.push(arena.range());
    }
    let lacks_main = !arenas.iter().any(is_main);
    if lacks_main {
        findings.pools.push(Pool::new("main arena"));
    }
    let mut rows = Rows::new(memory, findings);
    let mut scattered = Vec::from_iter(lacks_main.then_some((None, arenas.len())));
    for (pool, arena) in arenas.iter().enumerate() {
        match arena.first_heap(memory) {
            Some(heap) => rows.walk_heaps(arena, heap, pool),
            None if arena.system_memory() == 0 => {}
            None if arena.is_contiguous => rows.walk_break(arena, anonymous, pool),
            None => scattered.push((Some(arena.top), pool)),
        }
    }
    for (top, pool) in scattered.into_iter().take(1) {
        let claimed = rows
            .claimed
            .iter()
            .map(|(&start, &(end, _))| start..end)
            .collect();
        rows.search(&anonymous.without(&claimed), first_break, layout, top, pool);
    }
    let Rows {
        runs,
        claimed,
        caches,
        ..
    } = rows;
    for (pool, arena) in arenas.iter().enumerate() {
        let missed = arena
            .system_memory()
            .saturating_sub(findings.pools[pool].reserved);
        if missed > 0 {
            let message = format!(
                "{} of the {} were not found; the blocks there are not judged",
                counted(missed, "byte"),
                findings.pools[pool].name
            );
            findings.warn("heap-not-found", message);
            findings.lacks_metadata = true;
        }
    }
    (runs, claimed, caches)
}

/// `expected` is how many there are by glibc's own count.
fn add_mapped(
    memory: &Memory,
    expected: Option<u64>,
    layout: &Layout,
    ranges: &Ranges,
    findings: &mut Findings,
) -> Vec<Run> {
    let found = mapped::find(memory, layout, ranges);
    let mut pool = Pool::new("mapped chunks");
    let mut runs = Vec::new();
    for chunk in &found {
        // A run of its own, as an arena's row may lie between two of these.
        let mut run = Runs::new(layout.alignment);
        run.push(chunk.block, chunk.mapping.end - chunk.block);
        runs.extend(run.finish());
        pool.used += Tally::one(chunk.mapping.end - chunk.block);
        pool.reserved += chunk.mapping.end - chunk.mapping.start;
        findings.owned.push(chunk.mapping.clone());
    }

    if let Some(expected) = expected.filter(|&expected| expected != pool.used.blocks) {
        let outcome = if expected < pool.used.blocks {
            findings
                .doubtful
                .extend(found.iter().map(|chunk| chunk.block));
            "some only look like one, so none is called lost for certain"
        } else {
            "the others are not judged"
        };
        let message = format!(
            "glibc counts {} and the search found {}; {outcome}",
            counted(expected, "mapped chunk"),
            grouped(pool.used.blocks)
        );
        findings.warn("mapped-chunks", message);
    }
    findings.pools.push(pool);
    runs
}

/// Moves what is cached from used to free, and then adds the caches themselves to what is dropped.
fn uncount(blocks: &Blocks, cached: &Cached<'_>, claimed: &Claimed, pools: &mut [Pool]) {
    let free = blocks.inside(&cached.free).map(|block| (block, true));
    let caches = cached
        .caches
        .iter()
        .filter(|cache| cached.free.insert(cache.id));
    for (block, is_free) in free.chain(caches.map(|&cache| (cache, false))) {
        let row = claimed.range(..=block.start).next_back();
        if let Some((_, &(_, pool))) = row.filter(|&(_, &(end, _))| block.start < end) {
            let Pool { used, free, .. } = &mut pools[pool];
            used.blocks -= 1;
            used.bytes -= block.size;
            if is_free {
                *free += Tally::one(block.size);
            }
        }
    }
}
