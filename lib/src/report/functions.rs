//! The table of functions.

use super::call_bounds::SideBounds;
use super::graph::Graph;
use super::sums::{Change, Sides, Sums, largest_first, sum_by_rows};
use crate::profile::{Function, FunctionId, Module, Profile};

/// What one function cost or, with a baseline, how that changed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    pub(crate) id: FunctionId,
    /// The function.
    pub function: &'a Function,
    /// The module that holds it.
    pub module: Option<&'a Module>,
    /// What it cost itself, for each of [`Report::metrics`](super::Report::metrics).
    pub own: &'a [f64],
    /// What it and its callees cost. [`Report::bounds`](super::Report::bounds) says whether that is an
    /// estimate.
    pub total: &'a [f64],
    /// How often it was entered, recursion included, if the profile counted calls.
    pub calls: Option<i128>,
    /// What it cost itself in the baseline, if there is one.
    pub old: Option<&'a [f64]>,
    /// How its own cost changed, if there is a baseline.
    pub change: Option<Change>,
}

/// The order of a report's rows. Numbers go from the largest, or the largest change, down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sort {
    /// By what a function cost itself.
    #[default]
    Own,
    /// By what it and its callees cost.
    Total,
    /// By how often it was called.
    Calls,
    /// By name.
    Name,
}

/// The costs and the calls of each function, by its ID.
#[derive(Debug)]
pub(super) struct FunctionSums {
    pub sums: Sums,
    /// Times entered, less the baseline's. It is `None` if calls were not counted.
    calls: Option<Vec<i128>>,
    /// Whether a sample or an arc names it.
    is_present: Vec<bool>,
    /// The total in the metric that is shown, before it was brought within its bounds.
    total_by_calls: Vec<f64>,
}

impl FunctionSums {
    /// Adds up the own cost, the total and the calls of each function of `sides`. If calls were
    /// counted, `graphs` has the graph of each side, whose edges give the callees' part of each
    /// total where there are no stacks. Otherwise it is empty. Each total is kept within the `bounds` of its side.
    pub(super) fn new(sides: Sides<'_>, graphs: &[&Graph], bounds: &[SideBounds]) -> Self {
        let count = sides.profile.functions.len();
        // These tables fit the processor's cache, and those of the frames do not.
        let functions_of_frames =
            |side: &Profile| Vec::from_iter(side.frames.iter().map(|frame| frame.function));
        let functions = Vec::from_iter(sides.profiles().map(functions_of_frames));
        let mut sums = sum_by_rows(sides, count, |sample, rows| {
            let functions = &functions[sample.side];
            rows.extend(
                sample
                    .stack
                    .iter()
                    .map(|frame| Some(functions[frame.index()].index())),
            );
        });
        let mut is_present = Vec::from_iter((0..count).map(|row| sums.has_samples(row)));
        for (side, graph) in graphs.iter().enumerate() {
            for &(callee, _) in graph.outside_calls() {
                is_present[callee.index()] = true;
            }
            for edge in graph.edges().filter(|edge| !edge.is_inlined) {
                if sides.profile.lacks_stacks() {
                    sums.add_to_total(side, edge.caller.index(), edge.cost);
                }
                is_present[edge.caller.index()] = true;
                is_present[edge.callee.index()] = true;
            }
        }
        let total_by_calls = (0..count)
            .map(|row| sums.total(row)[sides.metric])
            .collect();
        for (side, bounds) in bounds.iter().enumerate() {
            sums.keep_totals_within(side, |row, metric| {
                bounds.metrics[metric].total.get(row).copied()
            });
        }
        let calls = graphs.iter().map(|graph| graph.calls_of_each_function());
        let calls =
            calls.reduce(|new, old| new.iter().zip(old).map(|(new, old)| new - old).collect());
        Self {
            sums,
            calls,
            is_present,
            total_by_calls,
        }
    }
}

/// Gives the rows of the functions of a report.
#[derive(Clone, Copy)]
pub(crate) struct FunctionTable<'a> {
    pub(super) sides: Sides<'a>,
    pub(super) functions: &'a FunctionSums,
}

impl<'a> FunctionTable<'a> {
    /// The row of the function `id`: its module, costs and calls and, with a baseline, their
    /// change.
    pub(crate) fn row(self, id: FunctionId) -> Row<'a> {
        let FunctionSums { sums, calls, .. } = self.functions;
        let (profile, row) = (self.sides.profile, id.index());
        Row {
            id,
            function: &profile[id],
            module: profile[id].module.map(|module| &profile[module]),
            own: sums.own(row),
            total: sums.total(row),
            calls: calls.as_ref().map(|calls| calls[row]),
            old: sums.old_own(row),
            change: sums.change(row),
        }
    }

    /// The total of `id` in the metric that is shown as gprof has it, even where that is out of bounds.
    pub(crate) fn total_by_calls(self, id: FunctionId) -> f64 {
        self.functions.total_by_calls[id.index()]
    }

    /// The functions that have a row, in no order.
    pub(crate) fn ids(self) -> impl Iterator<Item = FunctionId> {
        let is_present = &self.functions.is_present;
        let present = (0..is_present.len()).filter(move |&row| is_present[row]);
        present.map(FunctionId::new)
    }

    /// The functions that a picture or a short table shows: all of those whose calls were counted,
    /// and otherwise those that have a cost or, in a comparison, a change.
    pub(crate) fn notable_ids(self) -> Vec<FunctionId> {
        if self.functions.calls.is_some() && self.sides.baseline.is_none() {
            return self.ids().collect();
        }
        let metric = self.sides.metric;
        let is_notable = |&id: &FunctionId| {
            let row = self.row(id);
            row.own[metric] != 0.0 || row.total[metric] != 0.0 || row.calls.unwrap_or(0) != 0
        };
        self.ids().filter(is_notable).collect()
    }

    /// The rows of the `most` of `ids` that come first in the order of `sort`, and then by name.
    pub(crate) fn first_rows(
        self,
        ids: impl IntoIterator<Item = FunctionId>,
        sort: Sort,
        most: usize,
    ) -> Vec<Row<'a>> {
        let FunctionSums { sums, calls, .. } = self.functions;
        let key = |id: FunctionId| {
            let row = id.index();
            let own = sums.own(row)[self.sides.metric];
            let total = sums.total(row)[self.sides.metric];
            let calls = calls.as_ref().map_or(0.0, |calls| calls[row] as f64);
            let sizes = match sort {
                Sort::Own => [own, total, calls],
                Sort::Total => [total, own, calls],
                Sort::Calls => [calls, own, total],
                Sort::Name => [0.0; 3],
            };
            (sizes.map(largest_first), &*self.sides.profile[id].name, id)
        };
        let mut keys = Vec::from_iter(ids.into_iter().map(key));
        if most < keys.len() {
            keys.select_nth_unstable(most);
            keys.truncate(most);
        }
        keys.sort_unstable();
        keys.into_iter().map(|(.., id)| self.row(id)).collect()
    }

    /// For each function, its position in `rows`. One that is not among them gets 0.
    pub(crate) fn positions(self, rows: &[Row<'_>]) -> Vec<u32> {
        let mut positions = vec![0; self.sides.profile.functions.len()];
        for (row, position) in rows.iter().zip(0..) {
            positions[row.id.index()] = position;
        }
        positions
    }
}
