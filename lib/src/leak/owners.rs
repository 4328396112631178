//! Who owns the blocks that are in use, and whose share has grown.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use super::classify::Classification;
use super::ownership::{Ownership, RootSetId};
use super::roots::{NamedRoot, RootKind};
use super::scan::Scan;
use crate::Hint;
use crate::heap::Tally;
use crate::heap::blocks::BlockIndex;
use crate::text::{counted, grouped};

/// The number of roots that the name of an owner lists.
const ROOTS_IN_NAME: usize = 4;
/// An owner with fewer bytes than this is not worth fetching a debug file for.
const NOTABLE_OWNER: u64 = 1 << 20;
/// The successor of an owner that has vanished is looked for among this many that gained most.
const MAX_SUCCESSORS: usize = 100;

/// The reachable and possible blocks that the same roots lead to, along pointers of any kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// The names of the roots. Variables come first, then threads, mappings and registers. There are
    /// none for the possible leaks of a heap that is damaged or incomplete.
    pub roots: Vec<Arc<str>>,
    /// Whether still more roots lead to the blocks. They are not looked for where hundreds share a
    /// block, or several share millions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_more_roots: bool,
    /// The number and the size of the blocks.
    #[serde(flatten)]
    pub tally: Tally,
    /// How many of the first roots are of a kind that lasts longer than the others.
    #[serde(skip)]
    lasting_roots: usize,
    #[serde(skip)]
    pub(super) set: RootSetId,
}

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

impl Owner {
    /// The first roots as a phrase, such as `sessions, shared with last_hit`.
    pub fn name(&self) -> String {
        name_of_roots(&self.roots, self.has_more_roots)
    }
}

impl OwnerGrowth {
    /// The first roots as a phrase, such as `sessions, shared with last_hit`.
    pub fn name(&self) -> String {
        name_of_roots(&self.roots, false)
    }
}

fn name_of_roots(roots: &[Arc<str>], has_more_roots: bool) -> String {
    let (listed, unlisted) = roots.split_at(roots.len().min(ROOTS_IN_NAME));
    let name = match listed {
        [] => return "(no known root)".to_owned(),
        [only] => only.to_string(),
        [first, others @ ..] => format!("{first}, shared with {}", others.join(", ")),
    };
    match (unlisted.len() as u64, has_more_roots) {
        (0, false) => name,
        (0, true) => format!("{name} and more roots"),
        (count, false) => format!("{name} and {}", counted(count, "more root")),
        (count, true) => format!("{name} and over {} more roots", grouped(count)),
    }
}

/// Adds up the reachable and possible blocks by their sets of `roots`. The largest owner is first.
pub(super) fn list_owners(
    ownership: &Ownership<'_>,
    roots: &[NamedRoot],
    blocks: &BlockIndex,
    classification: &Classification,
) -> Vec<Owner> {
    let tallies = count_by_set(ownership, blocks, classification);
    let mut bytes_led_to = vec![0; roots.len()];
    for &(set, tally) in &tallies {
        for root in ownership.roots_in(set) {
            bytes_led_to[root] += tally.bytes;
        }
    }
    let mut owners = Vec::new();
    for (set, tally) in tallies {
        let mut members = Vec::from_iter(ownership.roots_in(set));
        // A container leads to at least as much as a pointer into it, and is a larger variable.
        members.sort_unstable_by_key(|&root| {
            let NamedRoot { kind, size, .. } = roots[root];
            (kind, Reverse((bytes_led_to[root], size)), root)
        });
        let kinds = Vec::from_iter(members.iter().map(|&root| roots[root].kind));
        owners.push(Owner {
            roots: Vec::from_iter(members.iter().map(|&root| Arc::clone(&roots[root].name))),
            has_more_roots: ownership.is_closed(set),
            tally,
            lasting_roots: count_lasting(&kinds),
            set,
        });
    }
    owners.sort_unstable_by_key(|owner| (Reverse(owner.tally.bytes), owner.set));
    owners
}

impl Scan<'_> {
    /// If most of what is in use is under a variable that a stripped binary has no name for, returns
    /// what that variable is called instead, and how to get its name.
    pub(crate) fn nameless_owner(&self) -> Option<(&str, Hint)> {
        let largest = self.owners().first()?;
        let total: Tally = self.owners().iter().map(|owner| owner.tally).sum();
        if largest.tally.bytes < NOTABLE_OWNER.max(total.bytes / 2) {
            return None;
        }
        let name = &**largest.roots.first()?;
        let root = self.roots.parts.iter().find(|root| root.name == name)?;
        let binary = self.heap.modules.binary_at(root.nameless_in?)?;
        Some((name, binary.hint_if_stripped()?))
    }
}

