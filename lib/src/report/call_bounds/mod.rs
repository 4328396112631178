//! The least and the most that each figure of a profile of calls can be.
//!
//! Such a profile says where each sample was and who called whom, but not which call a sample was
//! in. A function's total holds at least the samples of the functions that were only ever reached
//! through it, and at most those of all that it can lead to.

mod dominators;
mod fates;
mod reach;
mod roots;
mod side;
#[cfg(test)]
mod tests;

pub(super) use fates::Fates;
pub(super) use roots::Roots;
pub(super) use side::{SideBounds, Unabridged};

use super::bounds::Bounds;
use super::graph::{Edge, Graph};
use super::sums::{SideSample, Sides};
use crate::profile::FunctionId;

/// The bounds of a report's figures in one metric, less the baseline's. Each method gives `None` if
/// the profiles have stacks, which measure everything.
#[derive(Clone, Copy)]
pub(crate) struct Estimates<'a> {
    pub(super) sides: &'a [SideBounds],
    pub(super) metric: usize,
}

impl<'a> Estimates<'a> {
    /// Those of the profile alone.
    pub(crate) fn without_baseline(self) -> Self {
        let sides = &self.sides[..self.sides.len().min(1)];
        Self { sides, ..self }
    }

    /// The bounds of the sum of all own costs.
    pub(crate) fn whole(self) -> Option<Bounds> {
        Bounds::less_baseline(self.sides.iter().map(|it| it.metrics[self.metric].whole))
    }

    pub(crate) fn own(self, function: FunctionId) -> Option<Bounds> {
        Bounds::less_baseline(self.each(function, |it, metric| &it.metrics[metric].own))
    }

    pub(crate) fn total(self, function: FunctionId) -> Option<Bounds> {
        Bounds::less_baseline(self.totals(function))
    }

    /// The bounds of how often `function` was entered.
    pub(crate) fn calls(self, function: FunctionId) -> Option<Bounds> {
        Bounds::less_baseline(self.each(function, |it, _| &it.calls))
    }

    /// The bounds of a box of `function` in a flame graph, in which it `has_several` or only one.
    pub(crate) fn of_box(self, function: FunctionId, has_several: bool) -> Option<Bounds> {
        let of_box = |total: Bounds| if has_several { total.of_part() } else { total };
        Bounds::less_baseline(self.totals(function).map(of_box))
    }

    /// The bounds of what the calls of an edge cost. `graphs` has that of each side.
    pub(crate) fn edge<'g>(
        self,
        &Edge { caller, callee, .. }: &Edge<'_>,
        graphs: impl Iterator<Item = &'g Graph>,
    ) -> Option<Bounds> {
        Bounds::less_baseline(self.totals(callee).zip(graphs).map(|(total, graph)| {
            if !graph.has_edge(caller, callee) {
                Bounds::default()
            } else if graph.has_one_caller(callee) {
                total
            } else {
                total.of_part()
            }
        }))
    }

    /// The bounds of the own costs of `count` parts, such as modules or groups, which add up to the
    /// whole. `part_of` gives the part of a sample. `None` also if no own cost is an estimate.
    pub(super) fn parts(
        self,
        sides: Sides<'a>,
        count: usize,
        part_of: impl Fn(SideSample<'a>) -> Option<usize>,
    ) -> Option<Vec<Bounds>> {
        if !self.has_estimated_own_costs() {
            return None;
        }
        let mut of_sides = Vec::new();
        for (side, (profile, bounds)) in sides.profiles().zip(self.sides).enumerate() {
            let bounds = &bounds.metrics[self.metric];
            let mut parts = vec![Bounds::default(); count];
            // The parts that have samples of each function whose own cost is an estimate.
            let mut spread = vec![Vec::new(); bounds.own.len()];
            for (index, sample) in profile.samples().enumerate() {
                let stack = sample.stack;
                let of_side = SideSample {
                    side,
                    profile,
                    index,
                    stack,
                };
                let Some((function, part)) = of_side.function().zip(part_of(of_side)) else {
                    continue;
                };
                if !bounds
                    .own
                    .get(function.index())
                    .is_some_and(|it| it.is_estimate())
                {
                    parts[part] += Bounds::exact(sample.values[self.metric]);
                } else if !spread[function.index()].contains(&part) {
                    spread[function.index()].push(part);
                }
            }
            // A function that the estimate gives no sample may be in any part.
            let mut unplaced = 0.0;
            for (&own, places) in bounds
                .own
                .iter()
                .zip(spread)
                .filter(|it| it.0.is_estimate())
            {
                match places[..] {
                    [] => unplaced += own.high,
                    [only] => parts[only] += own,
                    _ => places.iter().for_each(|&part| parts[part] += own.of_part()),
                }
            }
            let all: Bounds = parts.iter().copied().sum();
            let narrowed = parts.into_iter().map(|part| Bounds {
                low: part
                    .low
                    .max(bounds.whole.low - unplaced - (all.high - part.high)),
                high: (part.high + unplaced).min(bounds.whole.high - (all.low - part.low)),
            });
            of_sides.push(Vec::from_iter(narrowed));
        }
        let of_part = |part| Bounds::less_baseline(of_sides.iter().map(|it: &Vec<_>| it[part]));
        (0..count).map(of_part).collect()
    }

    /// Whether a filter or a hidden function has made some own cost an estimate.
    pub(crate) fn has_estimated_own_costs(self) -> bool {
        let mut own = self
            .sides
            .iter()
            .flat_map(|it| &it.metrics[self.metric].own);
        own.any(|bounds| bounds.is_estimate())
    }

    fn totals(self, function: FunctionId) -> impl Iterator<Item = Bounds> {
        self.each(function, |it, metric| &it.metrics[metric].total)
    }

    /// For each side, the entry of `function` in a `table`. One that was added later has no cost.
    fn each(
        self,
        function: FunctionId,
        table: fn(&'a SideBounds, usize) -> &'a Vec<Bounds>,
    ) -> impl Iterator<Item = Bounds> {
        let tables = self.sides.iter().map(move |side| table(side, self.metric));
        tables.map(move |table| table.get(function.index()).copied().unwrap_or_default())
    }
}
