//! The functions and the calls between them. Both are by column, which is smaller and parses faster.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use crate::locate::gmon::is_profiler_function;
use crate::report::{Number, Report, Row};

/// What the table of modules calls `mcount`, its helpers and the recorder.
const PROFILER: &str = "(profiling itself)";

/// A column for each metric.
type MetricColumns = Vec<Vec<Number>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FunctionColumns<'a> {
    /// In a comparison, these two are changes.
    own: MetricColumns,
    total: MetricColumns,
    /// The own cost in the baseline. There are no columns without one.
    old_own: MetricColumns,
    /// How much of a change in the first metric shown could be chance. It is empty with no baseline.
    noise: Vec<Number>,
    calls: Vec<i128>,
    /// These two are positions in `places`.
    module: Vec<usize>,
    file: Vec<usize>,
    places: Vec<&'a str>,
}

impl<'a> FunctionColumns<'a> {
    pub(super) fn new(report: &Report, rows: &[Row<'a>]) -> Self {
        let metrics = report.metrics().len();
        let mut places = IndexSet::<&str, RandomState>::default();
        let (mut module, mut file) = (Vec::new(), Vec::new());
        for row in rows {
            let module_name = if report.has_calls() && is_profiler_function(&row.function.name) {
                PROFILER
            } else {
                row.module.map_or("", |module| module.name())
            };
            module.push(places.insert_full(module_name).0);
            file.push(
                places
                    .insert_full(row.function.file.as_deref().unwrap_or_default())
                    .0,
            );
        }
        let old_own = rows.iter().filter_map(|row| report.own_in_baseline(row));
        let changes = rows.iter().filter_map(|row| report.change(row));
        Self {
            own: by_metric(rows.iter().map(|row| row.own), metrics),
            total: by_metric(rows.iter().map(|row| row.total), metrics),
            old_own: by_metric(old_own, if report.is_difference() { metrics } else { 0 }),
            noise: changes.map(|change| Number(change.noise)).collect(),
            calls: rows.iter().filter_map(|row| row.calls).collect(),
            module,
            file,
            places: places.into_iter().collect(),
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
    /// The positions of the edges that are recursion, which has no cost of its own.
    untimed: Vec<usize>,
}

impl CallEdges {
    /// `positions` has the position of each function among the rows.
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
            untimed: untimed.collect(),
        }
    }
}

/// Turns rows, each with a value for each of so many `metrics`, into columns.
pub(super) fn by_metric<'a>(
    rows: impl Iterator<Item = &'a [f64]>,
    metrics: usize,
) -> MetricColumns {
    let mut columns = vec![Vec::new(); metrics];
    for row in rows {
        for (column, &value) in columns.iter_mut().zip(row) {
            column.push(Number(shortened(value)));
        }
    }
    columns
}

/// Shared costs have 17 digits, which would be most of a large page. This keeps seven of them.
fn shortened(value: f64) -> f64 {
    const DIGITS: i32 = 7;
    if value.fract() == 0.0 || !value.is_normal() {
        return value;
    }
    let decimals = (DIGITS - 1 - value.abs().log10().floor() as i32).clamp(0, 18);
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
}
