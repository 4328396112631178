//! Choosing the row of each node of the dominator tree, from the top down.

use std::cell::LazyCell;
use std::ops::Range;

use foldhash::HashMap;

use super::facts::{BlockFacts, Fingerprint};
use super::kinds::{KindFinder, NumberedField, TypeNumber};
use super::nodes::{Node, NodeGraph};
use super::search::{SearchTree, TOP_RANK};
use super::tree::{RowId, RowKey, RowTree, TOP_ROW};
use crate::heap::blocks::BlockSet;
use crate::image::dwarf::Reach;
use crate::leak::fields::FieldFinder;
use crate::leak::mark::Thresholds;
use crate::leak::marked_heap::MarkedHeap;
use crate::leak::ownership::SetLimits;
use crate::leak::root_edges::RootEdges;

/// The number of ranks whose blocks' facts are prefetched together.
const RANKS_PER_BATCH: usize = 256;

/// The dominator tree, by the ranks of a search.
pub(super) struct DominatorTree<'a> {
    pub search: &'a SearchTree,
    /// For each rank, that of its immediate dominator.
    pub dominators: Vec<u32>,
    /// The ranks that are told from their siblings by the offset of the pointer to them.
    pub shows_offset: BlockSet,
}

/// Puts every block of the dominator `tree` in a row. Each of the `roots` has the row with its name among `root_names`.
pub(super) fn group_blocks<'a>(
    marked: &'a MarkedHeap<'a>,
    (roots, root_names): (&RootEdges, &[&str]),
    nodes: &NodeGraph<'_>,
    tree: &DominatorTree<'_>,
    facts: BlockFacts<'a>,
    finder: FieldFinder<'a>,
) -> RowTree {
    let mut rows = RowTree::new();
    let row_of_rank = rows_of_shared_blocks(marked, nodes, tree, &mut rows);
    let mut chooser = RowChooser {
        marked,
        roots,
        root_names,
        nodes,
        tree,
        kinds: KindFinder::new(marked, finder, &facts),
        facts,
        rows,
        row_of_rank,
        type_of_rank: vec![None; tree.search.nodes.len()],
    };
    let rank_count = tree.search.nodes.len();
    for first in (1..rank_count).step_by(RANKS_PER_BATCH) {
        let ranks = first..rank_count.min(first + RANKS_PER_BATCH);
        chooser.prefetch(ranks.clone());
        ranks.for_each(|rank| chooser.add_node(rank));
    }
    chooser.rows
}

/// Returns a row for each rank: that of its owner for a block that no one root dominates, and
/// [`TOP_ROW`] for any other node. The owners' rows are added to `rows`, for which the ownership of
/// the heap is worked out again.
fn rows_of_shared_blocks(
    marked: &MarkedHeap<'_>,
    nodes: &NodeGraph<'_>,
    tree: &DominatorTree<'_>,
    rows: &mut RowTree,
) -> Vec<RowId> {
    // The scan has kept only the totals of its owners, and not the owner of each block.
    let ownership = LazyCell::new(|| {
        let thresholds = Thresholds::for_heap(nodes.edges.block_count());
        let limits = SetLimits::for_heap(nodes.edges);
        marked.roots.ownership(nodes.edges, thresholds, limits)
    });
    let owners = marked.owners.iter().enumerate();
    let owner_positions =
        HashMap::from_iter(owners.map(|(position, owner)| (&owner.set, position)));
    let mut row_of_set = HashMap::default();
    let mut row_of_rank = vec![TOP_ROW; tree.search.nodes.len()];
    for (rank, &dominator) in tree.dominators.iter().enumerate() {
        if dominator == TOP_RANK
            && let Node::Block(id) = nodes.node(tree.search.nodes[rank] as usize)
        {
            let set = ownership.set_of(id);
            row_of_rank[rank] = *row_of_set.entry(set).or_insert_with(|| {
                // A set has no owner if all of its blocks are suppressed.
                let key = match owner_positions.get(&ownership.key_of(set)) {
                    Some(&position) => RowKey::Shared(position),
                    None => RowKey::Nameless,
                };
                rows.child(TOP_ROW, key)
            });
        }
    }
    row_of_rank
}

