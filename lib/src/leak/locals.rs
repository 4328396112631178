//! Names what the threads' stacks hold: by local variable where DWARF has those, and else by function.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::fields::FieldFinder;
use super::graph::HeapGraph;
use super::roots::{Root, RootKind, RootStorage, VariablePlace};
use crate::address::{AddressKind, RuntimeAddress};
use crate::image::dwarf::{FrameState, Local};
use crate::image::names::demangle;
use crate::process::{Memory, Modules};
use crate::profile::names;
use crate::stacks::{UnwoundFrame, frames_of_threads};
use crate::symbolize::libraries::{is_standard_function, is_standard_module, is_start_up_function};
use crate::text::file_name;

/// What is known of the program's own code at one address.
struct OwnCode {
    function: String,
    /// Each with its name as a root.
    locals: Vec<(String, Local)>,
}

/// Returns `roots` with a root for each local variable that points at a block, and with the stacks divided
/// into the frames of the program's functions.
pub(super) fn with_locals(
    graph: &HeapGraph<'_>,
    modules: &Modules<'_>,
    roots: &[Root],
) -> Vec<Root> {
    let mut finder = FieldFinder::new(graph, modules);
    let mut code_at = HashMap::default();
    let (mut locals, mut frames) = (Vec::new(), Vec::new());
    for (thread, stack) in frames_of_threads(graph.process, modules) {
        let mut own = Vec::new();
        for frame in stack.iter().filter(|frame| frame.has_binary) {
            let address = frame.address.instruction();
            let code =
                (code_at.entry(address)).or_insert_with(|| own_code(modules, &mut finder, address));
            own.extend(code.clone().map(|code| (frame, code)));
        }
        // A library's frames have the registers that it has saved for the function which called it.
        let mut start = stack.first().map_or(0, |it| it.registers.stack_pointer());
        for (frame, code) in &own {
            let end = frame.callers_stack_pointer.unwrap_or(start);
            frames.push((std::mem::replace(&mut start, end)..end, Rc::clone(code)));
        }
        for (frame, code) in own.iter().rev() {
            let roots = code
                .locals
                .iter()
                .filter_map(|(name, local)| root_of(graph, &mut finder, frame, name, local));
            locals.extend(roots.map(|root| (thread, root)));
        }
    }
    frames.sort_by_key(|(range, _)| range.start);
    let variables = roots.partition_point(|root| root.kind < RootKind::Local);
    let mut all = roots[..variables].to_vec();
    all.extend(told_apart(locals));
    for root in &roots[variables..] {
        match root.range().filter(|_| root.kind == RootKind::Stack) {
            Some(range) => divide_stack(root, range, &frames, &mut all),
            None => all.push(root.clone()),
        }
    }
    all
}

/// `None` if the code at `address` has no name, or is a standard library's.
fn own_code(
    modules: &Modules<'_>,
    finder: &mut FieldFinder<'_>,
    address: RuntimeAddress,
) -> Option<Rc<OwnCode>> {
    let module = &modules.space().modules()[modules.space().module_at(address)?];
    if is_standard_module(file_name(module.path())) {
        return None;
    }
    let symbol = modules.binary_at(address)?.function_at(address)?;
    let mut locals = finder.locals_at(address).unwrap_or_default();
    let name = symbol.demangled();
    let is_own = is_own_function(&name, Some(symbol.name()));
    // A library's function may have the program's inlined into it, as Rust's start of a thread has its closure.
    locals.retain(|local| match local.function.symbol.as_deref() {
        Some(symbol) => is_own_function(&demangle(symbol), Some(symbol)),
        None => is_own,
    });
    let function = if is_own {
        names::qualified(&name)
    } else {
        function_of(locals.first()?)
    };
    let named = locals
        .into_iter()
        .map(|it| (format!("{}'s {}", function_of(&it), it.name), it));
    Some(Rc::new(OwnCode {
        function,
        locals: named.collect(),
    }))
}

fn is_own_function(name: &str, symbol: Option<&str>) -> bool {
    !is_standard_function(name, symbol, None) && !is_start_up_function(name)
}

