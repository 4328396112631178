//! Blocks gathered by what they are.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;

use super::census::{Population, count_blocks};
use super::group::Group;
use super::group_growth::{Growth, group_growth_between};
use super::holdings::Holdings;
use super::marked_heap::MarkedHeap;
use super::names::{BlockDescription, BlockNamer};
use super::owner_growth::{OwnerGrowth, owner_growth_between};
use super::program::ProgramIdentity;
use super::stack_coverage::StackCoverage;
use super::verdict::Verdict;
use crate::Result;
use crate::heap::Tally;
use crate::profile::{Builder, Labels, Profile};

/// The groups of one scan, as a list and as a [`Profile`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Groups {
    /// The groups with the worst verdict come first, and among them those that retain the most.
    pub list: Vec<Group>,
    /// A profile of the same blocks with their whole stacks, labelled with their verdicts and types.
    pub profile: Profile,
    /// A sentence on how to get allocation stacks, if blocks are lost and the process has none.
    pub stack_advice: Option<String>,
    /// Only groups that can be compared have them.
    pub(super) holdings: Option<Arc<Holdings>>,
    program: ProgramIdentity,
}

impl Groups {
    /// Counts the blocks of `population`, and makes one group of those with the same verdict and
    /// description, the worst and largest first. Also builds their profile, and the advice or
    /// warning about missing allocation stacks.
    pub(super) fn new(marked: &MarkedHeap<'_>, population: Population) -> Self {
        let mut namer = BlockNamer::new(&marked.graph, &marked.heap.modules);
        let counted = count_blocks(&marked.graph, &marked.classification, population);
        let signatures = Vec::from_iter(counted.iter().map(|((_, signature), _)| *signature));
        let descriptions = namer.describe_all(&signatures);
        let described = counted.into_iter().zip(descriptions);
        // Several signatures can make one group: two calls on one line, or two ways through a
        // library. They come in the order of their addresses, so the first has the example.
        let list = sum_groups(described.map(|(((verdict, _), totals), description)| {
            add_sample(&mut namer.builder, verdict, &description, totals.tally);
            Group::new(verdict, &description, totals)
        }));
        let stacks = StackCoverage::of(&list, marked.heap);
        let mut profile = marked.finish_profile(namer);
        profile.warnings.extend(stacks.partial_warning());
        Self {
            stack_advice: stacks.advice(),
            list,
            profile,
            holdings: None,
            program: ProgramIdentity::of(marked.heap),
        }
    }

    /// Refuses a `baseline` of another program, kind of machine or allocator, and adds a warning to the
    /// profile if it is of another build.
    pub(super) fn check_baseline(&mut self, baseline: &Self) -> Result<()> {
        let warning = self.program.check_baseline(&baseline.program)?;
        self.profile.warnings.extend(warning);
        Ok(())
    }

    /// The groups that differ from those of an earlier scan, the one that gained most bytes first.
    pub(crate) fn growth_since(&self, earlier: &Self) -> Vec<Growth> {
        group_growth_between(&earlier.list, &self.list)
    }

    /// The owners that differ from those of an earlier scan, the one that gained most bytes first.
    /// `None` unless both scans have grouped [all blocks](super::Scan::all_groups).
    pub(crate) fn owner_growth_since(&self, earlier: &Self) -> Option<Vec<OwnerGrowth>> {
        Some(owner_growth_between(
            earlier.holdings.as_ref()?,
            self.holdings.as_ref()?,
        ))
    }
}

/// Adds a group's blocks and bytes to the profile, labelled with its verdict and its type. One
/// without a stack has its name as its only frame.
fn add_sample(
    builder: &mut Builder,
    verdict: Verdict,
    description: &BlockDescription,
    tally: Tally,
) {
    let mut labels = Labels::default().with(Labels::VERDICT, verdict.name());
    if let Some(class) = &description.class {
        labels = labels.with(Labels::TYPE, class.name.clone());
    }
    let labels = builder.labels(labels);
    let values = [tally.blocks as f64, tally.bytes as f64];
    if description.frames.is_empty() {
        let frame = builder.named_frame(&description.name);
        builder.sample(&[frame], &values, labels);
    } else {
        builder.sample(&description.frames, &values, labels);
    }
}

/// Makes one group of the `groups` that are alike, with the example of the first. Those with the worst
/// verdict come first, and among them those that retain the most.
pub(crate) fn sum_groups(groups: impl IntoIterator<Item = Group>) -> Vec<Group> {
    let mut sums: IndexMap<_, Group> = IndexMap::new();
    for group in groups {
        let stack = group.stack.site_and_callers().to_vec();
        let key = (
            group.verdict,
            group.name.clone(),
            group.class.clone(),
            stack,
        );
        let entry = sums.entry(key).and_modify(|sum| {
            sum.tally += group.tally;
            sum.retained_bytes += group.retained_bytes;
        });
        entry.or_insert(group);
    }
    let mut list = Vec::from_iter(sums.into_values());
    list.sort_by_key(|it| (Reverse(it.verdict), Reverse(it.retained_bytes), it.example));
    list
}
