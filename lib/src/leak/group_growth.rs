//! Which groups grew between two scans.

use std::cmp::Reverse;

use serde::Serialize;

use super::allocation_stack::AllocationStack;
use super::group::Group;
use super::verdict::Verdict;
use crate::profile::pair_by;

/// How a group changed between two scans.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// The group's [name](Group::name).
    pub name: String,
    /// The verdict on the group's blocks.
    pub verdict: Verdict,
    /// The group's [allocation stack](Group::stack).
    #[serde(flatten)]
    pub stack: AllocationStack,
    /// The number of blocks that the group gained, which is negative if it shrank.
    pub blocks: i64,
    /// The number of bytes that the group gained, which is negative if it shrank.
    pub bytes: i64,
}

/// The groups that gained or lost blocks or bytes between two scans, the one that gained most bytes
/// first. Groups are paired by name, verdict and stack from the site outward.
pub(super) fn group_growth_between(earlier: &[Group], later: &[Group]) -> Vec<Growth> {
    let mut pairs = pair_by(later, earlier, |&group| {
        (&group.name, group.verdict, group.stack.site_and_callers())
    });
    pairs.sort_keys();
    let growth = pairs.values().map(|pair| {
        let group = pair.first();
        Growth {
            name: group.name.clone(),
            verdict: group.verdict,
            stack: group.stack.clone(),
            blocks: pair.growth(|group| group.tally.blocks) as i64,
            bytes: pair.growth(|group| group.tally.bytes) as i64,
        }
    });
    let mut growth = Vec::from_iter(growth);
    growth.retain(|change| change.blocks != 0 || change.bytes != 0);
    growth.sort_by_key(|change| Reverse(change.bytes));
    growth
}
