//! Which memory is scanned for pointers, which is not, and why.

use serde::Serialize;

use super::graph::HeapGraph;
use crate::format::elf_core::{ADDRESS_CEILING, CoreSegment, ELF_MAGIC};
use crate::format::maps::Mapping;
use crate::process::{Process, Ranges, Stack};
use crate::profile::Unit;
use crate::text::{counted, listed};
use crate::{Hint, Warning};

/// With less root memory than this, nobody needs to hear that it outweighs the heap.
const NOTABLE_ROOT_MEMORY: u64 = 64 << 20;

/// The bytes of a process, by what the scan did with them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The roots, which were scanned: variables, stacks, thread-local storage, the program's own
    /// mappings, and the code that it made.
    pub roots: u64,
    /// The live blocks, which were scanned.
    pub blocks: u64,
    /// The code of binaries and the read-only files, which were skipped.
    pub read_only: u64,
    /// The free blocks and the allocator's records and reserves, which were skipped.
    pub allocator: u64,
    /// The stacks below their pointers and those of threads that have ended, which were skipped.
    pub unused_stack: u64,
    /// The pages that were never written, or that the process kept out of its core.
    pub unwritten: u64,
    /// The memory that should have been scanned, and is not in the core.
    pub missing: u64,
}

/// The memory that a scan starts from, and how far that can be trusted.
pub(super) struct RootSurvey {
    pub root_memory: Ranges,
    /// The memory outside the heap in which the program can have put code of its own.
    pub generated_code: Ranges,
    pub coverage: Coverage,
    /// Whether something is missing that could hold the only pointer to any block.
    pub is_uncertain: bool,
    pub warnings: Vec<Warning>,
}

impl RootSurvey {
    /// Starts from all memory that can hold data, and takes out the allocator's, the unused parts of
    /// `stacks` and what was never written.
    pub(super) fn new(graph: &HeapGraph<'_>, stacks: &[Stack], live_bytes: u64) -> Self {
        let HeapGraph {
            process,
            memory,
            findings,
            ..
        } = graph;
        let allocators = findings.owned_memory().without(&findings.root_memory());
        let data = memory.segments_where(|segment| can_hold_data(process, segment));
        let programs_data = data.without(&allocators);
        let in_use = programs_data.without(&stacks.iter().map(Stack::unused).collect());
        let unwritten = in_use.without(&memory.written);
        let root_memory = in_use.without(&unwritten);

        let generated_code = memory
            .segments_where(|segment| is_generated_code(process, segment))
            .without(&allocators)
            .without(&stacks.iter().map(|stack| stack.range.clone()).collect());
        let sealed_code = generated_code.without(&data);
        let written_sealed_code = sealed_code.size() - sealed_code.without(&memory.written).size();

        let absent = in_use.without(&memory.present);
        let harmless = segments_that_may_be_absent(process);
        let missing_roots = absent.without(&harmless).size();
        let left_out_shared = left_out_shared_memory(process);
        let missing = missing_roots
            + sealed_code
                .without(&memory.present)
                .without(&harmless)
                .size()
            + size_outside_segments(process, &left_out_shared)
            + findings.unwalked_memory().without(&memory.present).size()
            + missing_from_blocks(graph);
        let coverage = Coverage {
            roots: root_memory.size() + written_sealed_code,
            blocks: live_bytes,
            read_only: memory.segments_where(|_| true).size() - data.size() - written_sealed_code,
            allocator: (data.size() - programs_data.size()).saturating_sub(live_bytes),
            unused_stack: programs_data.size() - in_use.size(),
            unwritten: unwritten.size() - missing_roots,
            missing,
        };
        let incomplete = incomplete_scan_warning(graph, missing);
        Self {
            is_uncertain: incomplete.is_some(),
            warnings: [
                left_out_mappings_warning(process, &absent),
                shared_memory_warning(&left_out_shared),
                incomplete,
                no_vector_registers_warning(process),
                mostly_not_malloc_warning(&coverage),
            ]
            .into_iter()
            .flatten()
            .collect(),
            root_memory,
            generated_code,
            coverage,
        }
    }
}

/// Whether the process can have put aligned pointers in `segment`.
fn can_hold_data(process: &Process, segment: &CoreSegment) -> bool {
    if segment.writable || segment.executable {
        return segment.writable;
    }
    // The program may have sealed plain memory after writing it.
    process.files.is_anonymous(segment.start) || is_sealed_after_relocation(process, segment)
}

/// Whether `segment` is the part of a binary just before its variables, which the loader makes
/// read-only after writing it. glibc keeps pointers to blocks there.
fn is_sealed_after_relocation(process: &Process, segment: &CoreSegment) -> bool {
    let Some(file) = process.files.mapping_at(segment.start) else {
        return false;
    };
    let segments = &process.memory.segments;
    let next = segments.get(segments.partition_point(|other| other.start <= segment.start));
    file.offset > 0
        && next.is_some_and(|next| {
            next.writable && process.files.path_at(next.start) == Some(&file.path)
        })
}

/// Whether `segment` is code that the process can write to, or wrote before it sealed it.
fn is_generated_code(process: &Process, segment: &CoreSegment) -> bool {
    if !segment.executable || segment.writable {
        return segment.executable;
    }
    // The vDSO has no file either, and nor has any binary in a core that lists no files.
    process.files.is_anonymous(segment.start)
        && !process.files.is_empty()
        && !process
            .memory
            .bytes_from(segment.start)
            .starts_with(ELF_MAGIC)
}

