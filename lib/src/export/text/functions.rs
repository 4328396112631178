//! The table of functions.

use std::io::{self, Write};

use super::layout::{ChangeColumns, write_rest};
use crate::export::amounts::{Column, ESTIMATE, calls, estimated, marked, share};
use crate::export::table::Table;
use crate::report::{Report, Row, Sort, distinct_names};
use crate::text::listed;

/// How many functions with no cost of their own the default table of a gmon.out has, for the sake
/// of their calls.
const USUAL_COSTLESS_ROWS: usize = 5;

/// JSON has all of them.
const MOST_FOLDED_NAMES: usize = 3;

/// Writes the table of at most `most` functions other than those of the `profiler`, and a line with
/// the count and cost of the rest. By default most functions with no self cost are among the rest.
/// Returns the rows that it showed, and writes nothing if there are none.
pub(super) fn write<'a>(
    report: &'a Report,
    profiler: &[Row<'_>],
    most: usize,
    out: &mut dyn Write,
) -> io::Result<Vec<Row<'a>>> {
    let metric = report.metric();
    let functions = report.function_table();
    let mut ids = functions.notable_ids();
    let left_out: foldhash::HashSet<_> = profiler.iter().map(|row| row.id).collect();
    ids.retain(|id| !left_out.contains(id));
    let count = ids.len();
    let mut rows = functions.first_rows(ids, report.options.sort, most);
    drop_costless_rows(report, &mut rows);
    if rows.is_empty() {
        return Ok(rows);
    }
    writeln!(out)?;
    let columns = columns(report, &rows);
    table(report, &rows, &columns).write(out, report.options.width)?;
    let shown: f64 = rows.iter().chain(profiler).map(|row| row.own[metric]).sum();
    write_rest(
        report,
        count - rows.len(),
        "more function",
        columns.unit.amount_if_any(report.total()[metric] - shown),
        out,
    )?;
    let is_estimate = |row| estimated(report.bounds(row)).or(estimated(report.own_bounds(row)));
    if rows.iter().any(|row| is_estimate(row).is_some()) {
        writeln!(
            out,
            "{ESTIMATE} with a range marks an estimate from call counts; its part of the samples is in that range"
        )?;
    }
    Ok(rows)
}

/// Drops the rows that follow those with a self cost, but for a few if calls are shown. It does nothing
/// if no row has a self cost, or if the options set the number of rows, the order or the graph.
fn drop_costless_rows(report: &Report, rows: &mut Vec<Row<'_>>) {
    let options = &report.options;
    let with_cost = rows
        .iter()
        .take_while(|row| row.own[report.metric()] != 0.0)
        .count();
    if with_cost == 0 || options.top.is_some() || options.graph || options.sort != Sort::Own {
        return;
    }
    let costless = if has_calls_column(report) {
        USUAL_COSTLESS_ROWS
    } else {
        0
    };
    rows.truncate(with_cost + costless);
}

/// The columns for the self cost of `rows`, in a unit that suits their totals too.
fn columns<'a>(report: &'a Report, rows: &[Row<'_>]) -> ChangeColumns<'a> {
    let metric = report.metric();
    let mut own = ChangeColumns::new(report, rows.iter().map(|row| (row.own[metric], row.change)));
    let totals = Column::new(report, rows.iter().map(|row| row.total[metric]));
    own.unit = own.unit.finer_of(totals);
    own
}

/// The table of `rows`: the columns of their `own` cost, their total and its share, the ranges
/// of any estimates, any calls, and a distinct name with those of the functions that were folded into it.
fn table(report: &Report, rows: &[Row<'_>], own: &ChangeColumns<'_>) -> Table {
    let metric = report.metric();
    let has_own_range = rows
        .iter()
        .any(|row| estimated(report.own_bounds(row)).is_some());
    let has_total_range = rows
        .iter()
        .any(|row| estimated(report.bounds(row)).is_some());
    let mut heading = own.heading("self");
    heading.extend(has_own_range.then_some("range"));
    heading.extend(["total", "%"]);
    heading.extend(has_total_range.then_some("range"));
    heading.extend(has_calls_column(report).then_some("calls"));
    let mut table = Table::new(heading, "function");
    for (row, name) in rows.iter().zip(distinct_names(rows)) {
        let (own_bounds, bounds) = (report.own_bounds(row), report.bounds(row));
        let mut cells = own.bounded_cells(row.own[metric], row.change, own_bounds);
        cells.extend(has_own_range.then(|| own.unit.range(own_bounds)));
        cells.extend([
            marked(own.unit.amount(row.total[metric]), bounds),
            marked(share(report, row.total[metric]), bounds),
        ]);
        cells.extend(has_total_range.then(|| own.unit.range(bounds)));
        if has_calls_column(report) {
            let count = calls(report, row.calls.unwrap_or(0));
            cells.push(marked(count, report.bounds_of_calls(row.id)));
        }
        table.row(cells, &with_folded_names(row, &name));
    }
    table
}

/// `name`, followed by `(also …)` with the other functions that share its code, and so its cost.
fn with_folded_names(row: &Row<'_>, name: &str) -> String {
    match listed(row.function.folded_names(), MOST_FOLDED_NAMES) {
        others if others.is_empty() => name.to_owned(),
        others => format!("{name} (also {others})"),
    }
}

fn has_calls_column(report: &Report) -> bool {
    report.has_calls_column() && report.has_calls_to_show()
}
