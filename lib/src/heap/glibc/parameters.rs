//! `malloc_par`: what glibc records of the process as a whole.

use binrw::BinRead;

use super::arena::Arena;
use crate::heap::statistics::Tally;
use crate::process::{MIN_PAGE_SIZE, Memory};

/// glibc's `DEFAULT_MMAP_MAX`, which few programs change.
const DEFAULT_MAPPED_LIMIT: u32 = 65536;
/// How many words after the counters `sbrk_base` is. Two sizes come first, and up to 2.23 a third
/// that is zero.
const WORDS_TO_SBRK_BASE: [u64; 2] = [2, 3];

pub(super) struct MallocParameters {
    /// The number of mapped chunks, and the size of their mappings.
    pub mapped: Tally,
    /// The address at which the main heap starts.
    pub first_break: Option<u64>,
}

/// The four `int`s that can be recognised. What comes before them depends on the release.
#[derive(BinRead)]
struct MappedCounters {
    mapped: u32,
    limit: u32,
    peak: u32,
    has_fixed_threshold: u32,
}

impl MappedCounters {
    fn is_plausible(&self) -> bool {
        self.limit == DEFAULT_MAPPED_LIMIT
            && (self.mapped..=self.limit).contains(&self.peak)
            && self.has_fixed_threshold <= 1
    }
}

impl MallocParameters {
    /// Finds glibc's counts of its mapped chunks, and the start of its `brk` heap, within a page of
    /// the `main` arena. `None` unless exactly one place looks like them.
    pub(super) fn find(memory: &Memory, main: &Arena) -> Option<Self> {
        let near = main.address.saturating_sub(MIN_PAGE_SIZE)..main.address + MIN_PAGE_SIZE;
        let mut candidates = near.step_by(size_of::<u32>()).filter_map(|address| {
            let counters: MappedCounters = memory.record(address, ())?;
            counters.is_plausible().then_some((address, counters))
        });
        let (address, counters) = candidates.next()?;
        if candidates.next().is_some() {
            // Two candidates are no evidence.
            return None;
        }
        let after =
            (address + size_of::<MappedCounters>() as u64).next_multiple_of(memory.word_size());
        let first_break = WORDS_TO_SBRK_BASE
            .into_iter()
            .filter_map(|index| memory.nth_word(after, index))
            .find(|&word| word != 0);
        Some(Self {
            mapped: Tally {
                blocks: counters.mapped.into(),
                // This is `mmapped_mem`.
                bytes: memory.word(after)?,
            },
            first_break,
        })
    }
}
