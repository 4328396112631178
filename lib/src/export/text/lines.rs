//! The tables of source lines and of basic blocks.

use std::io::{self, Write};

use super::layout::write_rest;
use crate::export::amounts::{Column, calls, share};
use crate::export::table::Table;
use crate::report::{LineCost, Report, Sort, located};
use crate::symbolize::libraries::{is_standard_module, is_standard_source};

/// Writes the table of at most `most` source lines with their own and total cost, and a line about the
/// rest. It writes nothing if no line has a cost.
pub(super) fn write(report: &Report, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let metric = report.metric();
    let mut lines = report.lines();
    lines.retain(|line| line.own[metric] != 0.0 || line.total[metric] != 0.0);
    let shown = choose(report, &lines, most);
    if shown.is_empty() {
        return Ok(());
    }
    let owns = Column::new(report, shown.iter().map(|line| line.own[metric]));
    let totals = Column::new(report, shown.iter().map(|line| line.total[metric]));
    let unit = owns.finer_of(totals);
    let mut table = Table::new(["self", "%", "total", "%"], "line");
    for line in &shown {
        let mut name = located(&line.function.name, line.file, line.line);
        if let Some(host) = line.inlined_in {
            name += &format!(", inlined in {}", host.name);
        }
        let (own, total) = (line.own[metric], line.total[metric]);
        let cells = [
            unit.amount(own),
            share(report, own),
            unit.amount(total),
            share(report, total),
        ];
        table.row(cells, &name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let cost = report.total()[metric] - shown.iter().map(|line| line.own[metric]).sum::<f64>();
    let cost = unit.amount_if_any(cost);
    write_rest(report, lines.len() - shown.len(), "more line", cost, out)
}

/// The at most `most` of `lines` to show, in order. If the report is sorted by total, they are those
/// with the largest totals. Otherwise half of the rows are kept for the user's lines with the largest
/// totals, since a library's may have all the own cost.
fn choose<'l, 'a>(
    report: &Report,
    lines: &'l [LineCost<'a>],
    most: usize,
) -> Vec<&'l LineCost<'a>> {
    let metric = report.metric();
    let mut by_total: Vec<usize> = (0..lines.len()).collect();
    let total = |index: usize| lines[index].total[metric].abs();
    by_total.sort_by(|&one, &other| total(other).total_cmp(&total(one)));
    if report.options.sort == Sort::Total {
        return by_total
            .into_iter()
            .take(most)
            .map(|index| &lines[index])
            .collect();
    }
    let users = by_total
        .into_iter()
        .filter(|&index| is_users(report, &lines[index]));
    let mut chosen: std::collections::BTreeSet<usize> = users.take(most / 2).collect();
    for (index, line) in lines.iter().enumerate() {
        let is_wanted =
            line.own[metric] != 0.0 || report.options.top.is_some() || is_users(report, line);
        if chosen.len() < most && is_wanted {
            chosen.insert(index);
        }
    }
    chosen.into_iter().map(|index| &lines[index]).collect()
}

/// Whether `line` is a known line that is not in a standard library.
fn is_users(report: &Report, line: &LineCost<'_>) -> bool {
    let module = line
        .function
        .module
        .map(|module| report.profile()[module].name());
    line.file.is_some_and(|file| !is_standard_source(file))
        && !module.is_some_and(is_standard_module)
}

/// Writes the table of the `most` basic blocks that ran most often, and a line that counts the
/// rest. It writes nothing if the profile counted none.
pub(super) fn write_basic_blocks(
    report: &Report,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let blocks = report.basic_blocks();
    if blocks.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["executions", "address"], "basic block");
    for &(frame, count) in blocks.iter().take(most) {
        let address = frame.address.map(|address| address.to_string());
        let count = if count == 0 {
            "0".into()
        } else {
            calls(report, count)
        };
        let function = &report.profile()[frame.function].name;
        let name = located(function, frame.file.as_deref(), frame.line);
        table.row([count, address.unwrap_or_default()], &name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    write_rest(
        report,
        blocks.len().saturating_sub(most),
        "more block",
        None,
        out,
    )
}
