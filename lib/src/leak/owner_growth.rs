//! Which owners grew between two scans, and in which field.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::Sub;
use std::sync::Arc;

use serde::Serialize;

use super::handover::cancel_handovers;
use super::holdings::Holdings;
use super::owners::name_of_roots;
use super::retained::{Container, RetainedRow, RowKind};
use crate::heap::Tally;
use crate::profile::pair_by;
use crate::text::grouped;

/// A change is divided among fields unless some have lost one byte for so many that others have gained. Those
/// blocks may only have passed from one field to another.
const GAINED_PER_LOST: i64 = 10;
/// Of a longer path, a phrase has only this many of the last names.
const MOST_NAMES_IN_PHRASE: usize = 6;
/// The roots that share a change are looked for in this many of the largest changes.
const MOST_CHANGES_WITH_SHARERS: usize = 100;

/// How the blocks of an owner, or of one of its fields, changed between two scans.
///
/// Blocks that have only gained or lost a root are no change. Threads go without their ids.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OwnerGrowth {
    /// The name of the owner's root, and then those of the variables that share the change.
    pub roots: Vec<Arc<str>>,
    /// The fields that lead from the root to the change, and the types and fields in which most of it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// Where no field says it: the block that most of the growth is under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// The number of blocks that the owner gained, which is negative if it shrank.
    pub blocks: i64,
    /// The number of bytes that the owner gained, which is negative if it shrank.
    pub bytes: i64,
}

impl OwnerGrowth {
    /// Of more roots than this, none is likelier than the others to be the owner.
    pub(crate) const MOST_NAMED_ROOTS: usize = 16;

    /// The roots and the place as a phrase, such as `server → cache → Entry`.
    pub fn name(&self) -> String {
        let roots = match self.roots.len() {
            count if count > Self::MOST_NAMED_ROOTS => format!("at least {count} roots together"),
            _ => name_of_roots(&self.roots, false),
        };
        match self.place() {
            Some(place) => format!("{roots} → {place}"),
            None => roots,
        }
    }

    /// Where the change is, below the roots.
    pub(crate) fn place(&self) -> Option<String> {
        let Some(Container {
            address,
            size,
            blocks,
            ..
        }) = self.container
        else {
            let (left_out, last) = self
                .path
                .split_at(self.path.len().saturating_sub(MOST_NAMES_IN_PHRASE));
            let gap = if left_out.is_empty() { "" } else { "… → " };
            return (!last.is_empty()).then(|| gap.to_owned() + &last.join(" → "));
        };
        let (size, blocks) = (grouped(size), grouped(blocks));
        Some(format!(
            "the container at {address} ({size} bytes, which point at {blocks} blocks)"
        ))
    }
}

/// The blocks and the bytes that were gained.
#[derive(Clone, Copy, Default, PartialEq)]
struct Change {
    blocks: i64,
    bytes: i64,
}

impl Change {
    fn between(earlier: Tally, later: Tally) -> Self {
        let of = |tally: Tally| Self {
            blocks: tally.blocks.cast_signed(),
            bytes: tally.bytes.cast_signed(),
        };
        of(later) - of(earlier)
    }

    /// Whether `bytes` account for this change: they are over half of it, and no more than twice.
    fn is_mostly(self, bytes: i64) -> bool {
        let (own, bytes) = (self.bytes.abs(), bytes * self.bytes.signum());
        bytes > own / 2 && bytes / 2 <= own
    }
}

impl Sub for Change {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            blocks: self.blocks - other.blocks,
            bytes: self.bytes - other.bytes,
        }
    }
}

impl Sum for Change {
    fn sum<I: Iterator<Item = Self>>(changes: I) -> Self {
        changes.fold(Self::default(), |sum, it| Self {
            blocks: sum.blocks + it.blocks,
            bytes: sum.bytes + it.bytes,
        })
    }
}

