//! What to call a block: by its allocation stack, its C++ type or its size.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::graph::Graph;
use crate::address::RuntimeAddress;
use crate::heap::blocks::Block;
use crate::image::{Symbol, names};
use crate::import::{Detail, ProcessNames};
use crate::process::Modules;
use crate::profile::{Builder, FrameId, Metric, Profile, Unit};
use crate::text::{file_name, grouped};

/// All that a block's name depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Signature<'a> {
    stack: &'a [u8],
    /// Its first word, if that may be the address of a vtable.
    vtable: Option<u64>,
    /// Zero if there is a stack.
    size: u64,
}

impl<'a> Signature<'a> {
    pub(super) fn of(graph: &Graph<'a>, block: Block) -> Self {
        let stack = graph.heap.stack(graph.memory, block);
        let first = graph
            .contents(block)
            .next()
            .filter(|&(start, _)| start == block.start);
        let first = first.and_then(|(_, bytes)| graph.memory.machine.word().read(bytes));
        Self {
            stack,
            vtable: first.filter(|&word| graph.may_be_vtable(word)),
            size: if stack.is_empty() { block.size } else { 0 },
        }
    }

    /// The paths in the process of the modules in its stack.
    pub(super) fn modules(&self, graph: &Graph<'a>) -> impl Iterator<Item = &'a str> {
        let addresses = graph.memory.words_of(self.stack);
        addresses.filter_map(|address| Some(&*graph.process.file_at(address)?.path))
    }

    /// Whether there may be more to say of the block than its size.
    pub(super) fn has_clue(&self) -> bool {
        self.vtable.is_some() || !self.stack.is_empty()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Description {
    pub name: Arc<str>,
    /// Innermost first, from the caller of the allocator.
    pub stack: Vec<FrameId>,
    pub class: Option<Class>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub name: Arc<str>,
    /// The path of the binary that has its vtable.
    pub module: Arc<str>,
}

/// Describes blocks, and gathers their frames in a profile.
pub(super) struct Namer<'a> {
    graph: &'a Graph<'a>,
    modules: &'a Modules<'a>,
    symbolizer: ProcessNames<'a>,
    pub builder: Builder,
    classes: HashMap<u64, Option<Class>>,
    /// By the path of their module.
    vtables: HashMap<&'a str, Vec<(Range<u64>, Symbol<'a>)>>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(graph: &'a Graph<'a>, modules: &'a Modules<'a>) -> Self {
        let metrics = vec![
            Metric::new("inuse_objects", Unit::Count),
            Metric::new("inuse_space", Unit::Bytes),
        ];
        Self {
            graph,
            modules,
            symbolizer: ProcessNames::new(&modules.space, Detail::Lines),
            builder: Builder::new(graph.process.name(), metrics, 1),
            classes: HashMap::default(),
            vtables: HashMap::default(),
        }
    }

    pub(super) fn describe(&mut self, signature: Signature<'_>) -> Description {
        let class = signature.vtable.and_then(|vtable| self.class(vtable));
        let stack = self.frames(signature.stack);
        let functions = stack
            .iter()
            .map(|&frame| &self.builder[self.builder[frame].function].name);
        let caller = functions
            .clone()
            .find(|name| !is_allocator(name))
            .or(functions.clone().next());
        let name = match caller.or(class.as_ref().map(|class| &class.name)) {
            Some(name) => Arc::clone(name),
            None => format!("{}-byte blocks", grouped(signature.size)).into(),
        };
        Description { name, stack, class }
    }

    /// `function (file:line)`
    pub(super) fn frame_text(&self, frame: FrameId) -> String {
        let frame = &self.builder[frame];
        let name = &self.builder[frame.function].name;
        match frame.file.as_ref().zip(frame.line) {
            Some((file, line)) => format!("{name} ({}:{line})", file_name(file)),
            None => name.to_string(),
        }
    }

    pub(super) fn finish(mut self) -> Profile {
        self.symbolizer.finish(&mut self.builder);
        self.builder.finish()
    }

    fn frames(&mut self, stack: &[u8]) -> Vec<FrameId> {
        let Graph {
            process,
            memory,
            heap,
            ..
        } = self.graph;
        let path_of = |address| process.file_at(address).map(|file| &file.path);
        let library = heap
            .code
            .as_ref()
            .filter(|&path| Some(path) != process.entry.and_then(path_of));
        let addresses: Vec<u64> = memory
            .words_of(stack)
            .filter(|&address| address != 0)
            .collect();
        let inside = addresses
            .iter()
            .take_while(|&&address| library.is_some() && path_of(address) == library)
            .count();
        let mut frames = Vec::new();
        for &address in &addresses[inside.min(addresses.len().saturating_sub(1))..] {
            frames.extend(
                self.symbolizer
                    .frames(&mut self.builder, RuntimeAddress(address - 1)),
            );
        }
        frames
    }

    fn class(&mut self, vtable: u64) -> Option<Class> {
        if let Some(known) = self.classes.get(&vtable) {
            return known.clone();
        }
        let module = &self.graph.process.file_at(vtable)?.path;
        let mangled = self
            .type_name(vtable)
            .and_then(|name| self.text(name))
            .or_else(|| self.symbol(module, vtable));
        let name = mangled.and_then(demangle_type).or_else(|| {
            let is_nameless = self.modules.at(vtable).is_none() && self.type_name(vtable).is_some();
            is_nameless.then(|| {
                format!(
                    "class with vtable {}",
                    self.modules.offset_name(vtable, vtable)
                )
            })
        });
        let class = name.map(|name| Class {
            name: name.into(),
            module: module.as_str().into(),
        });
        self.classes.insert(vtable, class.clone());
        class
    }

    /// Before the functions of an object's first vtable come a zero and the address of its
    /// `type_info`, which has a vtable of its own and then the address of the name.
    fn type_name(&self, vtable: u64) -> Option<u64> {
        let (word, size) = (
            self.graph.memory.machine.word(),
            self.graph.memory.word_size(),
        );
        let read = |address: u64| word.read(self.modules.bytes(address)?);
        let pointer =
            |address| read(address).filter(|&target| self.graph.process.is_in_binary(target));
        read(vtable.checked_sub(2 * size)?).filter(|&distance| distance == 0)?;
        let info = pointer(vtable - size)?;
        pointer(info).and(pointer(info + size))
    }

    fn text(&self, address: u64) -> Option<&'a str> {
        let bytes = self.modules.bytes(address)?;
        let text = CStr::from_bytes_until_nul(&bytes[..bytes.len().min(16 << 10)])
            .ok()?
            .to_str()
            .ok()?;
        // GCC marks the name of a type that is local to its file.
        Some(text.trim_start_matches('*'))
    }

