//! How often each basic block ran.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::data::Report;
use crate::profile::Frame;

/// The start of each block and its count, the most frequent first.
pub(crate) fn blocks(report: &Report) -> Vec<(&Frame, i128)> {
    let mut blocks = IndexMap::<_, i128, RandomState>::default();
    for (profile, sign) in report.signed() {
        for block in profile.block_counts() {
            *blocks.entry(&profile[block.frame]).or_default() +=
                sign as i128 * i128::from(block.count);
        }
    }
    (blocks.sorted_by(|_, one, _, other| other.abs().cmp(&one.abs()))).collect()
}
