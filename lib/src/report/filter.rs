//! Keeps or drops what happened in or under the functions that match a pattern.

use super::call_bounds::{Fates, Roots};
use super::graph::Graph;
use super::matches::Matches;
use super::pattern::{FunctionPatterns, InlinedCode, Presence};
use super::selection::LeakSelection;
use crate::Warning;
use crate::diagnostic::ReportWarning;
use crate::profile::{CALLS, FunctionId, Profile, Unit};

/// Keeps what happened in or under `focus`, if that has a pattern, and drops what happened in or
/// under `ignore`, and the leaks that `leaks` does not select. A note says how much of `metric` that
/// leaves out, and a warning if it is everything.
pub(super) fn filter(
    profile: &mut Profile,
    focus: &FunctionPatterns,
    ignore: &FunctionPatterns,
    leaks: &LeakSelection<'_>,
    metric: Option<&str>,
) {
    let (before, unit) = total(profile, metric);
    leaks.select(profile);
    let matches = find_matches(profile, focus, ignore);
    let shares = if profile.lacks_stacks() {
        matches.filter_arcs(profile)
    } else {
        let share = |stack| matches.share(profile.functions_of(stack), Reach::FROM_OUTSIDE);
        profile
            .samples()
            .map(|sample| share(sample.stack))
            .collect()
    };
    let is_estimate = shares.iter().any(|share| share.fract() != 0.0);
    let keeps_all = focus.is_empty();
    profile.replace_samples(|index, sample, keep| {
        let share = if sample.stack.is_empty() {
            f64::from(keeps_all)
        } else {
            shares[index]
        };
        sample.values.iter_mut().for_each(|value| *value *= share);
        if share > 0.0 {
            keep(sample);
        }
    });

    let (after, _) = total(profile, metric);
    if after == before {
        return;
    }
    let (left_out, total) = (unit.format(before - after), unit.format(before));
    if after == 0.0 {
        let warning = Warning::new(ReportWarning::NothingKept { total });
        profile.warnings.push(warning.about(&profile.name));
    } else {
        let (name, mark) = (
            &profile.name,
            if is_estimate { "an estimated " } else { "" },
        );
        let note = format!("{name}: the filter leaves out {mark}{left_out} of {total}");
        profile.notes.push(note);
    }
}

/// The total of `metric` in `profile`, and its unit. Calls are added up from the arcs, and a metric
/// that it lacks gives the default one.
fn total(profile: &Profile, metric: Option<&str>) -> (f64, Unit) {
    // Calls become a metric only after the filter, which works on the arcs.
    if let Some(arcs) = profile.arcs()
        && metric.is_some_and(|name| name.eq_ignore_ascii_case(CALLS))
    {
        let calls = arcs.iter().fold(0.0, |sum, arc| sum + arc.calls as f64);
        return (calls, Unit::Count);
    }
    // A metric that the profile lacks is an error of the report, later.
    let metric = profile.metric(metric).unwrap_or(profile.default_metric);
    (
        profile.totals()[metric],
        profile.metrics[metric].unit.clone(),
    )
}

/// Finds the functions of `profile` that `focus` and `ignore` match.
pub(super) fn find_matches(
    profile: &Profile,
    focus: &FunctionPatterns,
    ignore: &FunctionPatterns,
) -> Matches {
    Matches {
        focused: matching(profile, focus, true),
        ignored: matching(profile, ignore, false),
    }
}

/// For each function, whether `pattern` matches it, or `usual` if there is no pattern.
fn matching(profile: &Profile, pattern: &FunctionPatterns, usual: bool) -> Vec<bool> {
    if pattern.is_empty() {
        return vec![usual; profile.functions.len()];
    }
    pattern.match_each_function(profile)
}

/// Adds a warning to `profile` if `pattern` matches none of its frames, or only inlined code that has
/// no frames in the report. An empty pattern gets none.
pub(super) fn warn_if_unmatched(
    profile: &mut Profile,
    pattern: &FunctionPatterns,
    inlined_code: InlinedCode,
) {
    if pattern.is_empty() {
        return;
    }
    let patterns = pattern.texts();
    let facts = match pattern.presence(profile, inlined_code) {
        Presence::InFrames => return,
        Presence::Absent => ReportWarning::NoMatch {
            patterns,
            correction: pattern.correction.clone(),
        },
        Presence::OnlyInlined => ReportWarning::OnlyInlinedMatch {
            patterns,
            is_comparison_without_lines: inlined_code == InlinedCode::CountsForHost,
        },
    };
    profile
        .warnings
        .push(Warning::new(facts).about(&profile.name));
}

