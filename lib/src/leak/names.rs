//! What to call a block: by its allocation stack, its C++ type or its size.

use std::sync::Arc;

use super::graph::HeapGraph;
use super::vtables::{Class, ClassFinder};
use crate::address::RuntimeAddress;
use crate::heap::blocks::Block;
use crate::import::{Detail, ProcessNames};
use crate::locate::CallStack;
use crate::process::Modules;
use crate::profile::libraries::{
    AllocatorRole, allocator_role, is_standard_function, is_standard_module, is_standard_source,
};
use crate::profile::{Builder, FrameId, Metric, Profile, Unit};
use crate::text::{file_name, grouped};

/// No allocator is deeper than this when it takes a stack trace, with its inlined functions.
const MAX_ALLOCATOR_DEPTH: usize = 24;
/// The position of `inuse_space` among a profile's metrics.
const DEFAULT_METRIC: usize = 1;

/// All that a block's name depends on. It is cheap to find, and equal for blocks that are alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BlockSignature<'a> {
    /// The return addresses of the allocation stack, as the process's words.
    stack: &'a [u8],
    /// The block's first word, if that may be the address of a vtable.
    vtable: Option<u64>,
    /// The block's size, or zero if it has a stack.
    size: u64,
}

impl<'a> BlockSignature<'a> {
    pub(super) fn of(graph: &HeapGraph<'a>, block: Block) -> Self {
        let stack = graph.findings.stack_of(block, graph.memory);
        let first_word = match graph.contents(block).next() {
            Some((start, bytes)) if start == block.start => graph.memory.machine.word().read(bytes),
            _ => None,
        };
        Self {
            stack,
            vtable: first_word.filter(|&word| graph.may_be_vtable(word)),
            size: if stack.is_empty() { block.size } else { 0 },
        }
    }

    /// Whether the blocks have no allocation stack, and nothing that may be a vtable.
    pub(super) fn is_only_a_size(&self) -> bool {
        self.stack.is_empty() && self.vtable.is_none()
    }

    /// The size of the blocks, unless they have an allocation stack.
    pub(super) fn size(&self) -> Option<u64> {
        self.stack.is_empty().then_some(self.size)
    }

    /// The paths, in the process, of the modules in the allocation stack.
    pub(super) fn module_paths(&self, graph: &HeapGraph<'a>) -> impl Iterator<Item = &'a str> {
        let addresses = graph.memory.split_into_words(self.stack);
        addresses.filter_map(|address| graph.process.files.path_at(address))
    }
}

/// What is known of the blocks that have one signature.
pub(super) struct BlockDescription {
    pub name: Arc<str>,
    /// The allocation stack, innermost first, from the caller of the allocator on.
    pub stack: Vec<FrameId>,
    /// The position in `stack` of the site, which is the innermost frame of the user's own code.
    pub site: usize,
    pub class: Option<Class>,
}

/// Describes blocks, and gathers their frames in a profile.
pub(super) struct BlockNamer<'a> {
    graph: &'a HeapGraph<'a>,
    frames: ProcessNames<'a>,
    classes: ClassFinder<'a>,
    pub builder: Builder,
}

impl<'a> BlockNamer<'a> {
    pub(super) fn new(graph: &'a HeapGraph<'a>, modules: &'a Modules<'a>) -> Self {
        let metrics = vec![
            Metric::new("inuse_objects", Unit::Count),
            Metric::new("inuse_space", Unit::Bytes),
        ];
        Self {
            graph,
            frames: ProcessNames::new(&modules.space, Detail::Lines)
                .with_perf_map(Arc::clone(&modules.perf_map)),
            classes: ClassFinder::new(graph.process, modules),
            builder: Builder::new(graph.process.name(), metrics, DEFAULT_METRIC),
        }
    }

    /// Finds the stack and the C++ type of the blocks that have `signature`, and names them after
    /// the site's function, the type or the size, whichever is known first.
    pub(super) fn describe(&mut self, signature: BlockSignature<'_>) -> BlockDescription {
        let class = signature
            .vtable
            .and_then(|vtable| self.classes.class_of(vtable));
        let stack = self.symbolize(signature.stack);
        let class_name = class.as_ref().map(|class| &class.name);
        let site = self.site_in(&stack);
        let function = stack.get(site).map(|&frame| self.function_name(frame));
        let name = match function.or(class_name) {
            Some(name) => Arc::clone(name),
            None => size_group_name(signature.size).into(),
        };
        BlockDescription {
            name,
            stack,
            site,
            class,
        }
    }

