//! Makes a profile and its baseline comparable.

use super::align::align;
use super::calls::{has_exported_arcs, restore_arcs};
use super::clones::fold_clones;
use super::estimate;
use super::graph::Graph;
use super::nameless::pool_moved_code;
use super::spelling::adopt_shorter_names;
use crate::diagnostic::{BinaryWarning, WhyNoLines};
use crate::profile::{Profile, match_shapes};
use crate::text::counted;
use crate::{Result, Warning};

/// Where either profile is a pprof export, gives both the same unit of time, and gives both either
/// arcs or stacks.
pub(super) fn match_kinds(profile: &mut Profile, baseline: &mut Profile) {
    // Against a profile with stacks, an export keeps its estimated ones.
    let has_calls = |side: &Profile| side.arcs.is_some() || has_exported_arcs(side);
    let have_calls = has_calls(profile) && has_calls(baseline);
    for side in [&mut *profile, &mut *baseline] {
        if have_calls || side.has_stacks_beside_arcs {
            restore_arcs(side);
        }
    }
    match_shapes(profile, baseline);
    match_export(profile, baseline);
    match_export(baseline, profile);
}

/// Converts the nanoseconds of `export` to seconds if `recorded` is in seconds. If `export` has
/// estimated stacks and no calls, the arcs of `recorded` are replaced by estimated stacks like its
/// own.
fn match_export(export: &mut Profile, recorded: &mut Profile) {
    if recorded.metric(Some("seconds")).is_ok() && export.metric(Some("seconds")).is_err() {
        export.convert_times_to_seconds();
    }
    if export.has_estimated_stacks && export.arcs.is_none() && recorded.arcs.is_some() {
        // This export has no calls, so the stacks of both sides have to be estimated.
        let (graph, metric) = (Graph::of(recorded), recorded.default_metric);
        *recorded = estimate::stacks(std::mem::take(recorded), &graph, metric);
        recorded.has_estimated_stacks = true;
    }
}

/// Gives both the same metrics and one table of functions, in which a clone counts as its original and
/// the moved nameless code of a module is one function. A baseline that needed no binaries loses its
/// warnings about unused ones.
pub(super) fn match_functions(profile: &mut Profile, baseline: &mut Profile) -> Result<()> {
    if baseline.images.is_empty() {
        // It has its own names, and the binaries were given for the profile.
        baseline
            .warnings
            .retain(|warning| !warning.is_unused_binary());
    }
    fold_clones(profile);
    fold_clones(baseline);
    adopt_shorter_names(profile, baseline);
    adopt_shorter_names(baseline, profile);
    pool_moved_code(profile, baseline);
    align(profile, baseline)
}

/// Scales the baseline to as many runs as `profile` has, with a note if that changes it. Returns the
/// factor.
pub(super) fn match_runs(profile: &Profile, baseline: &mut Profile) -> f64 {
    let [new_runs, old_runs] = [profile.runs, baseline.runs].map(|runs| runs.max(1));
    if new_runs == old_runs {
        return 1.0;
    }
    let scale = f64::from(new_runs) / f64::from(old_runs);
    baseline.scale(scale);
    let [old, new] = [old_runs, new_runs].map(|runs| counted(runs.into(), "run"));
    let note =
        format!("the baseline has {old}, so it is scaled to the {new} that it is compared with");
    baseline.notes.push(note);
    scale
}

/// Takes the lines out of two profiles of which only one has them. The same cost would otherwise be
/// gone from one row and new in another. The side that lacks them gets a warning, if lines were read or
/// asked for.
pub(super) fn match_lines(profile: &mut Profile, baseline: &mut Profile, are_lines_wanted: bool) {
    if has_read_lines(profile) && !has_read_lines(baseline) {
        warn_of_no_lines(baseline);
    } else if are_lines_wanted && !has_read_lines(profile) {
        warn_of_no_lines(profile);
    }
    forget_lines(profile);
    forget_lines(baseline);
}

/// Says that `side` is why lines are not compared. This replaces the warning from when it was
/// read, which blames the binaries even if it is an export that was saved without lines.
fn warn_of_no_lines(side: &mut Profile) {
    side.warnings.retain(|warning| !warning.is_lack_of_lines());
    let facts = BinaryWarning::NoLines(WhyNoLines::NotOnOneSide);
    side.warnings.push(Warning::new(facts).about(&side.name));
}

/// What a frame says about its source line, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LineKnowledge {
    /// It has only a function, as in an export that was made without lines.
    Absent,
    /// Its binary can be asked. Inlined functions have no frames.
    Unread,
    /// It has its line, and inlined functions have frames of their own.
    Read,
}

/// Whether any frame has its source line.
pub(super) fn has_read_lines(profile: &Profile) -> bool {
    profile.frames.iter().any(|frame| frame.line.is_some())
}

/// Whether `profile` and `other`, which is aligned with it, were made with different detail,
/// so that the same address would have another line or function in each.
pub(super) fn differs_in_lines(profile: &Profile, other: &Profile) -> bool {
    let both_have_lines = has_read_lines(profile) && has_read_lines(other);
    // Only a function that both have can tell, since some code has no DWARF.
    let pairs = line_knowledge(profile)
        .into_iter()
        .zip(line_knowledge(other));
    let mut pairs = pairs.filter_map(|(own, other)| own.zip(other));
    if both_have_lines {
        // A log states some lines itself, even where those of the binaries are left unread.
        use LineKnowledge::{Read, Unread};
        return pairs.any(|pair| matches!(pair, (Read, Unread) | (Unread, Read)));
    }
    pairs.any(|(own, other)| own != other)
}

/// Forgets all lines, and gives the cost of inlined code to the function that it is in.
fn forget_lines(profile: &mut Profile) {
    let is_inlined: Vec<bool> = profile.frames.iter().map(|frame| frame.inlined).collect();
    if is_inlined.contains(&true) {
        profile.replace_samples(|_, sample, keep| {
            sample.stack.retain(|frame| !is_inlined[frame.index()]);
            keep(sample);
        });
    }
    for frame in &mut profile.frames {
        frame.file = profile.functions[frame.function.index()].file.clone();
        frame.line = None;
        frame.lines_in = None;
    }
}

/// For each function, the most that one of its frames says, or `None` if it has no frame.
fn line_knowledge(profile: &Profile) -> Vec<Option<LineKnowledge>> {
    let mut most = vec![None; profile.functions.len()];
    for frame in &profile.frames {
        let knowledge = if frame.line.is_some() {
            LineKnowledge::Read
        } else if frame.lines_in.is_some() {
            LineKnowledge::Unread
        } else {
            LineKnowledge::Absent
        };
        let function = frame.function.index();
        most[function] = most[function].max(Some(knowledge));
    }
    most
}
