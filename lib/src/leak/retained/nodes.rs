//! The graph whose dominators are wanted: the blocks, and nodes for the roots and for fields.
//!
//! A container is often several pointers, as a hash table's buckets and its list are. None of them
//! dominates its elements, but a node for the field that holds them all does.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::leftovers::edges_without_leftovers;
use crate::heap::blocks::{Block, BlockSet};
use crate::leak::edges::{Edge, EdgeTable};
use crate::leak::fields::{FieldFinder, ObjectType, TypedHolder};
use crate::leak::graph::{HeapGraph, Pointer};
use crate::leak::root_edges::RootEdges;

/// The number of blocks, from the roots down, that get nodes for their fields if they have a type.
const MAX_BLOCKS_WITH_FIELDS: usize = 20_000;
/// The most pointers in a structure that gets nodes for its fields.
const MAX_POINTERS_WITH_FIELDS: usize = 100_000;
/// The number of an array's elements whose own fields get nodes.
const MAX_ELEMENTS_WITH_FIELDS: usize = 256;

/// What a node stands for.
#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    /// The block with this id.
    Block(usize),
    /// The node that leads to every root.
    Top,
    /// The named root at this position.
    Root(usize),
    /// A field of the root or the block whose node is `holder`.
    Field { holder: usize, name: &'a str },
}

/// Nodes are numbered: first the blocks by their ids, then the top, the roots and the fields.
pub(super) struct NodeGraph<'a> {
    pub edges: &'a EdgeTable,
    root_count: usize,
    /// The edges from the top, the roots and the fields. They lead to the numbers of nodes.
    non_block_edges: Vec<Vec<Edge>>,
    /// The holder and the name of each field.
    fields: Vec<(usize, String)>,
    /// The blocks that have nodes for their fields or have old pointers, and the edges that replace theirs.
    is_replaced: BlockSet,
    replaced_edges: HashMap<usize, Vec<Edge>>,
}

/// The blocks that one field points at, each with the type that is declared for it.
type FieldTargets = Vec<(Block, Option<ObjectType>)>;

impl<'a> NodeGraph<'a> {
    /// The graph with no nodes for fields.
    pub(super) fn new(edges: &'a EdgeTable, roots: &RootEdges) -> Self {
        let mut graph = Self {
            edges,
            root_count: roots.named.len(),
            non_block_edges: Vec::new(),
            fields: Vec::new(),
            is_replaced: BlockSet::new(edges.block_count()),
            replaced_edges: HashMap::default(),
        };
        let to_roots = (0..graph.root_count).map(|root| Edge::new(graph.node_of_root(root), false));
        graph.non_block_edges = vec![to_roots.collect()];
        let from_roots = roots
            .named
            .iter()
            .map(|root| roots.edges_of_named(root).into_owned());
        graph.non_block_edges.extend(from_roots);
        graph
    }

    pub(super) fn len(&self) -> usize {
        self.top() + self.non_block_edges.len()
    }

    /// The number of the node that leads to every root. All lower numbers are those of blocks.
    #[inline(always)]
    pub(super) fn top(&self) -> usize {
        self.edges.block_count()
    }

    /// The number of the node for the named root at `position`.
    pub(super) fn node_of_root(&self, position: usize) -> usize {
        self.top() + 1 + position
    }

