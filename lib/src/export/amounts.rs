//! A report's numbers as people read them.

use crate::format::recording::WALL;
use crate::profile::Unit;
use crate::report::{Bounds, Report};
use crate::text::{grouped_digits, with_sign};

/// A value that is no more than this share of the whole is an error of rounding.
const ROUNDING_SHARE: f64 = 1e-9;

/// What stands before a figure that was not measured.
pub(super) const ESTIMATE: &str = "~";

/// `bounds`, if they are those of an estimate.
pub(super) fn estimated(bounds: Option<Bounds>) -> Option<Bounds> {
    bounds.filter(|bounds| bounds.is_estimate())
}

/// `text`, marked if these `bounds` are those of an estimate.
pub(super) fn marked(text: String, bounds: Option<Bounds>) -> String {
    match estimated(bounds) {
        Some(_) if !text.is_empty() && !text.starts_with(ESTIMATE) => format!("{ESTIMATE}{text}"),
        _ => text,
    }
}

/// Formats `bounds` in the metric that is shown: `0.010 s to 2.970 s`.
pub(super) fn range(report: &Report, bounds: Bounds) -> String {
    Column::new(report, [bounds.low, bounds.high]).range(Some(bounds))
}

/// As [`amount`], but an estimate is marked and followed by its `bounds`.
pub(super) fn bounded_amount(report: &Report, value: f64, bounds: Option<Bounds>) -> String {
    match estimated(bounds) {
        Some(bounds) => format!(
            "{ESTIMATE}{} ({})",
            amount(report, value),
            range(report, bounds)
        ),
        None => amount(report, value),
    }
}

/// Puts a plus sign before `text` if its `value` is growth in a difference.
pub(super) fn signed(text: String, value: f64, is_difference: bool) -> String {
    if is_difference && value > 0.0 {
        with_sign('+', text)
    } else {
        text
    }
}

/// Formats a value of the metric that is shown, with its unit, and with a plus sign if it is growth.
pub(super) fn amount(report: &Report, value: f64) -> String {
    Column::new(report, [value]).amount(value)
}

/// Formats the values of one column of a table, all in one unit.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    pub report: &'a Report,
    pub metric: usize,
    largest: f64,
}

impl<'a> Column<'a> {
    /// A column for these values of the metric that is shown.
    pub(super) fn new(report: &'a Report, values: impl IntoIterator<Item = f64>) -> Self {
        Self::in_metric(report, report.metric(), values)
    }

    /// A column for these values of `metric`.
    pub(super) fn in_metric(
        report: &'a Report,
        metric: usize,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        let largest = values
            .into_iter()
            .fold(0.0, |most, value| value.abs().max(most));
        // Times are all in the unit of the whole.
        let is_time = matches!(
            report.metrics()[metric].unit,
            Unit::Seconds | Unit::Nanoseconds
        );
        let largest = if is_time {
            largest.max(report.whole_in(metric))
        } else {
            largest
        };
        Self {
            report,
            metric,
            largest,
        }
    }

    /// The one unit for this column and `other`, which are in one table. It is the finer of the
    /// two, so that a small change of a large cost keeps its digits. A column of nothing but zeros
    /// has no say.
    pub(super) fn finer_of(self, other: Self) -> Self {
        let is_finer = other.largest > 0.0 && other.largest < self.largest;
        if self.largest == 0.0 || is_finer {
            other
        } else {
            self
        }
    }

    /// Formats `value` in this column's unit, with a plus sign if it is growth. `None` if it is so
    /// tiny a share of the report's total that it is only an error of rounding.
    pub(super) fn amount_if_any(self, value: f64) -> Option<String> {
        (value.abs() > ROUNDING_SHARE * self.report.whole_in(self.metric))
            .then(|| self.amount(value))
    }

    /// Formats `bounds` in this column's unit. It is empty unless they are those of an estimate.
    pub(super) fn range(self, bounds: Option<Bounds>) -> String {
        let worded = |it: Bounds| format!("{} to {}", self.amount(it.low), self.amount(it.high));
        estimated(bounds).map(worded).unwrap_or_default()
    }

    /// Formats a cost of one profile in this column's unit, without the plus sign that a change gets.
    pub(super) fn size(self, value: f64) -> String {
        self.report.metrics()[self.metric]
            .unit
            .format_in_column(value, self.largest)
    }

    /// Formats `value` in this column's unit, with a plus sign if it is growth in a difference.
    pub(super) fn amount(self, value: f64) -> String {
        signed(self.size(value), value, self.report.is_difference())
    }
}

/// Formats `value` as a percentage of the total or, in a difference, of the baseline's total and with
/// its sign. It is empty if that total is not positive.
pub(super) fn share(report: &Report, value: f64) -> String {
    share_in(report, report.metric(), value)
}

/// As [`share`], for a value of `metric`.
pub(super) fn share_in(report: &Report, metric: usize, value: f64) -> String {
    let whole = report.whole_in(metric);
    if whole <= 0.0 {
        return String::new();
    }
    let text = format!("{:.1}%", 100.0 * value.abs() / whole);
    if value < 0.0 {
        return with_sign('-', text);
    }
    signed(text, value, report.is_difference())
}

/// A number of calls with its digits grouped, or an empty string if it is zero. Growth in a difference
/// gets a plus sign.
pub(super) fn calls(report: &Report, calls: i128) -> String {
    let digits = grouped_digits(&calls.unsigned_abs().to_string());
    match calls {
        0 => String::new(),
        ..0 => format!("-{digits}"),
        _ => signed(digits, 1.0, report.is_difference()),
    }
}

/// The name of each metric and its total, formatted with its unit and, if it is growth, a plus
/// sign. The metric that is shown comes first.
pub(super) fn totals(report: &Report) -> Vec<(&str, String)> {
    let metrics = report.metrics().iter().zip(report.total()).enumerate();
    let mut totals: Vec<_> = metrics
        .map(|(column, (metric, &total))| {
            let text = signed(metric.unit.format(total), total, report.is_difference());
            match report.estimates_in(column).whole() {
                bounds @ Some(_) if column == report.metric() => {
                    (&*metric.name, bounded_amount(report, total, bounds))
                }
                bounds => (&*metric.name, marked(text, bounds)),
            }
        })
        .collect();
    totals[..=report.metric()].rotate_right(1);
    totals
}

/// The totals in one line: `0.170 s, 17 samples`.
pub(super) fn summary(report: &Report) -> String {
    let is_recording = report.is_recording();
    let totals = totals(report)
        .into_iter()
        .filter_map(|(name, total)| match name {
            "seconds" if is_recording => Some(match report.elapsed() {
                Some(elapsed) => format!(
                    "{total} of processor time in {}",
                    Unit::Seconds.format(elapsed)
                ),
                None => format!("{total} of processor time"),
            }),
            "seconds" => Some(total),
            "samples" if total == "1" => Some("1 sample".to_owned()),
            "samples" => Some(format!("{total} samples")),
            // Unless it is what the tables show, the sum of all threads' times would only mislead.
            WALL if is_recording => (report.shown_metric().name == WALL)
                .then(|| format!("{total} of all threads' wall time")),
            _ => Some(format!("{name} {total}")),
        });
    totals.collect::<Vec<_>>().join(", ")
}
