//! Follows every list of free objects, and notes where one is damaged.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::caches::{CentralCache, ThreadCache};
use super::objects::{ListEnd, Objects};
use super::size_map::SizeMap;
use super::spans::SPAN_WORDS;
use crate::address::RuntimeAddress;
use crate::heap::busy::BusyThreads;
use crate::heap::findings::Findings;
use crate::heap::statistics::Pool;
use crate::process::Memory;
use crate::text::{counted, grouped};

/// The walk of one tcmalloc.
pub(super) struct TcmallocWalk<'a> {
    pub memory: &'a Memory,
    pub sizes: &'a SizeMap,
    pub objects: &'a Objects<'a>,
    pub busy: &'a BusyThreads<'a>,
    /// The words in the registers of the busy threads, and at the tops of their stacks.
    pub busy_words: BTreeSet<u64>,
    pub findings: Findings,
    /// The classes that have a cached list which could not be followed to its end.
    pub broken_classes: BTreeSet<usize>,
}

impl TcmallocWalk<'_> {
    /// Marks as free the objects on each span's own list, records any damage, and returns the
    /// number of lists that do not add up. The other objects of such a span become doubtful, as do
    /// all of a span whose list a thread may be changing.
    pub(super) fn follow_span_lists(&mut self) -> usize {
        let objects = self.objects;
        let small = objects.spans.iter().filter(|used| used.class() != 0);
        let (unsettled, settled): (Vec<_>, Vec<_>) =
            small.partition(|used| self.may_be_pushing(used.span.record.objects));
        for used in unsettled {
            self.findings.doubtful.extend(objects.live_in(used));
        }
        let small = settled.into_par_iter();
        let ends: Vec<_> = small
            .map(|used| (used, objects.free_span_list(used)))
            .collect();
        let mut broken = 0;
        for (used, end) in ends {
            let expected = used
                .objects
                .saturating_sub(used.span.record.handed_out.into());
            if !self.check_list(used.span.address, &end, |length, _| length == expected) {
                self.findings.doubtful.extend(objects.live_in(used));
                broken += 1;
            }
        }
        broken
    }

    /// Marks as free the objects in the batches that wait in the `central` cache for a thread to
    /// take them. A batch that may be changing is only marked doubtful, and a bad list marks its
    /// class as broken.
    pub(super) fn follow_transfer_caches(&mut self, central: &CentralCache) {
        for class in self.sizes.classes() {
            for batch in central.lists[class].batches() {
                if batch.is_unsettled {
                    // The scan follows the links from there.
                    self.findings.doubtful.push(RuntimeAddress(batch.head));
                    continue;
                }
                let end = self
                    .objects
                    .free_cached_list(central.range.start, batch.head, class);
                if !self.check_list(batch.head, &end, |_, last| last == batch.tail) {
                    self.broken_classes.insert(class);
                }
            }
        }
    }

    /// Marks as free the objects on each list of one thread's `cache`. A list that a thread may be
    /// pushing to is only marked doubtful, and a bad one marks its class as broken.
    pub(super) fn follow_thread_cache(&mut self, cache: &ThreadCache) {
        for (class, list) in self.sizes.classes().zip(&cache.lists) {
            if self.may_be_pushing(list.head) {
                self.findings.doubtful.push(RuntimeAddress(list.head));
                continue;
            }
            let end = self
                .objects
                .free_cached_list(cache.range.start, list.head, class);
            if !self.check_list(cache.range.start, &end, |length, _| length == list.length) {
                self.broken_classes.insert(class);
            }
        }
    }

    /// Whether a thread may be putting `head` on its list, which is guessed from a busy thread's
    /// having that address in a register or on its stack. The link in `head` may then still be the
    /// program's data, so the list is left to the scan, which follows it as it would a live one.
    fn may_be_pushing(&self, head: u64) -> bool {
        head != 0 && self.busy_words.contains(&head)
    }

    /// Whether the list of the record at `owner` was followed to where it should end, as `is_whole`
    /// judges by its length and its last object. If not, that is recorded as damage, unless the
    /// core lacks a link or a busy thread may explain a wrong count.
    fn check_list(
        &mut self,
        owner: u64,
        end: &ListEnd,
        is_whole: impl Fn(u64, u64) -> bool,
    ) -> bool {
        let (address, message) = match *end {
            ListEnd::Null { length, last } if is_whole(length, last) => return true,
            // A thread changes a list before its count.
            ListEnd::Null { .. } if !self.busy.is_empty() => return false,
            ListEnd::Null { length, last } => (
                last,
                format!(
                    "the free list of {owner:#x} ends here after {}, which its count contradicts; \
                     was this block written after free?",
                    counted(length, "block")
                ),
            ),
            ListEnd::BadLink { link, target } => (
                link,
                format!(
                    "its link on the free list of {owner:#x} is {target:#x}, which is no block of its size; \
                     was it written after free?"
                ),
            ),
            ListEnd::Repeated(object) => (
                object,
                "it is on the free lists twice, so it was freed twice".to_owned(),
            ),
            ListEnd::Missing => {
                self.findings.is_partly_unchecked = true;
                return false;
            }
        };
        self.findings.add_problem(RuntimeAddress(address), message);
        false
    }

    /// Marks as doubtful, and so never to be called lost, the live blocks of each span whose class
    /// has a broken list, or whose record a busy thread points into.
    fn doubt_blocks(&mut self) {
        let record_size = SPAN_WORDS * self.memory.word_size();
        for used in &self.objects.spans {
            let record = used.span.address..used.span.address + record_size;
            if self.broken_classes.contains(&used.class())
                || self.busy_words.range(record).next().is_some()
            {
                self.findings.doubtful.extend(self.objects.live_in(used));
            }
        }
    }

    /// Returns the findings with the live blocks, their stacks, and a pool for each class that is
    /// in use. The blocks of broken classes, and of spans that a busy thread points at, are marked
    /// doubtful.
    pub(super) fn finish(mut self) -> Findings {
        self.doubt_blocks();
        let mut pools = Vec::from_iter(self.sizes.sizes.iter().map(|&size| match size {
            0 => Pool::new("large objects"),
            _ => Pool::new(format!("{}-byte objects", grouped(size))),
        }));
        for used in &self.objects.spans {
            let (pool, (live, free)) = (&mut pools[used.class()], self.objects.tallies_of(used));
            pool.used += live;
            pool.free += free;
            pool.reserved += used.span.size();
            if let Some((_, stack)) = used.span.record.sample(self.memory) {
                self.findings
                    .stacks
                    .push((RuntimeAddress(used.span.pages.start), stack));
            }
        }
        // The large objects are class 0, and are listed last.
        pools.rotate_left(1);
        pools.retain(|pool| pool.reserved > 0);
        self.findings.pools.splice(0..0, pools);
        self.findings.blocks = self.objects.live_blocks();
        self.findings
    }
}