/// One row of a tree, as each of two scans has it.
#[derive(Clone, Copy)]
struct RowPair<'a> {
    /// The row of the later scan, if that has one.
    any: &'a RetainedRow,
    earlier: Option<&'a RetainedRow>,
    later: Option<&'a RetainedRow>,
}

impl<'a> RowPair<'a> {
    fn pair(earlier: &'a [RetainedRow], later: &'a [RetainedRow]) -> Vec<Self> {
        // The name of blocks that have no type has their sizes, which may have changed.
        let pairs = pair_by(later, earlier, |&row| {
            (row.kind, (row.kind != RowKind::Sizes).then_some(&row.name))
        });
        let pairs = pairs.values().map(|pair| Self {
            any: pair.first(),
            earlier: pair.old.first().copied(),
            later: pair.new.first().copied(),
        });
        pairs.collect()
    }

    fn change(self) -> Change {
        let tally = |row: Option<&RetainedRow>| row.map(|it| it.tally).unwrap_or_default();
        Change::between(tally(self.earlier), tally(self.later))
    }

    fn children(self) -> Vec<Self> {
        let children = |row: Option<&'a RetainedRow>| row.map_or(&[][..], |it| &it.children);
        Self::pair(children(self.earlier), children(self.later))
    }

    /// Whether it is a field, or one structure that has fields.
    fn leads_to_fields(self) -> bool {
        let is_field = |row: &RetainedRow| row.kind == RowKind::Named;
        let mut both = self.earlier.into_iter().chain(self.later);
        is_field(self.any)
            || both.all(|it| it.own().blocks <= 1) && self.any.children.iter().any(is_field)
    }
}

/// The owners and fields that gained or lost blocks or bytes between two scans. The rows of the owner that
/// gained most bytes are first.
pub(super) fn owner_growth_between(earlier: &Holdings, later: &Holdings) -> Vec<OwnerGrowth> {
    let trees = RowPair::pair(&earlier.trees.tops, &later.trees.tops);
    let net_of = |of_change: fn(Change) -> i64, of_tally| {
        let gross = trees
            .iter()
            .map(|it| (Arc::from(&*it.any.name), of_change(it.change())));
        let mut changes = BTreeMap::from_iter(gross);
        cancel_handovers(&mut changes, earlier, later, of_tally);
        changes
    };
    let blocks = net_of(|it| it.blocks, |it| it.blocks);
    let bytes_by_root = net_of(|it| it.bytes, |it| it.bytes);
    let mut changed = Vec::from_iter(trees.iter().map(|&tree| {
        let name = &*tree.any.name;
        (
            tree,
            Change {
                blocks: blocks[name],
                bytes: bytes_by_root[name],
            },
        )
    }));
    changed.retain(|&(_, change)| change != Change::default());
    changed.sort_by_key(|(_, change)| Reverse(change.bytes.abs()));

    let mut growth = Vec::new();
    for (position, (tree, change)) in changed.into_iter().enumerate() {
        let mut roots = vec![Arc::from(&*tree.any.name)];
        if position < MOST_CHANGES_WITH_SHARERS {
            roots.extend(sharers(&roots[0], change, earlier, later));
        }
        let mut parts = Vec::new();
        if roots.len() > OwnerGrowth::MOST_NAMED_ROOTS {
            parts.push((Vec::new(), change));
        } else {
            divide_among_fields(tree, change, &[], &mut parts);
        }
        growth.extend(parts.into_iter().map(|(path, part)| {
            OwnerGrowth {
                container: path
                    .is_empty()
                    .then(|| container_of(&roots[0], part, earlier, later))
                    .flatten(),
                roots: roots.clone(),
                path,
                blocks: part.blocks,
                bytes: part.bytes,
            }
        }));
    }
    let Change { blocks, bytes } = Change::between(earlier.rootless, later.rootless);
    growth.push(OwnerGrowth {
        roots: Vec::new(),
        path: Vec::new(),
        container: None,
        blocks,
        bytes,
    });
    growth.retain(|change| change.blocks != 0 || change.bytes != 0);
    let of_owner = |change: &OwnerGrowth| {
        change
            .roots
            .first()
            .map_or(change.bytes, |root| bytes_by_root[root])
    };
    growth.sort_by_cached_key(|it| {
        (
            Reverse(of_owner(it)),
            it.roots.first().cloned(),
            Reverse(it.bytes),
        )
    });
    growth
}

