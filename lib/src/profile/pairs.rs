//! Pairs what was counted in a run with the same thing in an earlier one: calls, basic blocks, or
//! the groups and owners of a leak scan. Such counts are exact, unlike the costs of samples.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// The items that have one key. There is at least one.
pub(crate) struct Pair<Item> {
    pub new: Vec<Item>,
    pub old: Vec<Item>,
}

/// Gathers the items that have the same `key`, in the order in which the keys are first met.
pub(crate) fn pair_by<Item, Key: Hash + Eq>(
    new: impl IntoIterator<Item = Item>,
    old: impl IntoIterator<Item = Item>,
    key: impl Fn(&Item) -> Key,
) -> IndexMap<Key, Pair<Item>, RandomState> {
    let empty = || Pair {
        new: Vec::new(),
        old: Vec::new(),
    };
    let mut pairs = IndexMap::default();
    for item in new {
        pairs.entry(key(&item)).or_insert_with(empty).new.push(item);
    }
    for item in old {
        pairs.entry(key(&item)).or_insert_with(empty).old.push(item);
    }
    pairs
}

impl<Item> Pair<Item> {
    /// The first new item or, failing that, the first old one.
    pub(crate) fn first(&self) -> &Item {
        self.new.first().unwrap_or_else(|| &self.old[0])
    }

    /// The sum of `count` over the new items, less that over the old ones.
    pub(crate) fn growth<Count: Into<i128>>(&self, count: impl Fn(&Item) -> Count) -> i128 {
        let sum = |items: &[Item]| items.iter().map(|item| count(item).into()).sum::<i128>();
        sum(&self.new) - sum(&self.old)
    }
}
