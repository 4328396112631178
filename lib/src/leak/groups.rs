//! Blocks gathered by what they are, and what grew between two scans.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::graph::Graph;
use super::marks::Marks;
use super::names::{Description, Namer, Signature};
use super::{Scan, Verdict};
use crate::address::RuntimeAddress;
use crate::heap::Tally;
use crate::heap::blocks::{Block, Run};
use crate::profile::{Labels, Profile};

/// Blocks with the same verdict and the same allocation stack or, without one, type or size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The function that allocated them, their C++ type, or `64-byte blocks`.
    pub name: String,
    /// The verdict on each.
    pub verdict: Verdict,
    /// The blocks themselves.
    #[serde(flatten)]
    pub tally: Tally,
    /// Their bytes and, if they are definitely lost, those of the lost blocks that they lead to.
    pub retained_bytes: u64,
    /// The one with the lowest address.
    pub example: RuntimeAddress,
    /// Their C++ type.
    #[serde(rename = "type")]
    pub class: Option<String>,
    /// Their allocation stack, innermost first, as `function (file:line)`.
    pub stack: Vec<String>,
}

/// The groups of one scan, and the same as a [`Profile`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Groups {
    /// The worst verdict first, and then by retained bytes.
    pub list: Vec<Group>,
    /// One sample for each group, labelled with its verdict and its type.
    pub profile: Profile,
}

/// How a group changed between two scans.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// As in [`Group`].
    pub name: String,
    /// As in [`Group`].
    pub verdict: Verdict,
    /// As in [`Group`].
    pub stack: Vec<String>,
    /// The blocks that it gained; negative if it shrank.
    pub blocks: i64,
    /// The bytes that it gained; negative if it shrank.
    pub bytes: i64,
}

impl Groups {
    /// The groups that differ from those of an earlier scan, by the bytes that they gained.
    pub fn growth_since(&self, earlier: &Self) -> Vec<Growth> {
        let mut changes = BTreeMap::new();
        for (groups, sign) in [(self, 1i64), (earlier, -1)] {
            for group in &groups.list {
                let (blocks, bytes): &mut (i64, i64) = changes
                    .entry((&group.name, group.verdict, &group.stack))
                    .or_default();
                *blocks += sign * group.tally.blocks.cast_signed();
                *bytes += sign * group.tally.bytes.cast_signed();
            }
        }
        let mut growth: Vec<_> = (changes.into_iter().filter(|&(_, change)| change != (0, 0)))
            .map(|((name, verdict, stack), (blocks, bytes))| Growth {
                name: name.clone(),
                verdict,
                stack: stack.clone(),
                blocks,
                bytes,
            })
            .collect();
        growth.sort_by_key(|growth| Reverse(growth.bytes));
        growth
    }
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    tally: Tally,
    retained: u64,
    example: u64,
}

impl Count {
    fn add(&mut self, other: Self) {
        self.tally += other.tally;
        self.retained += other.retained;
        self.example = self.example.min(other.example);
    }
}

type Kind<'a> = (Verdict, Signature<'a>);

/// Counts the blocks of each kind, and lists the kinds by their first block.
pub(super) fn census<'a>(
    graph: &Graph<'a>,
    marks: &Marks,
    with_reachable: bool,
) -> Vec<(Kind<'a>, Count)> {
    type Counts<'a> = HashMap<Kind<'a>, Count>;
    let add = |mut counts: Counts<'a>, (kind, count): (Kind<'a>, Count)| {
        counts
            .entry(kind)
            .and_modify(|sum| sum.add(count))
            .or_insert(count);
        counts
    };
    let entry = |block: Block| {
        let verdict = marks.verdict(block.id)?;
        let others = if verdict == Verdict::Definite {
            marks.retained.get(&block.id)
        } else {
            None
        };
        let count = Count {
            tally: Tally::one(block.size),
            retained: block.size + others.unwrap_or(&0),
            example: block.start,
        };
        Some(((verdict, Signature::of(graph, block)), count))
    };
    let count_run = |counts, run: &Run| match with_reachable {
        true => run.iter().filter_map(entry).fold(counts, add),
        false => run
            .outside(&marks.reachable)
            .filter_map(entry)
            .fold(counts, add),
    };
    let counts = (graph
        .blocks
        .runs()
        .par_iter()
        .fold(Counts::default, count_run))
    .reduce(Counts::default, |counts, more| {
        more.into_iter().fold(counts, add)
    });
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|(_, count)| count.example);
    counts
}

impl Scan<'_> {
    /// Groups the blocks that are not reachable.
    pub fn leaks(&self) -> Groups {
        self.groups(false)
    }

    /// Groups all blocks, the reachable too.
    pub fn all_groups(&self) -> Groups {
        self.groups(true)
    }

    fn groups(&self, with_reachable: bool) -> Groups {
        let mut namer = Namer::new(&self.graph, &self.heap.modules);
        let mut merged: HashMap<(Verdict, Description), Count> = HashMap::default();
        for ((verdict, signature), count) in census(&self.graph, &self.marks, with_reachable) {
            let entry = merged.entry((verdict, namer.describe(signature)));
            entry.and_modify(|sum| sum.add(count)).or_insert(count);
        }
        let mut merged: Vec<_> = merged.into_iter().collect();
        merged.sort_unstable_by_key(|&((verdict, _), count)| {
            (Reverse((verdict, count.retained)), count.example)
        });
        let mut list = Vec::new();
        for ((verdict, Description { name, stack, class }), count) in merged {
            let mut labels = Labels::default().with(Labels::VERDICT, verdict.name());
            if let Some(class) = &class {
                labels = labels.with(Labels::TYPE, class.name.clone());
            }
            let labels = namer.builder.labels(labels);
            let frames = if stack.is_empty() {
                &vec![namer.builder.named_frame(&name)]
            } else {
                &stack
            };
            namer.builder.sample(
                frames,
                &[count.tally.blocks as f64, count.tally.bytes as f64],
                labels,
            );
            list.push(Group {
                name: name.to_string(),
                verdict,
                tally: count.tally,
                retained_bytes: count.retained,
                example: RuntimeAddress(count.example),
                class: class.map(|class| class.name.to_string()),
                stack: stack.iter().map(|&frame| namer.frame_text(frame)).collect(),
            });
        }
        namer.builder.warnings.extend_from_slice(&self.warnings);
        namer.builder.inputs.push(self.graph.process.name().into());
        Groups {
            list,
            profile: namer.finish(),
        }
    }
}
