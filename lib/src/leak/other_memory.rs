//! The parts of a process's memory that are neither live blocks nor free.

use std::cmp::Reverse;

use serde::Serialize;

use super::language_heap::language_heap;
use super::marked_heap::MarkedHeap;
use super::memory::resident_bytes;
use super::own_mappings::unreferenced;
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

/// Divides `other`, the resident bytes that are neither live nor free, into its parts. The largest is first.
pub(super) fn divide(marked: &MarkedHeap<'_>, other: u64) -> Vec<OtherMemory> {
    let (graph, process) = (&marked.graph, marked.graph.process);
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
    let of_binaries = (graph.memory).segments_where(|it| process.files.is_in_binary(it.start));
    let variables = Ranges::from_iter(of_binaries.iter().chain(process.variable_memory().iter()));
    take(OtherKind::Variables, &variables);
    let code = graph.memory.segments_where(|segment| segment.executable);
    take(OtherKind::GeneratedCode, &code);

    let not_mappings = [&stacks_where(|_| true), &variables, &code];
    let mappings = (not_mappings.into_iter()).fold(
        (process.anonymous_writable_memory()).without(&graph.findings.owned_memory()),
        |mappings, taken| mappings.without(taken),
    );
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