    /// Says what the node with `number` stands for.
    #[inline(always)]
    pub(super) fn node(&self, number: usize) -> Node<'_> {
        match number.checked_sub(self.top()) {
            None => Node::Block(number),
            Some(0) => Node::Top,
            Some(past_top) if past_top <= self.root_count => Node::Root(past_top - 1),
            Some(past_top) => {
                let (holder, name) = &self.fields[past_top - 1 - self.root_count];
                Node::Field {
                    holder: *holder,
                    name,
                }
            }
        }
    }

    /// The edges that leave `node`. For a block that is divided into fields, they lead to the
    /// fields' nodes.
    #[inline(always)]
    pub(super) fn edges_from(&self, node: usize) -> &[Edge] {
        match node.checked_sub(self.top()) {
            Some(past_top) => &self.non_block_edges[past_top],
            None if self.is_replaced.contains(node) => &self.replaced_edges[&node],
            None => self.edges.of(node),
        }
    }

    /// Drops old pointers, and adds nodes for the fields of the variables and of the 20,000 blocks nearest to the roots,
    /// where their types are known. That is where a program's large containers are.
    pub(super) fn add_fields(
        &mut self,
        graph: &HeapGraph<'_>,
        roots: &RootEdges,
        finder: &mut FieldFinder<'_>,
    ) {
        self.replaced_edges = edges_without_leftovers(graph, self.edges, roots, finder);
        for &id in self.replaced_edges.keys() {
            self.is_replaced.add(id);
        }
        let mut queue = VecDeque::new();
        for (position, root) in roots.named.iter().enumerate() {
            let pieces = roots.pieces_of(root, graph.memory);
            let pointers = pieces.flat_map(|piece| graph.pointers_in_piece(piece));
            if let Some(place) = roots.variable_of(root)
                && let Some(holder) = finder.typed_variable(place)
                && let edges = self.edges_from(self.node_of_root(position))
                && let Some(fields) = group_by_field(pointers, edges, holder, finder)
            {
                self.replace_edges(self.node_of_root(position), fields, &mut queue);
            } else {
                queue.extend(untyped_targets(graph, &roots.edges_of_named(root)));
            }
        }
        let (mut seen, mut seen_count) = (BlockSet::new(self.top()), 0);
        while seen_count < MAX_BLOCKS_WITH_FIELDS
            && let Some((block, declared)) = queue.pop_front()
        {
            if !seen.add(block.id) {
                continue;
            }
            seen_count += 1;
            let edges = self.edges_from(block.id);
            if !edges.is_empty()
                && let Some(of_type) = finder.type_of_block(block, declared)
                && let holder = TypedHolder::block(block, of_type)
                && let Some(fields) =
                    group_by_field(graph.pointers_in_block(block), edges, holder, finder)
            {
                self.replace_edges(block.id, fields, &mut queue);
            } else {
                queue.extend(untyped_targets(graph, edges));
            }
        }
    }

    /// Makes the edges of `holder` go through a new node for each of its `fields` that has a name,
    /// and adds the first 256 targets of each field to `queue`.
    fn replace_edges(
        &mut self,
        holder: usize,
        fields: IndexMap<String, FieldTargets>,
        queue: &mut VecDeque<(Block, Option<ObjectType>)>,
    ) {
        let mut edges = Vec::new();
        for (name, targets) in fields {
            let to_targets = targets.iter().map(|(block, _)| Edge::new(block.id, false));
            if name.is_empty() {
                edges.extend(to_targets);
            } else {
                edges.push(Edge::new(self.len(), false));
                self.non_block_edges.push(to_targets.collect());
                self.fields.push((holder, name));
            }
            queue.extend(targets.into_iter().take(MAX_ELEMENTS_WITH_FIELDS));
        }
        if let Some(past_top) = holder.checked_sub(self.top()) {
            self.non_block_edges[past_top] = edges;
        } else {
            self.is_replaced.add(holder);
            self.replaced_edges.insert(holder, edges);
        }
    }
}

/// Groups the targets of the `pointers` of `holder` by the names of their fields, without array
/// indexes. Those in no known field go under the empty name. Those whose `edges` have been dropped
/// are left out. `None` if there are more than 100,000.
fn group_by_field(
    pointers: impl Iterator<Item = Pointer>,
    edges: &[Edge],
    holder: TypedHolder,
    finder: &mut FieldFinder<'_>,
) -> Option<IndexMap<String, FieldTargets>> {
    let pointers = Vec::from_iter(pointers.take(MAX_POINTERS_WITH_FIELDS + 1));
    if pointers.len() > MAX_POINTERS_WITH_FIELDS {
        return None;
    }
    let mut fields: IndexMap<String, FieldTargets> = IndexMap::new();
    let targets = HashSet::from_iter(edges.iter().map(|edge| edge.target()));
    for pointer in pointers
        .into_iter()
        .filter(|it| targets.contains(&it.target.id))
    {
        let field = finder.field_of(holder, pointer);
        let name = field.as_ref().map(|field| field.name_without_indexes());
        let declared = field.and_then(|field| field.target);
        fields
            .entry(name.unwrap_or_default())
            .or_default()
            .push((pointer.target, declared));
    }
    Some(fields)
}

/// The blocks that the first 256 `edges` lead to, each paired with no declared type. They may have
/// vtables.
fn untyped_targets(graph: &HeapGraph<'_>, edges: &[Edge]) -> FieldTargets {
    let first = edges.iter().take(MAX_ELEMENTS_WITH_FIELDS);
    first
        .map(|edge| (graph.blocks.with_id(edge.target()), None))
        .collect()
}
