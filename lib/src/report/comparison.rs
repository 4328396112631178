//! Makes a profile and its baseline comparable.

use super::estimate;
use super::graph::Graph;
use crate::profile::Profile;
use crate::text::counted;
use crate::{Result, Warning};

/// Where one of the two is a pprof export and the other is not, gives them one shape and one unit
/// of time.
pub(super) fn match_kinds(profile: &mut Profile, baseline: &mut Profile) {
    match_export(profile, baseline);
    match_export(baseline, profile);
}

/// Adapts the two to each other if `export` is in pprof's terms and `recorded` is not.
fn match_export(export: &mut Profile, recorded: &mut Profile) {
    if recorded.metric(Some("seconds")).is_ok() && export.metric(Some("seconds")).is_err() {
        export.convert_cpu_to_seconds();
    }
    if !export.has_estimated_stacks || export.arcs.is_some() || recorded.arcs.is_none() {
        return;
    }
    export.restore_arcs();
    if export.arcs.is_none() {
        // This export has no calls, so the stacks of both sides have to be estimated.
        let (graph, metric) = (Graph::of_arcs(recorded), recorded.default_metric);
        *recorded = estimate::stacks(std::mem::take(recorded), &graph, metric);
        recorded.has_estimated_stacks = true;
    }
}

/// Gives both one table of functions, and scales the baseline to as many runs as `profile` has.
/// Returns the factor.
pub(super) fn prepare(profile: &mut Profile, baseline: &mut Profile) -> Result<f64> {
    if baseline.images.is_empty() {
        // It has its own names, and the binaries were given for the profile.
        baseline
            .warnings
            .retain(|warning| warning.code != Warning::UNUSED_BINARY);
    }
    profile.fold_clones();
    baseline.fold_clones();
    profile.align(baseline)?;
    match_lines(profile, baseline);
    let [new_runs, old_runs] = [profile.runs, baseline.runs].map(|runs| runs.max(1));
    if new_runs == old_runs {
        return Ok(1.0);
    }
    let scale = f64::from(new_runs) / f64::from(old_runs);
    baseline.scale(scale);
    let [new_runs, old_runs] = [new_runs, old_runs].map(|runs| counted(runs.into(), "run"));
    let message = format!(
        "the baseline has {old_runs}, so it is scaled to the {new_runs} that it is compared with"
    );
    baseline
        .warnings
        .push(Warning::new("baseline-scaled", message));
    Ok(scale)
}

/// Where only one of the two has lines, compares them by function. The same cost would otherwise
/// be gone from one row and new in another.
fn match_lines(profile: &mut Profile, baseline: &mut Profile) {
    if !profile.differs_in_lines(baseline) {
        return;
    }
    if profile.has_read_lines() {
        let message = format!(
            "{}: it has no source lines, so only functions are compared",
            baseline.name
        );
        baseline.warnings.push(Warning::new("no-lines", message));
    }
    profile.forget_lines();
    baseline.forget_lines();
}
