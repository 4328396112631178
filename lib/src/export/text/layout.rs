//! What the tables of a report have in common: their first columns, and the line under them.

use std::io::{self, Write};

use crate::Hint;
use crate::export::amounts::{Column, marked, share};
use crate::export::conclusions::WITHIN_NOISE;
use crate::report::{Bounds, Change, Report};
use crate::text::counted;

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

    /// The headings of the columns. `cost` is what the cost is called where it is no change.
    pub(super) fn heading<'h>(&self, cost: &'h str) -> Vec<&'h str> {
        if self.report.is_difference() {
            return vec!["old", "new", "change", "%"];
        }
        vec![cost, "%"]
    }

    /// As [`cells`](Self::cells), each marked if these `bounds` are those of an estimate.
    pub(super) fn bounded_cells(
        &self,
        cost: f64,
        change: Option<Change>,
        bounds: Option<Bounds>,
    ) -> Vec<String> {
        let cells = self.cells(cost, change).into_iter();
        cells.map(|cell| marked(cell, bounds)).collect()
    }

    /// The cells of one row: its cost and its share and, in a comparison, the old and the new cost
    /// before them. A change that is within the noise is marked.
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

/// Writes the line under a table that says how many rows it leaves out, unless `count` is 0. `cost`
/// is that of those rows, in the unit of their table.
pub(super) fn write_rest(
    report: &Report,
    count: usize,
    noun: &str,
    cost: Option<String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    let mut rest = format!("and {}", counted(count as u64, noun));
    if let Some(cost) = cost {
        rest += &format!(" with {cost}");
    }
    let advisor = report.options.advisor;
    writeln!(out, "{}", advisor.complete(&rest, Some(&Hint::ShowAllRows)))
}
