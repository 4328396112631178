//! One table: the policy's groups if there are any, else the source lines if they were asked for,
//! else the functions.

use std::io::{self, Write};

use super::sheet::{Sheet, text};
use crate::profile::FunctionId;
use crate::report::lines::lines;
use crate::report::{Number, Report};

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    #[cfg(feature = "policy")]
    if let Some(groups) = &report.groups {
        return super::groups::csv(groups, out);
    }
    let (mut sheet, most) = (Sheet::new(out), report.options.most_rows(usize::MAX));
    if report.options.lines {
        source_lines(report, most, &mut sheet)?;
    } else {
        functions(report, most, &mut sheet)?;
    }
    sheet.finish()
}

fn functions(report: &Report, most: usize, sheet: &mut Sheet<'_>) -> io::Result<()> {
    let names = ["name", "symbol", "module", "address", "file"].map(String::from);
    let names = (names.into_iter().chain(columns(report, "self")))
        .chain(columns(report, "total"))
        .chain(report.has_calls().then(|| "calls".into()));
    sheet.heading(names)?;
    for row in report.first_rows(report.ids(), report.options.sort, most) {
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
        sheet.record(cells(texts).chain(numbers))?;
    }
    Ok(())
}

fn source_lines(report: &Report, most: usize, sheet: &mut Sheet<'_>) -> io::Result<()> {
    let names = ["name", "file", "line", "inlined_in"].map(String::from);
    sheet.heading(names.into_iter().chain(columns(report, "self")))?;
    let name = |function: FunctionId| &*report.profile()[function].name;
    for (place, own) in lines(report).iter().take(most) {
        let line = place.line.map(|line| line.to_string());
        let texts = [
            Some(name(place.function)),
            place.file,
            line.as_deref(),
            place.inlined_in.map(name),
        ];
        sheet.record(cells(texts).chain(numbers(own)))?;
    }
    Ok(())
}

fn columns(report: &Report, kind: &str) -> impl Iterator<Item = String> {
    (report.metrics().iter()).map(move |metric| format!("{kind}_{}", metric.name))
}

fn cells<const N: usize>(texts: [Option<&str>; N]) -> impl Iterator<Item = String> {
    texts.into_iter().map(|cell| text(cell.unwrap_or_default()))
}

fn numbers(values: &[f64]) -> impl Iterator<Item = String> {
    values.iter().map(|&value| Number(value).to_string())
}
