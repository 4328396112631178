//! What to call a block: by its allocation stack, its C++ type or its size.

use std::sync::Arc;

use super::allocation_stack::AllocationStack;
use super::graph::HeapGraph;
use super::vtables::{Class, ClassFinder};
use crate::Warning;
use crate::address::{AddressKind, RuntimeAddress};
use crate::format::frame::RawFrame;
use crate::format::stacks::RawStacks;
use crate::heap::blocks::Block;
use crate::process::Modules;
use crate::profile::{Builder, FrameId, Metric, Profile, Unit, weigh_gaps};
use crate::symbolize::{Detail, NO_FUNCTION, StackStart, StackSymbolizer};
use crate::text::grouped;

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
    /// The signature of `block`: its allocation stack, its first word if that may be a vtable, and
    /// its size if it has no stack.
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
        let (findings, files) = (graph.findings, &graph.process.files);
        addresses.filter_map(move |address| match &findings.noted {
            Some(noted) => {
                let mut mappings = noted.mappings.iter();
                Some(
                    &*mappings
                        .find(|it| it.range.contains(&RuntimeAddress(address)))?
                        .path,
                )
            }
            None => files.path_at(address),
        })
    }
}

/// What is known of the blocks that have one signature.
pub(super) struct BlockDescription {
    pub name: Arc<str>,
    pub stack: AllocationStack,
    /// The frames of that stack in the namer's profile.
    pub frames: Vec<FrameId>,
    pub class: Option<Class>,
}

impl BlockDescription {
    /// The function that allocated the blocks or else their C++ type, if either is known.
    pub(super) fn function_or_class_name(&self) -> Option<Arc<str>> {
        (self.class.is_some() || !self.frames.is_empty()).then(|| Arc::clone(&self.name))
    }
}

/// Describes blocks, and gathers their frames in a profile.
pub(super) struct BlockNamer<'a> {
    graph: &'a HeapGraph<'a>,
    symbolizer: StackSymbolizer,
    classes: ClassFinder<'a>,
    pub builder: Builder,
}

impl<'a> BlockNamer<'a> {
    /// A namer that resolves stacks to source lines, with an empty profile of `inuse_objects` and
    /// `inuse_space`.
    pub(super) fn new(graph: &'a HeapGraph<'a>, modules: &'a Modules<'a>) -> Self {
        let metrics = vec![
            Metric::new("inuse_objects", Unit::Count),
            Metric::new("inuse_space", Unit::Bytes),
        ];
        let resolver = match &graph.findings.noted {
            Some(noted) => modules.resolver.with_mappings(noted.mappings.clone()),
            None => modules.resolver.clone(),
        };
        Self {
            graph,
            symbolizer: StackSymbolizer::new(resolver, Detail::Lines),
            classes: ClassFinder::new(graph.process, modules),
            builder: Builder::new(graph.process.name(), metrics, DEFAULT_METRIC),
        }
    }

    /// The name, the stack and the C++ type of the blocks that have each of `signatures`, whose
    /// frames are added to the profile. The stacks are named together, so that they support each
    /// other where a library was unloaded.
    pub(super) fn describe_all(
        &mut self,
        signatures: &[BlockSignature<'_>],
    ) -> Vec<BlockDescription> {
        let start = if self.graph.findings.noted.is_some() {
            StackStart::AtMalloc
        } else if self.graph.findings.has_jemalloc_stacks {
            StackStart::InJemalloc
        } else {
            StackStart::InAllocator
        };
        let mut descriptions = Vec::new();
        let mut rest = signatures;
        while !rest.is_empty() {
            let stacks = self.raw_stacks(rest);
            let batch;
            (batch, rest) = rest.split_at(stacks.len());
            let named = self.symbolizer.symbolize(stacks, start, &mut self.builder);
            for (&signature, frames) in batch.iter().zip(named.into_list().iter()) {
                descriptions.push(self.description(signature, frames.to_vec()));
            }
        }
        descriptions
    }

    /// Warns of the binaries that were given, and are neither loaded nor in a stack named so far.
    pub(super) fn unused_binary_warnings(&self) -> Vec<Warning> {
        self.symbolizer.resolver.unused_binary_warnings()
    }

    /// The profile, with a warning for each reason why frames have no names or may have wrong ones.
    pub(super) fn into_profile(mut self) -> Profile {
        self.symbolizer.finish(&mut self.builder);
        weigh_gaps(&mut self.builder);
        self.builder.finish()
    }

    /// The allocation stacks of as many of `signatures` as can be named together, and at least one.
    fn raw_stacks(&self, signatures: &[BlockSignature<'_>]) -> RawStacks {
        let mut stacks = RawStacks::default();
        for signature in signatures {
            let words = self.graph.memory.split_into_words(signature.stack);
            let returns = words.filter(|&address| address != 0);
            stacks.push_to_batch(returns.map(|address| RawFrame::at(address, AddressKind::Return)));
            if stacks.is_full_batch() {
                break;
            }
        }
        stacks
    }

    /// Names the blocks that have `signature`, and `frames` as their stack, after the site's function,
    /// the type, the innermost function or the size, whichever is known first.
    fn description(
        &mut self,
        signature: BlockSignature<'_>,
        frames: Vec<FrameId>,
    ) -> BlockDescription {
        let class = signature
            .vtable
            .and_then(|vtable| self.classes.class_of(vtable));
        let stack = AllocationStack::new(&frames, &self.builder, &self.graph.is_hidden);
        let known = (stack.site().map(|site| &site.function))
            .or(class.as_ref().map(|class| &class.name))
            .or(stack.frames().first().map(|frame| &frame.function));
        let name = match known {
            Some(name) => Arc::clone(name),
            None => signature
                .size()
                .map_or(NO_FUNCTION.into(), |it| size_group_name(it).into()),
        };
        BlockDescription {
            name,
            stack,
            frames,
            class,
        }
    }
}

/// The name of blocks of which only the `size` is known. A suppression may repeat it.
pub(super) fn size_group_name(size: u64) -> String {
    format!("{}-byte blocks", grouped(size))
}