struct RowChooser<'a, 'g> {
    marked: &'a MarkedHeap<'a>,
    roots: &'g RootEdges,
    root_names: &'g [&'g str],
    nodes: &'g NodeGraph<'g>,
    tree: &'g DominatorTree<'g>,
    facts: BlockFacts<'a>,
    kinds: KindFinder<'a>,
    rows: RowTree,
    row_of_rank: Vec<RowId>,
    /// The type of each node. That of a field is the type of its holder.
    type_of_rank: Vec<Option<TypeNumber>>,
}

impl RowChooser<'_, '_> {
    /// Starts to fetch what is known of the blocks with `ranks`. A prefetch holds the processor up
    /// while its page is looked up, and only in a short loop do many of those waits overlap.
    fn prefetch(&self, ranks: Range<usize>) {
        let nodes = self.tree.search.nodes[ranks].iter();
        let ids = nodes
            .map(|&node| node as usize)
            .filter(|&node| node < self.nodes.top());
        ids.clone().for_each(|id| self.facts.prefetch(id));
        ids.for_each(|id| self.marked.graph.blocks.prefetch_size(id));
    }

    /// Finds the row and the type of the root, field or block with `rank`, adding the row if it is
    /// new, and counts a block there. Those of the lower ranks are known.
    #[inline]
    fn add_node(&mut self, rank: usize) {
        match self.nodes.node(self.tree.search.nodes[rank] as usize) {
            Node::Top => {}
            Node::Root(position) => {
                let root = &self.roots.named[position];
                let key = RowKey::Named(self.rows.name_id(self.root_names[position]));
                self.row_of_rank[rank] = self.rows.child(TOP_ROW, key);
                if let Some(place) = self.roots.variable_of(root) {
                    self.type_of_rank[rank] = self.kinds.type_of_variable(place, &mut self.rows);
                }
            }
            Node::Field { name, .. } => {
                let holder = self.tree.search.parents[rank] as usize;
                let key = RowKey::Named(self.rows.name_id(name));
                self.row_of_rank[rank] = self.rows.child(self.row_of_rank[holder], key);
                self.type_of_rank[rank] = self.type_of_rank[holder];
            }
            Node::Block(id) => self.add_block(rank, id),
        }
    }

    /// Finds the type and the row of the block with `id`, whose node has `rank`, and counts the
    /// block there unless it is suppressed. The row is its dominator's if it continues a list or a
    /// tree, and otherwise one below that or below its owner, perhaps by way of a row for the
    /// field.
    #[inline]
    fn add_block(&mut self, rank: usize, id: usize) {
        let offset = self.facts.offset_in_holder(id);
        let holder_type = self.type_of_rank[self.tree.search.parents[rank] as usize];
        let field = holder_type
            .zip(offset)
            .and_then(|(holder, offset)| self.kinds.field_at(holder, offset, &mut self.rows));
        let field = field.filter(|field| self.holder_has_room(rank, field.array_size));
        let declared = match field {
            Some(field) if self.facts.is_held_by_interior_pointer(id) => {
                self.type_around(rank, id, field)
            }
            _ => field.and_then(|field| field.target),
        };
        let (key, block_type) = self
            .kinds
            .kind_of(id, declared, &self.facts, &mut self.rows);
        if block_type.is_some() {
            self.type_of_rank[rank] = block_type;
        }

        let dominator = self.tree.dominators[rank];
        let row = if dominator == TOP_RANK {
            let mut above = self.row_of_rank[rank];
            // The search starts at the variables, so a block that a variable shares with a stack is
            // named by the variable's field. A field that leads to its own type is only a link.
            if let Some(name) = field.and_then(|field| field.name)
                && holder_type != block_type
            {
                above = self.rows.child(above, RowKey::Named(name));
            }
            self.rows.child(above, key)
        } else if self.continues_structure(id, key, field, dominator as usize) {
            self.row_of_rank[dominator as usize]
        } else {
            let mut above = self.row_of_rank[dominator as usize];
            if let Some(field_key) = self.key_of_field(rank, field, offset) {
                above = self.rows.child(above, field_key);
            }
            self.rows.child(above, key)
        };
        self.row_of_rank[rank] = row;
        // Suppressed blocks count for no row. If there are none, the verdict need not be looked up.
        if self.marked.totals.suppressed.blocks == 0 || self.marked.classification.may_be_in_use(id)
        {
            self.rows
                .add_block(row, self.marked.graph.blocks.size_of(id));
        }
    }

