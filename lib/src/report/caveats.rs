//! Why a report is empty, and when its shares are mostly chance.

use super::Report;
use crate::text::counted;
use crate::{Hint, Warning};

/// With fewer, a share may be more than ten points off.
const ENOUGH_SAMPLES: f64 = 100.0;

pub(super) fn of(report: &Report) -> Vec<Warning> {
    let few = report.sides().filter_map(|side| {
        let samples = side.totals.sum[side.profile.metric(Some("samples")).ok()?];
        (samples > 0.0 && samples < ENOUGH_SAMPLES).then(|| {
            // The 95% interval of a share of one half.
            let margin = (98.0 / samples.sqrt()).min(100.0);
            let message = format!(
                "{}: only {}, so a share may be off by {margin:.0} points; run for longer, or add up \
                several runs",
                side.profile.name(),
                counted(samples.round() as u64, "sample"),
            );
            Warning::new("few-samples", message)
        })
    });
    few.chain(empty(report)).collect()
}

fn empty(report: &Report) -> Option<Warning> {
    let is_explained = |at: &Warning| matches!(at.code, "no-samples" | "nothing-kept" | "empty");
    let mut rows = report.ids().map(|id| report.row(id));
    if rows.any(|row| row.own[report.metric] != 0.0) || report.warnings.iter().any(is_explained) {
        return None;
    }
    let name = &report.shown_metric().name;
    let others: Vec<_> = (report.metrics().iter().zip(report.total()))
        .filter_map(|(metric, &total)| (total != 0.0).then(|| metric.name.clone()))
        .collect();
    let mut hint = None;
    let cause = if report.is_difference() {
        format!("no function's `{name}` changed")
    } else if others.is_empty() {
        "it recorded nothing".into()
    } else {
        hint = Some(Hint::ChooseMetric(others));
        format!("`{name}` is zero everywhere, and other metrics are not")
    };
    Some(Warning::new("empty", format!("{}: {cause}", report.title())).with_hint(hint))
}
