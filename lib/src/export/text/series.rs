//! Groups, sites or functions over time.

use std::io::{self, Write};
use std::iter::once;

use super::groups;
use super::layout::write_rest;
use crate::export::amounts::{Column, signed};
use crate::export::conclusions::{self, peak_between_the_ends, time_since_first};
use crate::export::table::Table;
use crate::report::{Report, Series, Track};
use crate::text::{file_name, printable};

/// As many columns of dumps as fit a terminal beside the names.
const MAX_DUMPS: usize = 5;

/// Writes a sentence on what grew the most, any peak between the ends, and a table with a column for
/// each of a few dumps from the first to the last. Its rows are the groups of a policy or else the
/// `most` sites or functions that explain its growth and its peak, then their total and the figures.
pub(super) fn write(
    report: &Report,
    series: &Series,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (kind, all, most) = if report.options.has_policy() {
        ("group", groups::ALL, usize::MAX)
    } else if report.lacks_stacks() {
        ("function", "(all)", most)
    } else {
        ("site", "(all)", most)
    };
    let total = series.sum(&series.groups, all);
    let peak = peak_between_the_ends(series);
    let (explaining, others) = series.explaining(most);
    let shown = || explaining.iter().copied().chain([&total]);
    let sizes = Column::new(report, shown().flat_map(|track| &track.values).copied());
    let unit = sizes.finer_of(Column::new(report, shown().map(Track::growth)));
    for sentence in conclusions::of_series(series, unit) {
        writeln!(out, "{}", printable(&sentence))?;
    }

    // Dumps are numbered, since their names are long and differ only at the end.
    let points = points_to_show(series.points.len(), peak);
    let numbers = || points.iter().map(|point| format!("#{}", point + 1));
    writeln!(out)?;
    for (number, &point) in numbers().zip(&points) {
        writeln!(out, "{number}  {}", printable(&caption(series, point)))?;
    }
    let mut table = Table::new(once("growth".to_owned()).chain(numbers()), kind);
    for track in shown() {
        let growth = signed(unit.size(track.growth()), track.growth(), true);
        let values = points.iter().map(|&point| unit.size(track.values[point]));
        table.row(once(growth).chain(values), &track.name);
    }
    for Track { name, values } in &series.figures {
        let values = points
            .iter()
            .map(|&point| groups::figure_text(name, values[point]));
        table.row(
            once(String::new()).chain(values),
            &format!("{name} (figure)"),
        );
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    write_rest(report, others.len(), &format!("more {kind}"), None, out)
}

/// What to call the dump at `point` of a series: its file name, and the time since the first.
fn caption(series: &Series, point: usize) -> String {
    let name = file_name(&series.points[point].name);
    match time_since_first(series, point) {
        Some(time) => format!("{name}  at {time}"),
        None => name.to_owned(),
    }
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
