//! Call counts as a metric, and back.

use crate::profile::{CALLS, CallArc, LabelsId, Metric, Profile, Unit};

/// Adds a last metric that counts how often each function was entered, if `profile` has arcs. A profile
/// that has that metric already stays as it is.
pub(super) fn add_calls_metric(profile: &mut Profile) {
    if profile.metric(Some(CALLS)).is_ok() {
        return;
    }
    let Some(arcs) = profile.arcs.take() else {
        return;
    };
    profile.replace_samples(|_, sample, keep| {
        sample.values.push(0.0);
        keep(sample);
    });
    let column = profile.metrics.len();
    profile.metrics.push(Metric::new(CALLS, Unit::Count));
    let mut values = vec![0.0; column + 1];
    for arc in &arcs {
        values[column] = arc.calls as f64;
        profile.add_sample(&[arc.callee], &values, LabelsId::NONE);
    }
    profile.arcs = Some(arcs);
}

/// Whether `profile` is the export of a gmon.out or a recording whose arcs can be restored.
pub(super) fn has_exported_arcs(profile: &Profile) -> bool {
    column_of_exported_arcs(profile).is_some()
}

/// The position of the metric of calls, if `profile` is the export of a gmon.out or a recording that has it. `None` if
/// calls are the first metric, or some count is negative.
fn column_of_exported_arcs(profile: &Profile) -> Option<usize> {
    if !(profile.has_estimated_stacks || profile.has_stacks_beside_arcs) || profile.arcs.is_some() {
        return None;
    }
    let column = profile.metric(Some(CALLS)).ok()?;
    // The export of a comparison has negative counts, which no arc can hold.
    let is_difference = profile.samples().any(|sample| sample.values[column] < 0.0);
    (column > 0 && !is_difference).then_some(column)
}

/// If `profile` is the export of a comparison of gmon.out files, removes its negative samples and
/// returns them, made positive, as its baseline. Totals can only be worked out from the calls of each
/// side.
pub(super) fn take_exported_baseline(profile: &mut Profile) -> Option<Profile> {
    let is_negative = |values: &[f64]| values.iter().any(|&value| value < 0.0);
    let is_export = (profile.has_estimated_stacks || profile.has_stacks_beside_arcs)
        && profile.metric(Some(CALLS)).is_ok();
    if !is_export || !profile.samples().any(|sample| is_negative(sample.values)) {
        return None;
    }
    let mut baseline = profile.clone();
    for (side, is_baseline) in [(&mut *profile, false), (&mut baseline, true)] {
        side.replace_samples(|_, sample, keep| {
            if is_negative(&sample.values) == is_baseline {
                keep(sample);
            }
        });
    }
    baseline.scale(-1.0);
    baseline.name = "its baseline".to_owned();
    Some(baseline)
}

/// Makes the export of a gmon.out or a recording a profile of arcs again, if it has kept its calls. There,
/// each arc is a sample of a callee and its caller, and a gmon.out's other stacks are only estimates.
/// Any other profile stays as it is.
pub(super) fn restore_arcs(profile: &mut Profile) {
    let Some(column) = column_of_exported_arcs(profile) else {
        return;
    };
    let mut arcs = Vec::new();
    for sample in profile.samples() {
        if let ([callee, callers @ ..], calls @ 1..) = (sample.stack, sample.values[column] as u64)
        {
            arcs.push(CallArc {
                caller: callers.first().copied(),
                callee: *callee,
                calls,
            });
        }
    }
    if !profile.has_stacks_beside_arcs {
        profile.keep_innermost_functions();
    }
    profile.replace_samples(|_, sample, keep| {
        if sample.values.remove(column) == 0.0 {
            keep(sample);
        }
    });
    profile.metrics.remove(column);
    profile.default_metric = profile.default_metric.min(profile.metrics.len() - 1);
    profile.arcs = Some(arcs);
    profile.has_estimated_stacks = false;
}