/// The segments that a whole core may lack, because they have nothing that the process wrote.
fn segments_that_may_be_absent(process: &Process) -> Ranges {
    let stack_pointers: Ranges = process
        .threads
        .iter()
        .map(|thread| thread.stack_pointer..thread.stack_pointer.saturating_add(1))
        .collect();
    process.memory.segments_where(|segment| {
        let is_read_only_file = !segment.writable && !process.files.is_anonymous(segment.start);
        let is_stack = stack_pointers.inside(segment.range()).next().is_some();
        let may_be_untouched =
            segment.dumped == 0 && !is_stack && !is_shared_memory(process, segment);
        is_read_only_file || may_be_untouched
    })
}

/// Whether `segment` is writable shared memory or huge pages. The kernel dumps or leaves out
/// those by its filter alone, so their absence does not show that they are untouched.
fn is_shared_memory(process: &Process, segment: &CoreSegment) -> bool {
    let files = &process.files;
    segment.writable
        && files.is_anonymous(segment.start)
        && files.mapping_at(segment.start).is_some()
}

/// The mappings of shared memory and huge pages that the core has no bytes of. The kernel writes an
/// empty segment for one, and `gcore` none.
fn left_out_shared_memory(process: &Process) -> Vec<&Mapping> {
    let is_left_out = |mapping: &&Mapping| {
        let start = mapping.range.start.0;
        let segment = process.memory.segment_at(start);
        process.files.is_anonymous(start)
            && segment.is_none_or(|segment| segment.writable && segment.dumped == 0)
    };
    process
        .files
        .mappings()
        .iter()
        .filter(is_left_out)
        .collect()
}

/// The number of bytes in `mappings` that are in no segment of the core.
fn size_outside_segments(process: &Process, mappings: &[&Mapping]) -> u64 {
    let ranges = mappings
        .iter()
        .map(|mapping| mapping.range.start.0..mapping.range.end.0.min(ADDRESS_CEILING));
    Ranges::from_iter(ranges)
        .without(&process.memory.segments_where(|_| true))
        .size()
}

fn shared_memory_warning(left_out: &[&Mapping]) -> Option<Warning> {
    if left_out.is_empty() {
        return None;
    }
    let message = format!(
        "the core leaves out shared memory or huge pages ({}), as coredump_filter or MADV_DONTDUMP can make it",
        listed(left_out.iter().map(|mapping| &mapping.path), 3)
    );
    Some(Warning::new("mappings-left-out", message).with_hint(Hint::ScanLiveProcess))
}

/// The bytes of live blocks that are not in the core.
fn missing_from_blocks(graph: &HeapGraph<'_>) -> u64 {
    let present = &graph.memory.present;
    graph
        .blocks
        .runs()
        .iter()
        .filter(|run| !present.covers(run.start..run.end))
        .flat_map(|run| run.iter())
        .flat_map(|block| present.outside(block.range()))
        .map(|gap| gap.end - gap.start)
        .sum()
}

/// Warns if anything is missing that could hold the only pointer to a block.
fn incomplete_scan_warning(graph: &HeapGraph<'_>, missing_bytes: u64) -> Option<Warning> {
    let what = if missing_bytes > 0 {
        format!(
            "{} that could hold pointers are",
            counted(missing_bytes, "byte")
        )
    } else if graph.process.may_lack_threads {
        "the threads' registers are".to_owned()
    } else if graph.findings.lacks_metadata {
        "some of the allocator's records are".to_owned()
    } else {
        return None;
    };
    let message = format!(
        "{what} missing, so no block is called lost for certain: those with no pointer to them are possible leaks"
    );
    Some(Warning::new("incomplete-scan", message))
}

fn no_vector_registers_warning(process: &Process) -> Option<Warning> {
    let lacks_them = process
        .threads
        .iter()
        .any(|thread| thread.vector_registers.is_empty());
    if !lacks_them || process.may_lack_threads {
        return None;
    }
    let message = "the core has no vector registers, as qemu's have none; \
                   a block that a running function holds only in one is wrongly called lost";
    Some(Warning::new("no-vector-registers", message))
}

/// Warns if most of the memory is outside the heap. A garbage collector, or an allocator that is not
/// known, takes its memory straight from the system.
fn mostly_not_malloc_warning(coverage: &Coverage) -> Option<Warning> {
    if coverage.roots <= coverage.blocks.max(NOTABLE_ROOT_MEMORY) {
        return None;
    }
    let message = format!(
        "most of the memory, {}, is not from malloc; it is searched for pointers, but what has leaked \
         inside it is not found",
        Unit::Bytes.format(coverage.roots as f64)
    );
    Some(Warning::new("mostly-not-malloc", message))
}

/// Warns of the writable mappings that the core has no bytes of, and that the scan takes as never
/// written. A core does not say why it lacks one, and one of the reasons hides pointers.
fn left_out_mappings_warning(process: &Process, absent: &Ranges) -> Option<Warning> {
    let mut addresses = Vec::new();
    for segment in &process.memory.segments {
        // Untouched variables are common, and programs do not hide those.
        let holds_variables = process.files.is_in_binary(segment.start)
            || process.files.is_in_binary(segment.start.wrapping_sub(1));
        let is_left_out = segment.writable && segment.dumped == 0 && absent.contains(segment.start);
        if is_left_out && !holds_variables && !is_shared_memory(process, segment) {
            addresses.push(format!("{:#x}", segment.start));
        }
    }
    if addresses.is_empty() {
        return None;
    }
    let message = format!(
        "the core has nothing of {} ({}), which the scan takes as never written; if shared or marked \
         MADV_DONTDUMP, a block held only there is wrongly called lost",
        counted(addresses.len() as u64, "writable mapping"),
        listed(&addresses, 3)
    );
    Some(Warning::new("mappings-left-out", message).with_hint(Hint::ScanLiveProcess))
}
