//! The roots, divided into what a person can name: variables, threads and mappings.

use std::ops::Range;

use super::graph::Graph;
use crate::format::elf_core::Machine;
use crate::process::{Memory, Modules, Ranges, Stack};

/// How far thread-local storage surely reaches from the thread pointer: glibc keeps this much spare.
const LOCAL_STORAGE: u64 = 1536;
/// Where symbols are lacking, pointers this close are taken for one variable.
const SAME_VARIABLE: u64 = 64;
/// Nameless data that is longer stays in one piece.
const MAX_DIVIDED: u64 = 1 << 20;

pub(super) struct Root {
    pub name: String,
    pub place: Place,
}

pub(super) enum Place {
    Memory(Range<u64>),
    /// Words that have no address.
    Registers(Vec<u8>),
}

impl Root {
    fn memory(name: impl Into<String>, range: Range<u64>) -> Self {
        Self {
            name: name.into(),
            place: Place::Memory(range),
        }
    }

    /// Its words, a piece at a time, each with its address.
    pub(super) fn pieces<'a>(
        &'a self,
        memory: &'a Memory,
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        let (range, registers) = match &self.place {
            Place::Memory(range) => (range.clone(), None),
            Place::Registers(bytes) => (0..0, Some((0, &bytes[..]))),
        };
        memory.aligned_pieces(range).chain(registers)
    }
}

/// Divides `ranges`, and adds the registers. Those that say most about a block come first: the
/// executable's variables, the libraries', the threads, and then the rest.
pub(super) fn name(
    graph: &Graph<'_>,
    modules: &Modules<'_>,
    stacks: &[Stack],
    ranges: &Ranges,
) -> Vec<Root> {
    let Graph {
        process, memory, ..
    } = graph;
    let mut in_threads = Vec::new();
    let storage = process
        .threads
        .iter()
        .filter_map(|thread| Some((thread.id, local_storage(memory, thread.thread_pointer?))));
    let rest = take(
        ranges,
        storage.map(|(id, range)| (format!("thread-local storage of thread {id}"), range)),
        &mut in_threads,
    );
    let stack = |stack: &Stack| {
        let name = stack.thread.map_or("a thread that has ended".into(), |id| {
            format!("stack of thread {id}")
        });
        (name, stack.floor..stack.range.end)
    };
    let rest = take(&rest, stacks.iter().map(stack), &mut in_threads);

    let executable = process
        .entry
        .and_then(|entry| process.file_at(entry))
        .map(|file| &file.path);
    let (mut own, mut libraries, mut mappings) = (Vec::new(), Vec::new(), Vec::new());
    for segment in &memory.segments {
        // The end of a binary's zeroed variables is a mapping of no file.
        let file = process.file_at(segment.start);
        let anchor = if file.is_some() {
            segment.start
        } else {
            segment.start.wrapping_sub(1)
        };
        let is_variables = process.is_in_binary(anchor)
            && memory
                .segment(anchor)
                .is_some_and(|data| file.is_some() || data.writable);
        // The kernel merges that with what the program maps after it.
        let variables_end = match process.extents.around(anchor) {
            _ if !is_variables => segment.start,
            Some(binary) if file.is_none() => binary.end.clamp(segment.start, segment.end),
            _ => segment.end,
        };
        let is_own = process.file_at(anchor).map(|file| &file.path) == executable;
        for range in rest.inside(segment.start..variables_end) {
            let roots = if is_own { &mut own } else { &mut libraries };
            variables(graph, modules, anchor, range, roots);
        }
        for range in rest.inside(variables_end..segment.end) {
            let name = match file {
                Some(file) => format!("mapping of {}", file.path),
                None => format!("mapping at {:#x}", segment.start),
            };
            mappings.push(Root::memory(name, range));
        }
    }
    let registers = process.threads.iter().map(|thread| {
        // A stack that is a block is in use, though the pointer is to its middle.
        let stack = graph
            .blocks
            .around(thread.stack_pointer)
            .map_or(0, |block| block.start);
        let stack = &stack.to_le_bytes()[..memory.width().bytes()];
        Root {
            name: format!("registers of thread {}", thread.id),
            place: Place::Registers([&thread.general, stack, &thread.vectors].concat()),
        }
    });
    [own, libraries, in_threads, mappings]
        .into_iter()
        .flatten()
        .chain(registers)
        .collect()
}

/// Makes roots of the parts of `ranges` that have a name, and returns the rest.
fn take(
    ranges: &Ranges,
    named: impl Iterator<Item = (String, Range<u64>)>,
    roots: &mut Vec<Root>,
) -> Ranges {
    let mut named: Vec<_> = named.collect();
    named.sort_by_key(|(_, range)| range.start);
    let mut end = 0;
    for (name, range) in &named {
        roots.extend(
            ranges
                .inside(range.start.max(end)..range.end)
                .map(|part| Root::memory(name, part)),
        );
        end = range.end.max(end);
    }
    ranges.without(&named.into_iter().map(|(_, range)| range).collect())
}

fn local_storage(memory: &Memory, pointer: u64) -> Range<u64> {
    // The thread's descriptor is on the other side, and holds its `pthread_setspecific` values.
    let (below, above) = match memory.machine {
        Machine::X86_64 => (LOCAL_STORAGE, 2304),
        Machine::I386 => (LOCAL_STORAGE, 1216),
        Machine::AArch64 => (1792, LOCAL_STORAGE),
    };
    let pointer = pointer & !7;
    pointer.saturating_sub(below)..pointer.saturating_add(above)
}

/// Divides data of the module at `anchor` by its symbols, leaving out what points at no block.
fn variables(
    graph: &Graph<'_>,
    modules: &Modules<'_>,
    anchor: u64,
    range: Range<u64>,
    roots: &mut Vec<Root>,
) {
    let places = |range| {
        graph
            .memory
            .aligned_pieces(range)
            .flat_map(|piece| graph.pointers(piece))
            .map(|pointer| pointer.place)
    };
    // The binary is not opened unless it has to be.
    let Some(mut place) = places(range.clone()).next() else {
        return;
    };
    let symbols = modules
        .at(anchor)
        .map(|module| module.variables())
        .unwrap_or_default();
    let size = graph.memory.word_size();
    loop {
        let after = symbols.partition_point(|(extent, _)| extent.start <= place);
        let start = symbols[..after].last().map(|(extent, _)| extent.start);
        let first = symbols.partition_point(|(extent, _)| Some(extent.start) < start);
        let limit = symbols.get(after).map_or(range.end, |(next, _)| {
            next.start.next_multiple_of(size).min(range.end)
        });
        let (name, end) = match symbols[first..after]
            .iter()
            .find(|(extent, _)| extent.contains(&place))
        {
            Some((extent, symbol)) => (
                symbol.demangled().into_owned(),
                extent.end.min(range.end).next_multiple_of(size),
            ),
            None => {
                let mut end = place + size;
                while let Some(last) = places(end..limit.min(end + SAME_VARIABLE)).last() {
                    end = if end - place > MAX_DIVIDED {
                        limit
                    } else {
                        last + size
                    };
                }
                (modules.offset_name(anchor, place), end)
            }
        };
        roots.push(Root::memory(name, place..end));
        match places(end..range.end).next() {
            Some(next) => place = next,
            None => return,
        }
    }
}
