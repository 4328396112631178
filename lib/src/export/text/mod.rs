//! Tables for a terminal.

mod graph;

use std::io::{self, Write};

use super::amounts::{amount, calls, share, summary};
use super::table::Table;
use crate::Hint;
use crate::profile::Frame;
use crate::report::blocks::blocks;
use crate::report::lines::lines;
use crate::report::{Report, Row};
use crate::text::{counted, file_name, printable};

const USUAL_ROWS: usize = 20;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let heading = format!("{}: {}", report.title(), summary(report));
    writeln!(out, "{}", printable(&heading))?;
    let options = &report.options;
    #[cfg(feature = "policy")]
    if let Some(groups) = &report.groups {
        writeln!(out)?;
        super::groups::text(groups, out)?;
        if !options.graph && !options.lines && options.top.is_none() {
            return Ok(());
        }
    }
    let most = options.most_rows(USUAL_ROWS);
    let ids = report.notable_ids();
    let (count, rows) = (ids.len(), report.first_rows(ids, options.sort, most));
    if !rows.is_empty() {
        writeln!(out)?;
        functions(report, &rows).write(out, options.width)?;
        let own = |row: &Row<'_>| row.own[report.metric()];
        let rest = report.total()[report.metric()] - rows.iter().map(own).sum::<f64>();
        left_out(report, count - rows.len(), "more function", Some(rest), out)?;
    }
    if options.lines {
        source_lines(report, most, out)?;
    }
    if options.graph {
        graph::write(report, &rows, most, out)?;
    }
    basic_blocks(report, most, out)
}

fn functions(report: &Report, rows: &[Row<'_>]) -> Table {
    let columns = if report.has_calls() { 5 } else { 4 };
    let heading = ["self", "%", "total", "%", "calls"];
    let mut table = Table::new(heading.into_iter().take(columns), "function");
    for (row, name) in rows.iter().zip(Report::distinct_names(rows)) {
        let (own, total) = (row.own[report.metric()], row.total[report.metric()]);
        let cells = [
            amount(report, own),
            share(report, own),
            amount(report, total),
            share(report, total),
            calls(report, row.calls.unwrap_or(0)),
        ];
        table.row(cells.into_iter().take(columns), &name);
    }
    table
}

fn source_lines(report: &Report, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (profile, metric) = (report.profile(), report.metric());
    let mut lines = lines(report);
    lines.retain(|(_, values)| values[metric] != 0.0);
    if lines.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["self", "%"], "line");
    for (place, values) in lines.iter().take(most) {
        let mut name = located(&profile[place.function].name, place.file, place.line);
        if let Some(host) = place.inlined_in {
            name += &format!(", inlined in {}", profile[host].name);
        }
        let own = values[metric];
        table.row([amount(report, own), share(report, own)], &name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let rest = lines.iter().skip(most).map(|(_, values)| values[metric]);
    left_out(report, rest.len(), "more line", Some(rest.sum()), out)
}

fn basic_blocks(report: &Report, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let blocks = blocks(report);
    if blocks.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["executions", "address"], "basic block");
    for &(frame, count) in blocks.iter().take(most) {
        let Frame { file, line, .. } = frame;
        let address = frame.address.map(|address| address.to_string());
        let count = if count == 0 {
            "0".into()
        } else {
            calls(report, count)
        };
        let name = located(
            &report.profile()[frame.function].name,
            file.as_deref(),
            *line,
        );
        table.row([count, address.unwrap_or_default()], &name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let rest = blocks.len().saturating_sub(most);
    left_out(report, rest, "more block", None, out)
}

fn located(function: &str, file: Option<&str>, line: Option<u32>) -> String {
    match (file.map(file_name), line) {
        (Some(file), Some(line)) => format!("{file}:{line} {function}"),
        _ => function.into(),
    }
}

fn left_out(
    report: &Report,
    count: usize,
    noun: &str,
    own: Option<f64>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    let mut rest = format!("and {}", counted(count as u64, noun));
    if let Some(own) = own.filter(|own| own.abs() > 1e-9 * report.whole()) {
        rest += &format!(" with {}", amount(report, own));
    }
    let advisor = report.options.advisor;
    writeln!(out, "{}", advisor.complete(&rest, Some(&Hint::ShowAllRows)))
}
