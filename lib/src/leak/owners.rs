//! Who owns the blocks that are in use.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::classify::Classification;
use super::ownership::{Ownership, RootSetId, RootSetKey};
use super::roots::{NamedRoot, Root, RootKind};
use crate::Hint;
use crate::heap::Tally;
use crate::heap::blocks::BlockIndex;
use crate::process::Modules;
use crate::text::{counted, grouped};

/// The number of roots that the name of an owner lists.
const ROOTS_IN_NAME: usize = 4;
/// An owner with fewer bytes than this is not worth fetching a debug file for.
const NOTABLE_OWNER_BYTES: u64 = 1 << 20;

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
    /// How many of the first roots identify this owner in another scan of the process.
    #[serde(skip)]
    pub(super) lasting_roots: usize,
    #[serde(skip)]
    pub(super) set: RootSetKey,
}

impl Owner {
    /// The first roots as a phrase, such as `sessions, shared with last_hit`.
    pub fn name(&self) -> String {
        name_of_roots(&self.roots, self.has_more_roots)
    }
}

/// The first four `roots` as a phrase, such as `sessions, shared with last_hit`, with a count of
/// any more. No roots give `(no known root)`.
pub(super) fn name_of_roots(roots: &[Arc<str>], has_more_roots: bool) -> String {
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
/// Within an owner the roots are ordered by kind, variables first, and then by the bytes that they
/// lead to.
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
            lasting_roots: count_identifying_roots(&kinds),
            set: ownership.key_of(set),
        });
    }
    owners.sort_unstable_by(|one, other| {
        let by_size = other.tally.bytes.cmp(&one.tally.bytes);
        by_size.then_with(|| one.set.cmp(&other.set))
    });
    owners
}

/// If the first of `owners` has at least half of the bytes and at least 1 MiB, and is a variable
/// that a stripped binary has no name for, returns what that variable is called instead, and how to
/// get its name.
pub(super) fn largest_stripped_variable<'a>(
    owners: &'a [Owner],
    roots: &[Root],
    modules: &Modules<'_>,
) -> Option<(&'a str, Hint)> {
    let largest = owners.first()?;
    let total: Tally = owners.iter().map(|owner| owner.tally).sum();
    if largest.tally.bytes < NOTABLE_OWNER_BYTES.max(total.bytes / 2) {
        return None;
    }
    let name = &**largest.roots.first()?;
    let root = roots.iter().find(|root| root.name == name)?;
    let binary = modules.binary_at(root.nameless_in?)?;
    Some((name, binary.hint_if_stripped()?))
}

/// Counts the roots by which an owner can be recognized in a later scan, given the sorted `kinds` of all
/// its roots. They are its variables, or else its threads and mappings, or else its registers.
fn count_identifying_roots(kinds: &[RootKind]) -> usize {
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
