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
    /// The positions of the roots among those of the scan.
    #[serde(skip)]
    pub(super) members: Vec<usize>,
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
/// Within an owner the roots are in the order of their [precedence](roots_by_precedence).
pub(super) fn list_owners(
    ownership: &Ownership<'_>,
    roots: &[NamedRoot],
    blocks: &BlockIndex,
    classification: &Classification,
) -> Vec<Owner> {
    let tallies = count_by_set(ownership, blocks, classification).into_iter();
    let mut owners = Vec::from_iter(tallies.map(|(set, tally)| Owner {
        roots: Vec::new(),
        has_more_roots: ownership.is_closed(set),
        tally,
        members: ownership.roots_in(set).collect(),
        set: ownership.key_of(set),
    }));
    let mut precedence = vec![0; roots.len()];
    for (place, root) in roots_by_precedence(roots, &owners).into_iter().enumerate() {
        precedence[root] = place;
    }
    for owner in &mut owners {
        owner.members.sort_unstable_by_key(|&root| precedence[root]);
        owner.roots = Vec::from_iter(owner.members.iter().map(|&it| Arc::clone(&roots[it].name)));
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

/// The positions of `roots`, the likeliest to own what it shares first. They go by kind, and then by what they
/// lead to. Of those that lead to about as much, the larger variable is first: a container is larger than a
/// pointer into it. That also keeps the order of many roots that share one structure from changing with every byte.
pub(super) fn roots_by_precedence(roots: &[NamedRoot], owners: &[Owner]) -> Vec<usize> {
    let mut bytes_led_to = vec![0u64; roots.len()];
    for owner in owners {
        for &root in &owner.members {
            bytes_led_to[root] += owner.tally.bytes;
        }
    }
    let mut order = Vec::from_iter(0..roots.len());
    order.sort_by_key(|&root| {
        let (NamedRoot { kind, size, .. }, bytes) = (&roots[root], bytes_led_to[root]);
        (kind, Reverse((bytes.checked_ilog2(), size, bytes)))
    });
    order
}

/// Whether the blocks that only stacks and registers lead to are worth the time to name their variables.
pub(super) fn are_stacks_notable(owners: &[Owner], roots: &[NamedRoot]) -> bool {
    const NOTABLE_BYTES: u64 = 16 << 10;
    const NOTABLE_ONE_IN: u64 = 100;
    let is_on_stack =
        |&root: &usize| matches!(roots[root].kind, RootKind::Stack | RootKind::Registers);
    let bytes_where = |is_chosen: &dyn Fn(&&Owner) -> bool| {
        owners
            .iter()
            .filter(is_chosen)
            .map(|it| it.tally.bytes)
            .sum::<u64>()
    };
    let on_stacks = bytes_where(&|owner| owner.members.first().is_some_and(is_on_stack));
    on_stacks >= NOTABLE_BYTES.max(bytes_where(&|_| true) / NOTABLE_ONE_IN)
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
