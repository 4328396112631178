//! The functions of a view and the calls between them. Each field is a column.

use std::collections::BTreeMap;

use serde::Serialize;

use super::columns::{Costs, Ranges, cut_lightest};
use super::names::Names;
use super::places::{NO_MODULE, PROFILER};
use crate::export::amounts::estimated;
use crate::report::{Report, Row, is_profiling_itself};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Functions {
    name: Vec<u32>,
    #[serde(rename = "self")]
    own: Costs,
    total: Costs,
    /// The range of any one box of a function, in the flame graph from the outermost callers in.
    box_range: Ranges,
    /// It is empty if the view has no calls.
    calls: Vec<i128>,
    /// The rows whose calls are estimates.
    estimated_calls: Vec<usize>,
    module: Vec<usize>,
    /// The module that the function was in in the baseline. It is empty with no baseline.
    old_module: Vec<usize>,
    file: Vec<usize>,
}

impl Functions {
    /// Turns `rows` into columns. `positions` has the position of each function's name.
    pub(super) fn new(
        report: &Report,
        rows: &[Row<'_>],
        has_calls: bool,
        positions: &[u32],
        names: &mut Names,
    ) -> Self {
        let mut this = Self {
            name: rows.iter().map(|row| positions[row.id.index()]).collect(),
            own: Costs::new(report),
            total: Costs::new(report),
            box_range: Ranges::new(report),
            calls: Vec::new(),
            estimated_calls: Vec::new(),
            module: Vec::new(),
            old_module: Vec::new(),
            file: Vec::new(),
        };
        let has_several = report.has_several_boxes();
        for (index, row) in rows.iter().enumerate() {
            let (id, estimates) = (row.id, |metric| report.estimates_in(metric));
            this.own.push(row.own, &report.changes_of(id));
            this.own.bound_last(|metric| estimates(metric).own(id));
            this.total.push(row.total, &[]);
            this.total.bound_last(|metric| estimates(metric).total(id));
            this.box_range.set(index, |metric| {
                estimates(metric).of_box(id, *has_several.get(id.index())?)
            });
            if has_calls {
                this.calls.push(row.calls.unwrap_or(0));
                let bounds = estimated(report.bounds_of_calls(id));
                this.estimated_calls.extend(bounds.map(|_| index));
            }
            let is_profiler = is_profiling_itself(report.profile(), row.function);
            let columns = [&mut this.module, &mut this.old_module];
            for (side, column) in report.sides().profiles().zip(columns) {
                let module = side[id].module.map_or(NO_MODULE, |it| side[it].name());
                column.push(names.text(if is_profiler { PROFILER } else { module }));
            }
            let file = row.function.file.as_deref().unwrap_or_default();
            this.file.push(names.text(file));
        }
        this
    }
}

/// The edges of the call graph. Their ends are positions of names.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edges {
    caller: Vec<u32>,
    callee: Vec<u32>,
    /// It is empty if the view has no calls.
    calls: Vec<i128>,
    total: Costs,
    /// The positions of the edges that are recursion, which has no cost of its own.
    untimed: Vec<usize>,
    /// How many callers, and how many callees, of each function there was no room for.
    cut_callers: BTreeMap<u32, usize>,
    cut_callees: BTreeMap<u32, usize>,
}

impl Edges {
    /// Turns the `most` heaviest edges of the report's call graph into columns, or all if it
    /// `has_calls`. `positions` has the position of each function's name.
    pub(super) fn new(report: &Report, has_calls: bool, most: usize, positions: &[u32]) -> Self {
        let mut edges = Vec::from_iter(report.graph().edges());
        let (mut cut_callers, mut cut_callees) = (BTreeMap::new(), BTreeMap::new());
        let most = if has_calls { usize::MAX } else { most };
        for edge in cut_lightest(&mut edges, most, |edge| edge.cost) {
            *cut_callers
                .entry(positions[edge.callee.index()])
                .or_default() += 1;
            *cut_callees
                .entry(positions[edge.caller.index()])
                .or_default() += 1;
        }
        let mut total = Costs::new(report);
        for edge in &edges {
            total.push(edge.cost, &[]);
            total.bound_last(|metric| report.estimates_in(metric).edge(edge, report.side_graphs()));
        }
        let untimed = (0..edges.len()).filter(|&index| report.is_untimed(&edges[index]));
        Self {
            caller: edges
                .iter()
                .map(|it| positions[it.caller.index()])
                .collect(),
            callee: edges
                .iter()
                .map(|it| positions[it.callee.index()])
                .collect(),
            calls: edges
                .iter()
                .filter(|_| has_calls)
                .map(|it| it.calls)
                .collect(),
            total,
            untimed: untimed.collect(),
            cut_callers,
            cut_callees,
        }
    }
}
