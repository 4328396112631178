//! What `malloc_trim(0)` would return to the system.
//!
//! It joins the chunks of the fastbins to their neighbours, and returns the whole pages inside every free
//! chunk. It leaves the blocks in the threads' caches, and the top chunk of each arena but the main one.

use std::ops::Range;

use rayon::prelude::*;

use super::Malloc;
use super::chunks::chunk_size;
use crate::heap::blocks::{BlockIndex, BlockRun, BlockSet};
use crate::process::{MIN_PAGE_SIZE, Ranges};

/// The header and the links of a free chunk take this many words.
const WORDS_OF_FREE_CHUNK: u64 = 6;

impl Malloc<'_> {
    /// The pages of the arenas' `segments` that it would return. `blocks` are all that look used.
    pub(super) fn trimmed_pages(
        &self,
        segments: &Ranges,
        blocks: &BlockIndex,
        in_fastbins: &BlockSet,
    ) -> Ranges {
        let runs = blocks.runs().par_iter();
        let mut kept: Vec<_> = runs
            .flat_map_iter(|run| used_stretches(run, in_fastbins))
            .collect();
        for arena in self.arenas.iter().filter(|it| !it.is_main(self.memory)) {
            let top_size = chunk_size(self.memory, arena.top).unwrap_or(0);
            kept.extend([arena.range(), arena.top..arena.top.saturating_add(top_size)]);
        }
        let (links, header) = (
            WORDS_OF_FREE_CHUNK * self.layout.word_size(),
            self.layout.header_size(),
        );
        let pages_in = |gap: Range<u64>| {
            let end = gap.end.saturating_sub(header);
            (gap.start + links).next_multiple_of(MIN_PAGE_SIZE)..end - end % MIN_PAGE_SIZE
        };
        (segments.without(&kept.into_iter().collect()).iter())
            .map(pages_in)
            .collect()
    }
}

/// The stretches of `run` that have blocks which are not `free`, and no gap of a page between those.
fn used_stretches(run: &BlockRun, free: &BlockSet) -> Vec<Range<u64>> {
    let mut stretches: Vec<Range<u64>> = Vec::new();
    for block in run.iter().filter(|block| !free.contains(block.id)) {
        match stretches.last_mut() {
            Some(last) if block.start - last.end < MIN_PAGE_SIZE => last.end = block.range().end,
            _ => stretches.push(block.range()),
        }
    }
    stretches
}
