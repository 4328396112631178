//! Makes a profile and its baseline comparable.

use super::align::align;
use super::calls::{has_exported_arcs, restore_arcs};
use super::clones::fold_clones;
use super::estimate;
use super::graph::Graph;
use super::line_detail::{self, has_read_lines};
use crate::diagnostic::{BinaryWarning, ReportWarning, WhyNoLines};
use crate::profile::Profile;
use crate::{Result, Warning};

/// Gives the two one shape and one unit of time, where either is a pprof export.
pub(super) fn match_kinds(profile: &mut Profile, baseline: &mut Profile) {
    // Against a profile with stacks, an export keeps its estimated ones.
    let has_calls = |side: &Profile| side.arcs.is_some() || has_exported_arcs(side);
    if has_calls(profile) && has_calls(baseline) {
        restore_arcs(profile);
        restore_arcs(baseline);
    }
    match_export(profile, baseline);
    match_export(baseline, profile);
}

/// Adapts the two to each other if `export` is in pprof's terms and `recorded` is not.
fn match_export(export: &mut Profile, recorded: &mut Profile) {
    if recorded.metric(Some("seconds")).is_ok() && export.metric(Some("seconds")).is_err() {
        export.convert_cpu_to_seconds();
    }
    if export.has_estimated_stacks && export.arcs.is_none() && recorded.arcs.is_some() {
        // This export has no calls, so the stacks of both sides have to be estimated.
        let (graph, metric) = (Graph::of(recorded), recorded.default_metric);
        *recorded = estimate::stacks(std::mem::take(recorded), &graph, metric);
        recorded.has_estimated_stacks = true;
    }
}

/// Gives both one table of functions, in which a clone counts as its original.
pub(super) fn match_functions(profile: &mut Profile, baseline: &mut Profile) -> Result<()> {
    if baseline.images.is_empty() {
        // It has its own names, and the binaries were given for the profile.
        baseline
            .warnings
            .retain(|warning| !warning.is_unused_binary());
    }
    fold_clones(profile);
    fold_clones(baseline);
    align(profile, baseline)
}

/// Scales the baseline to as many runs as `profile` has. Returns the factor.
pub(super) fn match_runs(profile: &Profile, baseline: &mut Profile) -> f64 {
    let [new_runs, old_runs] = [profile.runs, baseline.runs].map(|runs| runs.max(1));
    if new_runs == old_runs {
        return 1.0;
    }
    let scale = f64::from(new_runs) / f64::from(old_runs);
    baseline.scale(scale);
    baseline
        .warnings
        .push(Warning::new(ReportWarning::BaselineScaled {
            old_runs,
            new_runs,
        }));
    scale
}

/// Compares two profiles by function, where only one has lines. The same cost would otherwise be
/// gone from one row and new in another.
pub(super) fn forget_lines(profile: &mut Profile, baseline: &mut Profile) {
    let is_asked_for_lines = profile.warnings.iter().any(Warning::is_lack_of_lines);
    if has_read_lines(profile) && !has_read_lines(baseline) {
        warn_of_no_lines(baseline);
    } else if is_asked_for_lines {
        warn_of_no_lines(profile);
    }
    line_detail::forget_lines(profile);
    line_detail::forget_lines(baseline);
}

/// Says that `side` is why lines are not compared. This replaces the warning from when it was
/// read, which blames the binaries even if it is an export that was saved without lines.
fn warn_of_no_lines(side: &mut Profile) {
    side.warnings.retain(|warning| !warning.is_lack_of_lines());
    let facts = BinaryWarning::NoLines(WhyNoLines::NotOnOneSide);
    side.warnings.push(Warning::new(facts).about(&side.name));
}