    /// For a class that was compiled with `-fno-rtti`.
    fn symbol(&mut self, module: &'a str, vtable: u64) -> Option<&'a str> {
        let vtables = self.vtables.entry(module).or_insert_with(|| {
            let mut symbols = self
                .modules
                .at(vtable)
                .map(|module| module.variables())
                .unwrap_or_default();
            symbols.retain(|(_, symbol)| symbol.name().starts_with("_ZTV"));
            symbols
        });
        let (range, symbol) =
            vtables[..vtables.partition_point(|(range, _)| range.start < vtable)].last()?;
        (vtable <= range.end).then(|| symbol.undecorated().strip_prefix("_ZTV"))?
    }
}

fn demangle_type(mangled: &str) -> Option<String> {
    Some(
        names::demangle(&format!("_ZTS{mangled}"))
            .strip_prefix("typeinfo name for ")?
            .to_owned(),
    )
}

/// Whether a function only passes a request for memory on, and so says nothing of its purpose.
fn is_allocator(name: &str) -> bool {
    const PLAIN: [&str; 9] = [
        "malloc",
        "calloc",
        "realloc",
        "memalign",
        "valloc",
        "strdup",
        "__strdup",
        "strndup",
        "getpcstack",
    ];
    const PREFIXES: [&str; 5] = ["operator new", "umem_", "_umem_", "vmem_", "_vmem_"];
    PLAIN.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
