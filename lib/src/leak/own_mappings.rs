//! Which of the mappings that a program has made for itself nothing points to.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::graph::HeapGraph;
use super::marked_heap::MarkedHeap;
use crate::process::{MIN_PAGE_SIZE, Ranges, overlapping_pieces};

/// The loader and the C library map less than this for themselves.
pub(super) const SMALLEST_OWN_HEAP: u64 = 1 << 20;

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
    /// The positions of the mappings of which more has been reached than read.
    unread: Mutex<Vec<usize>>,
}

impl<'a> MappingSearch<'a> {
    fn new(graph: &'a HeapGraph<'a>, mappings: &Ranges) -> Self {
        Self {
            graph,
            mappings: mappings.iter().collect(),
            reached_from: mappings.iter().map(|it| AtomicU64::new(it.end)).collect(),
            read_from: mappings.iter().map(|it| it.end).collect(),
            unread: Mutex::default(),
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
                self.unread().push(position);
            }
        }
    }

    /// Notes the pointers in `memory`, and then those in all parts of mappings that have been reached.
    fn follow(&mut self, memory: &Ranges) {
        let mut unread = memory.clone();
        for round in 1u64.. {
            let pieces = overlapping_pieces(self.graph.memory, &unread).into_par_iter();
            pieces.for_each(|(_, bytes)| self.note(bytes));
            let positions = std::mem::take(&mut *self.unread());
            // A list of mappings takes a round for each, and the look at what is left takes all of them.
            if positions.is_empty() || round.is_power_of_two() && !self.has_much_left() {
                return;
            }
            let reached = positions.into_iter().map(|position| {
                let from = self.reached_from[position].load(Relaxed);
                from..std::mem::replace(&mut self.read_from[position], from)
            });
            unread = reached.collect();
        }
    }

    fn unread(&self) -> MutexGuard<'_, Vec<usize>> {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner)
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
