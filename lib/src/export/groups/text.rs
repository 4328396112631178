//! Groups for a terminal.

use std::io::{self, Write};

use crate::export::amounts::{caption, signed};
use crate::export::table::Table;
use crate::profile::{Metric, Unit};
use crate::report::groups::{Cross, Explanation, Figure, Groups};
use crate::report::{Number, Series, Track};
use crate::text::{counted, printable};

const ABSENT: &str = "absent";
const ALL: &str = "(all groups)";
/// As many columns as fit any terminal.
const FEW_DUMPS: usize = 5;
/// A stack of a runaway recursion must not fill the screen.
const MOST_FRAMES: usize = 40;

/// The series or else the totals; then the cross table and the explanation, if there are any.
pub(crate) fn text(
    groups: &Groups,
    series: Option<&Series>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let totals = groups.groups.iter().map(|group| group.total[groups.metric]);
    let over_time = series
        .iter()
        .flat_map(|series| &series.groups)
        .flat_map(|track| &track.values);
    let page = Page {
        groups,
        metric: &groups.metrics[groups.metric],
        largest: totals
            .chain(over_time.copied())
            .fold(0.0, |most, value| value.abs().max(most)),
    };
    if let Some(series) = series {
        page.series(series, out)?;
        writeln!(out)?;
    }
    page.totals(out)?;
    if let Some(cross) = &groups.cross {
        writeln!(out)?;
        page.cross(cross).write(out, None)?;
    }
    if let Some(explanation) = &groups.explanation {
        page.explanation(explanation, out)?;
    }
    Ok(())
}

struct Page<'a> {
    groups: &'a Groups,
    metric: &'a Metric,
    /// The largest value, which sets the unit of all.
    largest: f64,
}

impl Page<'_> {
    /// A value of one dump.
    fn size(&self, value: f64) -> String {
        self.metric.unit.format_beside(value, self.largest)
    }

    /// A value of the report, which may be a difference.
    fn value(&self, value: f64) -> String {
        signed(self.size(value), value, self.groups.is_difference)
    }

    fn totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let Groups {
            groups,
            figures,
            metric,
            is_difference,
            ..
        } = self.groups;
        let total: f64 = groups.iter().map(|group| group.total[*metric]).sum();
        let has_shares = !is_difference && total > 0.0;
        let cells =
            |value: String, share: String| [value].into_iter().chain(has_shares.then_some(share));
        let row = |value: f64| cells(self.value(value), format!("{:.1}%", 100.0 * value / total));
        let mut table = Table::new(cells(self.metric.name.clone(), "share".into()), "group");
        for group in groups {
            table.row(row(group.total[*metric]), &group.name);
        }
        table.row(row(total), ALL);
        table.write(out, None)?;
        if figures.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["value"], "figure");
        for Figure { name, value } in figures {
            table.row([figure(name, value.map(|value| value.0))], name);
        }
        writeln!(out)?;
        table.write(out, None)
    }

    /// Lays the series out whichever way has fewer columns.
    fn series(&self, series: &Series, out: &mut dyn Write) -> io::Result<()> {
        let is_used = |group: &&Track<f64>| group.values.iter().any(|&value| value != 0.0);
        let groups: Vec<_> = series.groups.iter().filter(is_used).collect();
        let is_present = |figure: &&Track<Option<f64>>| figure.values.iter().any(Option::is_some);
        let figures: Vec<_> = series.figures.iter().filter(is_present).collect();
        if series.points.len() <= (groups.len() + figures.len()).max(FEW_DUMPS) {
            return self.series_across(series, out);
        }
        let heading = (groups.iter().map(|group| group.name.clone()))
            .chain([ALL.to_owned()])
            .chain(figures.iter().map(|at| format!("{} (figure)", at.name)));
        let mut table = Table::new(heading, &format!("{} by dump", self.metric.name));
        for (index, point) in series.points.iter().enumerate() {
            let sizes = || groups.iter().map(|group| group.values[index]);
            let sizes = sizes().chain([sizes().sum()]);
            let cells = sizes
                .map(|size| self.size(size))
                .chain(figures.iter().map(|at| figure(&at.name, at.values[index])));
            table.row(cells, &caption(series, point));
        }
        table.write(out, None)
    }

    /// Dumps are numbered, since their names are long and differ only at the end.
    fn series_across(&self, series: &Series, out: &mut dyn Write) -> io::Result<()> {
        let numbers = || (1..=series.points.len()).map(|number| format!("#{number}"));
        for (number, point) in numbers().zip(&series.points) {
            writeln!(out, "{number}  {}", printable(&caption(series, point)))?;
        }
        let format = |value: f64| self.size(value);
        let mut table = Table::new(numbers(), &format!("{} by group", self.metric.name));
        for group in &series.groups {
            table.row(group.values.iter().map(|&value| format(value)), &group.name);
        }
        let totals = (0..series.points.len())
            .map(|point| series.groups.iter().map(|group| group.values[point]).sum());
        table.row(totals.map(format), ALL);
        for track in &series.figures {
            let values = track.values.iter().map(|&value| figure(&track.name, value));
            table.row(values, &format!("{} (figure)", track.name));
        }
        writeln!(out)?;
        table.write(out, None)
    }

    /// Rows and columns that hold nothing are left out; the totals above list every group.
    fn cross(&self, cross: &Cross) -> Table {
        let is_used = |value: &Number| value.0 != 0.0;
        let columns: Vec<usize> = (0..cross.columns.len())
            .filter(|&column| cross.values.iter().any(|row| is_used(&row[column])))
            .collect();
        let heading = columns.iter().map(|&column| cross.columns[column].as_str());
        let mut table = Table::new(heading, &self.metric.name);
        for (name, row) in cross.rows.iter().zip(&cross.values) {
            if row.iter().any(is_used) {
                table.row(columns.iter().map(|&at| self.value(row[at].0)), name);
            }
        }
        let sum = |&column: &usize| cross.values.iter().map(|row| row[column].0).sum();
        let totals = columns.iter().map(sum).map(|total| self.value(total));
        table.row(totals, ALL);
        table
    }

    fn explanation(&self, explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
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
            let value = self.value(stack.total[self.groups.metric]);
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
}

fn figure(name: &str, value: Option<f64>) -> String {
    match value {
        None => ABSENT.into(),
        Some(time) if Figure::is_time(name) => format!("{time:.3}"),
        Some(size) => Unit::Bytes.format_beside(size, 0.0),
    }
}
