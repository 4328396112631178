//! Blocks gathered by what they are, and what grew between two scans.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::census::{GroupTotals, Population, count_blocks};
use super::names::{BlockDescription, BlockNamer};
use super::program::ProgramIdentity;
use super::scan::Scan;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::heap::Tally;
use crate::profile::{Builder, Labels, Profile};

/// Blocks with the same verdict and the same allocation stack or, without one, type or size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The function that allocated the blocks, their C++ type, or a name such as `64-byte blocks`.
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
    /// The blocks' allocation stack, innermost first, with each frame as `function (file:line)`.
    pub stack: Vec<String>,
}

/// The groups of one scan, as a list and as a [`Profile`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Groups {
    /// The groups with the worst verdict come first, and among them those that retain the most.
    pub list: Vec<Group>,
    /// A profile with one sample for each group, which is labelled with its verdict and its type.
    pub profile: Profile,
    program: ProgramIdentity,
}

/// How a group changed between two scans.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// The group's [name](Group::name).
    pub name: String,
    /// The verdict on the group's blocks.
    pub verdict: Verdict,
    /// The group's [allocation stack](Group::stack).
    pub stack: Vec<String>,
    /// The number of blocks that the group gained, which is negative if it shrank.
    pub blocks: i64,
    /// The number of bytes that the group gained, which is negative if it shrank.
    pub bytes: i64,
}

impl Groups {
    /// The groups that differ from those of an earlier scan, the one that gained most bytes first.
    ///
    /// [`Scan::groups_to_compare_with`] checks that the two scans can be compared.
    pub fn growth_since(&self, earlier: &Self) -> Vec<Growth> {
        let mut changes = BTreeMap::new();
        for (groups, sign) in [(self, 1), (earlier, -1)] {
            for group in &groups.list {
                let key = (&group.name, group.verdict, &group.stack);
                let change = changes.entry(key).or_insert_with(|| Growth::none_in(group));
                change.blocks += sign * group.tally.blocks.cast_signed();
                change.bytes += sign * group.tally.bytes.cast_signed();
            }
        }
        let mut growth = Vec::from_iter(changes.into_values());
        growth.retain(|change| change.blocks != 0 || change.bytes != 0);
        growth.sort_by_key(|change| Reverse(change.bytes));
        growth
    }
}

impl Growth {
    /// A change of zero in `group`.
    fn none_in(group: &Group) -> Self {
        Self {
            name: group.name.clone(),
            verdict: group.verdict,
            stack: group.stack.clone(),
            blocks: 0,
            bytes: 0,
        }
    }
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
        // Several signatures can have one description, as two calls on one line do.
        let mut merged: HashMap<(Verdict, BlockDescription), GroupTotals> = HashMap::default();
        for ((verdict, signature), totals) in
            count_blocks(&self.graph, &self.classification, population)
        {
            let entry = merged.entry((verdict, namer.describe(signature)));
            entry.and_modify(|sum| *sum += totals).or_insert(totals);
        }
        let mut merged = Vec::from_iter(merged);
        merged.sort_unstable_by_key(|&((verdict, _), totals)| {
            (
                Reverse(verdict),
                Reverse(totals.retained_bytes),
                totals.lowest_address,
            )
        });
        let mut list = Vec::new();
        for ((verdict, description), totals) in merged {
            add_sample(&mut namer.builder, verdict, &description, totals.tally);
            list.push(Group {
                name: description.name.to_string(),
                verdict,
                tally: totals.tally,
                retained_bytes: totals.retained_bytes,
                example: RuntimeAddress(totals.lowest_address),
                class: description.class.map(|class| class.name.to_string()),
                stack: description
                    .stack
                    .iter()
                    .map(|&frame| namer.frame_text(frame))
                    .collect(),
            });
        }
        namer.builder.warnings.extend_from_slice(self.warnings());
        namer.builder.inputs.push(self.graph.process.name().into());
        namer
            .builder
            .inputs
            .extend_from_slice(&self.suppression_files);
        Groups {
            list,
            profile: namer.into_profile(),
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
