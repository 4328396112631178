//! Who owns the blocks that are in use, and whose share has grown.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use super::classify::Classification;
use super::ownership::{Ownership, RootSetId};
use super::roots::{NamedRoot, RootKind};
use crate::heap::Tally;
use crate::heap::blocks::BlockIndex;
use crate::text::{counted, grouped};

/// The number of roots that the name of an owner lists.
const ROOTS_IN_NAME: usize = 4;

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
/// to counts without the registers.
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

/// The number of the sorted `kinds` that are variables or, if none is, that are not registers.
fn count_lasting(kinds: &[RootKind]) -> usize {
    let variables = kinds.partition_point(|&kind| kind <= RootKind::LibraryVariable);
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

/// The owners that differ between two scans, the one that gained most bytes first.
pub(super) fn growth_between(earlier: &[Owner], later: &[Owner]) -> Vec<OwnerGrowth> {
    let mut changes = IndexMap::new();
    for (owners, sign) in [(later, 1), (earlier, -1)] {
        for owner in owners {
            let roots = &owner.roots[..owner.lasting_roots];
            // The order of the roots depends on their sizes, which may have changed.
            let mut key = roots.to_vec();
            key.sort_unstable();
            let change = changes.entry(key).or_insert_with(|| OwnerGrowth {
                roots: roots.to_vec(),
                blocks: 0,
                bytes: 0,
            });
            change.blocks += sign * owner.tally.blocks.cast_signed();
            change.bytes += sign * owner.tally.bytes.cast_signed();
        }
    }
    let mut growth = Vec::from_iter(changes.into_values());
    growth.retain(|change| change.blocks != 0 || change.bytes != 0);
    growth.sort_by_key(|change| Reverse(change.bytes));
    growth
}
