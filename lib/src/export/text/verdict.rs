//! The sentences that the text of a comparison starts with.

use std::io::{self, Write};

use super::layout::ChangeColumns;
use crate::export::amounts::share;
use crate::export::conclusions;
use crate::export::table::Table;
use crate::report::{GateResult, Report, worded_limit};
use crate::text::printable;

/// Says how the total changed and whether that is noise. With a gate it adds the result: why it is
/// undecided, the table of what grew too much, or that it passed and what growth could have been seen.
/// Writes nothing if there is no baseline.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let verdict = conclusions::of_comparison(report, report.metric());
    let Some((total, verdict)) = report.total_change().zip(verdict) else {
        return Ok(());
    };
    let unit = &report.shown_metric().unit;
    writeln!(out, "{}", printable(&verdict))?;

    let Some((gate, tolerated)) = report.gate().zip(report.options.tolerated_growth) else {
        return Ok(());
    };
    match gate.result {
        GateResult::Undecided => return writeln!(out, "undecided: {}", printable(&gate.reason)),
        GateResult::Passed => writeln!(out, "{}", gate.reason)?,
        GateResult::Failed => write_regressions(report, tolerated, out)?,
    }
    if gate.result == GateResult::Passed && gate.detectable_growth > 0.0 && total.old > 0.0 {
        writeln!(
            out,
            "these samples could have shown the total growing by {} ({}) or more",
            unit.format(gate.detectable_growth),
            share(report, gate.detectable_growth),
        )?;
    }
    Ok(())
}

/// Writes the table of what grew by more than the share `tolerated` of the baseline's total.
fn write_regressions(report: &Report, tolerated: f64, out: &mut dyn Write) -> io::Result<()> {
    let regressions = report.regressions();
    let changes = ChangeColumns::new(
        report,
        regressions
            .iter()
            .map(|it| (it.change.growth(), Some(it.change))),
    );
    let mut table = Table::new(
        changes.heading("change"),
        &format!("grew by {}", worded_limit(tolerated)),
    );
    for regression in &regressions {
        let change = regression.change;
        table.row(
            changes.cells(change.growth(), Some(change)),
            &regression.name,
        );
    }
    writeln!(out)?;
    table.write(out, report.options.width)
}
