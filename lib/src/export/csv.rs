//! One table, the first that applies: a series, a policy's groups, the source lines if they were
//! asked for, or the functions.

use std::io::{self, Write};
use std::iter::once;

use crate::profile::Number;
use crate::report::groups::Groups;
use crate::report::{Bounds, Report, Series};
use crate::text::printable;

/// Writes as CSV the first of these that the report has: a series, a policy's groups, source lines
/// if they were asked for, or else functions. The options' limit on rows cuts functions and lines,
/// and sums the smaller tracks of a series with no policy.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if let Some(whole) = report.series() {
        return match report.options.top {
            Some(most @ 1..) if !report.options.has_policy() => series(&whole.abridged(most), out),
            _ => series(whole, out),
        };
    }
    if let Some(groups) = report.by_policy() {
        return policy_groups(groups, out);
    }
    let (mut sheet, most) = (Sheet::new(out), report.options.most_rows(usize::MAX));
    if report.options.lines {
        source_lines(report, most, &mut sheet)?;
    } else {
        functions(report, most, &mut sheet)?;
    }
    sheet.finish()
}

/// Writes `series` as CSV, with a row for each dump and a column for its time and for each group and
/// figure. An absent figure is empty.
fn series(series: &Series, out: &mut dyn Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out);
    let names = series.groups.iter().map(|group| &*group.name);
    let figures = series.figures.iter().map(|figure| &*figure.name);
    sheet.heading(["dump", "time"].into_iter().chain(names).chain(figures))?;
    for (index, point) in series.points.iter().enumerate() {
        let sizes = series.groups.iter().map(|group| Some(group.values[index]));
        let figures = series.figures.iter().map(|figure| figure.values[index]);
        let values = [point.time].into_iter().chain(sizes).chain(figures);
        sheet.row(&point.name, values.map(|value| value.map(Number)))?;
    }
    sheet.finish()
}

/// Writes a heading, and a row for each of the first `most` functions.
fn functions(report: &Report, most: usize, sheet: &mut Sheet<'_>) -> io::Result<()> {
    let names = ["name", "symbol", "module", "address", "file"].map(String::from);
    let names = (names.into_iter().chain(columns(report, "self")))
        .chain(columns(report, "total"))
        .chain(report.has_calls().then(|| "calls".into()));
    let has_own_bounds = report.estimates().has_estimated_own_costs();
    let bounded = [
        report.estimates().whole().map(|_| "total"),
        has_own_bounds.then_some("self"),
    ];
    let names = names.chain(bounded.into_iter().flatten().flat_map(bounds_columns));
    sheet.heading(names)?;
    for row in report.functions().into_iter().take(most) {
        let function = row.function;
        let address = function.address.map(|address| address.to_string());
        let texts = [
            Some(&*function.name),
            function.symbol.as_deref(),
            row.module.map(|module| module.name()),
            address.as_deref(),
            function.file.as_deref(),
        ];
        let calls = row.calls.map(|calls| calls.to_string());
        let numbers = numbers(row.own).chain(numbers(row.total)).chain(calls);
        let bounds = [
            report.bounds(&row),
            report.own_bounds(&row).filter(|_| has_own_bounds),
        ];
        let bounds = bounds
            .into_iter()
            .flatten()
            .flat_map(ends)
            .map(|end| end.to_string());
        sheet.record(cells(texts).chain(numbers).chain(bounds))?;
    }
    Ok(())
}

/// Writes a heading, and a row for each of the `most` costliest source lines.
fn source_lines(report: &Report, most: usize, sheet: &mut Sheet<'_>) -> io::Result<()> {
    let names = ["name", "file", "line", "inlined_in"].map(String::from);
    let names = names.into_iter().chain(columns(report, "self"));
    sheet.heading(names.chain(columns(report, "total")))?;
    for row in report.lines().iter().take(most) {
        let line = row.line.map(|line| line.to_string());
        let texts = [
            Some(&*row.function.name),
            row.file,
            line.as_deref(),
            row.inlined_in.map(|host| &*host.name),
        ];
        sheet.record(
            cells(texts)
                .chain(numbers(&row.own))
                .chain(numbers(&row.total)),
        )?;
    }
    Ok(())
}

/// The heading of each metric's column for one `kind` of cost, such as `self_seconds`.
fn columns(report: &Report, kind: &str) -> impl Iterator<Item = String> {
    report
        .metrics()
        .iter()
        .map(move |metric| format!("{kind}_{}", metric.name))
}

/// The headings of the bounds of one `kind` of cost, which are in the metric that is shown.
fn bounds_columns(kind: &str) -> [String; 2] {
    ["low", "high"].map(|end| format!("{kind}_{end}"))
}

fn ends(bounds: Bounds) -> [Number; 2] {
    [Number(bounds.low), Number(bounds.high)]
}

/// Users' `texts` as cells that are safe in a spreadsheet: escaped, and never read as a formula. A
/// missing text is an empty cell.
fn cells<const N: usize>(texts: [Option<&str>; N]) -> impl Iterator<Item = String> {
    texts.into_iter().map(|cell| text(cell.unwrap_or_default()))
}

/// `values` as cells.
fn numbers(values: &[f64]) -> impl Iterator<Item = String> {
    values.iter().map(|&value| Number(value).to_string())
}

/// Writes as CSV the cross table if there is one, or else a row for each group.
fn policy_groups(groups: &Groups, out: &mut dyn Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out);
    if let Some(cross) = &groups.cross {
        sheet.heading(once("group").chain(cross.columns.iter().map(String::as_str)))?;
        for (name, values) in cross.rows.iter().zip(&cross.values) {
            sheet.row(name, values.iter().copied().map(Some))?;
        }
    } else {
        let has_bounds = groups.groups.iter().any(|group| group.bounds.is_some());
        let metrics = groups.metrics.iter().map(|metric| metric.name.clone());
        let bounds = has_bounds
            .then(|| bounds_columns("total"))
            .into_iter()
            .flatten();
        sheet.heading(once("group".to_owned()).chain(metrics).chain(bounds))?;
        for group in &groups.groups {
            let sums = group.total.iter().map(|&sum| Number(sum));
            let values = sums.chain(group.bounds.into_iter().flat_map(ends));
            sheet.row(&group.name, values.map(Some))?;
        }
    }
    sheet.finish()
}

/// CSV in which users' text stays text.
struct Sheet<'a>(csv::Writer<&'a mut dyn Write>);

/// Turns users' text into a cell: escapes what is unprintable, and puts `'` before text that a
/// spreadsheet would run as a formula.
fn text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}

impl<'a> Sheet<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    /// Writes the row that names the columns.
    fn heading(&mut self, names: impl Iterator<Item = impl AsRef<str>>) -> io::Result<()> {
        self.record(names.map(|name| text(name.as_ref())))
    }

    /// Writes a name and its numbers. An absent number is an empty cell.
    fn row(&mut self, name: &str, values: impl Iterator<Item = Option<Number>>) -> io::Result<()> {
        let cells = values.map(|value| value.map_or_else(String::new, |value| value.to_string()));
        self.record(once(text(name)).chain(cells))
    }

    /// Writes `cells` as they are. A closed pipe must still be one after passing through the CSV writer.
    fn record(&mut self, cells: impl Iterator<Item = String>) -> io::Result<()> {
        self.0
            .write_record(cells)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })
    }

    fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
