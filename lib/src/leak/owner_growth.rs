//! Which owners grew between two scans.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::owners::{Owner, name_of_roots};
use crate::profile::pair_by;

/// The successor of an owner that has vanished is looked for among this many that gained most.
const MAX_SUCCESSORS: usize = 100;

/// How the blocks of an owner changed between two scans.
///
/// What a stack or a register points at changes from one instant to the next. So a block that a
/// variable leads to counts under its variables alone, and one that only threads and mappings lead
/// to counts without the registers. Blocks that have all gained or lost a root are no change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OwnerGrowth {
    /// The names of the owner's roots.
    pub roots: Vec<Arc<str>>,
    /// The number of blocks that the owner gained, which is negative if it shrank.
    pub blocks: i64,
    /// The number of bytes that the owner gained, which is negative if it shrank.
    pub bytes: i64,
}

impl OwnerGrowth {
    /// The first roots as a phrase, such as `sessions, shared with last_hit`.
    pub fn name(&self) -> String {
        name_of_roots(&self.roots, false)
    }
}

/// The change in an owner that may be in only one of two scans.
struct OwnerChange {
    growth: OwnerGrowth,
    /// Whether it has blocks in the later scan.
    still_exists: bool,
    /// Whether it had none in the earlier scan.
    is_new: bool,
}

/// The changes, each under the names of its roots in alphabetical order.
type ChangesByRoots = IndexMap<Vec<Arc<str>>, OwnerChange>;

/// The owners that gained or lost blocks or bytes between two scans, the one that gained most bytes
/// first. They are paired by their lasting roots, and the loss of one that has vanished is set
/// against its successor's gain.
pub(super) fn owner_growth_between(earlier: &[Owner], later: &[Owner]) -> Vec<OwnerGrowth> {
    let lasting_roots = |owner: &Owner| owner.roots[..owner.lasting_roots].to_vec();
    let pairs = pair_by(later, earlier, |owner| {
        // The order of the roots depends on their sizes, which may have changed.
        let mut roots = lasting_roots(owner);
        roots.sort_unstable();
        roots
    });
    let mut changes = ChangesByRoots::new();
    for (roots, pair) in pairs {
        let change = OwnerChange {
            growth: OwnerGrowth {
                roots: lasting_roots(pair.first()),
                blocks: pair.growth(|owner| owner.tally.blocks) as i64,
                bytes: pair.growth(|owner| owner.tally.bytes) as i64,
            },
            still_exists: !pair.new.is_empty(),
            is_new: pair.old.is_empty(),
        };
        changes.insert(roots, change);
    }
    merge_vanished_owners(&mut changes);
    let mut growth = Vec::from_iter(changes.into_values().map(|change| change.growth));
    growth.retain(|change| change.blocks != 0 || change.bytes != 0);
    growth.sort_by_key(|change| Reverse(change.bytes));
    growth
}

/// Takes the blocks of each owner that has vanished out of the gain of its successor, if it has
/// one. That is among the 100 that gained most, has a superset or a subset of its roots, and is new
/// or gained at least as much.
///
/// When one more variable comes to point into a cache, or one fewer, all of the cache has another
/// set of roots. That would look as if one owner had freed it and another had allocated it.
fn merge_vanished_owners(changes: &mut ChangesByRoots) {
    changes.sort_by(|_, one, _, other| other.growth.bytes.cmp(&one.growth.bytes));
    let (roots, mut changes): (Vec<_>, Vec<_>) = changes.iter_mut().unzip();
    // The largest losses come first, as they have the fewest successors to choose from.
    for vanished in (0..changes.len()).rev() {
        if changes[vanished].still_exists {
            continue;
        }
        let OwnerGrowth { blocks, bytes, .. } = changes[vanished].growth;
        let successor = (0..vanished.min(MAX_SUCCESSORS)).find(|&other| {
            let gain = &changes[other].growth;
            let has_room = gain.bytes + bytes >= 0 && gain.blocks + blocks >= 0;
            // A new owner is the successor even if some blocks have been freed meanwhile.
            (has_room || changes[other].is_new)
                && one_includes_the_other(roots[other], roots[vanished])
        });
        if let Some(successor) = successor {
            changes[successor].growth.blocks += blocks;
            changes[successor].growth.bytes += bytes;
            changes[vanished].growth.blocks = 0;
            changes[vanished].growth.bytes = 0;
        }
    }
}

/// Whether one of two sorted lists of roots has all those of the other, which is not empty.
fn one_includes_the_other(one: &[Arc<str>], other: &[Arc<str>]) -> bool {
    let (fewer, more) = if one.len() <= other.len() {
        (one, other)
    } else {
        (other, one)
    };
    !fewer.is_empty() && fewer.iter().all(|root| more.binary_search(root).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::Tally;

    fn owner(roots: &[&str], blocks: u64) -> Owner {
        Owner {
            roots: roots.iter().map(|&root| root.into()).collect(),
            has_more_roots: false,
            tally: Tally {
                blocks,
                bytes: 100 * blocks,
            },
            lasting_roots: roots.len(),
            set: Default::default(),
        }
    }

    fn changes(earlier: &[Owner], later: &[Owner]) -> Vec<(String, i64)> {
        let growth = owner_growth_between(earlier, later);
        growth
            .iter()
            .map(|change| (change.name(), change.blocks))
            .collect()
    }

    #[test]
    fn blocks_that_only_gain_or_lose_a_root_are_no_growth() {
        let (alone, shared) = (["slabs"], ["slabs", "cursor"]);
        assert_eq!(
            changes(&[owner(&alone, 3)], &[owner(&shared, 18)]),
            [("slabs, shared with cursor".to_owned(), 15)]
        );
        assert_eq!(changes(&[owner(&shared, 3)], &[owner(&alone, 3)]), []);
        assert_eq!(
            changes(&[owner(&alone, 1000)], &[owner(&shared, 999)]),
            [("slabs, shared with cursor".to_owned(), -1)]
        );
    }

    #[test]
    fn what_one_owner_frees_does_not_hide_what_another_gains() {
        assert_eq!(
            changes(&[owner(&["queue"], 3)], &[owner(&["cache"], 18)]),
            [("cache".to_owned(), 18), ("queue".to_owned(), -3)]
        );
    }
}
