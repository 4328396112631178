//! The table of modules, and the line about the profiler's own time.

use std::io::{self, Write};

use super::layout::{ChangeColumns, write_rest};
use crate::export::amounts::{amount, estimated, share};
use crate::export::table::Table;
use crate::report::{ModuleCost, Report, TimeByModule};
use crate::text::{listed, printable};

/// Writes the table of the self cost of at most `most` modules, and a line with the count and cost
/// of the rest. It writes nothing unless at least two modules have a cost.
pub(super) fn write(
    report: &Report,
    time: &TimeByModule<'_>,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let own = |cost: &ModuleCost<'_>| cost.own[report.metric()];
    let costs: Vec<_> = time
        .modules
        .iter()
        .filter(|cost| own(cost) != 0.0)
        .collect();
    if costs.len() < 2 {
        return Ok(());
    }
    let (shown, others) = costs.split_at(most.min(costs.len()));
    let columns = ChangeColumns::new(report, shown.iter().map(|cost| (own(cost), cost.change)));
    let has_range = shown.iter().any(|cost| estimated(cost.bounds).is_some());
    let heading = columns
        .heading("self")
        .into_iter()
        .chain(has_range.then_some("range"));
    let mut table = Table::new(heading, "module");
    for cost in shown {
        let mut cells = columns.bounded_cells(own(cost), cost.change, cost.bounds);
        cells.extend(has_range.then(|| columns.unit.range(cost.bounds)));
        table.row(
            cells,
            cost.module.map_or("(no module)", |module| module.name()),
        );
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let left = columns
        .unit
        .amount_if_any(others.iter().map(|cost| own(cost)).sum());
    write_rest(report, others.len(), "more module", left, out)
}

/// Writes a line with the cost, the share and the names of the profiler's own functions, which the
/// tables leave out. It writes nothing if they cost nothing.
pub(super) fn write_profiler(
    report: &Report,
    time: &TimeByModule<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let cost = time.profiler[report.metric()];
    if cost == 0.0 {
        return Ok(());
    }
    let mut names: Vec<_> = time
        .profiler_functions
        .iter()
        .map(|row| &row.function.name)
        .collect();
    names.sort();
    names.dedup();
    let (amount, share) = (amount(report, cost), share(report, cost));
    let line = format!(
        "profiling itself: {amount}, {share}, in {}",
        listed(names, 5)
    );
    writeln!(out, "\n{}", printable(&line))
}
