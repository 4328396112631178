//! Sites or functions over time.

use std::io::{self, Write};

use super::rest;
use crate::export::amounts::{Column, caption, signed};
use crate::export::table::Table;
use crate::report::{Report, Series};
use crate::text::{counted, printable};

/// As many columns of dumps as fit a terminal beside the names.
const MAX_DUMPS: usize = 5;

/// Writes a row for each of the `most` tracks that grew the most, and a column for each of a few
/// dumps from the first to the last.
pub(super) fn write(
    report: &Report,
    series: &Series,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = series.points.len();
    let columns = count.min(MAX_DUMPS);
    let points: Vec<usize> = (0..columns)
        .map(|column| column * (count - 1) / (columns - 1).max(1))
        .collect();
    let total = series.sum(&series.groups, "(all)");
    let shown = || series.groups.iter().take(most).chain([&total]);
    let sizes = Column::new(report, shown().flat_map(|track| &track.values).copied());
    let growths = Column::new(report, shown().map(|track| track.growth()));
    let dumps = counted(count as u64, "dump");
    match series.groups.first().filter(|first| first.growth() > 0.0) {
        Some(first) => {
            let growth = growths.size(first.growth());
            writeln!(
                out,
                "over {dumps}, {} grew the most, by {growth}",
                printable(&first.name)
            )?;
        }
        None => writeln!(out, "over {dumps}, nothing grew")?,
    }

    writeln!(out)?;
    for &point in &points {
        writeln!(
            out,
            "#{}  {}",
            point + 1,
            printable(&caption(series, &series.points[point]))
        )?;
    }
    let numbers = points.iter().map(|point| format!("#{}", point + 1));
    let kind = if report.has_calls() {
        "function"
    } else {
        "site"
    };
    let mut table = Table::new(["growth".to_owned()].into_iter().chain(numbers), kind);
    for track in shown() {
        let growth = signed(growths.size(track.growth()), track.growth(), true);
        let values = points.iter().map(|&point| sizes.size(track.values[point]));
        table.row([growth].into_iter().chain(values), &track.name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let others = series.groups.len().saturating_sub(most);
    rest::write(report, others, &format!("more {kind}"), 0.0, out)
}
