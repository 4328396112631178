//! Counting blocks by their verdicts and signatures, before any of them has a name.

use std::ops::AddAssign;

use foldhash::HashMap;
use rayon::prelude::*;

use super::classify::Classification;
use super::graph::HeapGraph;
use super::names::BlockSignature;
use super::verdict::Verdict;
use crate::heap::Tally;
use crate::heap::blocks::Block;

/// Which blocks a census counts.
#[derive(Clone, Copy)]
pub(super) enum Population {
    Unreachable,
    All,
}

/// The figures of some blocks that are alike.
#[derive(Clone, Copy)]
pub(super) struct GroupTotals {
    pub tally: Tally,
    /// Their own bytes, and those of the lost blocks that they lead to.
    pub retained_bytes: u64,
    pub lowest_address: u64,
}

impl AddAssign for GroupTotals {
    /// Adds the tally and the retained bytes of `other`, and keeps the lower of the two lowest
    /// addresses.
    fn add_assign(&mut self, other: Self) {
        self.tally += other.tally;
        self.retained_bytes += other.retained_bytes;
        self.lowest_address = self.lowest_address.min(other.lowest_address);
    }
}

type CensusKey<'a> = (Verdict, BlockSignature<'a>);
type Census<'a> = HashMap<CensusKey<'a>, GroupTotals>;

/// The signatures of all blocks that are not suppressed. One may be there for several verdicts.
pub(super) fn all_signatures<'a>(
    graph: &HeapGraph<'a>,
    classification: &Classification,
) -> Vec<BlockSignature<'a>> {
    let counted = count_blocks(graph, classification, Population::All).into_iter();
    counted.map(|((_, signature), _)| signature).collect()
}

/// Counts the blocks of `population` for each verdict and signature, and lists the counts by their
/// lowest addresses. Suppressed blocks are left out.
pub(super) fn count_blocks<'a>(
    graph: &HeapGraph<'a>,
    classification: &Classification,
    population: Population,
) -> Vec<(CensusKey<'a>, GroupTotals)> {
    let runs = graph.blocks.runs().par_iter();
    let partial = runs.fold(Census::default, |mut census, run| {
        let count = |block| add_block(&mut census, graph, classification, block);
        match population {
            Population::All => run.iter().for_each(count),
            Population::Unreachable => run.outside(&classification.reachable).for_each(count),
        }
        census
    });
    let mut counts = Vec::from_iter(partial.reduce(Census::default, add_censuses));
    counts.sort_unstable_by_key(|(_, totals)| totals.lowest_address);
    counts
}

/// Adds `block` to `census` under its verdict and signature, unless it is suppressed. A definite
/// leak also retains the bytes of the lost blocks that it leads to.
fn add_block<'a>(
    census: &mut Census<'a>,
    graph: &HeapGraph<'a>,
    classification: &Classification,
    block: Block,
) {
    let Some(verdict) = classification.verdict(block.id) else {
        return;
    };
    let mut totals = GroupTotals {
        tally: Tally::one(block.size),
        retained_bytes: block.size,
        lowest_address: block.start,
    };
    if verdict == Verdict::Definite {
        totals.retained_bytes += classification.indirect_bytes.get(&block.id).unwrap_or(&0);
    }
    let key = (verdict, BlockSignature::of(graph, block));
    census
        .entry(key)
        .and_modify(|sum| *sum += totals)
        .or_insert(totals);
}

/// Merges two censuses. For a key that both have, the counts are added and the lower address is
/// kept.
fn add_censuses<'a>(mut census: Census<'a>, other: Census<'a>) -> Census<'a> {
    for (key, totals) in other {
        census
            .entry(key)
            .and_modify(|sum| *sum += totals)
            .or_insert(totals);
    }
    census
}
