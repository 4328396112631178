//! What a core lacks of the memory that a scan should read, and what that does to the verdicts.

use super::graph::HeapGraph;
use crate::Warning;
use crate::diagnostic::{LeakWarning, MissingPart};
use crate::format::elf_core::{ADDRESS_CEILING, CoreSegment};
use crate::format::maps::Mapping;
use crate::process::{Process, Ranges};

/// The memory that could hold pointers, and is not in the core.
pub(super) struct MissingMemory {
    /// The size of all of it.
    pub bytes: u64,
    /// The size of the part that would have been root memory.
    pub root_bytes: u64,
    /// Whether memory, registers or records are missing that could hold the only pointer to a block.
    pub may_hide_any_pointer: bool,
    pub warnings: Vec<Warning>,
}

impl MissingMemory {
    /// Finds what is missing of the heap, of the program's other `data`, and of the `sealed_code`
    /// that it generated and then made read-only. It also warns of each kind of gap, and decides
    /// whether one could hide the only pointer to a block.
    pub(super) fn find(graph: &HeapGraph<'_>, data: &Ranges, sealed_code: &Ranges) -> Self {
        let (process, present) = (graph.process, &graph.memory.present);
        let absent_data = data.without(present);
        let harmless = segments_that_may_be_absent(process);
        let left_out_shared = left_out_shared_memory(process);

        let root_bytes = absent_data.without(&harmless).size();
        let code_bytes = sealed_code.without(present).without(&harmless).size();
        let shared_bytes = size_outside_segments(process, &left_out_shared);
        let unwalked_bytes = graph.findings.unwalked_memory().without(present).size();
        let bytes =
            root_bytes + code_bytes + shared_bytes + unwalked_bytes + missing_from_blocks(graph);

        let incomplete = incomplete_scan_warning(graph, bytes);
        let may_hide_any_pointer = incomplete.is_some();
        let mut warnings = Vec::from_iter(left_out_mappings_warning(process, &absent_data));
        warnings.extend(shared_memory_warning(&left_out_shared));
        warnings.extend(incomplete);
        warnings.extend(no_vector_registers_warning(process));
        Self {
            bytes,
            root_bytes,
            may_hide_any_pointer,
            warnings,
        }
    }
}

/// The segments whose absence from a core is taken as harmless: the read-only mappings of files,
/// and those of which nothing was dumped, unless they are a thread's stack or shared memory.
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

/// Warns of the writable mappings that the core has no bytes of, and that the scan takes as never
/// written. A core does not say why it lacks one, and one of the reasons hides pointers. Binaries'
/// variables and shared memory are not listed.
fn left_out_mappings_warning(process: &Process, absent: &Ranges) -> Option<Warning> {
    let mut addresses = Vec::new();
    for segment in &process.memory.segments {
        // Untouched variables are common, and programs do not hide those.
        let holds_variables = process.files.is_in_binary(segment.start)
            || process.files.is_in_binary(segment.start.wrapping_sub(1));
        let is_left_out = segment.writable && segment.dumped == 0 && absent.contains(segment.start);
        if is_left_out && !holds_variables && !is_shared_memory(process, segment) {
            addresses.push(segment.start);
        }
    }
    (!addresses.is_empty()).then(|| Warning::new(LeakWarning::AbsentMappings(addresses)))
}

/// Warns of the mappings of shared memory that are `left_out` of the core, if there are any.
fn shared_memory_warning(left_out: &[&Mapping]) -> Option<Warning> {
    if left_out.is_empty() {
        return None;
    }
    let paths = left_out.iter().map(|mapping| mapping.path.clone());
    Some(Warning::new(LeakWarning::AbsentSharedMemory(
        paths.collect(),
    )))
}

/// Warns of the first thing that is missing and could hold the only pointer to a block:
/// `missing_bytes` of memory, threads' registers, or the allocator's records. `None` if none is.
fn incomplete_scan_warning(graph: &HeapGraph<'_>, missing_bytes: u64) -> Option<Warning> {
    let part = if missing_bytes > 0 {
        MissingPart::Bytes(missing_bytes)
    } else if graph.process.may_lack_threads {
        MissingPart::Registers
    } else if graph.findings.lacks_metadata {
        MissingPart::AllocatorRecords
    } else {
        return None;
    };
    Some(Warning::new(LeakWarning::IncompleteScan(part)))
}

/// Warns if any thread has only its general registers, unless the core may lack whole threads.
fn no_vector_registers_warning(process: &Process) -> Option<Warning> {
    let lacks_them = process
        .threads
        .iter()
        .any(|thread| thread.vector_registers.is_empty());
    if !lacks_them || process.may_lack_threads {
        return None;
    }
    Some(Warning::new(LeakWarning::NoVectorRegisters))
}
