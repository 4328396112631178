//! Stacks that a core holds as zeros, because its writer could not read them.
//!
//! `gcore` gives up on a mapping at the first page that it cannot read, and leaves the rest of it as
//! zeros. From glibc 2.42 each thread's stack starts with such a page, a guard region.

use std::collections::HashMap;
use std::ops::Range;

use super::files::MappedFiles;
use super::memory::{MIN_PAGE_SIZE, Memory};
use super::ranges::Ranges;
use crate::Warning;
use crate::diagnostic::LeakWarning;
use crate::format::elf_core::{CoreSegment, Thread};

/// Marks the blank stacks in `memory` as missing, and warns of them. `loader` is an address in the
/// binary that has glibc's list of stacks: the dynamic loader, or a static executable.
pub(super) fn discard_blank_stacks(
    memory: &mut Memory,
    files: &MappedFiles,
    threads: &[Thread],
    loader: Option<u64>,
) -> Option<Warning> {
    let mut tails = BlankTails {
        memory,
        files,
        starts: HashMap::new(),
    };
    let (mut blank, mut owners) = (Vec::new(), Vec::new());
    for thread in threads {
        // A stack in use has at least a return address above its pointer.
        if let Some(tail) = tails.zeros_at(thread.stack_pointer) {
            blank.push(tail);
            owners.push(Some(thread.id));
        }
    }
    for tail in blank_cached_stacks(loader, &mut tails) {
        if !blank.contains(&tail) {
            blank.push(tail);
            owners.push(None);
        }
    }
    if blank.is_empty() {
        return None;
    }
    memory.discard(&Ranges::from_iter(blank));
    Some(Warning::new(LeakWarning::BlankStacks(owners)))
}

/// Guesses which blank stacks are those of ended threads, which glibc keeps for later ones. The
/// head of their list is taken to be any two adjacent words in the variables of `loader` that point
/// at one offset in the upper halves of blank pages. Returns the zeros that those are in.
fn blank_cached_stacks(loader: Option<u64>, tails: &mut BlankTails<'_>) -> Vec<Range<u64>> {
    let (memory, files) = (tails.memory, tails.files);
    let Some(loader) = loader.and_then(|address| files.path_at(address)) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for data in files.data_segments(memory) {
        if files.path_at(data.start) != Some(loader) {
            continue;
        }
        for (address, first) in memory.words(data) {
            let last = memory.nth_word(address, 1).unwrap_or(0);
            let offset = first % MIN_PAGE_SIZE;
            if offset < MIN_PAGE_SIZE / 2 || offset != last % MIN_PAGE_SIZE {
                continue;
            }
            if let Some(first_tail) = tails.zeros_at(first - offset)
                && let Some(last_tail) = tails.zeros_at(last - offset)
            {
                found.extend([first_tail, last_tail]);
            }
        }
    }
    found
}

/// Finds the zeros at the ends of mappings, searching each mapping once.
struct BlankTails<'a> {
    memory: &'a Memory,
    files: &'a MappedFiles,
    /// Where the zeros start, by the start of their mapping.
    starts: HashMap<u64, u64>,
}

impl BlankTails<'_> {
    /// The zeros at the end of a mapping, if `address` is among them and the mapping is writable,
    /// anonymous and wholly in the core. Where they start is cached.
    fn zeros_at(&mut self, address: u64) -> Option<Range<u64>> {
        let (memory, files) = (self.memory, self.files);
        let segment = memory.segment_at(address)?;
        let is_whole = memory.present.covers(segment.range());
        if !segment.writable || !is_whole || !files.is_anonymous(address) {
            return None;
        }
        let entry = self.starts.entry(segment.start);
        let start = *entry.or_insert_with(|| start_of_trailing_zeros(memory, segment));
        (start <= address).then_some(start..segment.end)
    }
}

/// The address of the first word after the segment's last byte that is not zero, or its start if all are.
fn start_of_trailing_zeros(memory: &Memory, segment: &CoreSegment) -> u64 {
    let pieces = Vec::from_iter(memory.pieces(segment.range()));
    for (address, bytes) in pieces.into_iter().rev() {
        if let Some(last) = bytes.iter().rposition(|&byte| byte != 0) {
            return (address + last as u64 + 1).next_multiple_of(memory.word_size());
        }
    }
    segment.start
}
