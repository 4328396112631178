//! glibc's `malloc`, from 2.17 on.
//!
//! An arena has one or more segments of memory, each filled with chunks. A chunk is a header and the
//! block that `malloc` returns. The walk finds the arenas, reads their chunks, adds the large blocks
//! that are mappings of their own, and takes out the free blocks that still look used.

mod arena;
mod bins;
mod busy;
mod chunks;
mod free_lists;
mod layout;
mod mapped;
mod parameters;
mod segments;
mod tcache;
mod trim;
mod users;

use std::collections::HashSet;

use arena::Arena;
use chunks::chunk_size;
use free_lists::FreeLists;
use layout::MallocLayout;
use parameters::MallocParameters;
use segments::{ArenaWalk, WalkedSegments};

use super::blocks::{Block, BlockIndex};
use super::findings::{Findings, runtime_range};
use super::statistics::{Pool, Tally};
use super::walker::{Checks, ReleaseCall, WalkInput, Walker};
use crate::Result;
use crate::address::{RuntimeAddress, Width};
use crate::diagnostic::LeakWarning;
use crate::process::{MIN_PAGE_SIZE, Memory, Process, Ranges};

pub(super) const WALKER: Walker = Walker {
    name: "glibc",
    title: "glibc's malloc",
    detect,
    walk,
    max_padding: Some(max_padding),
    stack_settings: super::hook::STACK_SETTINGS,
    release: Some(ReleaseCall {
        call: "malloc_trim(0)",
        setting: None,
        undoes_fragmentation: true,
    }),
};

/// A block that is smaller than this is not a mapped chunk, which fills nearly a page or more.
const SMALLEST_MAPPED_BLOCK: u64 = 4001;

/// Finds the main arenas, or returns `None` if there is no sign of glibc's heap. The list is empty
/// if only other arenas are found, or if the core is incomplete and so may have a heap without any.
fn detect(input: &WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>> {
    let process = input.process;
    let mains = arena::find_main_arenas(process);
    let may_have_heap = !mains.is_empty()
        || process.is_cut_short
        || process.may_lack_threads
        || !arena::read_all(&process.memory, &[]).is_empty();
    Ok(may_have_heap.then_some(mains))
}

/// The most by which `block` can be larger than the request for it. `malloc` leaves in a block what
/// is too small to split off, and rounds a mapped chunk up to pages.
fn max_padding(block: Block, width: Width) -> u64 {
    let unsplit = MallocLayout::known(width)[0].smallest_chunk() - 1;
    let may_be_mapped =
        block.size >= SMALLEST_MAPPED_BLOCK && block.range().end.is_multiple_of(MIN_PAGE_SIZE);
    if may_be_mapped {
        unsplit + MIN_PAGE_SIZE
    } else {
        unsplit
    }
}

/// Walks the arenas of the rings that start at `mains`, adds the mapped chunks, and takes out the
/// cached blocks. It warns of busy threads and of what is missing, and with `Checks::All` checks
/// the bins too. `None` if glibc has taken no memory.
fn walk(input: &WalkInput<'_>, mains: &[RuntimeAddress]) -> Result<Option<Findings>> {
    let (process, memory) = (input.process, &input.process.memory);
    let arenas = arena::read_all(memory, mains);
    let main = arenas.iter().find(|arena| arena.is_main(memory));
    let parameters = main.and_then(|main| MallocParameters::find(memory, main));
    let malloc = Malloc {
        process,
        memory,
        layout: arenas
            .first()
            .map_or(MallocLayout::known(memory.width())[0], |arena| arena.layout),
        arenas: &arenas,
        claimed: &input.claimed,
        anonymous: memory
            .segments_where(|segment| process.files.is_anonymous(segment.start))
            .without(&input.claimed),
    };

    let mut findings = Findings::default();
    let first_break = parameters.as_ref().and_then(|found| found.first_break);
    let mut walked = malloc.walk_arenas(first_break, &mut findings);
    malloc.add_threads(&mut findings.pools);
    malloc.warn_of_unfound_memory(&mut findings);
    if input.checks == Checks::All {
        malloc.verify_bins(&mut findings);
    }
    let unclaimed = malloc.anonymous.without(&findings.owned_memory());
    let expected = parameters.map(|found| found.mapped);
    let mut runs = std::mem::take(&mut walked.runs);
    let mapped = mapped::add_all(memory, &malloc.layout, &unclaimed, expected, &mut findings);
    let mapped_count = mapped.len() as u64;
    runs.extend(mapped);
    findings.is_partly_unchecked |= malloc.lacks_arenas_or_mapped_chunks(expected, mapped_count);
    findings.blocks = malloc.drop_cached_blocks(BlockIndex::new(runs), &walked, &mut findings);

    findings.warnings.extend(busy::busy_thread_warning(
        process,
        &arenas,
        findings.problem_count > 0,
    ));
    if main.is_none() {
        findings.lacks_metadata = true;
        findings.warn(LeakWarning::MissingMainArena);
    }
    let is_in_use = findings.pools.iter().any(|pool| pool.reserved > 0);
    Ok(is_in_use.then_some(findings))
}

/// glibc's `malloc` in one process.
struct Malloc<'a> {
    process: &'a Process,
    memory: &'a Memory,
    layout: MallocLayout,
    arenas: &'a [Arena],
    /// The memory of other allocators.
    claimed: &'a Ranges,
    /// The memory that has no file behind it and is no other allocator's, which is where heaps can be.
    anonymous: Ranges,
}

