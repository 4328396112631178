//! Why a report is empty, and when its shares are mostly chance.

use super::completeness::lacks_samples;
use super::sums::{Sides, Sums, sum_by};
use crate::Warning;
use crate::diagnostic::{DumpWarning, Facts, GmonWarning, ReportWarning};
use crate::profile::{CALLS, Noise, Profile};

/// With fewer, a share may be more than ten points off.
const ENOUGH_SAMPLES: f64 = 100.0;
/// The weights of fewer stacks often share a multiple of their period, and so understate the samples.
const STACKS_TO_SHOW_PERIOD: usize = 5;
/// The 95% margin of a share of one half, in points. It shrinks with the root of the samples.
const MARGIN_OF_ONE_SAMPLE: f64 = 1.96 * 50.0;
/// Two standard deviations of a sampled heap's total, as a share of it. This is about 25 samples.
const TOLERATED_HEAP_ERROR: f64 = 0.4;

/// Adds the caveats of the metric of `sides` to `warnings`. It takes out, and returns, those that are about
/// another metric. `whole` has the sums of all samples, and `is_gate` is whether growth has a limit.
pub(super) fn add(
    warnings: &mut Vec<Warning>,
    sides: Sides<'_>,
    whole: &Sums,
    is_gate: bool,
) -> Vec<Warning> {
    let of_others =
        Vec::from_iter(warnings.extract_if(.., |it| is_about_another_metric(it, sides)));
    warnings.extend(few_samples(sides));
    warnings.extend(why_empty(sides, whole, is_gate, warnings));
    of_others
}

/// Whether `warning` is of a kind that [`add`] adds.
#[cfg(feature = "exports")]
pub(super) fn is_caveat(warning: &Warning) -> bool {
    matches!(
        warning.facts(),
        Facts::Report(
            ReportWarning::FewTicks { .. }
                | ReportWarning::FewBlocks { .. }
                | ReportWarning::NothingChanged { .. }
                | ReportWarning::NothingRecorded
                | ReportWarning::ZeroMetric { .. }
        )
    )
}

/// Whether `warning` is only about samples, while the metric that is shown is calls.
fn is_about_another_metric(warning: &Warning, sides: Sides<'_>) -> bool {
    let is_about_samples = matches!(
        warning.facts(),
        Facts::Gmon(
            GmonWarning::NoSamples { .. }
                | GmonWarning::RateAssumed { .. }
                | GmonWarning::BinsFull { .. }
                | GmonWarning::WideBins { .. }
        )
    );
    is_about_samples && sides.profile.metrics[sides.metric].name == CALLS
}

/// Warns of each side whose figures rest on few samples.
fn few_samples(sides: Sides<'_>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (profile, scale) in sides.with_scales() {
        warnings.extend(few_ticks(profile, scale, sides.metric));
        warnings.extend(few_blocks(profile, scale, sides.metric));
    }
    warnings
}

/// Warns, with the margin of error, of a profile of time that has fewer than `ENOUGH_SAMPLES`
/// samples. There is no warning if it is empty, or if `metric` is calls. Nor is there one if its
/// period was inferred from too few stacks.
fn few_ticks(profile: &Profile, scale: f64, metric: usize) -> Option<Warning> {
    let samples = profile.totals()[profile.metric(Some("samples")).ok()?] / scale;
    if profile.period.is_some() && profile.samples().len() < STACKS_TO_SHOW_PERIOD {
        return None;
    }
    let samples = samples / profile.period.unwrap_or(1.0);
    let has_only_total = lacks_samples(profile, metric) && profile.totals()[metric] > 0.0;
    if samples <= 0.0 && !has_only_total
        || samples >= ENOUGH_SAMPLES
        || profile.metrics[metric].name == CALLS
    {
        return None;
    }
    let margin = (MARGIN_OF_ONE_SAMPLE / samples.sqrt()).min(100.0);
    let samples = samples.round() as u64;
    Some(Warning::new(ReportWarning::FewTicks { samples, margin }).about(profile.name()))
}

/// Warns of a sampled heap whose total rests on so few blocks that it may be off by more than
/// `TOLERATED_HEAP_ERROR`.
fn few_blocks(profile: &Profile, scale: f64, metric: usize) -> Option<Warning> {
    let sampling = profile.heap_sampling?;
    let noise = Noise::of(profile, metric, scale);
    let variance: f64 = profile
        .samples()
        .map(|sample| noise.variance(sample.values))
        .sum();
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

/// Says that nothing leaked, if the profile is a leak checker's report of a clean run.
pub(super) fn note_on_clean_run(profile: &Profile) -> Option<String> {
    profile
        .is_clean_leak_check
        .then(|| format!("{}: nothing leaked", profile.name()))
}

/// Says why no function has any cost, unless that is good news or one of the `warnings` so far says
/// why. `whole` has the sums of all samples, and `is_gate` is whether growth has a limit.
fn why_empty(
    sides: Sides<'_>,
    whole: &Sums,
    is_gate: bool,
    warnings: &[Warning],
) -> Option<Warning> {
    let (profile, metric) = (sides.profile, sides.metric);
    // A total settles it for nearly every file, and spares adding up each function's samples.
    let is_good = match whole.change(0) {
        Some(total) => is_gate && total.old != 0.0,
        None => whole.own(0)[metric] != 0.0,
    };
    if is_good || profile.is_clean_leak_check {
        return None;
    }
    let is_explained = |warning: &Warning| {
        matches!(
            warning.facts(),
            Facts::Gmon(GmonWarning::NoSamples { .. })
                | Facts::Dump(DumpWarning::Empty(_) | DumpWarning::TcmallocSamplingOff)
                | Facts::Report(ReportWarning::NothingKept { .. })
        )
    };
    let (functions, sums) = sum_by(sides, |sample| sample.function());
    if (0..functions.len()).any(|row| sums.own(row)[metric] != 0.0)
        || warnings.iter().any(is_explained)
    {
        return None;
    }
    let metric = profile.metrics[metric].name.clone();
    let others: Vec<_> = (profile.metrics.iter().zip(whole.own(0)))
        .filter(|(_, total)| **total != 0.0)
        .map(|(metric, _)| metric.name.clone())
        .collect();
    let facts = if sides.baseline.is_some() {
        ReportWarning::NothingChanged { metric }
    } else if others.is_empty() {
        ReportWarning::NothingRecorded
    } else {
        ReportWarning::ZeroMetric { metric, others }
    };
    Some(Warning::new(facts).about(sides.title()))
}
