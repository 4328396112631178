//! What the text of a comparison adds: a verdict, and the old and new cost beside each change.

use std::io::{self, Write};

use crate::export::amounts::{Column, share};
use crate::export::table::Table;
use crate::report::{Change, Report};
use crate::text::printable;

/// The mark of a change that sampling alone could have made.
const WITHIN_NOISE: &str = "~";

/// Says how the total changed, and what grew by more than is tolerated. Writes nothing if there is
/// no baseline.
pub(super) fn write_verdict(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Some(total) = report.total_change() else {
        return Ok(());
    };
    let column = Column::new(report, [total.old, total.new]);
    let (old, new) = (column.size(total.old), column.size(total.new));
    let mut verdict = format!("{} went from {old} to {new}", report.shown_metric().name);
    if total.old > 0.0 {
        verdict += &format!(" ({})", share(report, total.growth()));
    }
    if total.is_within_noise() {
        verdict += ", which is within sampling noise";
    }
    if total.noise > 0.0 {
        verdict += &format!("; {WITHIN_NOISE} marks a change that may be chance");
    }
    writeln!(out, "{}", printable(&verdict))?;

    let Some(tolerated) = report.options.tolerated_growth else {
        return Ok(());
    };
    let limit = format!(
        "{}% of the baseline's total",
        (1e4 * tolerated).round() / 100.0
    );
    let regressions = report.regressions();
    if regressions.is_empty() {
        return writeln!(
            out,
            "nothing grew by more than {limit} and more than its noise"
        );
    }
    let changes = ChangeColumns::new(
        report,
        regressions
            .iter()
            .map(|it| (it.change.growth(), Some(it.change))),
    );
    let mut table = Table::new(
        changes.heading("change"),
        &format!("grew by more than {limit}"),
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

/// The first columns of a table: a cost and its share and, in a comparison, the old and the new
/// cost before those.
pub(super) struct ChangeColumns<'a> {
    report: &'a Report,
    /// The unit of all of them.
    pub unit: Column<'a>,
}

impl<'a> ChangeColumns<'a> {
    /// Columns for rows that each have a cost and, in a comparison, a change.
    pub(super) fn new(
        report: &'a Report,
        rows: impl Iterator<Item = (f64, Option<Change>)> + Clone,
    ) -> Self {
        let changes = rows.clone().filter_map(|(_, change)| change);
        let sizes = Column::new(report, changes.flat_map(|change| [change.old, change.new]));
        let costs = Column::new(report, rows.map(|(cost, _)| cost));
        let unit = sizes.finer_of(costs);
        Self { report, unit }
    }

    /// `cost` is what the cost is called where it is no change.
    pub(super) fn heading<'h>(&self, cost: &'h str) -> Vec<&'h str> {
        if self.report.is_difference() {
            return vec!["old", "new", "change", "%"];
        }
        vec![cost, "%"]
    }

    pub(super) fn cells(&self, cost: f64, change: Option<Change>) -> Vec<String> {
        let (amount, share) = (self.unit.amount(cost), share(self.report, cost));
        let Some(change) = change else {
            return vec![amount, share];
        };
        let mark = if change.is_within_noise() {
            WITHIN_NOISE
        } else {
            ""
        };
        vec![
            self.unit.size(change.old),
            self.unit.size(change.new),
            format!("{mark}{amount}"),
            share,
        ]
    }
}
