//! Tells blocks that have only changed hands between two scans from those that were allocated or freed.
//!
//! When a second variable comes to point at a cache, or a local variable hands it to a global one, the cache
//! may count under another root. That looks as if one owner had freed it and another had allocated it. Two
//! things show how much can have passed between two roots: a change in what they share, and a block that
//! one pointed at before and the other does now.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::holdings::Holdings;
use crate::heap::Tally;

type Name = Arc<str>;
/// By the root that loses and the one that gains: the most that can have passed.
type Room = BTreeMap<Name, BTreeMap<Name, i64>>;

/// Sets the losses among `changes` against the gains that those blocks have passed to. `measure` chooses the
/// figure of a tally that the changes are in.
pub(super) fn cancel_handovers(
    changes: &mut BTreeMap<Name, i64>,
    earlier: &Holdings,
    later: &Holdings,
    measure: fn(Tally) -> u64,
) {
    let mut room = room_between_roots(earlier, later, measure);
    let losers = Vec::from_iter(changes.iter().filter(|it| *it.1 < 0).map(|it| it.0.clone()));
    for loser in losers {
        while changes[&loser] < 0
            && let Some(way) = way_to_a_gain(&loser, changes, &room)
        {
            let gainer = &way[0];
            let steps = way.windows(2).map(|step| room[&step[1]][&step[0]]);
            let passed = steps.fold(changes[gainer].min(-changes[&loser]), i64::min);
            for step in way.windows(2) {
                (room.get_mut(&step[1]))
                    .map(|to| to.entry(step[0].clone()).and_modify(|it| *it -= passed));
            }
            changes.entry(gainer.clone()).and_modify(|it| *it -= passed);
            changes.entry(loser.clone()).and_modify(|it| *it += passed);
        }
    }
}

fn room_between_roots(earlier: &Holdings, later: &Holdings, measure: fn(Tally) -> u64) -> Room {
    let mut room = Room::new();
    for (block, before) in &earlier.trees.heads {
        if let Some(after) = later
            .trees
            .heads
            .get(block)
            .filter(|it| it.root != before.root)
        {
            let passed = measure(before.tally)
                .min(measure(after.tally))
                .cast_signed();
            *room
                .entry(before.root.clone())
                .or_default()
                .entry(after.root.clone())
                .or_default() += passed;
        }
    }
    for (first, other) in earlier.shared.keys().chain(later.shared.keys()) {
        let [before, after] =
            [earlier, later].map(|it| measure(it.shared_by(first, other)).cast_signed());
        let (from, to) = if after > before {
            (other, first)
        } else {
            (first, other)
        };
        let most = room
            .entry(from.clone())
            .or_default()
            .entry(to.clone())
            .or_default();
        *most = (after - before).abs().max(*most);
    }
    room
}

/// The shortest series of roots by which blocks can have passed from `loser` to one that has gained, last first.
fn way_to_a_gain(loser: &Name, changes: &BTreeMap<Name, i64>, room: &Room) -> Option<Vec<Name>> {
    let mut reached_from = BTreeMap::from([(loser, None)]);
    let mut queue = VecDeque::from([loser]);
    while let Some(root) = queue.pop_front() {
        if changes.get(root).is_some_and(|&change| change > 0) {
            return Some(
                std::iter::successors(Some(root), |it| reached_from[it])
                    .cloned()
                    .collect(),
            );
        }
        for (next, _) in room.get(root).into_iter().flatten().filter(|it| *it.1 > 0) {
            reached_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                Some(root)
            });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A scan in which each pair of roots shares so many bytes.
    fn sharing(pairs: &[(&str, &str, u64)]) -> Holdings {
        let shared = pairs
            .iter()
            .map(|&(first, other, bytes)| ((first.into(), other.into()), Tally::one(bytes)));
        Holdings {
            shared: shared.collect(),
            ..Holdings::default()
        }
    }

    fn net<const N: usize>(
        changes: [(&str, i64); N],
        earlier: &Holdings,
        later: &Holdings,
    ) -> [i64; N] {
        let mut net = BTreeMap::from_iter(changes.map(|(root, bytes)| (Name::from(root), bytes)));
        cancel_handovers(&mut net, earlier, later, |it| it.bytes);
        changes.map(|(root, _)| net[root])
    }

    #[test]
    fn a_cursor_that_moves_from_one_list_to_another_changes_neither() {
        let (earlier, later) = (
            sharing(&[("cursor", "a", 500)]),
            sharing(&[("cursor", "b", 500)]),
        );
        assert_eq!(
            net([("a", 530), ("b", -500), ("cursor", 0)], &earlier, &later),
            [30, 0, 0]
        );
    }

    #[test]
    fn what_one_owner_frees_does_not_hide_what_another_gains_though_they_share_blocks() {
        let scan = sharing(&[("cache", "queue", 9000)]);
        assert_eq!(
            net([("cache", 1800), ("queue", -300)], &scan, &scan),
            [1800, -300]
        );
    }
}
