//! Why a report is empty, and when its shares are mostly chance.

use super::data::Report;
use super::side::Side;
use crate::Warning;
use crate::diagnostic::{DumpWarning, Facts, GmonWarning, ReportWarning};
use crate::profile::CALLS;

/// With fewer, a share may be more than ten points off.
const ENOUGH_SAMPLES: f64 = 100.0;
/// The 95% margin of a share of one half, in points. It shrinks with the root of the samples.
const MARGIN_OF_ONE_SAMPLE: f64 = 1.96 * 50.0;
/// Two standard deviations of a sampled heap's total, as a share of it. This is about 25 samples.
const TOLERATED_HEAP_ERROR: f64 = 0.4;

pub(super) fn of(report: &Report) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for side in report.sides() {
        warnings.extend(few_ticks(side, report.metric));
        warnings.extend(few_blocks(side, report.metric));
    }
    warnings.extend(doubtful_regressions(report));
    warnings.extend(empty(report));
    warnings
}

/// Warns of a profile of time that rests on few samples.
fn few_ticks(side: &Side, metric: usize) -> Option<Warning> {
    let profile = &side.profile;
    let samples = side.sum[profile.metric(Some("samples")).ok()?] / side.scale;
    if samples <= 0.0 || samples >= ENOUGH_SAMPLES || profile.metrics[metric].name == CALLS {
        return None;
    }
    let margin = (MARGIN_OF_ONE_SAMPLE / samples.sqrt()).min(100.0);
    let samples = samples.round() as u64;
    Some(Warning::new(ReportWarning::FewTicks { samples, margin }).about(profile.name()))
}

/// Warns of a heap whose size is estimated from few sampled blocks.
fn few_blocks(side: &Side, metric: usize) -> Option<Warning> {
    let profile = &side.profile;
    let sampling = profile.heap_sampling?;
    let variance: f64 = side.variances(metric).iter().sum();
    let total: f64 = profile
        .samples()
        .map(|sample| sample.values[metric].abs())
        .sum();
    let margin = 2.0 * variance.sqrt() / total;
    if total == 0.0 || margin <= TOLERATED_HEAP_ERROR {
        return None;
    }
    let facts = ReportWarning::FewBlocks {
        interval: sampling.interval as u64,
        margin,
        profiler: sampling.profiler,
    };
    Some(Warning::new(facts).about(profile.name()))
}

/// Warns if chance alone may have failed the gate. Each cost passes its noise in one run of 40, so
/// among many functions one often does. Twice the noise is out of the reach of chance.
fn doubtful_regressions(report: &Report) -> Option<Warning> {
    let regressions = report.regressions();
    let mut changes = regressions.iter().map(|regression| regression.change);
    if regressions.is_empty() || changes.any(|change| change.growth() > 2.0 * change.noise) {
        return None;
    }
    let sampling = report.profile().heap_sampling;
    let heap_profiler = sampling.map(|sampling| sampling.profiler);
    Some(Warning::new(ReportWarning::DoubtfulRegression {
        heap_profiler,
    }))
}

/// Says that nothing leaked, if the profile is a leak checker's report of a clean run.
pub(super) fn note_on_clean_run(report: &Report) -> Option<String> {
    let profile = report.profile();
    profile
        .is_clean_leak_check
        .then(|| format!("{}: nothing leaked", profile.name()))
}

/// Whether a report with no cost in it is good news: nothing leaked, or a gate measured something
/// and found it unchanged.
fn is_empty_as_expected(report: &Report) -> bool {
    let is_gate = report.options.tolerated_growth.is_some();
    report.profile().is_clean_leak_check || (is_gate && report.whole() != 0.0)
}

/// Says why no function has any cost, unless another warning does.
fn empty(report: &Report) -> Option<Warning> {
    // A total settles it for nearly every file, and spares adding up each function's stacks.
    let has_cost = !report.is_difference() && report.total()[report.metric] != 0.0;
    if has_cost || is_empty_as_expected(report) {
        return None;
    }
    let is_explained = |warning: &Warning| {
        matches!(
            warning.facts(),
            Facts::Gmon(GmonWarning::NoSamples { .. })
                | Facts::Dump(DumpWarning::Empty(_) | DumpWarning::TcmallocSamplingOff)
                | Facts::Report(ReportWarning::Filtered {
                    keeps_nothing: true,
                    ..
                })
        )
    };
    let mut rows = report.ids().map(|id| report.row(id));
    if rows.any(|row| row.own[report.metric] != 0.0) || report.warnings.iter().any(is_explained) {
        return None;
    }
    let metric = report.shown_metric().name.clone();
    let others: Vec<_> = (report.metrics().iter().zip(report.total()))
        .filter(|(_, total)| **total != 0.0)
        .map(|(metric, _)| metric.name.clone())
        .collect();
    let facts = if report.is_difference() {
        ReportWarning::NothingChanged { metric }
    } else if others.is_empty() {
        ReportWarning::NothingRecorded
    } else {
        ReportWarning::ZeroMetric { metric, others }
    };
    Some(Warning::new(facts).about(report.title()))
}
