//! Large blocks, which are mappings of their own and on no list.

use std::ops::{Range, RangeInclusive};

use super::layout::{IS_MMAPPED, MallocLayout, SIZE_FLAGS};
use crate::address::RuntimeAddress;
use crate::diagnostic::LeakWarning;
use crate::heap::blocks::{BlockRun, RunBuilder};
use crate::heap::findings::{Findings, runtime_range};
use crate::heap::statistics::{Pool, Tally};
use crate::process::{MIN_PAGE_SIZE, Memory, Ranges};

/// The alignments that `memalign` may have been asked for, as powers of two.
const ALIGNMENT_BITS: RangeInclusive<u32> = 5..=31;
/// From 2.43 this bit of a mapped chunk's first word says that it is on huge pages.
const HUGE_PAGE_FLAG: u64 = 1;
/// The most additions that are spent on telling real chunks from lookalikes.
const MAX_SUBSET_STEPS: usize = 1 << 22;

struct MappedChunk {
    mapping: Range<u64>,
    /// The address that `malloc` returned.
    block: u64,
}

/// Searches `ranges` for mapped chunks, adds them to `findings` as a pool, and returns a run for
/// each. `expected` is glibc's own count of them and of their bytes, by which lookalikes are
/// dropped and a mismatch is warned of.
pub(super) fn add_all(
    memory: &Memory,
    layout: &MallocLayout,
    ranges: &Ranges,
    expected: Option<Tally>,
    findings: &mut Findings,
) -> Vec<BlockRun> {
    let mut chunks = search(memory, layout, ranges);
    if let Some(expected) = expected {
        drop_lookalikes(&mut chunks, expected);
        check_count(&chunks, expected.blocks, findings);
    }
    let mut pool = Pool::new("mapped chunks");
    let mut runs = Vec::new();
    for MappedChunk { mapping, block } in &chunks {
        // Each gets a run of its own, as an arena's heap may lie between two of them.
        let mut run = RunBuilder::new(layout.alignment);
        run.push(RuntimeAddress(*block), mapping.end - block);
        runs.extend(run.finish());
        pool.used += Tally::one(mapping.end - block);
        pool.reserved += mapping.end - mapping.start;
        findings.owned.push(runtime_range(mapping.clone()));
    }
    findings.pools.push(pool);
    runs
}

/// Drops the chunks that are only data which looks like a header, as the tables of a JVM can. That is
/// done if just one choice of them leaves the number and the size that glibc counts.
fn drop_lookalikes(chunks: &mut Vec<MappedChunk>, expected: Tally) {
    let sizes = Vec::from_iter(
        chunks
            .iter()
            .map(|chunk| chunk.mapping.end - chunk.mapping.start),
    );
    let excess_count = sizes.len().saturating_sub(expected.blocks as usize);
    let excess_bytes = sizes.iter().sum::<u64>().saturating_sub(expected.bytes);
    if let Some(positions) = only_subset_with_sum(&sizes, excess_count, excess_bytes) {
        for position in positions.into_iter().rev() {
            chunks.remove(position);
        }
    }
}

/// The ascending positions of the `count` of `sizes` that add up to `sum`. Returns `None` if there is
/// no such choice or more than one, or if there are too many to try.
fn only_subset_with_sum(sizes: &[u64], count: usize, sum: u64) -> Option<Vec<usize>> {
    let mut choice = Vec::from_iter(0..count);
    let mut found = None;
    for _ in 0..MAX_SUBSET_STEPS / count.max(1) {
        let is_match = choice.iter().map(|&position| sizes[position]).sum::<u64>() == sum;
        if is_match && found.replace(choice.clone()).is_some() {
            return None;
        }
        // The next choice advances the last position that can be, and puts the later ones after it.
        let Some(last) = (0..count).rfind(|&index| choice[index] < sizes.len() - count + index)
        else {
            return found;
        };
        choice[last] += 1;
        for index in last + 1..count {
            choice[index] = choice[index - 1] + 1;
        }
    }
    None
}

