//! Blocks gathered by what they are.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::census::{GroupTotals, Population, count_blocks};
use super::group_growth::{Growth, group_growth_between};
use super::names::{BlockDescription, BlockNamer};
use super::owner_growth::{OwnerGrowth, owner_growth_between};
use super::owners::Owner;
use super::program::ProgramIdentity;
use super::scan::Scan;
use super::stack_coverage::StackCoverage;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::heap::Tally;
use crate::profile::{Builder, Labels, Profile};

/// Blocks with the same verdict and the same allocation stack from the user's own code
/// outward or, without a stack, the same type or size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The user's function that allocated the blocks, their C++ type, or a name such as `64-byte blocks`.
    pub name: String,
    /// The verdict on each block.
    pub verdict: Verdict,
    /// The number and the size of the blocks.
    #[serde(flatten)]
    pub tally: Tally,
    /// The blocks' bytes and, if they are definitely lost, those of the lost blocks that they lead to.
    pub retained_bytes: u64,
    /// The lowest address of any of the blocks.
    pub example: RuntimeAddress,
    /// The blocks' C++ type, if they have a vtable.
    #[serde(rename = "type")]
    pub class: Option<String>,
    /// The allocation stack of the example, innermost first, with each frame as `function (file:line)`.
    pub stack: Vec<String>,
    /// The innermost frame of the user's own code. From there outward, all the blocks have one stack.
    pub site: Option<String>,
}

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
    owners: Vec<Owner>,
    program: ProgramIdentity,
}

impl Groups {
    /// The groups that differ from those of an earlier scan, the one that gained most bytes first.
    ///
    /// [`Scan::groups_to_compare_with`] checks that the two scans can be compared.
    pub fn growth_since(&self, earlier: &Self) -> Vec<Growth> {
        group_growth_between(&earlier.list, &self.list)
    }

    /// The owners that differ from those of an earlier scan, the one that gained most bytes first.
    pub fn owner_growth_since(&self, earlier: &Self) -> Vec<OwnerGrowth> {
        owner_growth_between(&earlier.owners, &self.owners)
    }
}

impl Group {
    fn new(
        verdict: Verdict,
        description: &BlockDescription,
        totals: GroupTotals,
        namer: &BlockNamer<'_>,
    ) -> Self {
        let stack = Vec::from_iter(
            description
                .stack
                .iter()
                .map(|&frame| namer.frame_text(frame)),
        );
        Self {
            name: description.name.to_string(),
            verdict,
            tally: totals.tally,
            retained_bytes: totals.retained_bytes,
            example: RuntimeAddress(totals.lowest_address),
            class: description
                .class
                .as_ref()
                .map(|class| class.name.to_string()),
            site: stack.get(description.site).cloned(),
            stack,
        }
    }

    /// The frames of [`stack`](Self::stack) from the site outward.
    pub(crate) fn stack_from_site(&self) -> &[String] {
        frames_from_site(&self.stack, self.site.as_ref())
    }
}

/// The frames of `stack` from `site` outward, or all of them if there is no site.
pub(super) fn frames_from_site<'a>(stack: &'a [String], site: Option<&String>) -> &'a [String] {
    let depth = stack.iter().position(|frame| Some(frame) == site);
    &stack[depth.unwrap_or(0)..]
}

impl Scan<'_> {
    /// Groups the blocks that are not reachable.
    pub fn leaks(&self) -> Groups {
        self.group(Population::Unreachable)
    }

    /// Groups all blocks, the reachable too.
    pub fn all_groups(&self) -> Groups {
        self.group(Population::All)
    }

    /// Groups all blocks, for a comparison with the groups of an earlier scan. The profile has a
    /// warning if `baseline` is from another program, build, kind of machine or allocator.
    pub fn groups_to_compare_with(&self, baseline: &Groups) -> Groups {
        let mut groups = self.all_groups();
        groups
            .profile
            .warnings
            .extend(groups.program.mismatch_warning(&baseline.program));
        groups
    }

    /// Counts the blocks of `population`, and makes one group of those with the same verdict and
    /// description.
    fn group(&self, population: Population) -> Groups {
        let mut namer = BlockNamer::new(&self.graph, &self.heap.modules);
        // Several signatures can make one group: two calls on one line, or two ways through a
        // library. They come in the order of their addresses, so the first has the example.
        let mut merged: IndexMap<_, Group> = IndexMap::new();
        for ((verdict, signature), totals) in
            count_blocks(&self.graph, &self.classification, population)
        {
            let description = namer.describe(signature);
            add_sample(&mut namer.builder, verdict, &description, totals.tally);
            let group = Group::new(verdict, &description, totals, &namer);
            let key = (
                verdict,
                description.name,
                description.class,
                group.stack_from_site().to_vec(),
            );
            let entry = merged.entry(key).and_modify(|sum| {
                sum.tally += totals.tally;
                sum.retained_bytes += totals.retained_bytes;
            });
            entry.or_insert(group);
        }
        let mut list = Vec::from_iter(merged.into_values());
        list.sort_unstable_by_key(|group| {
            (
                Reverse(group.verdict),
                Reverse(group.retained_bytes),
                group.example,
            )
        });
        let stacks = StackCoverage::of(&list, self.heap);
        let mut profile = self.finish_profile(namer);
        profile.warnings.extend(stacks.partial_warning());
        Groups {
            stack_advice: stacks.advice(),
            list,
            profile,
            owners: self.owners().to_vec(),
            program: ProgramIdentity::of(self.heap),
        }
    }
}

/// Adds a group to the profile. One without a stack has its name as its only frame.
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
    if description.stack.is_empty() {
        let frame = builder.named_frame(&description.name);
        builder.sample(&[frame], &values, labels);
    } else {
        builder.sample(&description.stack, &values, labels);
    }
}
