//! What a core lacks of the memory that a scan should read, and what that does to the verdicts.

use super::graph::HeapGraph;
use super::left_out::left_out_mappings;
use crate::Warning;
use crate::diagnostic::{LeakWarning, MissingPart};
use crate::format::elf_core::KernelStore;
use crate::process::{Process, Ranges};

/// The memory that could hold pointers, and is not in the core.
pub(super) struct MissingMemory {
    /// The size of all of it.
    pub bytes: u64,
    /// The size of the part that would have been root memory.
    pub root_bytes: u64,
    /// The first thing that is missing and could hold the only pointer to a block.
    pub part: Option<MissingPart>,
    pub warnings: Vec<Warning>,
}

impl MissingMemory {
    /// Finds what is missing of the heap, of the program's other `data`, and of the `sealed_code`
    /// that it generated and then made read-only. It also warns of each kind of gap, and decides
    /// whether one could hide the only pointer to a block.
    pub(super) fn find(graph: &HeapGraph<'_>, data: &Ranges, sealed_code: &Ranges) -> Self {
        let (process, present) = (graph.process, &graph.memory.present);
        let all_segments = process.memory.segments_where(|_| true);
        let left_out = match &process.unread_memory {
            Some(unread) => unread.clone(),
            // The allocator's memory is missing only where it has blocks, and a stack where it is in use.
            None => left_out_mappings(process).without(&all_segments.without(data)),
        };
        let left_out = left_out.without(&graph.findings.hook_memory);
        let harmless = segments_that_may_be_absent(process).without(&left_out);

        let root_bytes = data.without(present).without(&harmless).size();
        let code_bytes = sealed_code.without(present).without(&harmless).size();
        let unlisted_bytes = left_out.without(&all_segments).size();
        let unwalked_bytes = graph.findings.unwalked_memory().without(present).size();
        let bytes =
            root_bytes + code_bytes + unlisted_bytes + unwalked_bytes + missing_from_blocks(graph);

        let part = first_missing_part(graph, bytes);
        let mut warnings = Vec::from_iter(left_out_warning(process, &left_out));
        warnings.extend(part.map(|part| Warning::new(LeakWarning::IncompleteScan(part))));
        warnings.extend(no_vector_registers_warning(process));
        Self {
            bytes,
            root_bytes,
            part,
            warnings,
        }
    }
}

/// The segments whose absence from a core says nothing by itself: the read-only mappings of files,
/// and those of which nothing was dumped, unless they are a thread's stack.
fn segments_that_may_be_absent(process: &Process) -> Ranges {
    let stack_pointers: Ranges = process
        .threads
        .iter()
        .map(|thread| thread.stack_pointer..thread.stack_pointer.saturating_add(1))
        .collect();
    process.memory.segments_where(|segment| {
        let is_read_only_file = !segment.writable && !process.files.is_anonymous(segment.start);
        let is_stack = stack_pointers.inside(segment.range()).next().is_some();
        is_read_only_file || (segment.dumped == 0 && !is_stack)
    })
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

/// Names the mappings that are `left_out` of a core or could not be read for a snapshot, if there are any.
fn left_out_warning(process: &Process, left_out: &Ranges) -> Option<Warning> {
    let name_of = |start: u64| match process.files.path_at(start) {
        Some(path) => path.to_owned(),
        None => format!("{start:#x}"),
    };
    let mut names = Vec::from_iter(left_out.iter().map(|range| name_of(range.start)));
    names.dedup();
    if names.is_empty() {
        return None;
    }
    Some(Warning::new(match process.unread_memory {
        Some(_) => LeakWarning::UnreadableMemory(names),
        None => LeakWarning::LeftOutMappings(names),
    }))
}

/// The first thing that is missing and could hold the only pointer to a block: `missing_bytes` of
/// memory, threads' registers, the allocator's records, or values in the kernel.
fn first_missing_part(graph: &HeapGraph<'_>, missing_bytes: u64) -> Option<MissingPart> {
    if missing_bytes > 0 {
        Some(MissingPart::Bytes(missing_bytes))
    } else if graph.process.may_lack_threads {
        Some(MissingPart::Registers)
    } else if graph.findings.lacks_metadata {
        Some(MissingPart::AllocatorRecords)
    } else {
        unread_kernel_store(graph.process).map(|store| MissingPart::Kernel(store.name()))
    }
}

/// A place in which the kernel may hold pointers that were not read. The rings of aio and io_uring
/// show in the mappings, and only `/proc` shows that one of io_uring has no request under way.
fn unread_kernel_store(process: &Process) -> Option<KernelStore> {
    let known = &process.kernel_values;
    let mappings = process.files.mappings().iter();
    let mut with_rings = mappings.filter_map(|mapping| match &*mapping.path {
        "/[aio]" => Some(KernelStore::Aio),
        "anon_inode:[io_uring]" => Some(KernelStore::IoUring),
        _ => None,
    });
    let partial = known.iter().find(|values| values.is_partial);
    let partial = partial.map(|values| values.store);
    partial.or_else(|| with_rings.find(|&store| known.iter().all(|values| values.store != store)))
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
