//! Which memory is scanned for pointers, which is not, and why.

use std::ops::Range;

use serde::Serialize;

use super::graph::Graph;
use crate::format::elf_core::Segment;
use crate::process::{Process, Ranges, Stack};
use crate::profile::Unit;
use crate::text::{counted, listed};
use crate::{Hint, Warning};

/// The bytes of a process, by what the scan did with them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Scanned: variables, stacks, thread-local storage and the program's own mappings.
    pub roots: u64,
    /// Scanned: live blocks.
    pub blocks: u64,
    /// Skipped: code and read-only files.
    pub read_only: u64,
    /// Skipped: free blocks, and the allocator's records and reserves.
    pub allocator: u64,
    /// Skipped: stacks below their pointers, and those of threads that have ended.
    pub unused_stack: u64,
    /// Skipped: pages that were never written, or that the process kept out of its core.
    pub unwritten: u64,
    /// What should have been scanned and is not in the core.
    pub missing: u64,
}

pub(super) struct Survey {
    pub roots: Ranges,
    pub coverage: Coverage,
    /// Whether something is missing that could hold the only pointer to any block.
    pub is_uncertain: bool,
    pub warnings: Vec<Warning>,
}

pub(super) fn survey(graph: &Graph<'_>, stacks: &[Stack], live: u64) -> Survey {
    let Graph {
        process,
        memory,
        heap,
        ..
    } = graph;
    let ranges = |ranges: &[Range<u64>]| ranges.iter().cloned().collect::<Ranges>();
    let segments = |is_chosen: &dyn Fn(&Segment) -> bool| -> Ranges {
        let chosen = memory.segments.iter().filter(|segment| is_chosen(segment));
        chosen.map(|segment| segment.start..segment.end).collect()
    };
    let data = segments(&|segment| holds_data(process, segment));
    let program = data.without(&ranges(&heap.owned).without(&ranges(&heap.roots)));
    let wanted = program.without(
        &stacks
            .iter()
            .map(|stack| stack.range.start..stack.floor)
            .collect(),
    );
    let unwritten = wanted.without(&memory.written);

    // A mapping with no bytes in the core was never written, unless a thread runs on it.
    let absent = wanted.without(&memory.present);
    let pointers: Ranges = process
        .threads
        .iter()
        .map(|thread| thread.stack_pointer..thread.stack_pointer.saturating_add(1))
        .collect();
    let excused = segments(&|segment| {
        let is_stack = pointers.inside(segment.start..segment.end).next().is_some();
        segment.dumped == 0 && !is_stack
            || !segment.writable && process.file_at(segment.start).is_some()
    });
    let missing_roots = absent.without(&excused).size();
    let missing = missing_roots
        + ranges(&heap.unwalked).without(&memory.present).size()
        + missing_from_blocks(graph);

    let mut warnings = Vec::from_iter(left_out(process, &absent));
    let is_uncertain = missing > 0 || heap.lacks_metadata || process.lacks_threads;
    if is_uncertain {
        let what = match missing {
            0 if process.lacks_threads => "the threads' registers are".to_owned(),
            0 => "some of the allocator's records are".to_owned(),
            _ => format!("{} that could hold pointers are", counted(missing, "byte")),
        };
        let message = format!(
            "{what} missing, so no block is called lost for certain: those with no pointer to them are possible leaks"
        );
        warnings.push(Warning::new("incomplete-scan", message));
    }
    let roots = wanted.without(&unwritten);
    warnings.extend(no_vectors(process));
    warnings.extend(mostly_mapped(roots.size(), live));
    let coverage = Coverage {
        roots: roots.size(),
        blocks: live,
        read_only: segments(&|_| true).size() - data.size(),
        allocator: (data.size() - program.size()).saturating_sub(live),
        unused_stack: program.size() - wanted.size(),
        unwritten: unwritten.size() - missing_roots,
        missing,
    };
    Survey {
        roots,
        coverage,
        is_uncertain,
        warnings,
    }
}

/// Whether the process can have put pointers there.
fn holds_data(process: &Process, segment: &Segment) -> bool {
    match process.file_at(segment.start) {
        _ if segment.writable || segment.executable => segment.writable,
        // The program may have sealed it after writing it.
        None => true,
        // So does the loader, with what comes before a binary's variables. glibc keeps blocks there.
        Some(file) => {
            let segments = &process.memory.segments;
            let next = segments.get(segments.partition_point(|other| other.start <= segment.start));
            let is_same_file = |next: &Segment| {
                process
                    .file_at(next.start)
                    .is_some_and(|next| next.path == file.path)
            };
            file.offset > 0 && next.is_some_and(|next| next.writable && is_same_file(next))
        }
    }
}

fn missing_from_blocks(graph: &Graph<'_>) -> u64 {
    let absent = |range| {
        graph
            .memory
            .present
            .outside(range)
            .map(|gap| gap.end - gap.start)
            .sum::<u64>()
    };
    let runs = graph
        .blocks
        .runs()
        .iter()
        .filter(|run| absent(run.start..run.end) > 0);
    runs.flat_map(|run| run.iter())
        .map(|block| absent(block.range()))
        .sum()
}

fn no_vectors(process: &Process) -> Option<Warning> {
    let message = "the core has no vector registers, as qemu's have none; \
                   a block that a running function holds only in one is wrongly called lost";
    let lacks_them = process
        .threads
        .iter()
        .any(|thread| thread.vectors.is_empty());
    (lacks_them && !process.lacks_threads).then(|| Warning::new("no-vector-registers", message))
}

/// A garbage collector, or an allocator that is not known, takes its memory straight from the system.
fn mostly_mapped(roots: u64, live: u64) -> Option<Warning> {
    const NOTABLE: u64 = 64 << 20;
    let message = format!(
        "most of the memory, {}, is not from malloc; it is searched for pointers, but what has leaked \
         inside it is not found",
        Unit::Bytes.format(roots as f64)
    );
    (roots > live.max(NOTABLE)).then(|| Warning::new("mostly-not-malloc", message))
}

/// A core does not say why it has none of a mapping, and one of the reasons hides pointers.
fn left_out(process: &Process, absent: &Ranges) -> Option<Warning> {
    let is_suspect = |segment: &&Segment| {
        // Untouched variables are common, and programs do not hide those.
        let is_variables = process.is_in_binary(segment.start)
            || process.is_in_binary(segment.start.wrapping_sub(1));
        segment.writable
            && segment.dumped == 0
            && !is_variables
            && absent.around(segment.start).is_some()
    };
    let suspects: Vec<&Segment> = process.memory.segments.iter().filter(is_suspect).collect();
    let message = format!(
        "the core has nothing of {} ({}), which the scan takes as never written; if shared or marked \
         MADV_DONTDUMP, a block held only there is wrongly called lost",
        counted(suspects.len() as u64, "writable mapping"),
        listed(
            suspects
                .iter()
                .map(|segment| format!("{:#x}", segment.start)),
            3
        )
    );
    (!suspects.is_empty())
        .then(|| Warning::new("mappings-left-out", message).with_hint(Hint::ScanLiveProcess))
}