/// The bare name of the function that declares `local`. A Rust closure goes by the function that it is in.
fn function_of(local: &Local) -> String {
    let function = &local.function;
    if let Some(symbol) = function
        .symbol
        .as_deref()
        .filter(|_| function.name.starts_with('{'))
    {
        let qualified = names::qualified(&demangle(symbol));
        let outer = qualified.rsplit("::").find(|part| !part.starts_with('{'));
        return outer.unwrap_or(&function.name).to_owned();
    }
    let without_arguments = function
        .name
        .split_once('<')
        .filter(|_| !function.name.starts_with("operator"));
    without_arguments
        .map_or(&*function.name, |(name, _)| name)
        .to_owned()
}

/// A frame, and the memory of its process.
struct FrameInMemory<'a>(&'a UnwoundFrame, &'a Memory);

impl FrameState for FrameInMemory<'_> {
    fn register(&self, number: u16) -> Option<u64> {
        let UnwoundFrame {
            address, registers, ..
        } = self.0;
        let is_known = address.kind == AddressKind::Instruction || registers.outlives_calls(number);
        registers.get(number).filter(|_| is_known)
    }

    fn frame_address(&self) -> Option<u64> {
        self.0.callers_stack_pointer
    }

    fn bytes_at(&self, address: u64, size: u64) -> &[u8] {
        self.1.bytes_at(address, size)
    }
}

/// A root with a copy of the value that `local` has in `frame`, if that points at a block.
fn root_of(
    graph: &HeapGraph<'_>,
    finder: &mut FieldFinder<'_>,
    frame: &UnwoundFrame,
    name: &str,
    local: &Local,
) -> Option<Root> {
    let mut value = (local.location).value_in(&FrameInMemory(frame, graph.memory), local.size)?;
    // A buffer that has not been filled yet may have old pointers in it, which are not its own.
    for pointer in Vec::from_iter(graph.pointers_in_piece((0, &value))) {
        if !finder.has_pointer_at(frame.address.instruction(), local, pointer.location) {
            value[pointer.location as usize..][..graph.memory.word_size() as usize].fill(0);
        }
    }
    graph.pointers_in_piece((0, &value)).next()?;
    Some(Root {
        variable: Some(VariablePlace {
            in_module: frame.address.instruction(),
            start: RuntimeAddress(0),
            type_of_local: Some(local.of_type),
        }),
        ..Root::of_values(name, RootKind::Local, value)
    })
}

/// Adds its thread to the name of each local that has the name of another, and a number if that is not enough.
fn told_apart(locals: Vec<(u32, Root)>) -> impl Iterator<Item = Root> {
    let mut by_name = HashMap::<String, usize>::default();
    for (_, root) in &locals {
        *by_name.entry(root.name.clone()).or_default() += 1;
    }
    let mut by_thread = HashMap::<(u32, String), usize>::default();
    locals.into_iter().map(move |(thread, mut root)| {
        if by_name[&root.name] > 1 {
            let count = by_thread.entry((thread, root.name.clone())).or_default();
            *count += 1;
            let name = match *count {
                1 => format!("{} in thread {thread}", root.name),
                number => format!("{} (number {number}) in thread {thread}", root.name),
            };
            root.lasting_name = Some(std::mem::replace(&mut root.name, name));
        }
        root
    })
}

/// Adds to `roots` the parts of `stack`, which has this `range`, in each of the sorted `frames` and in none.
fn divide_stack(
    stack: &Root,
    range: Range<u64>,
    frames: &[(Range<u64>, Rc<OwnCode>)],
    roots: &mut Vec<Root>,
) {
    let rest = |part: Range<u64>| {
        (!part.is_empty()).then(|| Root {
            storage: RootStorage::Memory(part),
            ..stack.clone()
        })
    };
    let first = frames.partition_point(|(frame, _)| frame.start < range.start);
    let mut taken_to = range.start;
    for (frame, code) in frames[first..]
        .iter()
        .take_while(|(it, _)| it.start < range.end)
    {
        let part = frame.start.max(taken_to)..frame.end.min(range.end);
        if !part.is_empty() {
            roots.extend(rest(taken_to..part.start));
            taken_to = part.end;
            roots.push(Root::in_memory(
                format!("stack frame of {}", code.function),
                stack.kind,
                part,
            ));
        }
    }
    roots.extend(rest(taken_to..range.end));
}
