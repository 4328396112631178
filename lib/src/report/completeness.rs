//! Whether both sides of a comparison hold all that a gate needs.

use super::Report;
use super::sums::Change;
use crate::Warning;
use crate::diagnostic::{DumpWarning, Facts, GmonWarning};
use crate::profile::{CALLS, Labels, Profile};

/// What a profile was like before its samples were filtered.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unfiltered {
    /// Whether it measured the metric that is shown, be it that the result is zero.
    pub is_measured: bool,
    /// Whether the focus matches any of its functions, or there is no focus.
    pub has_focus: bool,
}

/// Whether `profile` measured the metric of this name, or its default one. A heap in which nothing
/// is live is a result if the profiler saw anything else. A run with no time or no calls is none.
pub(super) fn is_measured(profile: &Profile, metric: Option<&str>) -> bool {
    let has_any = |metric: usize| profile.samples().any(|it| it.values[metric] != 0.0);
    if profile.is_of_memory() {
        return profile.is_clean_leak_check || (0..profile.metrics.len()).any(has_any);
    }
    match profile.arcs() {
        Some(arcs) if metric.is_some_and(|name| name.eq_ignore_ascii_case(CALLS)) => {
            arcs.iter().any(|arc| arc.calls > 0)
        }
        _ => profile
            .metric(metric)
            .is_ok_and(|it| has_any(it) && !lacks_samples(profile, it)),
    }
}

/// Whether `metric` is processor time of which no sample was taken. A recording then has only the system's total.
pub(super) fn lacks_samples(profile: &Profile, metric: usize) -> bool {
    let is_zero = |samples: usize| profile.samples().all(|it| it.values[samples] == 0.0);
    profile.metrics[metric].name == "seconds" && profile.metric(Some("samples")).is_ok_and(is_zero)
}

/// Says why no gate can judge `report`, whose total changed by `total`: a side is incomplete or did not
/// record the metric, or the filter leaves nothing. `None` if it can be judged.
pub(super) fn why_undecided(report: &Report, total: Change) -> Option<String> {
    let (sides, metric) = (report.sides(), &report.shown_metric().name);
    for (profile, unfiltered) in sides.profiles().zip(report.runs.unfiltered) {
        if let Some(warning) = first_loss(profile, metric) {
            return Some(warning.advised(report.options.advisor).to_string());
        }
        let options = &report.options;
        let needs_callers =
            options.focus.is_some() || options.ignore.is_some() || !options.hide.is_empty();
        if profile.has_estimated_stacks && needs_callers {
            let name = profile.name();
            return Some(format!(
                "{name}: its stacks are estimates, so they cannot be filtered"
            ));
        }
        if !unfiltered.is_measured {
            let name = profile.name();
            let has_only_total =
                lacks_samples(profile, sides.metric) && profile.totals()[sides.metric] != 0.0;
            let missing = if has_only_total { "samples" } else { metric };
            return Some(format!("{name}: it recorded no `{missing}`"));
        }
    }
    // No filter can hide a leak of a run that had none.
    if total.new != 0.0 || sides.profile.is_clean_leak_check {
        return None;
    }
    let has_focus = report.runs.unfiltered.iter().any(|side| side.has_focus);
    if let (false, Some(focus)) = (has_focus, &report.options.focus) {
        return Some(format!("`{focus}` matches nothing on either side"));
    }
    // Memory may all have been freed, and leaks may all be another's. No code runs in no time.
    let is_filtered = report.options.focus.is_some() || report.options.ignore.is_some();
    let is_good_news = sides.profile.is_of_memory()
        && (total.old != 0.0 || !is_filtered || has_verdicts(sides.profile));
    let name = sides.profile.name();
    (!is_good_news).then(|| format!("{name}: the filter leaves no `{metric}`"))
}

/// Whether `profile` is that of a leak check.
pub(super) fn has_verdicts(profile: &Profile) -> bool {
    let mut sets = profile.label_sets().iter();
    sets.any(|labels| labels.get(Labels::VERDICT).is_some())
}

/// The first warning of `profile` that says that part of the metric with this name is missing, as
/// when a dump was cut short or salvaged, or a counter of that metric was full.
pub(crate) fn first_loss<'a>(profile: &'a Profile, metric: &str) -> Option<&'a Warning> {
    let is_loss = |warning: &&Warning| match warning.facts() {
        Facts::Dump(DumpWarning::TotalMismatch(total)) => total.listed < total.stated,
        Facts::Dump(
            DumpWarning::CutShort(_)
            | DumpWarning::MissingRows(..)
            | DumpWarning::Empty(_)
            | DumpWarning::TcmallocSamplingOff
            | DumpWarning::NoBlocks
            | DumpWarning::OnlyChangedBlocks
            | DumpWarning::FreesOfDeadBlocks(_)
            | DumpWarning::UnlistedLeaks { .. }
            | DumpWarning::TooManyLeaks(_)
            | DumpWarning::Unrecorded(_)
            | DumpWarning::ExportOfIncomplete,
        ) => true,
        Facts::Gmon(GmonWarning::Salvaged { .. } | GmonWarning::OutsideHistogram { .. }) => true,
        Facts::Gmon(GmonWarning::ArcTableFull { .. } | GmonWarning::CallCountFull { .. }) => {
            metric == CALLS
        }
        Facts::Gmon(GmonWarning::BinsFull { .. } | GmonWarning::ChildrenNotSampled(_)) => {
            metric != CALLS
        }
        _ => false,
    };
    profile.warnings().iter().find(is_loss)
}
