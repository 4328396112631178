//! The blocks of a chain, and the pointers and fields that link them.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde::Serialize;

use super::census::all_signatures;
use super::edges::Edge;
use super::fields::{FieldFinder, ObjectType, TypedHolder};
use super::graph::{Disguise, Pointer};
use super::interior::counts_as_start;
use super::mark::Follow;
use super::marked_heap::MarkedHeap;
use super::names::{BlockDescription, BlockNamer, BlockSignature};
use super::roots::GENERATED_CODE;
use crate::address::RuntimeAddress;
use crate::heap::blocks::Block;

/// One block of a [`Chain`](super::Chain).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The address that `malloc` returned.
    pub address: RuntimeAddress,
    /// The block's size in bytes.
    pub size: u64,
    /// The function that allocated the block or its type, if either is known.
    pub name: Option<String>,
    /// The address of the pointer to the block, unless that is in a register or the kernel, or there is none.
    pub pointer_at: Option<RuntimeAddress>,
    /// The field that has that pointer in the variable or the block before, such as `slots[3].next`,
    /// if DWARF gives its type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// How many bytes into the block that pointer points.
    pub offset: u64,
    /// What makes that pointer doubtful, besides an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disguise: Option<Disguise>,
}

/// Describes the blocks of a chain from its start on, and finds again the pointers between them.
pub(super) struct LinkDescriber<'a> {
    marked: &'a MarkedHeap<'a>,
    follow: Follow,
    /// The function or the C++ type, if either is known, of each signature in the chain.
    names: HashMap<BlockSignature<'a>, Option<Arc<str>>>,
    fields: FieldFinder<'a>,
    /// The id of the block that was described last, and its type.
    latest: Option<(usize, ObjectType)>,
}

impl<'a> LinkDescriber<'a> {
    /// Prepares to describe the blocks with `ids`. Their stacks are named together with all others,
    /// which may be needed to place a library that was unloaded.
    pub(super) fn new(
        marked: &'a MarkedHeap<'a>,
        follow: Follow,
        ids: impl Iterator<Item = usize>,
    ) -> Self {
        let graph = &marked.graph;
        let mut signatures = IndexSet::<_>::from_iter(
            ids.map(|id| BlockSignature::of(graph, graph.blocks.with_id(id))),
        );
        if graph.findings.has_stacks() {
            signatures.extend(all_signatures(graph, &marked.classification));
        }
        let signatures = Vec::from_iter(signatures);
        let descriptions = BlockNamer::new(graph, &marked.heap.modules).describe_all(&signatures);
        let names = descriptions
            .iter()
            .map(BlockDescription::function_or_class_name);
        Self {
            marked,
            follow,
            names: signatures.into_iter().zip(names).collect(),
            fields: FieldFinder::new(&marked.graph, &marked.heap.modules),
            latest: None,
        }
    }

    /// Describes the block with `id` as the start of a chain. If it `may_have_root`, also names the
    /// first root that points at it, or else generated code if that does, and gives the link that
    /// pointer.
    pub(super) fn first_link(&mut self, id: usize, may_have_root: bool) -> (Option<String>, Link) {
        let MarkedHeap {
            graph,
            roots,
            classification,
            ..
        } = self.marked;
        let block = graph.blocks.with_id(id);
        if !may_have_root {
            return (None, self.link(block, None, None));
        }
        let leads_to_block = |edge: &Edge| edge.target() == id && self.follow.includes(*edge);
        let Some(position) = roots
            .edges_of_parts
            .iter()
            .position(|edges| edges.iter().any(leads_to_block))
        else {
            let pointer =
                self.first_pointer_to(block, classification.code_pointers.iter().copied());
            let name = pointer.map(|_| GENERATED_CODE.to_owned());
            return (name, self.link(block, pointer, None));
        };
        let root = &roots.parts[position];
        let pointer = self.first_pointer_to(block, root.pointers(graph));
        let holder = root
            .variable
            .and_then(|place| self.fields.typed_variable(place));
        let mut link = self.link(block, pointer, holder);
        if root.range().is_none() {
            link.pointer_at = None;
        }
        (Some(root.name.clone()), link)
    }

    /// Describes the block with `id`, which the one with `holder_id` points at.
    pub(super) fn next_link(&mut self, holder_id: usize, id: usize) -> Link {
        let graph = &self.marked.graph;
        let (holder, block) = (graph.blocks.with_id(holder_id), graph.blocks.with_id(id));
        let holder_type = match self.latest {
            Some((latest_id, latest_type)) if latest_id == holder_id => Some(latest_type),
            _ => self.fields.type_of_block(holder, None),
        };
        let pointer = self.first_pointer_to(block, graph.pointers_in_block(holder));
        let holder = holder_type.map(|of_type| TypedHolder::block(holder, of_type));
        self.link(block, pointer, holder)
    }

    /// Describes `block`, and the `pointer` to it, which is in `holder` if that has a type. The
    /// block's own type is remembered, to name the field in the next link.
    fn link(
        &mut self,
        block: Block,
        pointer: Option<Pointer>,
        holder: Option<TypedHolder>,
    ) -> Link {
        let offset = pointer.map_or(0, |pointer| pointer.address - block.start);
        let field = holder
            .zip(pointer)
            .and_then(|(holder, pointer)| self.fields.field_of(holder, pointer));
        let declared = field.as_ref().and_then(|field| field.target);
        let block_type = self.fields.type_of_block(block, declared);
        self.latest = block_type.map(|of_type| (block.id, of_type));
        let name = self.names[&BlockSignature::of(&self.marked.graph, block)].as_deref();
        Link {
            address: RuntimeAddress(block.start),
            size: block.size,
            name: name
                .map(str::to_owned)
                .or_else(|| self.fields.name(block_type?)),
            pointer_at: pointer.map(|pointer| RuntimeAddress(pointer.location)),
            field: field
                .map(|field| field.name)
                .filter(|name| !name.is_empty()),
            offset,
            disguise: pointer.and_then(|pointer| pointer.disguise),
        }
    }

    /// The first of `pointers` that points into `block`. If the search followed only exact edges,
    /// disguised pointers and interior ones of no known kind are passed over.
    fn first_pointer_to(
        &self,
        block: Block,
        pointers: impl Iterator<Item = Pointer>,
    ) -> Option<Pointer> {
        pointers
            .filter(|pointer| pointer.target == block)
            .find(|pointer| {
                self.follow == Follow::AllEdges
                    || (pointer.disguise.is_none()
                        && counts_as_start(&self.marked.graph, block, pointer.address))
            })
    }
}
