//! The groups of a policy.

use std::io::{self, Write};

use crate::export::amounts::{Column, estimated, marked, share};
use crate::export::table::Table;
use crate::profile::{Number, Unit};
use crate::report::Report;
use crate::report::groups::{Cross, Explanation, Figure, Groups};
use crate::text::{counted, printable};

/// What the sum of the groups is called.
pub(super) const ALL: &str = "(all groups)";
const ABSENT: &str = "absent";
/// A stack of a runaway recursion must not fill the screen.
const MOST_FRAMES: usize = 40;

/// Writes the totals, and then the figures, the cross table and the explanation if there are any.
pub(super) fn write(report: &Report, groups: &Groups, out: &mut dyn Write) -> io::Result<()> {
    let (metric, name) = (report.metric(), &report.shown_metric().name);
    let unit = Column::new(
        report,
        groups.groups.iter().map(|group| group.total[metric]),
    );
    totals_table(report, groups, unit).write_paragraph(out)?;
    if !groups.figures.is_empty() {
        let mut table = Table::new(["value"], "figure");
        for Figure { name, value } in &groups.figures {
            table.row([figure_text(name, value.map(|value| value.0))], name);
        }
        table.write_paragraph(out)?;
    }
    if let Some(cross) = &groups.cross {
        cross_table(cross, name, unit).write_paragraph(out)?;
    }
    if let Some(explanation) = &groups.explanation {
        write_explanation(explanation, metric, unit, out)?;
    }
    Ok(())
}

/// A row for each group and one for their sum, with shares unless the costs are changes.
fn totals_table(report: &Report, groups: &Groups, unit: Column<'_>) -> Table {
    let metric = report.metric();
    let total: f64 = groups.groups.iter().map(|group| group.total[metric]).sum();
    let has_shares = !report.is_difference() && total > 0.0;
    let has_range = groups
        .groups
        .iter()
        .any(|group| estimated(group.bounds).is_some());
    let cells = |value: String, share: String, range: String| {
        let cells = [value].into_iter().chain(has_shares.then_some(share));
        cells.chain(has_range.then_some(range))
    };
    let row = |value: f64, bounds| {
        let [amount, share] =
            [unit.amount(value), share(report, value)].map(|it| marked(it, bounds));
        cells(amount, share, unit.range(bounds))
    };
    let mut table = Table::new(
        cells(
            report.shown_metric().name.clone(),
            "share".into(),
            "range".into(),
        ),
        "group",
    );
    for group in &groups.groups {
        table.row(row(group.total[metric], group.bounds), &group.name);
    }
    table.row(row(total, report.estimates().whole()), ALL);
    table
}

/// A table of the groups of one policy by those of another, with a last row of totals. Rows and columns
/// that hold nothing are left out.
fn cross_table(cross: &Cross, metric_name: &str, unit: Column<'_>) -> Table {
    let is_used = |value: &Number| value.0 != 0.0;
    let columns: Vec<usize> = (0..cross.columns.len())
        .filter(|&column| cross.values.iter().any(|row| is_used(&row[column])))
        .collect();
    let heading = columns.iter().map(|&column| cross.columns[column].as_str());
    let mut table = Table::new(heading, metric_name);
    for (name, row) in cross.rows.iter().zip(&cross.values) {
        if row.iter().any(is_used) {
            table.row(columns.iter().map(|&at| unit.amount(row[at].0)), name);
        }
    }
    let sum = |&column: &usize| cross.values.iter().map(|row| row[column].0).sum();
    let totals = columns.iter().map(sum).map(|total| unit.amount(total));
    table.row(totals, ALL);
    table
}

/// Writes a heading that counts the group's stacks, then each stack of `explanation` under its cost and
/// the rule that caught it. A stack is cut after `MOST_FRAMES` frames.
fn write_explanation(
    explanation: &Explanation,
    metric: usize,
    unit: Column<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Explanation {
        group,
        count,
        stacks,
    } = explanation;
    let (group, all) = (printable(group), counted(*count as u64, "stack"));
    match stacks.len() {
        shown if shown < *count => writeln!(out, "\n{group}: the largest {shown} of {all}"),
        _ => writeln!(out, "\n{group}: {all}"),
    }?;
    for stack in stacks {
        let value = unit.amount(stack.total[metric]);
        match &stack.rule {
            Some(rule) => writeln!(
                out,
                "\n{value}, by line {}: {}",
                rule.line,
                printable(&rule.text)
            ),
            None => writeln!(out, "\n{value}, by no rule"),
        }?;
        if let Some(label) = &stack.label {
            writeln!(out, "    [{}]", printable(label))?;
        }
        for frame in stack.frames.iter().take(MOST_FRAMES) {
            writeln!(out, "    {}", printable(frame))?;
        }
        if let Some(more @ 1..) = stack.frames.len().checked_sub(MOST_FRAMES) {
            writeln!(out, "    and {}", counted(more as u64, "more frame"))?;
        }
    }
    Ok(())
}

/// Formats the `value` of the figure called `name`: a time with three decimals, a size to the byte,
/// or `absent` for `None`.
pub(in crate::export) fn figure_text(name: &str, value: Option<f64>) -> String {
    match value {
        None => ABSENT.into(),
        Some(time) if Figure::is_time(name) => format!("{time:.3}"),
        Some(size) => Unit::Bytes.format_in_column(size, 0.0),
    }
}
