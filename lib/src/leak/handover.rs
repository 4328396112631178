//! Tells blocks that have only changed hands between two scans from those that were allocated or freed.
//!
//! When a second variable comes to point at a cache, or a local variable hands it to a global one, the cache
//! may count under another root. That looks as if one owner had freed it and another had allocated it. But
//! blocks can pass only between two roots that share them in one of the scans, so the change in what those
//! share is the most that has passed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::holdings::Holdings;
use crate::heap::Tally;

type Name = Arc<str>;

/// Sets the losses among `changes` against the gains that those blocks have passed to. `measure` chooses the
/// figure of a tally that the changes are in.
pub(super) fn cancel_handovers(
    changes: &mut BTreeMap<Name, i64>,
    earlier: &Holdings,
    later: &Holdings,
    measure: fn(Tally) -> u64,
) {
    let mut room = BTreeMap::<Name, BTreeMap<Name, i64>>::new();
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

/// The shortest series of roots by which blocks can have passed from `loser` to one that has gained, last first.
fn way_to_a_gain(
    loser: &Name,
    changes: &BTreeMap<Name, i64>,
    room: &BTreeMap<Name, BTreeMap<Name, i64>>,
) -> Option<Vec<Name>> {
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
