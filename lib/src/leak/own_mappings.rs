//! The memory that a program has mapped for itself: a language's heap, and what nothing points to.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::graph::HeapGraph;
use super::marked_heap::MarkedHeap;
use super::other_memory::OtherKind;
use crate::process::{MIN_PAGE_SIZE, Memory, Ranges, overlapping_pieces};
use crate::text::file_name;

/// The loader and the C library map less than this for themselves.
pub(super) const SMALLEST_OWN_HEAP: u64 = 1 << 20;

/// The runtimes that have a garbage collector, by the start of their file's name. Their references need
/// not be pointers, so none of their mappings can be called lost.
const RUNTIMES: [(&[&str], &str); 5] = [
    (&["libjvm.so"], "the JVM's heap and mappings"),
    (
        &["node", "libnode.so", "libv8.so"],
        "V8's heap and mappings",
    ),
    (&["libcoreclr.so"], ".NET's heap and mappings"),
    (&["ruby", "libruby"], "Ruby's heap and mappings"),
    (&["php", "libphp"], "PHP's heap and mappings"),
];

/// The part of `mappings` in which a language keeps its objects, and whose that is.
pub(super) fn language_heap(graph: &HeapGraph<'_>, mappings: &Ranges) -> (OtherKind, Ranges) {
    let files = graph.process.files.mappings().iter();
    let mut names = files.map(|mapping| file_name(&mapping.path));
    let runtime = names.find_map(|name| {
        let is_named = |start: &&str| {
            let version = name.strip_prefix(start);
            version
                .is_some_and(|it| !it.starts_with(|next: char| next.is_alphabetic() || next == '_'))
        };
        RUNTIMES
            .iter()
            .find(|(starts, _)| starts.iter().any(is_named))
    });
    match runtime {
        Some((_, name)) => (OtherKind::RuntimeHeap(name), mappings.clone()),
        None => (OtherKind::PythonHeap, python_pools(graph.memory, mappings)),
    }
}

/// The pools of CPython's allocator among `mappings`.
fn python_pools(memory: &Memory, mappings: &Ranges) -> Ranges {
    let written = memory.written.intersection(mappings);
    let pages = (written.iter()).flat_map(|it| {
        (it.start.next_multiple_of(MIN_PAGE_SIZE)..it.end).step_by(MIN_PAGE_SIZE as usize)
    });
    pages
        .filter_map(|page| python_pool_at(memory, page))
        .collect()
}

/// The pool that starts at `page`, if a `pool_header` of `obmalloc.c` is there. After four words it has the
/// number of its arena, its size class, and the offsets of its next block and of its last.
fn python_pool_at(memory: &Memory, page: u64) -> Option<Range<u64>> {
    const POOL_SIZES: [u64; 2] = [4 << 10, 16 << 10];
    const ALIGNMENTS: [u64; 2] = [8, 16];
    const LARGEST_BLOCK: u64 = 512;
    let fields: [u32; 4] = memory.record(page + 4 * memory.word_size(), ())?;
    let [_, class, next_offset, last_offset] = fields.map(u64::from);
    ALIGNMENTS.into_iter().find_map(|alignment| {
        let block_size = (class + 1) * alignment;
        let size = last_offset + block_size;
        let is_pool = block_size <= LARGEST_BLOCK
            && POOL_SIZES.contains(&size)
            && page.is_multiple_of(size)
            && (block_size..=size).contains(&next_offset);
        is_pool.then_some(page..page + size)
    })
}

/// The parts of `mappings` that no root and no block in use leads to.
///
/// The kernel joins neighbouring mappings, so their lengths are not known. A pointer therefore keeps all
/// from its page to the end of the joined range.
pub(super) fn unreferenced(marked: &MarkedHeap<'_>, mappings: &Ranges) -> Ranges {
    let (graph, memory) = (&marked.graph, marked.graph.memory);
    let mut search = MappingSearch::new(graph, mappings);
    if !search.has_much_left() {
        return Ranges::default();
    }
    let roots = &marked.roots.parts;
    let values = roots.iter().filter(|root| root.range().is_none());
    (values.flat_map(|root| root.pieces(memory))).for_each(|(_, bytes)| search.note(bytes));
    let stacks = marked.stacks.iter().map(|stack| stack.in_use());
    let variables = graph.process.variable_memory();
    search.follow(&Ranges::from_iter(stacks.chain(variables.iter())));
    if search.has_much_left() {
        let (classification, of_allocator) = (&marked.classification, graph.findings.root_memory());
        let runs = graph.blocks.runs().par_iter();
        let blocks = runs.flat_map_iter(|run| run.iter());
        (blocks.filter(|block| classification.may_be_in_use(block.id)))
            .flat_map_iter(|block| graph.contents(block))
            .for_each(|(_, bytes)| search.note(bytes));
        search.follow(&of_allocator);
    }
    let may_be_lost = search.has_much_left() && marked.missing.is_none();
    search.unreached().filter(|_| may_be_lost).collect()
}

/// A search for the lowest address in each mapping that something points at.
struct MappingSearch<'a> {
    graph: &'a HeapGraph<'a>,
    mappings: Vec<Range<u64>>,
    /// For each mapping, the lowest page that is pointed at, and the address from which it has been read.
    reached_from: Vec<AtomicU64>,
    read_from: Vec<u64>,
}

impl<'a> MappingSearch<'a> {
    fn new(graph: &'a HeapGraph<'a>, mappings: &Ranges) -> Self {
        Self {
            graph,
            mappings: mappings.iter().collect(),
            reached_from: mappings.iter().map(|it| AtomicU64::new(it.end)).collect(),
            read_from: mappings.iter().map(|it| it.end).collect(),
        }
    }

    /// Notes the pointers among the words of `bytes`.
    fn note(&self, bytes: &[u8]) {
        let Some((first, last)) = self.mappings.first().zip(self.mappings.last()) else {
            return;
        };
        let words = self.graph.memory.split_into_words(bytes);
        let addresses = words.map(|word| word & self.graph.address_mask);
        for address in addresses.filter(|it| (first.start..last.end).contains(it)) {
            let position = self.mappings.partition_point(|it| it.end <= address);
            let (start, reached_from) =
                (self.mappings[position].start, &self.reached_from[position]);
            if (start..reached_from.load(Relaxed)).contains(&address) {
                reached_from.fetch_min((address - address % MIN_PAGE_SIZE).max(start), Relaxed);
            }
        }
    }

    /// Notes the pointers in `memory`, and then those in all parts of mappings that have been reached.
    fn follow(&mut self, memory: &Ranges) {
        let mut unread = memory.clone();
        loop {
            let pieces = overlapping_pieces(self.graph.memory, &unread).into_par_iter();
            pieces.for_each(|(_, bytes)| self.note(bytes));
            let reached = self.reached_from.iter().map(|it| it.load(Relaxed));
            unread = (reached.zip(&mut self.read_from))
                .map(|(from, read_from)| from..std::mem::replace(read_from, from))
                .collect();
            if unread.size() == 0 || !self.has_much_left() {
                return;
            }
        }
    }

    fn unreached(&self) -> impl Iterator<Item = Range<u64>> {
        let ends = self.reached_from.iter().map(|it| it.load(Relaxed));
        (self.mappings.iter().zip(ends)).map(|(mapping, end)| mapping.start..end)
    }

    /// Whether enough is unreached to be worth a further search.
    fn has_much_left(&self) -> bool {
        let written = &self.graph.memory.written;
        written.intersection(&self.unreached().collect()).size() >= SMALLEST_OWN_HEAP
    }
}