/// The variables that have come to share most of the `change` of `root`, in alphabetical order.
fn sharers(root: &Arc<str>, change: Change, earlier: &Holdings, later: &Holdings) -> Vec<Arc<str>> {
    let has_half = |gained: &dyn Fn(&Holdings) -> u64| {
        let gain = gained(later).cast_signed() - gained(earlier).cast_signed();
        gain * change.bytes.signum() > change.bytes.abs() / 2
    };
    let mut names = Vec::from_iter(
        later
            .reach
            .keys()
            .filter(|&other| {
                other != root
                    && has_half(&|scan| scan.reach.get(other).copied().unwrap_or(0))
                    && has_half(&|scan| {
                        scan.shared_by(root, other).bytes + scan.shared_by(other, root).bytes
                    })
            })
            .cloned(),
    );
    names.sort_unstable();
    names
}

/// Adds to `parts` the `change` of `row`, to which `path` leads: that of each of its fields, and the rest.
fn divide_among_fields<'a>(
    row: RowPair<'a>,
    change: Change,
    path: &[String],
    parts: &mut Vec<(Vec<String>, Change)>,
) {
    let children = row.children();
    let changes = children.iter().map(|it| it.change().bytes);
    let (gained, lost) = changes.fold((0, 0), |(gained, lost), it| {
        (gained + it.max(0), lost - it.min(0))
    });
    let is_divisible =
        change == row.change() && gained.min(lost) <= gained.max(lost) / GAINED_PER_LOST;
    let (fields, others): (Vec<_>, Vec<_>) =
        (children.into_iter()).partition(|it| is_divisible && it.leads_to_fields());
    for &field in fields.iter().filter(|it| it.change() != Change::default()) {
        let name = (field.any.kind == RowKind::Named).then(|| field.any.name.clone());
        divide_among_fields(
            field,
            field.change(),
            &[path, name.as_slice()].concat(),
            parts,
        );
    }
    let rest = change - fields.iter().map(|it| it.change()).sum();
    let most_in = |rows: Vec<RowPair<'a>>| {
        rows.into_iter()
            .find(|it| rest.is_mostly(it.change().bytes))
    };
    let inner = std::iter::successors(most_in(others), |row| most_in(row.children()));
    let named = inner.filter(|it| matches!(it.any.kind, RowKind::Named | RowKind::Kind));
    let names = named.map(|it| it.any.name.clone());
    parts.push((path.iter().cloned().chain(names).collect(), rest));
}

/// The innermost container in the tree of `root` under which most of its `change` is.
fn container_of(
    root: &Arc<str>,
    change: Change,
    earlier: &Holdings,
    later: &Holdings,
) -> Option<Container> {
    let has_grown = |container: &Container| {
        // In another run of the program, one that is unchanged has another address.
        let is_same = |it: &Container| {
            it.address == container.address
                || (it.size, it.blocks) == (container.size, container.blocks)
        };
        let same = earlier
            .trees
            .containers
            .iter()
            .filter(|(_, it)| is_same(it));
        let before = same.map(|(_, it)| it.bytes).max().unwrap_or(0);
        change.bytes > 0 && change.is_mostly(container.bytes.cast_signed() - before.cast_signed())
    };
    let own = later
        .trees
        .containers
        .iter()
        .filter(|(name, _)| name == root);
    own.map(|&(_, it)| it)
        .filter(has_grown)
        .min_by_key(|it| it.bytes)
}
