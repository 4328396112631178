//! Source text, with the cost and the calls of each line.

use std::io::{self, Write};

use unicode_width::UnicodeWidthChar;

use super::layout::write_rest;
use crate::export::amounts::{Column, amount, bounded_amount, calls};
use crate::export::table::Table;
use crate::report::{Listing, Report};
use crate::text::printable;

const TAB_WIDTH: usize = 8;

/// Writes a heading and a table of lines for each of the report's source listings, up to the
/// options' limit on rows, and then says how many are left out.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (listings, most) = (report.listings(), report.options.most_rows(usize::MAX));
    for listing in listings.iter().take(most) {
        writeln!(out, "\n{}", printable(&heading(report, listing)))?;
        // Source is never abridged, since its brackets are not a template's.
        table(report, listing).write(out, None)?;
    }
    write_rest(
        report,
        listings.len().saturating_sub(most),
        "more function",
        None,
        out,
    )
}

/// The line above a listing, with the function's file, its costs and its calls.
fn heading(report: &Report, listing: &Listing) -> String {
    let own = amount(report, listing.own[report.metric()]);
    let total = bounded_amount(report, listing.total[report.metric()], listing.bounds);
    let mut heading = format!(
        "{} in {}: self {own}, total {total}",
        listing.name, listing.file
    );
    if let Some(count) = listing.calls.filter(|&count| count != 0) {
        heading += &format!(", calls {}", calls(report, count));
    }
    heading
}

/// A table with a row for each line of `listing`: its self and total cost or a dot for none, any
/// calls that it made, its number, and its text with tabs expanded.
fn table(report: &Report, listing: &Listing) -> Table {
    let metric = report.metric();
    let column = Column::new(report, listing.lines.iter().map(|line| line.total[metric]));
    let mut heading = vec!["self", "total"];
    heading.extend(report.has_calls().then_some("calls made"));
    heading.push("line");
    let mut table = Table::new(heading, "");
    for line in &listing.lines {
        let costs = [line.own[metric], line.total[metric]];
        let mut cells = costs
            .map(|cost| {
                if cost == 0.0 {
                    ".".into()
                } else {
                    column.amount(cost)
                }
            })
            .to_vec();
        cells.extend(line.calls.map(|count| calls(report, count)));
        cells.push(line.number.to_string());
        table.row(
            cells,
            &without_tabs(line.text.as_deref().unwrap_or_default()),
        );
    }
    table
}

/// `text` with each tab replaced by spaces up to the next tab stop.
fn without_tabs(text: &str) -> String {
    let (mut expanded, mut column) = (String::new(), 0);
    for character in text.chars() {
        if character == '\t' {
            let spaces = TAB_WIDTH - column % TAB_WIDTH;
            expanded.push_str(&" ".repeat(spaces));
            column += spaces;
        } else {
            expanded.push(character);
            column += character.width().unwrap_or(1);
        }
    }
    expanded
}
