//! The rows of the tree: how they are told apart while blocks are added, and what becomes of them.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde::Serialize;

use crate::heap::Tally;
use crate::leak::marked_heap::MarkedHeap;
use crate::leak::names::{BlockNamer, size_group_name};
use crate::leak::owners::Owner;
use crate::profile::{Builder, FrameId, LabelsId, Profile};
use crate::text::grouped;

/// The most levels of rows. Deeper blocks count for the row at the last level.
const MAX_DEPTH: usize = 40;
/// Once there are this many rows, new ones are added only to the first few levels.
const MAX_ROWS: usize = 20_000;
/// The number of levels that still get new rows after [`MAX_ROWS`].
const DEPTH_PAST_MAX_ROWS: usize = 5;

/// The tree of what each owner keeps alive, as rows and as a [`Profile`]. It is serialized as its tops.
#[derive(Debug, Serialize)]
#[serde(transparent)]
#[non_exhaustive]
pub struct Retained {
    /// A row for each [owner](crate::leak::Scan::owners), the largest first.
    pub tops: Vec<RetainedRow>,
    /// A profile with a sample for each row's own blocks, whose stack is the path to the row.
    #[serde(skip)]
    pub profile: Profile,
}

/// An owner, a field, or blocks of one kind, with all that would be lost without it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RetainedRow {
    /// The name of an owner; a field's name or its offset, such as `+48`; or the type of the blocks,
    /// the function that allocated them, or their sizes.
    pub name: String,
    /// The row's own blocks, and those of all the rows below it.
    #[serde(flatten)]
    pub tally: Tally,
    /// The rows just below it, the largest first.
    pub children: Vec<RetainedRow>,
    #[serde(skip)]
    pub(in crate::leak) kind: RowKind,
}

/// What the name of a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::leak) enum RowKind {
    /// That of an owner or a field.
    Named,
    Offset,
    /// The type of the blocks, or the function that allocated them.
    Kind,
    Sizes,
}

/// The position of a name among those of a [`RowTree`].
pub(super) type NameId = u32;
/// The position of a row among those of a [`RowTree`].
pub(super) type RowId = u32;

/// The row that is above all owners.
pub(super) const TOP_ROW: RowId = 0;

/// What tells a row from its siblings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RowKey {
    /// The blocks that several roots share, by the position of their owner among the scan's.
    Shared(usize),
    /// A root, or a field that has a name.
    Named(NameId),
    /// A field of an object that has no type.
    Offset(u64),
    /// The blocks of one type.
    Type(NameId),
    /// The blocks that one function allocated.
    Function(NameId),
    /// The blocks of which only the sizes are known.
    Nameless,
}

struct GrowingRow {
    key: RowKey,
    parent: RowId,
    depth: usize,
    children: Vec<RowId>,
    own: Tally,
    smallest: u64,
    largest: u64,
}

/// The rows, while blocks are added to them.
pub(super) struct RowTree {
    rows: Vec<GrowingRow>,
    by_parent_and_key: HashMap<(RowId, RowKey), RowId>,
    names: IndexSet<Arc<str>>,
}

impl RowTree {
    pub(super) fn new() -> Self {
        Self {
            rows: vec![GrowingRow::new(RowKey::Nameless, TOP_ROW, 0)],
            by_parent_and_key: HashMap::default(),
            names: IndexSet::new(),
        }
    }

    /// The number that stands for `name` in the keys of rows.
    pub(super) fn name_id(&mut self, name: &str) -> NameId {
        self.names.insert_full(name.into()).0 as NameId
    }

    /// The row with `key` below `parent`, which is added if it is new. Past the limit of depth or
    /// of rows, none is added and `parent` is returned.
    ///
    /// The blocks of a type that is already above them join that row instead, so that a list or a
    /// tree is one row and not a row for each level.
    #[inline]
    pub(super) fn child(&mut self, parent: RowId, key: RowKey) -> RowId {
        match self.by_parent_and_key.get(&(parent, key)) {
            Some(&row) => row,
            None => self.add_child(parent, key),
        }
    }

    /// Makes the row with `key` below `parent`, and remembers the answer. If a row of that type is
    /// above, returns that instead, and if the tree is too deep or too full, `parent`.
    fn add_child(&mut self, parent: RowId, key: RowKey) -> RowId {
        let depth = self.rows[parent as usize].depth + 1;
        let is_full = self.rows.len() >= MAX_ROWS && depth > DEPTH_PAST_MAX_ROWS;
        let row = if let Some(above) = self.row_of_type_above(parent, key) {
            above
        } else if depth > MAX_DEPTH || is_full {
            parent
        } else {
            let row = self.rows.len() as RowId;
            self.rows.push(GrowingRow::new(key, parent, depth));
            self.rows[parent as usize].children.push(row);
            row
        };
        self.by_parent_and_key.insert((parent, key), row);
        row
    }

