//! Blocks gathered by what they are, and what grew between two scans.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::census::{GroupTotals, Population, count_blocks};
use super::names::{BlockDescription, BlockNamer};
use super::owners::{Owner, OwnerGrowth, growth_between};
use super::program::ProgramIdentity;
use super::scan::Scan;
use super::verdict::Verdict;
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::heap::{Heap, Tally};
use crate::profile::{Builder, Labels, Profile};
use crate::text::{counted, grouped};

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

/// How many of the lost blocks have an allocation stack.
struct StackCoverage<'a> {
    heap: &'a Heap<'a>,
    lost: Tally,
    with_stack: Tally,
}

impl<'a> StackCoverage<'a> {
    fn of(groups: &[Group], heap: &'a Heap<'a>) -> Self {
        let lost = groups
            .iter()
            .filter(|group| group.verdict >= Verdict::Indirect);
        let with_stack = lost.clone().filter(|group| !group.stack.is_empty());
        Self {
            heap,
            lost: lost.map(|group| group.tally).sum(),
            with_stack: with_stack.map(|group| group.tally).sum(),
        }
    }

    /// Warns if the allocator records stacks, but has none for some of the lost blocks.
    fn partial_warning(&self) -> Option<Warning> {
        if !self.heap.findings.has_stacks() || self.with_stack == self.lost {
            return None;
        }
        let settings = self.heap.walker.stack_settings;
        let advice = format!("for a stack of every block, run the program with {settings}");
        let lost_blocks = counted(self.lost.blocks, "lost block");
        let message = if self.with_stack.blocks == 0 {
            format!(
                "only a sample of the blocks has stacks, and that misses the {lost_blocks}; {advice}"
            )
        } else {
            format!(
                "there are stacks for only {} of the {lost_blocks} ({} of {}), so a group with a stack is a sample of \
                 what its line lost, and the rest is grouped by type or size; {advice}",
                grouped(self.with_stack.blocks),
                grouped(self.with_stack.bytes),
                counted(self.lost.bytes, "byte"),
            )
        };
        Some(Warning::new("some-stacks", message).about(self.heap.process.name()))
    }

    fn advice(&self) -> Option<String> {
        let settings = self.heap.walker.stack_settings;
        (self.lost.blocks > 0 && !self.heap.findings.has_stacks()).then(|| {
            format!(
                "To see which lines allocated the lost blocks, run the program with {settings}."
            )
        })
    }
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
    /// The group's [site](Group::site).
    pub site: Option<String>,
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
                let key = (&group.name, group.verdict, group.stack_from_site());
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

    /// The owners that differ from those of an earlier scan, the one that gained most bytes first.
    pub fn owner_growth_since(&self, earlier: &Self) -> Vec<OwnerGrowth> {
        growth_between(&earlier.owners, &self.owners)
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
    pub fn stack_from_site(&self) -> &[String] {
        from_site(&self.stack, self.site.as_ref())
    }
}

fn from_site<'a>(stack: &'a [String], site: Option<&String>) -> &'a [String] {
    let depth = stack.iter().position(|frame| Some(frame) == site);
    &stack[depth.unwrap_or(0)..]
}

impl Growth {
    /// The frames of [`stack`](Self::stack) from the site outward.
    pub fn stack_from_site(&self) -> &[String] {
        from_site(&self.stack, self.site.as_ref())
    }

    /// A change of zero in `group`.
    fn none_in(group: &Group) -> Self {
        Self {
            name: group.name.clone(),
            verdict: group.verdict,
            stack: group.stack.clone(),
            site: group.site.clone(),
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
