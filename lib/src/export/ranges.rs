//! The ranges of estimated figures in words, for the formats that have no field for them.

use super::amounts::{bounded_amount, estimated};
use crate::report::{Report, Row, Sort};
use crate::text::{counted, printable};

/// The viewers of these formats show all such lines before anything else.
const MOST_LISTED: usize = 20;

/// A line for each of the largest totals that are estimates, with its range, and one that counts
/// the others. There are none if all were measured.
pub(super) fn lines_about_estimates(report: &Report) -> Vec<String> {
    if report.estimates().whole().is_none() {
        return Vec::new();
    }
    let table = report.function_table();
    let ids = Vec::from_iter(
        table
            .ids()
            .filter(|&id| estimated(report.estimates().total(id)).is_some()),
    );
    let others = ids.len().saturating_sub(MOST_LISTED);
    let rows = table.first_rows(ids, Sort::Total, MOST_LISTED);
    let mut lines = Vec::from_iter(
        rows.iter()
            .map(|row| format!("Estimate: {}", figures_of(report, row))),
    );
    if others > 0 {
        lines.push(format!(
            "Estimate: the totals of {}",
            counted(others as u64, "more function")
        ));
    }
    lines
}

/// The name and the total of `row` and, if that is an estimate too, its own cost.
pub(super) fn figures_of(report: &Report, row: &Row<'_>) -> String {
    let total = bounded_amount(report, row.total[report.metric()], report.bounds(row));
    let mut text = format!("{} has a total of {total}", printable(&row.function.name));
    if let bounds @ Some(_) = estimated(report.own_bounds(row)) {
        text += &format!(
            ", and a self cost of {}",
            bounded_amount(report, row.own[report.metric()], bounds)
        );
    }
    text
}
