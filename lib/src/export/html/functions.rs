//! The functions and the calls between them. Each field is a column.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::columns::{MetricColumns, by_metric, with_fewer_decimals};
use crate::export::amounts::estimated;
use crate::gmon::is_profiler_function;
use crate::profile::Number;
use crate::report::{Bounds, Estimates, Report, Row};

/// What the table of modules calls `mcount`, its helpers and the recorder.
const PROFILER: &str = "(profiling itself)";

/// For each metric, the least and the most of each figure that is an estimate, by its position.
type Ranges = Vec<BTreeMap<usize, [Number; 2]>>;

/// The ranges of those of `items` for which `bounds_of` gives the bounds of an estimate.
fn ranges<Item>(
    report: &Report,
    items: &[Item],
    bounds_of: impl Fn(Estimates<'_>, &Item) -> Option<Bounds>,
) -> Ranges {
    let in_metric = |metric| {
        let all = items
            .iter()
            .map(|item| bounds_of(report.estimates_in(metric), item));
        let ends = |it: Bounds| [it.low, it.high].map(|end| Number(with_fewer_decimals(end)));
        let found = all
            .enumerate()
            .filter_map(|(at, it)| Some((at, ends(estimated(it)?))));
        found.collect()
    };
    (0..report.metrics().len()).map(in_metric).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FunctionColumns<'a> {
    /// In a comparison, `own` and `total` are changes.
    own: MetricColumns,
    total: MetricColumns,
    /// The own cost in the baseline. There are no columns without one.
    old_own: MetricColumns,
    /// How much of a change in the first metric shown could be chance. It is empty with no baseline.
    noise: Vec<Number>,
    own_range: Ranges,
    total_range: Ranges,
    /// That of any one box of a function, in the flame graph from the outermost callers in.
    box_range: Ranges,
    calls: Vec<i128>,
    /// `module`, `old_module` and `file` are positions in `paths`.
    module: Vec<usize>,
    /// The module that the function was in in the baseline. It is empty with no baseline.
    old_module: Vec<usize>,
    file: Vec<usize>,
    paths: Vec<&'a str>,
}

impl<'a> FunctionColumns<'a> {
    /// Turns `rows` into columns, with their costs rounded to seven digits. Modules and files
    /// become positions in `paths`, and in a profile with call counts the profiler's functions get
    /// a module of their own.
    pub(super) fn new(report: &'a Report, rows: &[Row<'a>]) -> Self {
        let metrics = report.metrics().len();
        let mut paths = IndexSet::<&str, RandomState>::default();
        let (mut module, mut old_module, mut file) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let is_profiler = report.has_calls() && is_profiler_function(&row.function.name);
            for (side, column) in report
                .sides()
                .profiles()
                .zip([&mut module, &mut old_module])
            {
                let name = side[row.id].module.map_or("", |module| side[module].name());
                column.push(
                    paths
                        .insert_full(if is_profiler { PROFILER } else { name })
                        .0,
                );
            }
            let file_name = row.function.file.as_deref().unwrap_or_default();
            file.push(paths.insert_full(file_name).0);
        }
        let old_own = rows.iter().filter_map(|row| row.old);
        let old_metrics = if report.is_difference() { metrics } else { 0 };
        let changes = rows.iter().filter_map(|row| row.change);
        let has_several = report.has_several_boxes();
        Self {
            own_range: ranges(report, rows, |estimates, row| estimates.own(row.id)),
            total_range: ranges(report, rows, |estimates, row| estimates.total(row.id)),
            box_range: ranges(report, rows, |estimates, row| {
                estimates.of_box(row.id, *has_several.get(row.id.index())?)
            }),
            own: by_metric(rows.iter().map(|row| row.own), metrics),
            total: by_metric(rows.iter().map(|row| row.total), metrics),
            old_own: by_metric(old_own, old_metrics),
            noise: changes.map(|change| Number(change.noise)).collect(),
            calls: rows.iter().filter_map(|row| row.calls).collect(),
            module,
            old_module,
            file,
            paths: paths.into_iter().collect(),
        }
    }
}

/// The calls of a profile that counted them. In any other, the stacks show who called whom.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallEdges {
    caller: Vec<u32>,
    callee: Vec<u32>,
    calls: Vec<i128>,
    cost: MetricColumns,
    range: Ranges,
    /// The positions of the edges that are recursion, which has no cost of its own.
    untimed: Vec<usize>,
}

impl CallEdges {
    /// Turns the edges of the report's call graph into columns, with their costs rounded, and lists
    /// those that are recursion. `positions` has the position of each function among the rows.
    pub(super) fn new(report: &Report, positions: &[u32]) -> Self {
        let edges = Vec::from_iter(report.graph().edges());
        let untimed = (0..edges.len()).filter(|&index| report.is_untimed(&edges[index]));
        Self {
            caller: edges
                .iter()
                .map(|edge| positions[edge.caller.index()])
                .collect(),
            callee: edges
                .iter()
                .map(|edge| positions[edge.callee.index()])
                .collect(),
            calls: edges.iter().map(|edge| edge.calls).collect(),
            cost: by_metric(edges.iter().map(|edge| edge.cost), report.metrics().len()),
            range: ranges(report, &edges, |estimates, edge| {
                estimates.edge(edge, report.side_graphs())
            }),
            untimed: untimed.collect(),
        }
    }
}