/// How the calls that reach some place came there.
#[derive(Clone, Copy, Default)]
struct Reach {
    /// The share that passed through no ignored function.
    not_ignored: f64,
    /// The share that also passed through a focused one.
    focused: f64,
}

impl Reach {
    /// That of a call which has passed through no function yet.
    const FROM_OUTSIDE: Self = Self {
        not_ignored: 1.0,
        focused: 0.0,
    };
}

impl Matches {
    /// The share to keep of what happens in `stack`, whose calls came to it with `reach`.
    fn share(&self, stack: impl Iterator<Item = FunctionId>, reach: Reach) -> f64 {
        stack
            .fold(reach, |reach, at| self.through(at, reach))
            .focused
    }

    /// What becomes of `reach` once the calls have passed through `function`. An ignored function
    /// lets none through, and a focused one puts in focus all that were not ignored.
    fn through(&self, function: FunctionId, reach: Reach) -> Reach {
        match function.index() {
            index if self.ignored[index] => Reach::default(),
            index if self.focused[index] => Reach {
                focused: reach.not_ignored,
                ..reach
            },
            _ => reach,
        }
    }

    /// Scales each arc to the share of its calls that the filter keeps, and drops the arcs and basic
    /// blocks that it excludes. The callers of a focused function stay. Returns the share to keep of
    /// each sample.
    fn filter_arcs(&self, profile: &mut Profile) -> Vec<f64> {
        let graph = Graph::of(profile);
        let (cycles, reaches) = (graph.cycles(), self.reaches(&graph));
        let reach = |function| self.through(function, reaches[cycles.unit_of(function)]);
        // The callers of a focused function stay, as they do in a stack.
        let leads_to_focus = self.leads_to_focus(&graph);
        let fates = Fates::of(profile, &graph, &Roots::of(profile, &graph), self);
        let mut arcs = profile.arcs.take().unwrap_or_default();
        arcs.retain_mut(|arc| {
            let callee = profile[arc.callee].function;
            let Reach {
                not_ignored,
                focused,
            } = arc
                .caller
                .map_or(Reach::FROM_OUTSIDE, |at| reach(profile[at].function));
            let is_on_the_way = leads_to_focus[cycles.unit_of(callee)];
            let share = if is_on_the_way { not_ignored } else { focused };
            if share < 1.0 {
                arc.calls = ((arc.calls as f64 * share).round() as u64).max(1);
            }
            share > 0.0 && !self.ignored[callee.index()]
        });
        profile.arcs = Some(arcs);
        let mut blocks = std::mem::take(&mut profile.block_counts);
        blocks.retain(|block| reach(profile[block.frame].function).focused > 0.0);
        profile.block_counts = blocks;
        let shares = profile.samples().map(|sample| {
            let outermost = profile.functions_of(sample.stack).next_back();
            let stack = || profile.functions_of(sample.stack);
            let estimate = self.share(stack(), outermost.map(reach).unwrap_or_default());
            fates.of_sample(stack()).kept(1.0).nearest_to(estimate)
        });
        shares.collect()
    }

    /// For each function or cycle, the shares of its calls that came through no ignored function,
    /// and also through a focused one. A cycle with a focused member is in focus as a whole.
    fn reaches(&self, graph: &Graph) -> Vec<Reach> {
        let (cycles, entered) = (graph.cycles(), graph.calls_into_units());
        let mut reaches = vec![Reach::FROM_OUTSIDE; entered.len()];
        for unit in cycles.units().rev() {
            let members = || {
                cycles
                    .members(unit)
                    .iter()
                    .filter(|at| !self.ignored[at.index()])
            };
            if entered[unit] > 0 {
                let (mut not_ignored, mut focused) = (0.0, 0.0);
                for &member in members() {
                    not_ignored += graph.calls_from_outside(member) as f64;
                    for edge in graph.callers(member) {
                        let caller = cycles.unit_of(edge.caller);
                        if caller != unit {
                            let reach = self.through(edge.caller, reaches[caller]);
                            not_ignored += reach.not_ignored * edge.calls as f64;
                            focused += reach.focused * edge.calls as f64;
                        }
                    }
                }
                reaches[unit] = Reach {
                    not_ignored: not_ignored / entered[unit] as f64,
                    focused: focused / entered[unit] as f64,
                };
            }
            if members().any(|member| self.focused[member.index()]) {
                reaches[unit].focused = reaches[unit].not_ignored;
            }
        }
        reaches
    }
}
