//! The two caches above the spans: a `CentralFreeList` for each class, and a `ThreadCache` for each thread.

use std::collections::BTreeMap;
use std::ops::Range;

use binrw::BinRead;

use super::size_map::SizeMap;
use super::spans::{SPAN_WORDS, SpanRecord};
use crate::address::Width;
use crate::format::word;
use crate::process::{Memory, Ranges, search_words};

/// `kMaxNumTransferEntries`.
const TRANSFER_SLOTS: usize = 64;
/// Each central list is padded to a multiple of this.
const CACHE_LINE: u64 = 64;
/// A thread's cache has its links to others within this many bytes after its free lists.
const MAX_FIELDS_AFTER_LISTS: u64 = 128;

/// `CentralFreeList`.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct CentralList {
    /// A `SpinLock`, which is zero when it is free.
    #[br(pad_size_to = width.bytes())]
    lock: u32,
    #[br(parse_with = word::read, args(width))]
    size_class: u64,
    /// The heads of the rings of spans without free objects, and with some.
    #[br(args(width), pad_size_to = SPAN_WORDS as usize * width.bytes())]
    full_spans: SpanRecord,
    #[br(args(width), pad_size_to = SPAN_WORDS as usize * width.bytes())]
    other_spans: SpanRecord,
    #[br(parse_with = word::read, args(width))]
    span_count: u64,
    /// The first and the last object of each batch. A count of objects comes before them.
    #[br(pad_before = width.bytes(), parse_with = word::read_array, args(width, 2 * TRANSFER_SLOTS))]
    slots: Vec<u64>,
    used_slots: u32,
}

/// A list of free objects on its way from one thread to another.
pub(super) struct Batch {
    pub head: u64,
    pub tail: u64,
    /// Whether a thread may be storing or taking it, so that its slot may be stale.
    pub is_unsettled: bool,
}

impl CentralList {
    /// The size in bytes of one `CentralFreeList`, padded to whole cache lines.
    fn size(width: Width) -> u64 {
        // The lock, the class, and the counts of spans and of objects.
        const SINGLE_WORDS: u64 = 4;
        // `used_slots_`, `cache_size_` and `max_cache_size_`.
        const SLOT_COUNTERS_SIZE: u64 = 3 * size_of::<u32>() as u64;
        let words = SINGLE_WORDS + 2 * SPAN_WORDS + 2 * TRANSFER_SLOTS as u64;
        (words * width.bytes() as u64 + SLOT_COUNTERS_SIZE).next_multiple_of(CACHE_LINE)
    }

    /// The batches in the transfer cache. Under the lock, the count of slots changes before the
    /// slot is written or read, so the two slots around it are unsettled.
    pub(super) fn batches(&self) -> impl Iterator<Item = Batch> {
        let (used, is_locked) = (self.used_slots as usize, self.lock != 0);
        let slots = self
            .slots
            .chunks_exact(2)
            .take(used + usize::from(is_locked));
        slots.enumerate().map(move |(index, slot)| Batch {
            head: slot[0],
            tail: slot[1],
            is_unsettled: is_locked && index + 1 >= used,
        })
    }
}

/// The array of central lists.
pub(super) struct CentralCache {
    pub range: Range<u64>,
    /// A list for each class, class 0 too.
    pub lists: Vec<CentralList>,
}

impl CentralCache {
    /// Finds the array among `variables`, by the number of its class that each list has.
    pub(super) fn find(memory: &Memory, variables: &Ranges, sizes: &SizeMap) -> Option<Self> {
        let list_size = CentralList::size(memory.width());
        let found = search_words(memory, variables, |address, word| {
            // The search is for the `size_class` of list 1, which follows that list's lock.
            if word != 1 || memory.word(address + list_size)? != 2 {
                return None;
            }
            let first_list = address.checked_sub(memory.word_size() + list_size)?;
            Self::read(memory, first_list, sizes)
        });
        found.into_iter().next()
    }

    /// Reads the array of central lists at `start`, one for each size class. `None` if one is
    /// unreadable, names another class or has too many slots in use.
    fn read(memory: &Memory, start: u64, sizes: &SizeMap) -> Option<Self> {
        let list_size = CentralList::size(memory.width());
        let mut lists = Vec::new();
        for class in 0..sizes.sizes.len() as u64 {
            let list: CentralList = memory.record(start + class * list_size, (memory.width(),))?;
            if list.size_class != class || list.used_slots as usize > TRANSFER_SLOTS {
                return None;
            }
            lists.push(list);
        }
        let range = start..start + sizes.table_length * list_size;
        Some(Self { range, lists })
    }

    /// The addresses of up to two spans' records from each central list, by which the page map can
    /// be found.
    pub(super) fn some_spans(&self) -> impl Iterator<Item = u64> {
        let lists = self.lists.iter().filter(|list| list.span_count > 0);
        lists
            .flat_map(|list| [list.full_spans.next, list.other_spans.previous])
            .filter(|span| !self.range.contains(span))
    }
}

/// `ThreadCache::FreeList`. Its four counters are as wide as half a word.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct ThreadList {
    #[br(parse_with = word::read, args(width))]
    pub head: u64,
    #[br(pad_size_to = 2 * width.bytes(), map = |length: u16| length.into())]
    pub length: u64,
    #[br(pad_size_to = width.bytes())]
    object_size: u32,
}

/// The number of words in a [`ThreadList`].
const THREAD_LIST_WORDS: u64 = 4;

pub(super) struct ThreadCache {
    pub range: Range<u64>,
    /// A list for each class from 1 on.
    pub lists: Vec<ThreadList>,
}

impl ThreadCache {
    /// Finds every thread's cache, in the order of their addresses. It starts from those that
    /// `variables` point at, and follows the links between them. A cache is recognized by the
    /// object sizes in its lists.
    pub(super) fn find_all(memory: &Memory, variables: &Ranges, sizes: &SizeMap) -> Vec<Self> {
        let mut unvisited =
            search_words(memory, variables, |_, word| Self::read(memory, word, sizes));
        let mut caches = BTreeMap::new();
        while let Some(cache) = unvisited.pop() {
            let Range { start, end } = cache.range;
            if caches.insert(start, cache).is_none() {
                let links = memory.words(end..end + MAX_FIELDS_AFTER_LISTS);
                unvisited.extend(links.filter_map(|(_, link)| Self::read(memory, link, sizes)));
            }
        }
        caches.into_values().collect()
    }

    /// Reads the cache at `address`, if each list there has the size of its class.
    fn read(memory: &Memory, address: u64, sizes: &SizeMap) -> Option<Self> {
        let list_size = THREAD_LIST_WORDS * memory.word_size();
        memory.segment_at(address)?;
        let lists = sizes.classes().map(|class| {
            let list: ThreadList =
                memory.record(address + class as u64 * list_size, (memory.width(),))?;
            (u64::from(list.object_size) == sizes.sizes[class]).then_some(list)
        });
        Some(Self {
            lists: lists.collect::<Option<_>>()?,
            range: address..address + sizes.table_length * list_size,
        })
    }
}