    /// If `key` is a type's, the row with that key that is `row` or above it.
    fn row_of_type_above(&self, mut row: RowId, key: RowKey) -> Option<RowId> {
        while row != TOP_ROW && matches!(key, RowKey::Type(_)) {
            if self.rows[row as usize].key == key {
                return Some(row);
            }
            row = self.rows[row as usize].parent;
        }
        None
    }

    #[inline]
    pub(super) fn key_of(&self, row: RowId) -> RowKey {
        self.rows[row as usize].key
    }

    /// Counts a block of `size` bytes in `row` itself, and updates the row's smallest and largest size.
    #[inline]
    pub(super) fn add_block(&mut self, row: RowId, size: u64) {
        let row = &mut self.rows[row as usize];
        row.own += Tally::one(size);
        row.smallest = row.smallest.min(size);
        row.largest = row.largest.max(size);
    }

    /// Adds up the rows, names them and sorts them, the largest first, with a row for any owner
    /// that has no root. Also builds the profile of the same tree.
    pub(super) fn finish(self, marked: &MarkedHeap<'_>) -> Retained {
        let mut tops = self.finish_children(TOP_ROW, &marked.owners);
        // An owner with no root is not in the dominator tree, so it has no row yet.
        let without_root = marked.owners.iter().filter(|owner| owner.roots.is_empty());
        tops.extend(without_root.map(|owner| RetainedRow {
            name: owner.name(),
            tally: owner.tally,
            children: Vec::new(),
            kind: RowKind::Named,
        }));
        tops.sort_by_key(|row| Reverse(row.tally.bytes));
        Retained {
            profile: profile_of(&tops, marked),
            tops,
        }
    }

    /// The rows of the roots, for a tree in which no blocks are shared.
    pub(super) fn into_tops(self) -> Vec<RetainedRow> {
        self.finish_children(TOP_ROW, &[])
    }

    /// The rows below `parent` that have any blocks, the largest first, each named and with the
    /// finished rows below it added to its tally.
    fn finish_children(&self, parent: RowId, owners: &[Owner]) -> Vec<RetainedRow> {
        let mut finished = Vec::new();
        for &id in &self.rows[parent as usize].children {
            let row = &self.rows[id as usize];
            let children = self.finish_children(id, owners);
            let tally: Tally = children
                .iter()
                .map(|child| child.tally)
                .chain([row.own])
                .sum();
            if tally.blocks == 0 {
                continue;
            }
            let name_of = |name: NameId| self.names[name as usize].to_string();
            let (kind, name) = match row.key {
                RowKey::Shared(position) => (RowKind::Named, owners[position].name()),
                RowKey::Named(name) => (RowKind::Named, name_of(name)),
                RowKey::Type(name) | RowKey::Function(name) => (RowKind::Kind, name_of(name)),
                RowKey::Offset(offset) => (RowKind::Offset, format!("+{offset}")),
                RowKey::Nameless => (RowKind::Sizes, row.name_by_sizes()),
            };
            finished.push(RetainedRow {
                name,
                tally,
                children,
                kind,
            });
        }
        finished.sort_by_key(|row| Reverse(row.tally.bytes));
        finished
    }
}

impl GrowingRow {
    fn new(key: RowKey, parent: RowId, depth: usize) -> Self {
        Self {
            key,
            parent,
            depth,
            children: Vec::new(),
            own: Tally::default(),
            smallest: u64::MAX,
            largest: 0,
        }
    }

    /// Names a row of blocks that have no type, as in `blocks of 24 to 56 bytes`. One with no
    /// blocks of its own is called `suppressed blocks`.
    fn name_by_sizes(&self) -> String {
        let (smallest, largest) = (grouped(self.smallest), grouped(self.largest));
        match self.own.blocks {
            0 => "suppressed blocks".to_owned(),
            _ if smallest == largest => size_group_name(self.largest),
            _ => format!("blocks of {smallest} to {largest} bytes"),
        }
    }
}

impl RetainedRow {
    /// The blocks that count for this row, and for none below it.
    pub(crate) fn own(&self) -> Tally {
        let below: Tally = self.children.iter().map(|child| child.tally).sum();
        Tally {
            blocks: self.tally.blocks - below.blocks,
            bytes: self.tally.bytes - below.bytes,
        }
    }
}

/// The trees below `tops` as a profile.
pub(in crate::leak) fn profile_of(tops: &[RetainedRow], marked: &MarkedHeap<'_>) -> Profile {
    let mut namer = BlockNamer::new(&marked.graph, &marked.heap.modules);
    for top in tops {
        add_samples(&mut namer.builder, top, &[]);
    }
    marked.finish_profile(namer)
}

/// Adds a sample of the own blocks of `row` and of each row below it, where there are any, with the
/// path of rows as its stack. The frames `above` it are innermost first.
fn add_samples(builder: &mut Builder, row: &RetainedRow, above: &[FrameId]) {
    let stack = [&[builder.named_frame(&row.name)], above].concat();
    let own = row.own();
    if own.blocks > 0 {
        builder.sample(
            &stack,
            &[own.blocks as f64, own.bytes as f64],
            LabelsId::NONE,
        );
    }
    for child in &row.children {
        add_samples(builder, child, &stack);
    }
}
