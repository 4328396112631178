//! The roots, divided into what a person can name: variables, threads and mappings.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::graph::{HeapGraph, Pointer};
use crate::address::RuntimeAddress;
use crate::format::elf_core::{CoreSegment, Machine, Thread};
use crate::image::dwarf::DwarfType;
use crate::process::{EnvironmentBlock, Memory, Modules, Process, Ranges, ThreadStack, Variable};
use crate::text::file_name;

/// How far thread-local storage surely reaches from the thread pointer, as glibc keeps this much spare.
const LOCAL_STORAGE_SIZE: u64 = 1536;
// The sizes of glibc's thread descriptor, which is on the other side of the thread pointer and holds
// the values of `pthread_setspecific`.
const X86_64_DESCRIPTOR_SIZE: u64 = 2304;
const I386_DESCRIPTOR_SIZE: u64 = 1216;
const AARCH64_DESCRIPTOR_SIZE: u64 = 1792;

/// Roots are cut at multiples of this, so that no pointer of any target is split between two.
const WIDEST_WORD: u64 = 8;
/// Where symbols are lacking, pointers this close are taken for parts of one variable.
const SAME_VARIABLE_DISTANCE: u64 = 64;
/// A nameless variable that is longer than this is taken to reach as far as the next symbol.
const MAX_NAMELESS_VARIABLE: u64 = 1 << 20;

/// The name of the root that stands for the code which the program made.
pub(super) const GENERATED_CODE: &str = "generated code";

/// Memory or registers from which a scan starts.
#[derive(Clone)]
pub(super) struct Root {
    pub name: String,
    /// What it is called in every scan of the program, if `name` has a thread's id or an address.
    pub lasting_name: Option<String>,
    pub kind: RootKind,
    pub storage: RootStorage,
    /// Where the root's variable is, if it has a symbol.
    pub variable: Option<VariablePlace>,
    /// If the root is a variable that has no symbol, an address in a mapping of its binary.
    pub nameless_in: Option<RuntimeAddress>,
}

/// The kinds of root, from the one that says most about a block to the one that says least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RootKind {
    ProgramVariable,
    LibraryVariable,
    /// A local variable of a function that has not returned.
    Local,
    ThreadLocalStorage,
    Stack,
    Mapping,
    /// What the kernel holds for the process.
    Kernel,
    Registers,
}

impl RootKind {
    pub(super) fn is_variable(self) -> bool {
        self <= Self::Local
    }
}

#[derive(Clone)]
pub(super) enum RootStorage {
    Memory(Range<u64>),
    /// Values that have no address: a thread's registers, or what the kernel holds.
    Values(Vec<u8>),
}

#[derive(Clone, Copy)]
pub(super) struct VariablePlace {
    /// An address in a mapping of the variable's binary. The variable itself may lie past those.
    pub in_module: RuntimeAddress,
    /// A local variable is a copy, which starts at 0.
    pub start: RuntimeAddress,
    pub type_of_local: Option<DwarfType>,
}

/// All the roots that have one name, such as the parts of a stack. To a person they are one root.
pub(super) struct NamedRoot {
    pub name: Arc<str>,
    /// What it is called in every scan of the program. Other roots may have that name too.
    pub lasting_name: Arc<str>,
    pub kind: RootKind,
    /// The number of bytes that the parts have.
    pub size: u64,
    /// The positions of the parts among the scan's roots.
    pub parts: Vec<usize>,
}

impl NamedRoot {
    /// Makes one named root of all `roots` that have one name, in the order of their first
    /// appearance. It has the kind of its first part, and the size of all.
    pub(super) fn gather(roots: &[Root]) -> Vec<Self> {
        let mut by_name = IndexMap::new();
        for (position, root) in roots.iter().enumerate() {
            let named = by_name.entry(&root.name).or_insert_with(|| Self {
                name: root.name.as_str().into(),
                lasting_name: root.lasting_name.as_deref().unwrap_or(&root.name).into(),
                kind: root.kind,
                size: 0,
                parts: Vec::new(),
            });
            named.parts.push(position);
            named.size += match &root.storage {
                RootStorage::Memory(range) => range.end - range.start,
                RootStorage::Values(bytes) => bytes.len() as u64,
            };
        }
        by_name.into_values().collect()
    }

    /// The root that stands for all the code that the program made. It has no parts, as the
    /// pointers in code are found in another way.
    pub(super) fn generated_code() -> Self {
        Self {
            name: GENERATED_CODE.into(),
            lasting_name: GENERATED_CODE.into(),
            kind: RootKind::Mapping,
            size: 0,
            parts: Vec::new(),
        }
    }
}

