//! The parts of a process's memory that are neither live blocks nor free.

use std::cmp::Reverse;

use serde::Serialize;

use super::language_heap::language_heap;
use super::marked_heap::MarkedHeap;
use super::memory::resident_bytes;
use super::own_mappings::{SMALLEST_OWN_HEAP, unreferenced};
use crate::process::{Ranges, ThreadStack};

/// One part of [`MemoryUse::other`](super::MemoryUse::other).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OtherMemory {
    /// What the memory is, such as `stacks` or `variables`.
    pub name: &'static str,
    /// The bytes of it that are resident.
    pub bytes: u64,
    #[serde(skip)]
    pub(crate) kind: OtherKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OtherKind {
    Stacks,
    /// The stacks of so many threads, which take so many bytes of address space.
    UnjoinedStacks {
        threads: u64,
        reserved: u64,
    },
    /// The stacks that the C library keeps for its next threads.
    SpareStacks,
    Variables,
    GeneratedCode,
    /// The pools of CPython's own allocator.
    PythonHeap,
    /// The mappings of a process that has a garbage collector, under this name.
    RuntimeHeap(&'static str),
    Mappings,
    UnreferencedMappings,
    /// The allocator's records, and its padding around blocks.
    Overhead,
}

impl OtherKind {
    fn name(self) -> &'static str {
        match self {
            Self::Stacks => "stacks",
            Self::UnjoinedStacks { .. } => "stacks of threads that were never joined",
            Self::SpareStacks => "stacks that are kept for reuse",
            Self::Variables => "variables",
            Self::GeneratedCode => "generated code",
            Self::PythonHeap => "CPython's own heap",
            Self::RuntimeHeap(name) => name,
            Self::Mappings => "the program's own mappings",
            Self::UnreferencedMappings => "mappings that nothing points to",
            Self::Overhead => "the allocator's overhead",
        }
    }
}

/// The memory of a process that is neither an allocator's nor a stack.
struct OutsideHeap {
    variables: Ranges,
    code: Ranges,
    /// What the program has mapped for its own data, with no file behind it.
    mappings: Ranges,
}

impl OutsideHeap {
    fn of(marked: &MarkedHeap<'_>) -> Self {
        let (graph, process) = (&marked.graph, marked.graph.process);
        let of_binaries = (graph.memory).segments_where(|it| process.files.is_in_binary(it.start));
        let variables =
            Ranges::from_iter(of_binaries.iter().chain(process.variable_memory().iter()));
        let code = graph.memory.segments_where(|segment| segment.executable);
        let stacks = Ranges::from_iter(marked.stacks.iter().map(|stack| stack.range.clone()));
        let mappings = (process.anonymous_writable_memory())
            .without(&graph.findings.owned_memory())
            .without(&stacks)
            .without(&variables)
            .without(&code);
        Self {
            variables,
            code,
            mappings,
        }
    }
}

/// Memory that a garbage collector, or an allocator that is not known, has taken straight from the system.
pub(super) struct OwnHeap {
    /// Its resident bytes, and those of the heap that was walked.
    pub bytes: u64,
    pub walked_bytes: u64,
    pub has_python_pools: bool,
}

/// The program's own mappings as a heap, if they have at least 1 MiB and more than the heap that was
/// walked. Those that it shares with other processes do not count.
pub(super) fn own_heap_if_larger(marked: &MarkedHeap<'_>) -> Option<OwnHeap> {
    let graph = &marked.graph;
    let (files, findings) = (&graph.process.files, graph.findings);
    let resident =
        |memory: &Ranges| resident_bytes(graph, &graph.memory.written.intersection(memory));
    let private = (graph.memory)
        .segments_where(|it| matches!(files.path_at(it.start), None | Some("/anon_hugepage")));
    let own = OutsideHeap::of(marked).mappings.intersection(&private);
    let bytes = resident(&own);
    if bytes < SMALLEST_OWN_HEAP {
        return None;
    }
    let walked_bytes = resident(&findings.owned_memory().without(&findings.hook_memory));
    (bytes > walked_bytes).then(|| {
        let (kind, heap) = language_heap(graph, &own);
        OwnHeap {
            bytes,
            walked_bytes,
            has_python_pools: kind == OtherKind::PythonHeap && heap.size() > 0,
        }
    })
}

/// Divides `other`, the resident bytes that are neither live nor free, into its parts. The largest is first.
pub(super) fn divide(marked: &MarkedHeap<'_>, other: u64) -> Vec<OtherMemory> {
    let graph = &marked.graph;
    let mut rest = (graph.memory.written).without(&graph.findings.owned_memory());
    let mut parts = Vec::new();
    let mut take = |kind: OtherKind, memory: &Ranges| {
        parts.push((kind, resident_bytes(graph, &rest.intersection(memory))));
        rest = rest.without(memory);
    };
    let stacks_where = |is_chosen: fn(&ThreadStack) -> bool| {
        let chosen = marked.stacks.iter().filter(|stack| is_chosen(stack));
        Ranges::from_iter(chosen.map(|stack| stack.range.clone()))
    };
    let unjoined = stacks_where(|stack| stack.awaits_join);
    let kind = OtherKind::UnjoinedStacks {
        threads: marked.stacks.iter().filter(|it| it.awaits_join).count() as u64,
        reserved: unjoined.size(),
    };
    take(kind, &unjoined);
    take(OtherKind::Stacks, &stacks_where(|it| it.thread.is_some()));
    take(OtherKind::SpareStacks, &stacks_where(|_| true));
    let OutsideHeap {
        variables,
        code,
        mappings,
    } = OutsideHeap::of(marked);
    take(OtherKind::Variables, &variables);
    take(OtherKind::GeneratedCode, &code);
    let (kind, heap) = language_heap(graph, &mappings);
    take(kind, &heap);
    let unreferenced = unreferenced(marked, &mappings.without(&heap));
    take(OtherKind::UnreferencedMappings, &unreferenced);
    take(OtherKind::Mappings, &graph.memory.written);

    let outside_heap: u64 = parts.iter().map(|(_, bytes)| bytes).sum();
    parts.push((OtherKind::Overhead, other.saturating_sub(outside_heap)));
    parts.retain(|&(_, bytes)| bytes > 0);
    parts.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let named = parts.into_iter().map(|(kind, bytes)| OtherMemory {
        name: kind.name(),
        bytes,
        kind,
    });
    named.collect()
}
