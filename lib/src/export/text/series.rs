//! Sites or functions over time.

use std::io::{self, Write};

use super::rest;
use crate::export::amounts::{Column, caption, signed};
use crate::export::table::Table;
use crate::report::{Report, Series};
use crate::text::{counted, printable};

/// As many columns of dumps as fit a terminal beside the names.
const MAX_DUMPS: usize = 5;
/// A total that is this many times that of both the first dump and the last is pointed out.
const NOTABLE_PEAK: f64 = 1.5;

/// Writes a row for each of the `most` tracks that grew the most, and a column for each of a few
/// dumps from the first to the last.
pub(super) fn write(
    report: &Report,
    series: &Series,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = series.points.len();
    let total = series.sum(&series.groups, "(all)");
    let peak = peak_between_the_ends(&total.values);
    let points = points_to_show(count, peak);
    let shown = || series.groups.iter().take(most).chain([&total]);
    let sizes = Column::new(report, shown().flat_map(|track| &track.values).copied());
    let growths = Column::new(report, shown().map(|track| track.growth()));
    let unit = sizes.beside(growths);
    let dumps = counted(count as u64, "dump");
    match series.groups.first().filter(|first| first.growth() > 0.0) {
        Some(first) => {
            let growth = unit.size(first.growth());
            writeln!(
                out,
                "over {dumps}, {} grew the most, by {growth}",
                printable(&first.name)
            )?;
        }
        None => writeln!(out, "over {dumps}, nothing grew")?,
    }
    if let Some(peak) = peak {
        writeln!(
            out,
            "that is from the first dump to the last; between them, the total peaked at {} in #{}",
            unit.size(total.values[peak]),
            peak + 1
        )?;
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
        let growth = signed(unit.size(track.growth()), track.growth(), true);
        let values = points.iter().map(|&point| unit.size(track.values[point]));
        table.row([growth].into_iter().chain(values), &track.name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let others = series.groups.len().saturating_sub(most);
    rest::write(report, others, &format!("more {kind}"), None, out)
}

/// The position of the largest of `totals`, if it is well above both ends. The growth then says
/// little, as when the last dump was taken at exit.
fn peak_between_the_ends(totals: &[f64]) -> Option<usize> {
    let ends = totals.first()?.max(*totals.last()?);
    let peak =
        (1..totals.len() - 1).max_by(|&one, &other| totals[one].total_cmp(&totals[other]))?;
    (totals[peak] > NOTABLE_PEAK * ends.abs()).then_some(peak)
}

/// The positions of a few of `count` dumps, evenly spread from the first to the last. The `peak`
/// takes the place of the nearest one between those.
fn points_to_show(count: usize, peak: Option<usize>) -> Vec<usize> {
    let columns = count.min(MAX_DUMPS);
    let mut points: Vec<usize> = (0..columns)
        .map(|column| column * (count - 1) / (columns - 1).max(1))
        .collect();
    if let Some(peak) = peak
        && let [_, inner @ .., _] = &mut points[..]
        && let Some(nearest) = inner.iter_mut().min_by_key(|point| point.abs_diff(peak))
    {
        *nearest = peak;
    }
    points
}