impl Root {
    pub(super) fn in_memory(name: impl Into<String>, kind: RootKind, range: Range<u64>) -> Self {
        Self {
            name: name.into(),
            lasting_name: None,
            kind,
            storage: RootStorage::Memory(range),
            variable: None,
            nameless_in: None,
        }
    }

    pub(super) fn of_values(name: impl Into<String>, kind: RootKind, bytes: Vec<u8>) -> Self {
        Self {
            storage: RootStorage::Values(bytes),
            ..Self::in_memory(name, kind, 0..0)
        }
    }

    /// This root, with `name` for what it is called in every scan.
    pub(super) fn lasting_as(self, name: impl Into<String>) -> Self {
        Self {
            lasting_name: Some(name.into()),
            ..self
        }
    }

    /// The root's addresses, or `None` for values that have none.
    pub(super) fn range(&self) -> Option<Range<u64>> {
        match &self.storage {
            RootStorage::Memory(range) => Some(range.clone()),
            RootStorage::Values(_) => None,
        }
    }

    /// The pointers among the root's words, and then the unaligned ones that have been found in it.
    pub(super) fn pointers<'a>(
        &'a self,
        graph: &'a HeapGraph<'_>,
    ) -> impl Iterator<Item = Pointer> {
        self.pieces(graph.memory)
            .flat_map(|piece| graph.pointers_in_piece(piece))
            .chain(graph.unaligned_in(self.range().unwrap_or_default()))
    }

    /// The root's contents, as pairs of an address and the bytes there. Values get the address 0.
    pub(super) fn pieces<'a>(
        &'a self,
        memory: &'a Memory,
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        let (range, registers) = match &self.storage {
            RootStorage::Memory(range) => (range.clone(), None),
            RootStorage::Values(bytes) => (0..0, Some((0, &bytes[..]))),
        };
        memory.aligned_pieces(range).chain(registers)
    }
}

/// Divides `root_memory` into named roots, and adds what the kernel holds and the threads' registers.
///
/// The roots that say most about a block come first: the executable's variables, the libraries', the
/// threads' storage and stacks, the other mappings, the kernel's values, and then the registers.
pub(super) fn divide_and_name(
    graph: &HeapGraph<'_>,
    modules: &Modules<'_>,
    stacks: &[ThreadStack],
    root_memory: &Ranges,
) -> Vec<Root> {
    let HeapGraph {
        process, memory, ..
    } = graph;
    let mut of_threads = Vec::new();
    let local_storage = process
        .threads
        .iter()
        .filter_map(|thread| named_local_storage(process, thread));
    let rest = split_off_named(
        root_memory,
        local_storage.collect(),
        (RootKind::ThreadLocalStorage, "thread-local storage"),
        &mut of_threads,
    );
    let rest = split_off_named(
        &rest,
        stacks.iter().map(named_stack).collect(),
        (RootKind::Stack, "what the stacks hold"),
        &mut of_threads,
    );

    let executable = process.executable().map(|mapping| &*mapping.path);
    let (mut of_executable, mut of_libraries, mut of_mappings) =
        (Vec::new(), Vec::new(), Vec::new());
    for segment in &memory.segments {
        let mut other_memory = segment.range();
        if let Some((in_module, end)) = variables_in(graph, modules, segment) {
            let is_executable = process.files.path_at(in_module.0) == executable;
            let (kind, roots) = if is_executable {
                (RootKind::ProgramVariable, &mut of_executable)
            } else {
                (RootKind::LibraryVariable, &mut of_libraries)
            };
            let ranges = rest.inside(segment.start..end);
            add_variables(graph, modules, in_module, ranges, kind, roots);
            other_memory.start = end;
        }
        for range in rest.inside(other_memory) {
            let named = |name: String| Root::in_memory(name, RootKind::Mapping, range);
            of_mappings.push(match process.files.path_at(segment.start) {
                // `/dev/zero` is the kernel's name for memory that is shared and has no file.
                Some("/dev/zero") | None => named(format!("mapping at {:#x}", segment.start))
                    .lasting_as("what the program's mappings hold"),
                Some(path) => named(format!("mapping of {path}")),
            });
        }
    }
    let of_kernel = process
        .kernel_values
        .iter()
        .map(|values| Root::of_values(values.store.name(), RootKind::Kernel, values.bytes.clone()));
    let registers = process
        .threads
        .iter()
        .map(|thread| register_root(graph, thread));
    [of_executable, of_libraries, of_threads, of_mappings]
        .into_iter()
        .flatten()
        .chain(of_kernel)
        .chain(registers)
        .collect()
}