    /// The function that allocated `block` or else its C++ type, if either is known.
    pub(super) fn function_or_class_name(&mut self, block: Block) -> Option<String> {
        let description = self.describe(BlockSignature::of(self.graph, block));
        (description.class.is_some() || !description.stack.is_empty())
            .then(|| description.name.to_string())
    }

    /// Words a frame as `function (file:line)`.
    pub(super) fn frame_text(&self, frame: FrameId) -> String {
        let (name, frame) = (self.function_name(frame), &self.builder[frame]);
        match frame.file.as_ref().zip(frame.line) {
            Some((file, line)) => format!("{name} ({}:{line})", file_name(file)),
            None => name.to_string(),
        }
    }

    pub(super) fn function_name(&self, frame: FrameId) -> &Arc<str> {
        &self.builder[self.builder[frame].function].name
    }

    pub(super) fn into_profile(mut self) -> Profile {
        self.frames.finish(&mut self.builder);
        self.builder.finish()
    }

    /// The position in `stack` of the innermost frame of the user's own code. Where there is none,
    /// it is that of the allocator's caller, or else of the innermost frame.
    fn site_in(&self, stack: &[FrameId]) -> usize {
        let mut innermost = stack.iter().take(MAX_ALLOCATOR_DEPTH);
        let is_entry = |&frame: &FrameId| {
            allocator_role(self.function_name(frame)) == Some(AllocatorRole::Entry)
        };
        let caller = innermost.rposition(is_entry).map_or(0, |entry| entry + 1);
        match stack[caller..]
            .iter()
            .position(|&frame| self.is_users_own(frame))
        {
            Some(skipped) => caller + skipped,
            None if caller < stack.len() => caller,
            None => 0,
        }
    }

    /// Whether `frame` is neither in a standard library nor in the allocator.
    fn is_users_own(&self, frame: FrameId) -> bool {
        let frame = &self.builder[frame];
        let function = &self.builder[frame.function];
        let (name, file) = (&function.name, frame.file.as_deref());
        let mut allocators_own = self.graph.walker.own_functions.iter();
        let is_library = function
            .module
            .is_some_and(|module| is_standard_module(self.builder[module].name()))
            || is_standard_function(name, function.symbol.as_deref(), file)
            || file.is_some_and(is_standard_source)
            || allocators_own.any(|prefix| name.starts_with(prefix));
        !is_library
    }

    /// Turns the return addresses in `stack` into frames, without those in the allocator's library.
    fn symbolize(&mut self, stack: &[u8]) -> Vec<FrameId> {
        let words = self.graph.memory.split_into_words(stack);
        let addresses = Vec::from_iter(words.filter(|&address| address != 0));
        let in_library = addresses
            .iter()
            .take_while(|&&address| self.is_in_allocator_library(address));
        // A stack that never leaves the library keeps its last frame.
        let skipped = in_library.count().min(addresses.len().saturating_sub(1));
        let mut frames = Vec::new();
        let returns = addresses[skipped..].iter().copied().map(RuntimeAddress);
        let stack = CallStack::of_allocation(returns);
        self.frames
            .push_stack(&mut self.builder, &stack, &mut frames);
        frames
    }

    /// Whether `address` is in the allocator's module, unless that is the executable itself.
    fn is_in_allocator_library(&self, address: u64) -> bool {
        let HeapGraph {
            process, findings, ..
        } = self.graph;
        let Some(library) = process.files.path_at(address) else {
            return false;
        };
        findings
            .allocator_modules
            .iter()
            .any(|module| module == library)
            && process
                .executable()
                .is_none_or(|executable| executable.path != library)
    }
}

/// The name of blocks of which only the `size` is known. A suppression may repeat it.
pub(super) fn size_group_name(size: u64) -> String {
    format!("{}-byte blocks", grouped(size))
}
