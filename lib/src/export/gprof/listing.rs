//! The functions of a report in gprof's terms.

use std::borrow::Cow;

use crate::profile::{CALLS, FunctionId, Unit};
use crate::report::{Report, distinct_names};
use crate::text::printable;

/// The report in gprof's terms.
pub(super) struct Listing<'a> {
    pub report: &'a Report,
    pub unit: &'a str,
    /// From the report's values to `unit`.
    pub scale: f64,
    pub total: f64,
    pub entries: Vec<Entry<'a>>,
}

/// One function of a [`Listing`].
pub(super) struct Entry<'a> {
    pub id: FunctionId,
    /// Printable, and unlike any other.
    pub name: Cow<'a, str>,
    pub own: f64,
    pub children: f64,
    /// From other functions.
    pub calls: i128,
    /// From itself.
    pub recursive_calls: i128,
}

impl<'a> Listing<'a> {
    /// Makes an entry for each function of `report`. As in gprof, time is in seconds, and recursive
    /// calls are counted apart.
    pub(super) fn new(report: &'a Report) -> Self {
        let (metric, shown) = (report.metric(), report.shown_metric());
        let (unit, scale) = match &shown.unit {
            Unit::Seconds => ("seconds", 1.0),
            Unit::Nanoseconds => ("seconds", 1e-9),
            Unit::Bytes => ("bytes", 1.0),
            _ => (&*shown.name, 1.0),
        };
        let graph = report.graph();
        let table = report.function_table();
        let rows = Vec::from_iter(table.ids().map(|id| table.row(id)));
        let entries = rows.iter().zip(distinct_names(&rows)).map(|(row, name)| {
            let recursion = graph.callees(row.id).filter(|edge| edge.callee == row.id);
            let recursive_calls = recursion.map(|edge| edge.calls).sum();
            Entry {
                id: row.id,
                name: match printable(&name) {
                    Cow::Owned(escaped) => escaped.into(),
                    Cow::Borrowed(_) => name,
                },
                own: row.own[metric] * scale,
                children: (table.total_by_calls(row.id) - row.own[metric]).max(0.0) * scale,
                calls: row.calls.unwrap_or(0) - recursive_calls,
                recursive_calls,
            }
        });
        Self {
            report,
            unit,
            scale,
            total: report.total()[metric] * scale,
            entries: entries.collect(),
        }
    }

    /// `value` as a percentage of the total.
    pub(super) fn percent(&self, value: f64) -> f64 {
        if self.total > 0.0 {
            100.0 * value / self.total
        } else {
            0.0
        }
    }

    /// What one sample stands for in the listing's unit: the total over the number of samples, or 1 if
    /// the unit is calls. `None` if the profile counts no samples.
    pub(super) fn tick(&self) -> Option<f64> {
        // Calls are counted one by one.
        if self.unit == CALLS {
            return Some(1.0);
        }
        let samples = self.report.total()[self.report.profile().metric(Some("samples")).ok()?];
        (samples > 0.0).then(|| self.total / samples)
    }
}