/// Warns if the search found more or fewer chunks than glibc counts. If it found more, all of them
/// become doubtful, so that none is called lost.
fn check_count(chunks: &[MappedChunk], expected: u64, findings: &mut Findings) {
    let found = chunks.len() as u64;
    if found == expected {
        return;
    }
    if found > expected {
        findings
            .doubtful
            .extend(chunks.iter().map(|chunk| RuntimeAddress(chunk.block)));
    }
    findings.lacks_blocks |= found < expected;
    findings.warn(LeakWarning::MappedChunks { expected, found });
}

/// Finds the chunks that glibc mapped one by one. Looks at every written page of `ranges`, as the
/// kernel merges these mappings with their neighbours.
fn search(memory: &Memory, layout: &MallocLayout, ranges: &Ranges) -> Vec<MappedChunk> {
    let mut found = Vec::new();
    for range in ranges.iter() {
        let mut page = 0;
        for written in memory.written.inside(range.clone()) {
            page = written.start.next_multiple_of(MIN_PAGE_SIZE).max(page);
            while page < written.end {
                match chunk_at_start_of(memory, layout, page..range.end) {
                    Some(chunk) => {
                        page = chunk.mapping.end;
                        found.push(chunk);
                    }
                    None => page += MIN_PAGE_SIZE,
                }
            }
        }
    }
    found
}

/// The mapped chunk whose mapping starts where `room` does, if there is one and it fits. If
/// `memalign` wrote a second header further in, that one gives the block and the end.
fn chunk_at_start_of(
    memory: &Memory,
    layout: &MallocLayout,
    room: Range<u64>,
) -> Option<MappedChunk> {
    let first = layout.align_chunk(room.start);
    let first_end = end_of_mapping(memory, layout, room.start, first)?;
    // `memalign` writes a second header further in. After `realloc` only that one is right.
    let (chunk, end) =
        aligned_chunk(memory, layout, room.start..first_end).unwrap_or((first, first_end));
    (end <= room.end).then_some(MappedChunk {
        mapping: room.start..end,
        block: chunk + layout.header_size(),
    })
}

/// Finds the header that `memalign` wrote in `mapping`. Returns its address, and the end that it
/// gives to the mapping.
fn aligned_chunk(
    memory: &Memory,
    layout: &MallocLayout,
    mapping: Range<u64>,
) -> Option<(u64, u64)> {
    let (first, header_size) = (layout.align_chunk(mapping.start), layout.header_size());
    for alignment in ALIGNMENT_BITS.map(|bits| 1u64 << bits) {
        if mapping.start + alignment >= mapping.end {
            break;
        }
        let nearest = (first + header_size).next_multiple_of(alignment) - header_size;
        for chunk in [nearest, nearest + alignment] {
            if chunk != first
                && let Some(end) = end_of_mapping(memory, layout, mapping.start, chunk)
            {
                return Some((chunk, end));
            }
        }
    }
    None
}

/// The end of the mapping at `start`, if `chunk` is the header of a mapped chunk in it.
fn end_of_mapping(memory: &Memory, layout: &MallocLayout, start: u64, chunk: u64) -> Option<u64> {
    let size_field = memory.nth_word(chunk, 1)?;
    // The first word of a mapped chunk is its distance from the start of its mapping.
    if size_field & SIZE_FLAGS != IS_MMAPPED
        || memory.word(chunk)? & !HUGE_PAGE_FLAG != chunk - start
    {
        return None;
    }
    let mut end = chunk.checked_add(size_field & !SIZE_FLAGS)?;
    if !end.is_multiple_of(MIN_PAGE_SIZE) {
        // From 2.43 the size leaves out one header.
        end = end.checked_add(layout.header_size())?;
    }
    (end.is_multiple_of(MIN_PAGE_SIZE) && end > chunk + layout.header_size()).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookalikes_are_chosen_only_if_no_other_choice_adds_up() {
        let sizes = [5, 30, 7, 12, 7];
        assert_eq!(only_subset_with_sum(&sizes, 2, 42), Some(vec![1, 3]));
        assert_eq!(only_subset_with_sum(&sizes, 2, 37), None);
        assert_eq!(only_subset_with_sum(&sizes, 1, 42), None);
        assert_eq!(only_subset_with_sum(&sizes, 0, 0), Some(vec![]));
    }
}
