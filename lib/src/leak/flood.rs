//! Marking all that some memory leads to, breadth first.
//!
//! A narrow front is a queue. A wide one is only the marks themselves, which are swept in the order
//! of their addresses: reading a large heap in the order of its pointers misses the TLB every time.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::graph::Graph;
use super::marker::{Found, Next};
use super::reader::Reader;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockSet, Blocks, Run};

/// The pieces of memory that a thread takes at a time.
const SHARE: usize = 32;
/// The bytes that one thread marks between two reports of progress.
const REPORT: u64 = 1 << 20;

/// The sizes of front, in bytes to read, from which the way of reading it changes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Widths {
    pub shared: usize,
    pub swept: usize,
}

impl Widths {
    pub(super) fn of(blocks: &Blocks) -> Self {
        Self {
            shared: 128 << 10,
            // A sweep goes through every mark and every run, and must find enough to pay for that.
            swept: (1 << 20).max(blocks.len() / 4 + blocks.runs().len() * 256),
        }
    }
}

/// One way of marking. What ends up marked does not depend on the number of threads.
pub(super) struct Flood<'a> {
    pub graph: &'a Graph<'a>,
    pub marks: &'a BlockSet,
    /// If there is one, interior pointers are not followed, and their targets go in it.
    pub grazed: Option<&'a BlockSet>,
    /// Hears of the bytes that are marked.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// What is marked and yet to be read.
pub(super) struct Front<'a> {
    flood: &'a Flood<'a>,
    /// Reads a narrow front, and has the queue.
    reader: Reader<'a>,
    /// One for each thread, once the front has been wide.
    crew: Vec<Reader<'a>>,
    /// The part of the queue that is being read.
    pieces: Vec<&'a [u8]>,
    /// How many of the marked bytes `progress` has heard of.
    reported: u64,
}

impl<'a> Flood<'a> {
    pub(super) fn front(&'a self) -> Front<'a> {
        Front {
            flood: self,
            reader: Reader::direct(self),
            crew: Vec::new(),
            pieces: Vec::new(),
            reported: 0,
        }
    }
}

impl<'a> Front<'a> {
    fn found(&mut self) -> &mut Found<'a> {
        &mut self.reader.marker.found
    }

    /// Queues memory that starts at a whole word.
    pub(super) fn add_memory(&mut self, bytes: &'a [u8]) {
        self.found().add_memory(bytes);
    }

    /// Marks and queues `block`, and says whether it was unmarked.
    pub(super) fn add_block(&mut self, block: Block) -> bool {
        let Flood { graph, marks, .. } = self.flood;
        let is_new = marks.insert(block.id);
        if is_new {
            self.found().add_block(graph, block);
        }
        is_new
    }

    /// Marks all that the queue leads to. Returns what was marked since the last call.
    pub(super) fn finish(&mut self) -> Tally {
        let widths = self.flood.graph.widths;
        while !self.found().pieces.is_empty() {
            match self.found().width {
                width if width < widths.shared => self.read_alone(),
                width if width < widths.swept => self.read_together(Next::Queue),
                _ => self.sweep(),
            }
        }
        self.reported = 0;
        take(&mut self.found().marked)
    }

    fn take_queue(&mut self) {
        let found = &mut self.reader.marker.found;
        self.pieces.clear();
        std::mem::swap(&mut found.pieces, &mut self.pieces);
        found.width = 0;
    }

    fn read_alone(&mut self) {
        self.take_queue();
        self.pieces.iter().for_each(|piece| self.reader.read(piece));
        self.reader.flush();
        let unreported = self.found().marked.bytes - self.reported;
        if unreported >= REPORT {
            (self.flood.progress)(unreported);
            self.reported += unreported;
        }
    }

    fn read_together(&mut self, next: Next) {
        self.take_queue();
        let pieces = take(&mut self.pieces);
        let shares: Vec<_> = pieces.chunks(SHARE).collect();
        self.share_out(shares.len(), next, |reader, number| {
            shares[number].iter().for_each(|piece| reader.read(piece));
        });
    }

    /// Reads the queue, and then the newly marked blocks again and again, while they are many.
    fn sweep(&mut self) {
        let Flood { graph, marks, .. } = self.flood;
        let (runs, taken) = (graph.blocks.runs(), (*marks).clone());
        let fresh = |run: &'a Run| run.select(marks.hand_to(&taken, run.ids()));
        loop {
            self.read_together(Next::Sweep);
            let bytes = self.share_out(runs.len(), Next::Sweep, |reader, number| {
                fresh(&runs[number]).for_each(|block| reader.read_block(number, block));
            });
            if bytes < graph.widths.swept as u64 {
                break;
            }
        }
        (runs.iter().flat_map(fresh)).for_each(|block| self.found().add_block(graph, block));
    }

    /// Has the crew do `read` for each number below `count`. Returns the bytes that it counted.
    fn share_out(
        &mut self,
        count: usize,
        next: Next,
        read: impl Fn(&mut Reader<'a>, usize) + Sync,
    ) -> u64 {
        let (flood, taken) = (self.flood, AtomicUsize::new(0));
        let threads = rayon::current_num_threads();
        self.crew.resize_with(threads, || Reader::sorting(flood));
        let crew = &mut self.crew[..count.min(threads)];
        crew.par_iter_mut().with_max_len(1).for_each(|reader| {
            reader.marker.next = next;
            let mut reported = 0;
            let mut report = |reader: &Reader<'_>| {
                let bytes = reader.marker.found.marked.bytes;
                (flood.progress)(bytes - std::mem::replace(&mut reported, bytes));
            };
            let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
            for number in numbers.take_while(|&number| number < count) {
                read(reader, number);
                report(reader);
            }
            reader.flush();
            report(reader);
        });
        let found = &mut self.reader.marker.found;
        let before = found.marked.bytes;
        (crew.iter_mut()).for_each(|reader| found.absorb(&mut reader.marker.found));
        self.reported += found.marked.bytes - before;
        found.marked.bytes - before
    }
}
