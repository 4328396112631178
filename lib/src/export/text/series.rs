//! Groups, sites or functions over time.

use std::io::{self, Write};
use std::iter::once;

use super::groups;
use super::layout::write_rest;
use crate::export::amounts::{Column, signed};
use crate::export::table::Table;
use crate::profile::Unit;
use crate::report::{Point, Report, Series, Track};
use crate::text::{counted, file_name, printable};

/// As many columns of dumps as fit a terminal beside the names.
const MAX_DUMPS: usize = 5;
/// A total that is this many times that of both the first dump and the last is pointed out.
const NOTABLE_PEAK: f64 = 1.5;

/// Writes a sentence on what grew the most, any peak between the ends, and a table with a column for
/// each of a few dumps from the first to the last. Its rows are the groups of a policy or else the
/// `most` sites or functions that grew the most, then their total and the figures.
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
    let peak = peak_between_the_ends(&total.values);
    let shown = || series.groups.iter().take(most).chain([&total]);
    let sizes = Column::new(report, shown().flat_map(|track| &track.values).copied());
    let unit = sizes.finer_of(Column::new(report, shown().map(Track::growth)));
    writeln!(out, "{}", printable(&conclusion(series, unit)))?;
    if let Some(peak) = peak {
        writeln!(
            out,
            "that is from the first dump to the last; between them, the total peaked at {} in #{}",
            unit.size(total.values[peak]),
            peak + 1
        )?;
    }

    // Dumps are numbered, since their names are long and differ only at the end.
    let points = points_to_show(series.points.len(), peak);
    let numbers = || points.iter().map(|point| format!("#{}", point + 1));
    writeln!(out)?;
    for (number, &point) in numbers().zip(&points) {
        writeln!(
            out,
            "{number}  {}",
            printable(&caption(series, &series.points[point]))
        )?;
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
    let others = series.groups.len().saturating_sub(most);
    write_rest(report, others, &format!("more {kind}"), None, out)
}

/// The sentence that says which track of `series` grew the most and by how much, or that nothing
/// grew.
fn conclusion(series: &Series, unit: Column<'_>) -> String {
    let dumps = counted(series.points.len() as u64, "dump");
    let grown = series.groups.iter().filter(|track| track.growth() > 0.0);
    match grown.min_by(|one, other| other.growth().total_cmp(&one.growth())) {
        Some(track) => format!(
            "over {dumps}, {} grew the most, by {}",
            track.name,
            unit.size(track.growth())
        ),
        None => format!("over {dumps}, nothing grew"),
    }
}

/// What to call one dump of a series: its file name, and the time since the first.
fn caption(series: &Series, point: &Point) -> String {
    let name = file_name(&point.name);
    match point.time.zip(series.points[0].time) {
        Some((time, start)) => format!("{name}  at {}", Unit::Seconds.format(time - start)),
        None => name.to_owned(),
    }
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
