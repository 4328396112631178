//! Running a mark phase until its worklist is empty, on one thread or on many.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::marker::{MarkRules, ScanOrder};
use super::worker::Worker;
use super::worklist::Worklist;
use crate::heap::Tally;
use crate::heap::blocks::{Block, BlockIndex, BlockRun, BlockSet};

/// The number of pieces that a worker takes at a time.
const PIECES_PER_TASK: usize = 32;
/// The number of bytes that a lone thread marks between two reports of progress.
const PROGRESS_INTERVAL: u64 = 1 << 20;
/// One thread scans fewer bytes than this in less time than it takes to wake the others.
const SHORTEST_SHARED_WORKLIST: usize = 128 << 10;

// The cost of a pass in address order, as the number of bytes that could be scanned in that time.
const BLOCKS_PER_BYTE_OF_PASS: usize = 4;
const BYTES_OF_PASS_PER_RUN: usize = 256;
const CHEAPEST_PASS: usize = 1 << 20;

/// A function that any thread tells how many more bytes have been marked.
pub(in crate::leak) type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// The lengths of worklist, in bytes, at which a phase changes its way of scanning.
#[derive(Clone, Copy, Debug)]
pub(in crate::leak) struct Thresholds {
    /// From this length on, the workers share the worklist.
    pub parallel: usize,
    /// From this length on, they scan blocks in the order of their addresses.
    pub address_order: usize,
}

impl Thresholds {
    /// The thresholds that suit a heap of these `blocks`.
    pub(in crate::leak) fn for_heap(blocks: &BlockIndex) -> Self {
        // A pass in address order reads every mark bit and every run, and must find enough to pay for that.
        let cost_of_pass =
            blocks.len() / BLOCKS_PER_BYTE_OF_PASS + blocks.runs().len() * BYTES_OF_PASS_PER_RUN;
        Self {
            parallel: SHORTEST_SHARED_WORKLIST,
            address_order: cost_of_pass.max(CHEAPEST_PASS),
        }
    }
}

/// A mark phase. Give it memory or blocks to start from, and [`run`](Self::run) it, as often as needed.
pub(in crate::leak) struct MarkPhase<'a> {
    rules: MarkRules<'a>,
    thresholds: Thresholds,
    progress: Progress<'a>,
    /// The calling thread's worker, which scans short worklists and owns the phase's worklist.
    main_worker: Worker<'a>,
    /// One worker for each thread, once the worklist has been long enough to share.
    workers: Vec<Worker<'a>>,
    /// The pieces that have been taken off the worklist and are being scanned.
    in_progress: Vec<&'a [u8]>,
    /// How many of the marked bytes `progress` has been told of.
    reported_bytes: u64,
}

impl<'a> MarkPhase<'a> {
    pub(in crate::leak) fn new(
        rules: MarkRules<'a>,
        thresholds: Thresholds,
        progress: Progress<'a>,
    ) -> Self {
        Self {
            rules,
            thresholds,
            progress,
            main_worker: Worker::new(rules),
            workers: Vec::new(),
            in_progress: Vec::new(),
            reported_bytes: 0,
        }
    }

