//! Saying what a word points at.

use super::graph::HeapGraph;
use super::vtables::ClassFinder;
use crate::address::{RuntimeAddress, Word};
use crate::process::{Modules, Ranges};
use crate::text::{counted, grouped};

/// Names the block, the vtable or the mapping that an address is in.
pub(crate) struct PointerNamer<'a> {
    graph: &'a HeapGraph<'a>,
    modules: &'a Modules<'a>,
    classes: ClassFinder<'a>,
    allocator_memory: Ranges,
}

impl<'a> PointerNamer<'a> {
    pub(super) fn new(graph: &'a HeapGraph<'a>, modules: &'a Modules<'a>) -> Self {
        Self {
            graph,
            modules,
            classes: ClassFinder::new(graph.process, modules),
            allocator_memory: graph.findings.owned_memory(),
        }
    }

    /// The size and the byte order of a pointer.
    pub(crate) fn word(&self) -> Word {
        self.graph.memory.machine.word()
    }

    /// Says what is at `address`: a place in a live block, a vtable, an offset in a binary, the
    /// allocator's memory or another mapping. `None` if the process has nothing there.
    pub(crate) fn describe(&mut self, address: RuntimeAddress) -> Option<String> {
        let graph = self.graph;
        if let Some(block) = graph.blocks.containing(address.0) {
            let name = format!("{}-byte block", grouped(block.size));
            return Some(match address.0 - block.start {
                0 => name,
                offset => format!("{} into {name}", counted(offset, "byte")),
            });
        }
        if graph.process.files.is_in_binary(address.0) {
            return Some(match self.classes.class_of(address.0) {
                Some(class) => format!("vtable of {}", class.name),
                None => self.modules.offset_name(address, address),
            });
        }
        let mapping = graph.memory.segment_at(address.0)?;
        if self.allocator_memory.contains(address.0) {
            return Some("free or the allocator's".to_owned());
        }
        Some(format!("in the mapping at {:#x}", mapping.start))
    }
}
