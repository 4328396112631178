//! The table of threads.

use std::io::{self, Write};

use super::layout::{ChangeColumns, write_rest};
use crate::export::table::Table;
use crate::format::recording::WALL;
use crate::report::Report;

const USUAL_THREADS: usize = 10;

/// Writes the cost of the threads of each name, and a line about the rest. A recording has each
/// row's processor time beside its wall time. It writes nothing unless there are two threads.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let metric = report.metric();
    let mut threads = report.threads_to_show();
    if threads.is_empty() {
        return Ok(());
    }
    let others = threads.split_off(report.options.most_rows(USUAL_THREADS).min(threads.len()));
    let columns = ChangeColumns::new(
        report,
        threads.iter().map(|it| (it.total[metric], it.change)),
    );
    let (beside_heading, beside) = match &*report.shown_metric().name {
        WALL => ("processor", "seconds"),
        _ => (WALL, WALL),
    };
    let beside = report
        .profile()
        .metric(Some(beside))
        .ok()
        .filter(|_| !report.is_difference());
    let mut heading = columns.heading("total");
    heading.extend(beside.map(|_| beside_heading));
    let mut table = Table::new(heading, "thread");
    for thread in &threads {
        let mut cells = columns.cells(thread.total[metric], thread.change);
        cells.extend(beside.map(|column| {
            let largest = threads
                .iter()
                .map(|it| it.total[column])
                .fold(0.0, f64::max);
            report.metrics()[column]
                .unit
                .format_in_column(thread.total[column], largest)
        }));
        match thread.ids.len() {
            0 | 1 => table.row(cells, &thread.name),
            several => table.row(cells, &format!("{} ({several} threads)", thread.name)),
        }
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let rest = others.iter().map(|it| it.total[metric]).sum();
    write_rest(
        report,
        others.len(),
        "more name",
        columns.unit.amount_if_any(rest),
        out,
    )
}