    /// The type of the block with `id` and `rank`, which `field` points into the middle of.
    fn type_around(&mut self, rank: usize, id: usize, field: NumberedField) -> Option<TypeNumber> {
        let (graph, roots) = (&self.marked.graph, self.roots);
        let offset = self
            .facts
            .offset_in_holder(id)
            .filter(|_| field.reach != Reach::Nothing)?;
        let pointer = match self
            .nodes
            .node(self.tree.search.holder_of(rank, self.nodes))
        {
            Node::Block(holder) => graph
                .memory
                .word(graph.blocks.with_id(holder).start + offset),
            Node::Root(position) => {
                roots.word_of_variable(&roots.named[position], offset, graph.memory)
            }
            Node::Top | Node::Field { .. } => None,
        };
        let into = (pointer? & graph.address_mask).checked_sub(graph.blocks.with_id(id).start)?;
        self.kinds.type_around(field, into, &mut self.rows)
    }

    /// Whether what points at the block with `rank` has room for an array of `size` bytes. A `size`
    /// of 0 always fits, and any other only in a block.
    fn holder_has_room(&self, rank: usize, size: u64) -> bool {
        match self
            .nodes
            .node(self.tree.search.holder_of(rank, self.nodes))
        {
            Node::Block(holder) if size > 0 => self.marked.graph.blocks.size_of(holder) >= size,
            _ => size == 0,
        }
    }

    /// Whether the block with `id` seems to be the next node of the list or the tree that its
    /// dominator is in: no named `field` holds it, its `key` is that of the dominator's row, and it
    /// has that block's size, or its fingerprint unless that is blank.
    #[inline]
    fn continues_structure(
        &self,
        id: usize,
        key: RowKey,
        field: Option<NumberedField>,
        dominator: usize,
    ) -> bool {
        let Node::Block(above) = self.nodes.node(self.tree.search.nodes[dominator] as usize) else {
            return false;
        };
        if field.is_some_and(|field| field.name.is_some())
            || self.rows.key_of(self.row_of_rank[dominator]) != key
        {
            return false;
        }
        let blocks = self.marked.graph.blocks;
        let fingerprint = self.facts.fingerprint(id);
        let is_blank = fingerprint == Fingerprint::Pointers(0);
        let has_same_fingerprint = !is_blank && fingerprint == self.facts.fingerprint(above);
        has_same_fingerprint || blocks.size_of(id) == blocks.size_of(above)
    }

    /// The key of the row between the block with `rank` and its dominator: the name of the `field` that
    /// points at it or, with no field known, its `offset` if that tells it from its siblings. `None` if
    /// the dominator does not point at it directly, or is itself a field or a root of one pointer.
    #[inline]
    fn key_of_field(
        &self,
        rank: usize,
        field: Option<NumberedField>,
        offset: Option<u64>,
    ) -> Option<RowKey> {
        let dominator = self.tree.dominators[rank];
        let parent = self.tree.search.parents[rank];
        if parent != dominator {
            // Several chains lead from the dominator to the block, and they may start in any field. But inside
            // one container, all but one are old copies of an element that has moved.
            let holder = match self
                .nodes
                .node(self.tree.search.nodes[parent as usize] as usize)
            {
                Node::Field { .. } => self.tree.search.parents[parent as usize],
                _ => parent,
            };
            let is_one_row =
                self.row_of_rank[holder as usize] == self.row_of_rank[dominator as usize];
            return field?.name.filter(|_| is_one_row).map(RowKey::Named);
        }
        let holder = self.tree.search.nodes[dominator as usize] as usize;
        match (self.nodes.node(holder), field) {
            (Node::Field { .. }, _) => None,
            (_, Some(field)) => field.name.map(RowKey::Named),
            (Node::Root(position), None) if self.is_one_pointer(position) => None,
            (_, None) => offset
                .filter(|_| self.tree.shows_offset.contains(rank))
                .map(RowKey::Offset),
        }
    }

    /// Whether the named root at `position` has room for only one pointer.
    fn is_one_pointer(&self, position: usize) -> bool {
        self.roots.named[position].size <= self.marked.graph.memory.word_size()
    }
}
