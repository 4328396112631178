//! What each root of a scan holds, in the terms by which a later scan can be compared with it.
//!
//! Threads' ids and addresses do not last, so roots go by their lasting names. Which roots share a block
//! changes all the time, so each block counts under its first root alone.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::marked_heap::MarkedHeap;
use super::owners::{Owner, roots_by_precedence};
use super::retained::{HeldTrees, find_held};
use super::root_edges::RootEdges;
use super::roots::NamedRoot;
use crate::heap::Tally;

#[derive(Debug, Default)]
pub(super) struct Holdings {
    pub trees: HeldTrees,
    /// By a root and a later one: the blocks in the tree of the first that the second leads to as well.
    pub shared: HashMap<(Arc<str>, Arc<str>), Tally>,
    /// The bytes that each variable leads to, whoever has them.
    pub reach: HashMap<Arc<str>, u64>,
    /// The possible leaks that no root leads to.
    pub rootless: Tally,
}

impl Holdings {
    pub(super) fn of(marked: &MarkedHeap<'_>) -> Self {
        if marked.has_named_locals {
            return Self::of_roots(marked, &marked.roots, &marked.owners);
        }
        // The stacks hold little that is theirs alone now, but the other scan may differ in that.
        let (roots, owners) = marked.with_named_locals();
        Self::of_roots(marked, &roots, &owners)
    }

    fn of_roots(marked: &MarkedHeap<'_>, roots: &RootEdges, owners: &[Owner]) -> Self {
        let trees = find_held(marked, roots, &roots_by_precedence(&roots.named, owners));
        let mut holdings = Self {
            trees,
            ..Self::default()
        };
        for owner in owners {
            let members = Vec::from_iter(owner.members.iter().map(|&it| &roots.named[it]));
            holdings.add_owner(&members, owner.tally);
        }
        holdings
    }

    /// Notes that `roots`, in the order of their precedence, all lead to the blocks of `tally`.
    fn add_owner(&mut self, roots: &[&NamedRoot], tally: Tally) {
        let Some(first) = roots.first().map(|root| &root.lasting_name) else {
            self.rootless += tally;
            return;
        };
        let mut seen = HashSet::default();
        for root in roots.iter().filter(|root| seen.insert(&root.lasting_name)) {
            let name = &root.lasting_name;
            if name != first {
                *self
                    .shared
                    .entry((first.clone(), name.clone()))
                    .or_default() += tally;
            }
            if root.kind.is_variable() {
                *self.reach.entry(name.clone()).or_default() += tally.bytes;
            }
        }
    }

    /// The blocks in the tree of `first` that `other` leads to as well.
    pub(super) fn shared_by(&self, first: &Arc<str>, other: &Arc<str>) -> Tally {
        let pair = (first.clone(), other.clone());
        self.shared.get(&pair).copied().unwrap_or_default()
    }
}