/// Adds to `roots` the parts of `memory` that lie in the `named` ranges of threads, and returns the rest.
fn split_off_named(
    memory: &Ranges,
    mut named: Vec<(String, Range<u64>)>,
    (kind, lasting_name): (RootKind, &str),
    roots: &mut Vec<Root>,
) -> Ranges {
    named.sort_by_key(|(_, range)| range.start);
    let mut taken_to = 0;
    for (name, range) in &named {
        for part in memory.inside(range.start.max(taken_to)..range.end) {
            roots.push(Root::in_memory(name, kind, part).lasting_as(lasting_name));
        }
        taken_to = taken_to.max(range.end);
    }
    memory.without(&named.into_iter().map(|(_, range)| range).collect())
}

/// The name and the addresses of a thread's local storage, with its descriptor, as fixed distances
/// around the thread pointer. `None` if that pointer is unknown.
fn named_local_storage(process: &Process, thread: &Thread) -> Option<(String, Range<u64>)> {
    let memory = &process.memory;
    let (below, above) = match memory.machine {
        _ if process.files.are_of_windows() => (0, EnvironmentBlock::size(memory.width())),
        Machine::X86_64 => (LOCAL_STORAGE_SIZE, X86_64_DESCRIPTOR_SIZE),
        Machine::I386 => (LOCAL_STORAGE_SIZE, I386_DESCRIPTOR_SIZE),
        Machine::AArch64 => (AARCH64_DESCRIPTOR_SIZE, LOCAL_STORAGE_SIZE),
    };
    let pointer = thread.thread_pointer? / WIDEST_WORD * WIDEST_WORD;
    let name = format!("thread-local storage of thread {}", thread.id);
    Some((
        name,
        pointer.saturating_sub(below)..pointer.saturating_add(above),
    ))
}

/// The name of a stack, and the addresses of the part that is in use.
fn named_stack(stack: &ThreadStack) -> (String, Range<u64>) {
    let name = match stack.thread {
        Some(id) => format!("stack of thread {id}"),
        None => "a thread that has ended".to_owned(),
    };
    (name, stack.in_use())
}

/// The root that holds a thread's registers and, if its stack is a block, a pointer to that block.
fn register_root(graph: &HeapGraph<'_>, thread: &Thread) -> Root {
    // A stack that is a block is in use, although the stack pointer is into its middle. So the start
    // of that block counts as one more register.
    let stack_block = graph
        .blocks
        .containing(thread.stack_pointer)
        .map_or(0, |block| block.start);
    let stack_block = &stack_block.to_le_bytes()[..graph.memory.width().bytes()];
    let mut bytes = [&thread.general_registers, stack_block].concat();
    if !waits_in_glibc(graph.process, thread) {
        bytes.extend(&thread.vector_registers);
    }
    Root::of_values(
        format!("registers of thread {}", thread.id),
        RootKind::Registers,
        bytes,
    )
    .lasting_as("what the registers hold")
}

/// Whether an x86 `thread` is in a system call that glibc makes. No vector register outlives a call of a
/// function there, so all that they hold is old, such as the pointers that `memmove` last copied.
fn waits_in_glibc(process: &Process, thread: &Thread) -> bool {
    let name = process
        .files
        .path_at(thread.program_counter)
        .map_or("", file_name);
    let mut libraries = ["libc.so.", "libc-2.", "libpthread-2."].into_iter();
    thread.is_in_system_call && libraries.any(|library| name.starts_with(library))
}

/// If `segment` starts with a binary's variables, returns an address in that binary's module and the
/// address at which the variables end.
fn variables_in(
    graph: &HeapGraph<'_>,
    modules: &Modules<'_>,
    segment: &CoreSegment,
) -> Option<(RuntimeAddress, u64)> {
    let files = &graph.process.files;
    if files.mapping_at(segment.start).is_some() {
        return files
            .is_in_binary(segment.start)
            .then_some((RuntimeAddress(segment.start), segment.end));
    }
    // A binary's zeroed variables go on past its file, in a mapping of no file. The kernel merges that
    // with whatever the program maps after it, so only the binary can say where they end.
    let before = segment.start.checked_sub(1)?;
    if !files.is_in_binary(before) || !graph.memory.segment_at(before)?.writable {
        return None;
    }
    let end = match files.end_of_binary(files.mapping_at(before)?) {
        Some(end) => end,
        None => modules
            .binary_at(RuntimeAddress(before))?
            .end()?
            .0
            .checked_next_multiple_of(WIDEST_WORD)?,
    };
    Some((
        RuntimeAddress(before),
        end.clamp(segment.start, segment.end),
    ))
}

