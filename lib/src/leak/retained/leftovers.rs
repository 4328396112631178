//! Finds the edges that are only old pointers, left in a string's spare room or a structure's padding.
//!
//! A block keeps the bytes of the one that had its address before. Such an edge would take a block from the
//! field that holds it, so it is left out wherever the types show a true pointer to the same block.

use foldhash::{HashMap, HashSet};

use crate::heap::blocks::{Block, BlockSet};
use crate::leak::edges::{Edge, EdgeTable};
use crate::leak::fields::{FieldFinder, ObjectType, PointerField, TypedHolder};
use crate::leak::graph::{HeapGraph, Pointer};
use crate::leak::root_edges::RootEdges;

/// The id of each block that has old pointers, with its other edges.
pub(super) fn edges_without_leftovers(
    graph: &HeapGraph<'_>,
    table: &EdgeTable,
    roots: &RootEdges,
    finder: &mut FieldFinder<'_>,
) -> HashMap<usize, Vec<Edge>> {
    let mut walk = TypedWalk {
        finder,
        held: BlockSet::new(table.block_count()),
        typed: BlockSet::new(table.block_count()),
        pending: Vec::new(),
        fields: HashMap::default(),
    };
    for root in &roots.named {
        if let Some(holder) =
            (roots.variable_of(root)).and_then(|it| walk.finder.typed_variable(it))
        {
            let pieces = roots.pieces_of(root, graph.memory);
            for pointer in pieces.flat_map(|piece| graph.pointers_in_piece(piece)) {
                walk.follow(holder, pointer);
            }
        }
    }
    let mut mixed = Vec::new();
    while let Some((block, declared)) = walk.pending.pop() {
        let edges = table.of(block.id);
        if edges.is_empty() {
            continue;
        }
        let holder = TypedHolder::block(
            block,
            walk.finder
                .type_of_block(block, Some(declared))
                .unwrap_or(declared),
        );
        let (declared, old): (Vec<_>, Vec<_>) =
            (graph.pointers_in_block(block)).partition(|&pointer| walk.follow(holder, pointer));
        if !old.is_empty() {
            mixed.push((
                block.id,
                HashSet::from_iter(declared.iter().map(|it| it.target.id)),
            ));
        }
    }
    let kept = mixed.into_iter().map(|(id, declared)| {
        let is_needed =
            |edge: &&Edge| declared.contains(&edge.target()) || !walk.held.contains(edge.target());
        (id, table.of(id).iter().filter(is_needed).copied().collect())
    });
    kept.collect()
}

/// A walk from the variables along the pointers that their types declare.
struct TypedWalk<'w, 'a> {
    finder: &'w mut FieldFinder<'a>,
    /// The blocks that such a pointer leads to, and those of them that have got a type.
    held: BlockSet,
    typed: BlockSet,
    pending: Vec<(Block, ObjectType)>,
    /// What each type declares at an offset.
    fields: HashMap<(ObjectType, u64), Option<PointerField>>,
}

impl TypedWalk<'_, '_> {
    /// Goes along `pointer` if the type of its `holder` declares it, and returns whether it does.
    fn follow(&mut self, holder: TypedHolder, pointer: Pointer) -> bool {
        let (of_type, mut offset) = (holder.of_type, pointer.location - holder.start);
        // All later elements of an array are like its second.
        let stride = self.finder.stride(of_type);
        if stride > 0 && offset >= stride {
            offset = stride + offset % stride;
        }
        let field = (self.fields.entry((of_type, offset)))
            .or_insert_with(|| self.finder.field_at(of_type, offset));
        let Some(field) = field
            .as_ref()
            .filter(|it| it.is_pointer && it.array_size <= holder.array_size)
        else {
            return false;
        };
        let into = pointer.address - pointer.target.start;
        self.held.add(pointer.target.id);
        if let Some(target) = field.target.and_then(|it| it.of_block(field.reach, into))
            && self.typed.add(pointer.target.id)
        {
            self.pending.push((pointer.target, target));
        }
        true
    }
}