    fn worklist(&mut self) -> &mut Worklist<'a> {
        &mut self.main_worker.marker.worklist
    }

    /// Adds memory that starts at a whole word to the worklist.
    pub(in crate::leak) fn push_memory(&mut self, bytes: &'a [u8]) {
        self.worklist().push_memory(bytes);
    }

    /// Marks `block` and adds it to the worklist. Returns false if it was marked already.
    pub(in crate::leak) fn push_block(&mut self, block: Block) -> bool {
        let MarkRules { graph, marks, .. } = self.rules;
        let is_new = marks.insert(block.id);
        if is_new {
            self.worklist().push_block(graph, block);
        }
        is_new
    }

    /// Marks all that the worklist leads to. Returns what has been marked since the last run.
    pub(in crate::leak) fn run(&mut self) -> Tally {
        while !self.worklist().pieces.is_empty() {
            let pending = self.worklist().pending_bytes;
            if pending < self.thresholds.parallel {
                self.scan_worklist_alone();
            } else if pending < self.thresholds.address_order {
                self.scan_worklist_in_parallel(ScanOrder::Worklist);
            } else {
                self.scan_in_address_order();
            }
        }
        self.reported_bytes = 0;
        take(&mut self.worklist().marked)
    }

    /// Scans what is now on the worklist, on the calling thread.
    fn scan_worklist_alone(&mut self) {
        self.main_worker
            .marker
            .worklist
            .drain_into(&mut self.in_progress);
        for piece in &self.in_progress {
            self.main_worker.scan_piece(piece);
        }
        self.main_worker.flush();
        let unreported = self.worklist().marked.bytes - self.reported_bytes;
        if unreported >= PROGRESS_INTERVAL {
            (self.progress)(unreported);
            self.reported_bytes += unreported;
        }
    }

    /// Scans what is now on the worklist, on all threads.
    fn scan_worklist_in_parallel(&mut self, order: ScanOrder) {
        let mut pieces = Vec::new();
        self.worklist().drain_into(&mut pieces);
        let tasks = Vec::from_iter(pieces.chunks(PIECES_PER_TASK));
        self.run_tasks(tasks.len(), order, |worker, task| {
            for piece in tasks[task] {
                worker.scan_piece(piece);
            }
        });
    }

    /// Scans the worklist, and then passes over the heap for newly marked blocks, again and again
    /// while those are many. The last few go back on the worklist.
    fn scan_in_address_order(&mut self) {
        let MarkRules { graph, marks, .. } = self.rules;
        let runs = graph.blocks.runs();
        let scanned = marks.clone();
        loop {
            self.scan_worklist_in_parallel(ScanOrder::Address);
            let bytes = self.run_tasks(runs.len(), ScanOrder::Address, |worker, run| {
                take_unscanned(&runs[run], marks, &scanned)
                    .for_each(|block| worker.scan_block(run, block));
            });
            if bytes < self.thresholds.address_order as u64 {
                break;
            }
        }
        for block in runs
            .iter()
            .flat_map(|run| take_unscanned(run, marks, &scanned))
        {
            self.worklist().push_block(graph, block);
        }
    }

    /// Has the workers call `do_task` for each number below `count`, and gathers their worklists.
    /// Returns the bytes of the blocks that they counted as marked.
    fn run_tasks(
        &mut self,
        count: usize,
        order: ScanOrder,
        do_task: impl Fn(&mut Worker<'a>, usize) + Sync,
    ) -> u64 {
        let (rules, progress) = (self.rules, self.progress);
        let threads = rayon::current_num_threads();
        self.workers
            .resize_with(threads, || Worker::with_buckets(rules));
        let workers = &mut self.workers[..count.min(threads)];
        let next_task = AtomicUsize::new(0);
        workers.par_iter_mut().with_max_len(1).for_each(|worker| {
            worker.marker.order = order;
            loop {
                let marked_before = worker.marker.worklist.marked.bytes;
                let task = next_task.fetch_add(1, Relaxed);
                if task < count {
                    do_task(worker, task);
                } else {
                    worker.flush();
                }
                progress(worker.marker.worklist.marked.bytes - marked_before);
                if task >= count {
                    break;
                }
            }
        });
        let mut bytes = 0;
        for worker in workers {
            bytes += worker.marker.worklist.marked.bytes;
            self.main_worker
                .marker
                .worklist
                .append(&mut worker.marker.worklist);
        }
        self.reported_bytes += bytes;
        bytes
    }
}

/// Yields the blocks of `run` that are marked and not yet in `scanned`, and adds them to that.
fn take_unscanned<'a>(
    run: &'a BlockRun,
    marks: &'a BlockSet,
    scanned: &'a BlockSet,
) -> impl Iterator<Item = Block> {
    run.select(marks.copy_new_to(scanned, run.ids()))
}
