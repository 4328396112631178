//! Takes the free blocks in caches, and jemalloc's own, out of those that the arenas have allocated.

use std::collections::HashSet;

use super::arenas::Arenas;
use super::layout::JemallocLayout;
use super::profiler::StackReader;
use super::tcache::Tcache;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{BlockIndex, BlockSet};
use crate::heap::findings::{Findings, runtime_range};
use crate::heap::statistics::Tally;
use crate::process::Memory;

/// Sorts the blocks that one jemalloc has allocated into the program's, the cached and its own.
pub(super) struct JemallocWalk<'a> {
    memory: &'a Memory,
    layout: JemallocLayout,
    arenas: Arenas<'a>,
    blocks: BlockIndex,
    /// The free blocks in the threads' caches.
    cached: BlockSet,
    /// The blocks that jemalloc has allocated for itself.
    internal: BlockSet,
    findings: Findings,
}

impl<'a> JemallocWalk<'a> {
    /// `blocks` are all that the `arenas` have allocated. They count as the program's at first.
    pub(super) fn new(
        memory: &'a Memory,
        layout: JemallocLayout,
        arenas: Arenas<'a>,
        blocks: BlockIndex,
        findings: Findings,
    ) -> Self {
        Self {
            memory,
            layout,
            cached: BlockSet::new(blocks.len()),
            internal: BlockSet::new(blocks.len()),
            blocks,
            arenas,
            findings,
        }
    }

    /// Notes the free blocks in `cache`, and the block of its stacks as jemalloc's own. A bad or
    /// repeated entry is damage, unless a thread `may_be_using` the cache: then every block in its
    /// slots is doubtful, and the free ones are scanned too.
    ///
    /// If a thread `may_be_using` it, the bins may lag behind their stacks. While a bin is filled,
    /// its new blocks are only in the unused slots. While it is flushed, its blocks are in the arena
    /// too, and another thread may have got them already.
    pub(super) fn add_cache(&mut self, cache: &Tcache, may_be_using: bool) {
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

    /// Records as damage that a cache of `size`-byte blocks holds `pointer` twice, or that this is no
    /// such block.
    fn note_bad_cache_entry(&mut self, pointer: u64, size: u64, is_cached_twice: bool) {
        let message = if is_cached_twice {
            "it is in the threads' caches twice, so it was freed twice".to_owned()
        } else {
            format!(
                "it is in a thread's cache, but is no allocated block of {size} bytes; \
                 was it freed twice, or with the wrong size?"
            )
        };
        self.findings.add_problem(RuntimeAddress(pointer), message);
    }

    /// Marks as doubtful, and so never to be called lost, the blocks of the extents that have
    /// `records`. A thread that is allocating or freeing one of them may know it only by its
    /// extent.
    pub(super) fn doubt_blocks_of(&mut self, records: &HashSet<u64>) {
        let extents = self.arenas.extents.iter();
        for extent in extents.filter(|extent| records.contains(&extent.record)) {
            let doubtful = &mut self.findings.doubtful;
            self.arenas
                .for_each_block(extent, |start, _| doubtful.push(RuntimeAddress(start)));
        }
    }

    /// Reads the stack of each sampled block. The profiler's records become roots, as they point at
    /// further blocks of its own.
    pub(super) fn add_stacks(&mut self) {
        let mut reader = StackReader::new(self.memory, &self.layout, &self.blocks);
        for extent in &self.arenas.extents {
            if let Some((start, _)) = self.arenas.single_block(extent)
                && let Some(stack) = reader.stack_of_extent(extent.record)
            {
                self.findings.stacks.push((RuntimeAddress(start), stack));
            }
        }
        self.findings.has_jemalloc_stacks = self.findings.has_stacks();
        for block in reader.own_blocks {
            if self.internal.insert(block.id) {
                self.findings.roots.push(runtime_range(block.range()));
            }
        }
    }

    /// Returns the findings with only the program's blocks, and with each arena's pool. There the
    /// cached blocks count as free, and jemalloc's own as neither used nor free.
    pub(super) fn finish(mut self) -> Findings {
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