/// The number of the sorted `kinds` that are variables or, if none is, that are not registers.
fn count_lasting(kinds: &[RootKind]) -> usize {
    let variables = kinds.partition_point(|kind| kind.is_variable());
    let in_memory = kinds.partition_point(|&kind| kind < RootKind::Registers);
    match (variables, in_memory) {
        (0, 0) => kinds.len(),
        (0, _) => in_memory,
        _ => variables,
    }
}

/// The sets that have reachable or possible blocks, each with the tally of those.
fn count_by_set(
    ownership: &Ownership<'_>,
    blocks: &BlockIndex,
    classification: &Classification,
) -> Vec<(RootSetId, Tally)> {
    // Each thread has a tally for every set, so the work is cut into no more parts than that.
    let runs_per_thread = blocks.runs().len().div_ceil(rayon::current_num_threads());
    let parts = blocks
        .runs()
        .par_chunks(runs_per_thread.max(1))
        .map(|runs| {
            let mut tallies = vec![Tally::default(); ownership.set_count()];
            for run in runs {
                for id in run.ids().filter(|&id| classification.may_be_in_use(id)) {
                    tallies[ownership.set_of(id) as usize] += Tally::one(run.size_of(id));
                }
            }
            tallies
        });
    let parts: Vec<_> = parts.collect();
    let sums = (0..ownership.set_count()).map(|set| {
        let sum: Tally = parts.iter().map(|tallies| tallies[set]).sum();
        (set as RootSetId, sum)
    });
    sums.filter(|(_, sum)| sum.blocks > 0).collect()
}

/// The change in an owner that may be in only one of two scans.
struct OwnerChange {
    growth: OwnerGrowth,
    /// Whether it has blocks in the later scan.
    still_exists: bool,
}

/// The changes, each under the names of its roots in alphabetical order.
type ChangesByRoots = IndexMap<Vec<Arc<str>>, OwnerChange>;

/// The owners that differ between two scans, the one that gained most bytes first.
pub(super) fn growth_between(earlier: &[Owner], later: &[Owner]) -> Vec<OwnerGrowth> {
    let mut changes = ChangesByRoots::new();
    for (owners, sign) in [(later, 1), (earlier, -1)] {
        for owner in owners {
            let roots = &owner.roots[..owner.lasting_roots];
            // The order of the roots depends on their sizes, which may have changed.
            let mut key = roots.to_vec();
            key.sort_unstable();
            let change = changes.entry(key).or_insert_with(|| OwnerChange {
                growth: OwnerGrowth {
                    roots: roots.to_vec(),
                    blocks: 0,
                    bytes: 0,
                },
                still_exists: sign > 0,
            });
            change.growth.blocks += sign * owner.tally.blocks.cast_signed();
            change.growth.bytes += sign * owner.tally.bytes.cast_signed();
        }
    }
    merge_vanished_owners(&mut changes);
    let mut growth = Vec::from_iter(changes.into_values().map(|change| change.growth));
    growth.retain(|change| change.blocks != 0 || change.bytes != 0);
    growth.sort_by_key(|change| Reverse(change.bytes));
    growth
}

/// Takes the blocks of each owner that has vanished out of the gain of its successor, if it has one.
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
            has_room && one_includes_the_other(roots[other], roots[vanished])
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

    fn owner(roots: &[&str], blocks: u64) -> Owner {
        Owner {
            roots: roots.iter().map(|&root| root.into()).collect(),
            has_more_roots: false,
            tally: Tally {
                blocks,
                bytes: 100 * blocks,
            },
            lasting_roots: roots.len(),
            set: 0,
        }
    }

    fn changes(earlier: &[Owner], later: &[Owner]) -> Vec<(String, i64)> {
        let growth = growth_between(earlier, later);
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
    }

    #[test]
    fn what_one_owner_frees_does_not_hide_what_another_gains() {
        assert_eq!(
            changes(&[owner(&["queue"], 3)], &[owner(&["cache"], 18)]),
            [("cache".to_owned(), 18), ("queue".to_owned(), -3)]
        );
    }
}