impl Malloc<'_> {
    /// Walks every arena's chunks, and gives `findings` a pool for each arena, at its position in
    /// `arenas`. A main heap that is in pieces, or whose arena is missing, is searched for in the
    /// memory that is left, at `first_break` and at each page.
    fn walk_arenas(&self, first_break: Option<u64>, findings: &mut Findings) -> WalkedSegments {
        let memory = self.memory;
        let mut walked = WalkedSegments::default();
        // The pool and the top chunk of a main heap that has to be searched for.
        let mut scattered = None;
        for (pool, arena) in self.arenas.iter().enumerate() {
            let kind = if arena.is_main(memory) {
                "main arena"
            } else {
                "arena"
            };
            findings
                .pools
                .push(Pool::new(format!("{kind} {:#x}", arena.address)));
            findings.owned.push(runtime_range(arena.range()));
            let mut walk = ArenaWalk {
                memory,
                layout: arena.layout,
                pool,
                findings,
                walked: &mut walked,
            };
            match arena.first_heap(memory) {
                Some(heap) => walk.walk_heaps(arena, heap),
                None if arena.system_memory() == 0 => {}
                None if arena.is_contiguous && !self.shares_break(arena) => {
                    walk.walk_contiguous_main_heap(arena, &self.anonymous)
                }
                None => scattered = scattered.or(Some((pool, Some(arena.top)))),
            }
        }
        if !self.arenas.iter().any(|arena| arena.is_main(memory)) {
            scattered = Some((findings.pools.len(), None));
            findings.pools.push(Pool::new("main arena"));
        }
        if let Some((pool, top)) = scattered {
            let unclaimed = self.anonymous.without(&walked.claimed_memory());
            let mut walk = ArenaWalk {
                memory,
                layout: self.layout,
                pool,
                findings,
                walked: &mut walked,
            };
            walk.search_for_main_heap(&unclaimed, first_break, top);
        }
        walked
    }

    /// Whether another allocator has taken memory with `sbrk` between the pieces of `arena`'s heap.
    /// glibc counts that as its own.
    fn shares_break(&self, arena: &Arena) -> bool {
        let top_size = chunk_size(self.memory, arena.top).unwrap_or(0);
        let heap = arena
            .top
            .saturating_add(top_size)
            .saturating_sub(arena.system_memory())..arena.top;
        arena.is_contiguous
            && arena.is_main(self.memory)
            && self.claimed.inside(heap).next().is_some()
    }

    /// Warns of each arena that has more memory by its own count than the walk found, and notes
    /// that metadata is lacking, so that no block is called lost. An arena that shares `sbrk` with
    /// another allocator is excused.
    fn warn_of_unfound_memory(&self, findings: &mut Findings) {
        for (index, arena) in self.arenas.iter().enumerate() {
            let pool = &findings.pools[index];
            let unfound = arena.system_memory().saturating_sub(pool.reserved);
            if unfound > 0 && !self.shares_break(arena) {
                let pool = pool.name.to_string();
                findings.warn(LeakWarning::HeapNotFound {
                    bytes: unfound,
                    pool,
                });
                findings.lacks_metadata = true;
            }
        }
    }

    /// Whether the core is cut off before an arena that the ring leads to, or before some of the
    /// mapped chunks. glibc counts `expected` of those, and `found` were in the core.
    fn lacks_arenas_or_mapped_chunks(&self, expected: Option<Tally>, found: u64) -> bool {
        let read = HashSet::<u64>::from_iter(self.arenas.iter().map(|arena| arena.address));
        let lacks_next = |arena: &Arena| !read.contains(&arena.next);
        self.process.is_cut_short
            && (self.arenas.iter().any(lacks_next)
                || expected.is_some_and(|expected| found < expected.blocks))
    }

    /// Checks the links of each arena's bins, and records any damage in `findings`. If the whole
    /// heap was walked, it also checks that the bins hold as many free chunks as the walk met.
    fn verify_bins(&self, findings: &mut Findings) {
        let has_met_all_chunks = findings.unwalked.is_empty() && !findings.lacks_metadata;
        for (index, arena) in self.arenas.iter().enumerate() {
            // The top chunk is free, but in no bin.
            let in_bins = findings.pools[index].free.blocks.saturating_sub(1);
            bins::verify(
                self.memory,
                arena,
                has_met_all_chunks.then_some(in_bins),
                findings,
            );
        }
    }

    /// Takes out of `blocks` those that are glibc's and not the program's: the free ones in
    /// fastbins and threads' caches, and those caches themselves. It corrects the pools' tallies,
    /// and marks as doubtful the blocks that a busy thread holds or whose size has a broken list.
    fn drop_cached_blocks(
        &self,
        blocks: BlockIndex,
        walked: &WalkedSegments,
        findings: &mut Findings,
    ) -> BlockIndex {
        let mut lists = FreeLists::new(
            self.memory,
            self.layout,
            &blocks,
            &findings.unwalked_memory(),
        );
        for arena in self.arenas {
            lists.add_fastbins(arena, findings);
        }
        let segments = (walked.claimed_memory()).without(&findings.unwalked_memory());
        let trimmed = self.trimmed_pages(&segments, &blocks, &lists.free);
        findings.idle.extend(trimmed.iter().map(runtime_range));
        let caches =
            tcache::add_thread_caches(self.process, &walked.cache_candidates, &mut lists, findings);
        findings.doubtful.extend(busy::blocks_in_flight(
            self.process,
            self.arenas,
            &blocks,
            &lists,
        ));
        if !lists.broken_sizes.is_empty() {
            let maybe_free = blocks
                .iter()
                .filter(|block| lists.broken_sizes.contains(&block.size));
            findings
                .doubtful
                .extend(maybe_free.map(|block| RuntimeAddress(block.start)));
        }

        let dropped = lists.free;
        for block in blocks.inside(&dropped) {
            if let Some(pool) = walked.pool_at(block.start) {
                findings.pools[pool].used.remove(block.size);
                findings.pools[pool].free += Tally::one(block.size);
            }
        }
        for cache in caches {
            if dropped.insert(cache.id)
                && let Some(pool) = walked.pool_at(cache.start)
            {
                findings.pools[pool].used.remove(cache.size);
            }
        }
        blocks.without(&dropped)
    }
}