/// Adds a root for each variable in `ranges` that points at a block. The ranges belong to the
/// module that holds `in_module`. A variable with no symbol is a cluster of pointers, named by its
/// offset in the module.
fn add_variables(
    graph: &HeapGraph<'_>,
    modules: &Modules<'_>,
    in_module: RuntimeAddress,
    ranges: impl Iterator<Item = Range<u64>>,
    kind: RootKind,
    roots: &mut Vec<Root>,
) {
    // The binary is not opened unless it has to be.
    let variables = LazyCell::new(|| match modules.binary_at(in_module) {
        Some(binary) => binary.variables(),
        None => Vec::new(),
    });
    for mut range in ranges {
        while let Some(start) = first_pointer_location(graph, range.clone()) {
            let (variable, end) = variable_at(graph, &variables, start..range.end);
            let name = match variable {
                Some(variable) => variable.symbol.demangled().into_owned(),
                None => modules.offset_name(in_module, RuntimeAddress(start)),
            };
            roots.push(Root {
                variable: variable.map(|variable| VariablePlace {
                    in_module,
                    start: variable.range.start,
                    type_of_local: None,
                }),
                nameless_in: variable.is_none().then_some(in_module),
                ..Root::in_memory(name, kind, start..end)
            });
            range.start = end;
        }
    }
}

/// The one of the sorted `variables` that holds the start of `room`, if any, and where in `room` it
/// ends. A variable with no symbol ends with its cluster of pointers.
fn variable_at<'a, 'b>(
    graph: &HeapGraph<'_>,
    variables: &'a [Variable<'b>],
    room: Range<u64>,
) -> (Option<&'a Variable<'b>>, u64) {
    let end_in_room = |end: u64| end.min(room.end).next_multiple_of(graph.memory.word_size());
    let (earlier, later) = variables
        .split_at(variables.partition_point(|variable| variable.range.start.0 <= room.start));
    if let Some(variable) = variable_holding(earlier, room.start) {
        return (Some(variable), end_in_room(variable.range.end.0));
    }
    let next_symbol = later.first().map_or(room.end, |next| next.range.start.0);
    let end = end_of_nameless_variable(graph, room.start..end_in_room(next_symbol));
    (None, end)
}

/// The variable that holds `address`, among the `earlier` ones that start at or before it. Of several
/// names for one variable, the first is chosen.
fn variable_holding<'a, 'b>(earlier: &'a [Variable<'b>], address: u64) -> Option<&'a Variable<'b>> {
    let last_start = earlier.last()?.range.start;
    let aliases = &earlier[earlier.partition_point(|variable| variable.range.start < last_start)..];
    aliases
        .iter()
        .find(|variable| address < variable.range.end.0)
}

/// The end of the cluster of pointers, each within 64 bytes of the last, that starts where `room`
/// does. One that grows past 1 MiB takes all of `room`.
fn end_of_nameless_variable(graph: &HeapGraph<'_>, room: Range<u64>) -> u64 {
    let word_size = graph.memory.word_size();
    let mut end = room.start + word_size;
    while let Some(next) =
        first_pointer_location(graph, end..room.end.min(end + SAME_VARIABLE_DISTANCE))
    {
        if end - room.start > MAX_NAMELESS_VARIABLE {
            return room.end;
        }
        end = next + word_size;
    }
    end
}

/// The address of the first word in `range` in which a pointer to a block starts.
fn first_pointer_location(graph: &HeapGraph<'_>, range: Range<u64>) -> Option<u64> {
    let unaligned = graph.unaligned_in(range.clone()).next();
    let word_size = graph.memory.word_size();
    let unaligned = unaligned.map(|it| (it.location / word_size * word_size).max(range.start));
    let before = range.start..unaligned.unwrap_or(range.end);
    let mut aligned =
        (graph.memory.aligned_pieces(before)).flat_map(|piece| graph.pointers_in_piece(piece));
    aligned.next().map(|pointer| pointer.location).or(unaligned)
}
