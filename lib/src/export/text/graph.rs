//! The callers and callees of each function.

use std::io::{self, Write};

use crate::export::amounts::{Column, calls, estimated, marked, share};
use crate::export::table::Table;
use crate::profile::FunctionId;
use crate::report::graph::Edge;
use crate::report::{Bounds, Cycle, Report, Row, distinct_names};
use crate::text::{counted, listed};

/// Writes the cost of each of `rows` with its callers and callees, at most `most` of each. The cycles
/// follow if calls were counted and there is no baseline.
pub(super) fn write(
    report: &Report,
    rows: &[Row<'_>],
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (graph, metric) = (report.graph(), report.metric());
    let columns = if report.has_calls_to_show() { 3 } else { 2 };
    let mut page = Page {
        report,
        amounts: Column::new(report, rows.iter().map(|row| row.total[metric])),
        columns,
        most,
        table: Table::new(
            ["total", "%", "calls"].into_iter().take(columns),
            "call graph",
        ),
    };
    for (row, name) in rows.iter().zip(distinct_names(rows)) {
        page.table.continue_row("");
        let name = page.with_cycle(&name, row.id);
        page.row(
            Some((row.total[metric], report.bounds(row))),
            row.calls.unwrap_or(0),
            &name,
        );
        let outside = graph.calls_from_outside(row.id);
        if outside != 0 {
            page.row(None, outside, "  from code that was not profiled");
        }
        page.edges("from", graph.callers(row.id), |edge| edge.caller);
        page.edges("to", graph.callees(row.id), |edge| edge.callee);
    }
    if report.lacks_stacks() && !report.is_difference() {
        page.cycles();
    }
    writeln!(out)?;
    page.table.write(out, report.options.width)
}

/// The table of the call graph, as it is filled.
struct Page<'a> {
    report: &'a Report,
    amounts: Column<'a>,
    columns: usize,
    most: usize,
    table: Table,
}

impl<'a> Page<'a> {
    /// Adds a row with a cost if that is known, and a `count` of calls. The bounds of an estimated
    /// cost follow the `text`.
    fn row(&mut self, cost: Option<(f64, Option<Bounds>)>, count: i128, text: &str) {
        let (report, bounds) = (self.report, cost.and_then(|(_, bounds)| estimated(bounds)));
        let cells = [
            cost.map_or_else(String::new, |(cost, _)| {
                marked(self.amounts.amount(cost), bounds)
            }),
            cost.map_or_else(String::new, |(cost, _)| marked(share(report, cost), bounds)),
            calls(report, count),
        ];
        let text = match bounds {
            Some(_) => &format!("{text}  [{}]", self.amounts.range(bounds)),
            None => text,
        };
        self.table.row(cells.into_iter().take(self.columns), text);
    }

    /// `name`, followed by the number of the cycle that `function` is in if it is in one.
    fn with_cycle(&self, name: &str, function: FunctionId) -> String {
        match self.report.cycle_of(function) {
            Some(number) => format!("{name} <cycle {number}>"),
            None => name.into(),
        }
    }

    /// Adds a row for each of the costliest `edges`, which is named after its `other_end`. A last row
    /// counts those that are left out.
    fn edges(
        &mut self,
        direction: &str,
        edges: impl Iterator<Item = Edge<'a>>,
        other_end: fn(&Edge<'_>) -> FunctionId,
    ) {
        let report = self.report;
        let mut edges: Vec<_> = edges.collect();
        edges.sort_by(|one, other| other.compare(one, report.metric()));
        for edge in edges.iter().take(self.most) {
            let name = &report.profile()[other_end(edge)].name;
            let name = self.with_cycle(name, other_end(edge));
            let cost = (!report.is_untimed(edge))
                .then(|| (edge.cost[report.metric()], report.bounds_of_edge(edge)));
            let kind = if edge.is_inlined { " (inlined)" } else { "" };
            self.row(cost, edge.calls, &format!("  {direction} {name}{kind}"));
        }
        if let Some(more @ 1..) = edges.len().checked_sub(self.most) {
            self.table
                .continue_row(&format!("  {direction} {}", counted(more as u64, "other")));
        }
    }

    /// Adds a row for each of the costliest cycles as a whole.
    fn cycles(&mut self) {
        let report = self.report;
        let mut cycles = report.cycles();
        let total = |cycle: &Cycle<'_>| cycle.total[report.metric()];
        cycles.sort_by(|one, other| total(other).total_cmp(&total(one)));
        for cycle in cycles.iter().take(self.most) {
            let names = cycle.members.iter().map(|&at| &report.profile()[at].name);
            let text = format!("<cycle {}>: {}", cycle.number, listed(names, self.most));
            self.table.continue_row("");
            // A cycle has all of any member's total, and each member can lead to all that it does.
            let members = cycle
                .members
                .iter()
                .filter_map(|&at| report.estimates().total(at));
            let bounds = members.max_by(|one, other| one.low.total_cmp(&other.low));
            self.row(Some((total(cycle), bounds)), cycle.calls, &text);
        }
        if let Some(more @ 1..) = cycles.len().checked_sub(self.most) {
            self.table
                .continue_row(&format!("and {}", counted(more as u64, "more cycle")));
        }
    }
}
