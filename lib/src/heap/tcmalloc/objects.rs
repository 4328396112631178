//! The objects of the spans, and the lists that say which of them are free.

use std::ops::Range;

use rayon::prelude::*;

use super::size_map::SizeMap;
use super::spans::Span;
use crate::Result;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{BlockIndex, BlockSet, RunBuilder, check_block_count};
use crate::heap::findings::common_alignment;
use crate::heap::statistics::Tally;
use crate::process::Memory;

/// The number of spans that one thread turns into blocks at a time.
const SPANS_PER_TASK: usize = 2048;

/// A span that is in use, divided into objects. A large object is the only one of its span.
pub(super) struct UsedSpan {
    pub span: Span,
    pub object_size: u64,
    pub objects: u64,
    /// The number of its first object among those of all spans.
    first_id: usize,
}

impl UsedSpan {
    pub(super) fn class(&self) -> usize {
        self.span.record.size_class.into()
    }

    /// The numbers of the span's objects.
    fn ids(&self) -> Range<usize> {
        self.first_id..self.first_id + self.objects as usize
    }

    /// The number of the object that starts at `address`.
    fn id_of(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.span.pages.start)?;
        let index = offset / self.object_size;
        (offset % self.object_size == 0 && index < self.objects)
            .then(|| self.first_id + index as usize)
    }
}

/// How a list of free objects ends.
pub(super) enum ListEnd {
    /// It ends with a null link, as it should.
    Null { length: u64, last: u64 },
    /// The link at `link` has a `target` that is no object of the list's kind.
    BadLink { link: u64, target: u64 },
    /// This object is on a list already.
    Repeated(u64),
    /// The next link is not in the core.
    Missing,
}

/// Every object of one tcmalloc.
pub(super) struct Objects<'a> {
    memory: &'a Memory,
    /// The spans, in the order of their addresses.
    pub spans: Vec<UsedSpan>,
    free: BlockSet,
}

impl<'a> Objects<'a> {
    /// Divides `spans`, each of which has a class of `sizes`. All objects count as used at first.
    /// More than 2 billion are an error.
    pub(super) fn new(memory: &'a Memory, sizes: &SizeMap, spans: Vec<Span>) -> Result<Self> {
        let mut count = 0;
        let mut divided = Vec::with_capacity(spans.len());
        for span in spans {
            let (objects, object_size) = match usize::from(span.record.size_class) {
                0 => (1, size_of_only_object(memory, sizes, &span)),
                class => (span.size() / sizes.sizes[class], sizes.sizes[class]),
            };
            divided.push(UsedSpan {
                span,
                object_size,
                objects,
                first_id: count,
            });
            count += objects as usize;
            check_block_count(count as u64)?;
        }
        Ok(Self {
            memory,
            spans: divided,
            free: BlockSet::new(count),
        })
    }

    /// Marks as free the objects on the span's own list, and says how the list ends. A span that
    /// has handed out none is wholly free, and its list may be half built.
    pub(super) fn free_span_list(&self, used: &UsedSpan) -> ListEnd {
        if used.span.record.handed_out == 0 {
            for id in used.ids() {
                self.free.insert(id);
            }
            return ListEnd::Null {
                length: used.objects,
                last: 0,
            };
        }
        self.free_list(used.span.address, used.span.record.objects, |address| {
            used.id_of(address)
        })
    }

    /// Marks as free the objects from `head` on, a list of `class` that the cache at `cache` has,
    /// and says how the list ends.
    pub(super) fn free_cached_list(&self, cache: u64, head: u64, class: usize) -> ListEnd {
        self.free_list(cache, head, |address| {
            let index = self
                .spans
                .partition_point(|used| used.span.pages.end <= address);
            self.spans
                .get(index)
                .filter(|used| used.class() == class)?
                .id_of(address)
        })
    }

    /// Marks as free the objects from `head` on, and says how the list ends: properly, at a bad or
    /// repeated link, or outside the core. The record at `owner` has the list, and `id_of` knows
    /// the objects that can be on it.
    fn free_list(&self, owner: u64, head: u64, id_of: impl Fn(u64) -> Option<usize>) -> ListEnd {
        let (mut link, mut target, mut length) = (owner, head, 0);
        while target != 0 {
            let Some(id) = id_of(target) else {
                return ListEnd::BadLink { link, target };
            };
            if !self.free.insert(id) {
                return ListEnd::Repeated(target);
            }
            let Some(next) = self.memory.word(target) else {
                return self.end_at_unwritten(target, length + 1);
            };
            (link, target, length) = (target, next, length + 1);
        }
        ListEnd::Null { length, last: link }
    }

    /// How a list ends whose object `last` is on a page that the core has no bytes of: with a null
    /// link if the page is known to be zeros, and otherwise as missing.
    fn end_at_unwritten(&self, last: u64, length: u64) -> ListEnd {
        if self.memory.present.contains(last) {
            return ListEnd::Null { length, last };
        }
        ListEnd::Missing
    }

    /// Counts the object of `used` at `address` as free, although it is on no list.
    pub(super) fn set_aside(&self, used: &UsedSpan, address: u64) {
        if let Some(id) = used.id_of(address) {
            self.free.insert(id);
        }
    }

    /// The addresses of the objects of `used` that are on no list.
    pub(super) fn live_in(&self, used: &UsedSpan) -> impl Iterator<Item = RuntimeAddress> {
        let ids = self.free.non_members(used.ids());
        ids.map(|id| {
            RuntimeAddress(used.span.pages.start + (id - used.first_id) as u64 * used.object_size)
        })
    }

    /// The live objects of `used`, and the free ones.
    pub(super) fn tallies_of(&self, used: &UsedSpan) -> (Tally, Tally) {
        let free = self.free.members(used.ids()).count() as u64;
        (
            Tally::many(used.objects - free, used.object_size),
            Tally::many(free, used.object_size),
        )
    }

    /// An index of the objects of all spans that are not known to be free.
    pub(super) fn live_blocks(&self) -> BlockIndex {
        let runs = self
            .spans
            .par_chunks(SPANS_PER_TASK)
            .flat_map_iter(|spans| {
                let mut runs =
                    RunBuilder::new(common_alignment(spans.iter().map(|used| used.object_size)));
                for used in spans {
                    self.live_in(used)
                        .for_each(|start| runs.push(start, used.object_size));
                }
                runs.finish()
            });
        BlockIndex::new(runs.collect())
    }
}

/// The usable size of the object that has `span` to itself: that of the span or, for a small object
/// that was sampled, that of the class which serves its request. The rest of its page is then
/// stale.
fn size_of_only_object(memory: &Memory, sizes: &SizeMap, span: &Span) -> u64 {
    let sampled = span
        .record
        .sample(memory)
        .and_then(|(request, _)| sizes.round_up(request));
    sampled.map_or(span.size(), |size| size.min(span.size()))
}
