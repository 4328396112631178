//! The bounds of the figures of one profile of calls.

use foldhash::{HashMap, HashSet};

use super::dominators::Dominators;
use super::fates::Fates;
use super::reach::Reach;
use super::roots::Roots;
use crate::profile::{CALLS, FunctionId, Profile};
use crate::report::bounds::{Bounds, ROUNDING};
use crate::report::graph::{Cycles, Graph};
use crate::report::matches::Matches;

/// A profile of calls as it was measured, and what was then filtered out and hidden.
#[derive(Clone, Debug)]
pub(in crate::report) struct Unabridged {
    pub profile: Profile,
    pub matches: Matches,
    pub is_hidden: Vec<bool>,
}

/// The bounds of one profile's figures.
#[derive(Debug, Default)]
pub(in crate::report) struct SideBounds {
    pub metrics: Vec<MetricBounds>,
    /// For each function, how often it was entered.
    pub calls: Vec<Bounds>,
}

/// The bounds in one metric.
#[derive(Debug, Default)]
pub(in crate::report) struct MetricBounds {
    /// These two have an entry for each function.
    pub own: Vec<Bounds>,
    pub total: Vec<Bounds>,
    pub whole: Bounds,
}

impl SideBounds {
    /// The bounds for a `profile` with this `graph`, from which nothing is filtered out or hidden.
    pub(in crate::report) fn of_measured(profile: &Profile, graph: &Graph) -> Self {
        let count = graph.function_count();
        Self::new(
            profile,
            graph,
            &Matches::all(count),
            &vec![false; count],
            1.0,
        )
    }

    /// The bounds for what is left of a profile, which was then multiplied by `scale`.
    pub(in crate::report) fn of_abridged(whole: &Unabridged, scale: f64) -> Self {
        let graph = Graph::of(&whole.profile);
        Self::new(
            &whole.profile,
            &graph,
            &whole.matches,
            &whole.is_hidden,
            scale,
        )
    }

    /// The bounds for a profile whose stacks were estimated, and whose calls are gone. All that is
    /// known of a total is that it holds the function's own cost.
    pub(in crate::report) fn of_estimated_stacks(profile: &Profile) -> Self {
        let in_metric = |(metric, whole): (usize, f64)| {
            let mut own = vec![Bounds::default(); profile.functions.len()];
            for sample in profile.samples() {
                if let Some(function) = profile.functions_of(sample.stack).next() {
                    own[function.index()] += Bounds::exact(sample.values[metric]);
                }
            }
            let up_to_whole = |own: &Bounds| Bounds {
                high: whole.max(own.low),
                ..*own
            };
            MetricBounds {
                total: own.iter().map(up_to_whole).collect(),
                own,
                whole: Bounds::exact(whole),
            }
        };
        let totals = profile.totals().into_iter();
        Self {
            metrics: totals.enumerate().map(in_metric).collect(),
            calls: Vec::new(),
        }
    }

    fn new(
        profile: &Profile,
        graph: &Graph,
        matches: &Matches,
        is_hidden: &[bool],
        scale: f64,
    ) -> Self {
        let roots = Roots::of(profile, graph);
        let solver = Solver {
            profile,
            graph,
            matches,
            is_hidden,
            scale,
            fates: Fates::of(profile, graph, &roots, matches),
            dominators: Dominators::new(graph, &roots.is_root),
            reach: Reach::new(graph.cycles(), |at| graph.called_by(at)),
            roots: &roots,
        };
        let calls = solver.kept_calls();
        let metrics = profile.metrics.iter().enumerate().map(|(column, metric)| {
            if metric.name == CALLS {
                solver.bounds_of_calls(&calls)
            } else {
                solver.bounds_of_samples(column)
            }
        });
        Self {
            metrics: metrics.map(MetricBounds::tightened).collect(),
            calls: calls.received,
        }
    }
}

impl MetricBounds {
    /// Keeps each total within the whole, and joins bounds that only errors of rounding set apart.
    fn tightened(mut self) -> Self {
        let most = self.whole.high;
        for bounds in self.own.iter_mut().chain(&mut self.total) {
            bounds.high = bounds.high.min(most);
            if bounds.high - bounds.low <= ROUNDING * most {
                bounds.high = bounds.low;
            }
        }
        self
    }
}

/// What is known about the paths of a call graph.
struct Solver<'a> {
    profile: &'a Profile,
    graph: &'a Graph,
    matches: &'a Matches,
    is_hidden: &'a [bool],
    scale: f64,
    roots: &'a Roots,
    fates: Fates<'a>,
    dominators: Dominators,
    reach: Reach<'a>,
}

/// The calls that the filter keeps, for each function.
struct KeptCalls {
    made: Vec<Bounds>,
    received: Vec<Bounds>,
    /// Those received from outside the function and its cycle.
    entering: Vec<Bounds>,
    /// The most of all calls that any function may have led to without an arc.
    adrift: f64,
}

/// Who gets the own cost of a hidden function.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Heir {
    Only(FunctionId),
    Several,
}

impl Solver<'_> {
    fn zeros(&self) -> Vec<Bounds> {
        vec![Bounds::default(); self.graph.function_count()]
    }

    /// For each function, the least and the most of the `weights` that can have been under it: those of
    /// the functions that it dominates, and those of all that it leads to or that are adrift.
    fn totals(&self, weights: &[Bounds]) -> Vec<Bounds> {
        let lows = self
            .dominators
            .sums(weights.iter().map(|it| it.low).collect());
        let mut adrift = 0.0;
        let mut anchored = Vec::from_iter(weights.iter().map(|it| it.high));
        for (weight, _) in anchored
            .iter_mut()
            .zip(&self.roots.is_adrift)
            .filter(|it| *it.1)
        {
            adrift += std::mem::take(weight);
        }
        let highs = self
            .reach
            .sums(&anchored)
            .into_iter()
            .map(|sum| sum + adrift);
        let pairs = lows.into_iter().zip(highs);
        pairs.map(|(low, high)| Bounds { low, high }).collect()
    }

    /// The bounds in the metric of samples that is in `column`.
    fn bounds_of_samples(&self, column: usize) -> MetricBounds {
        let (mut own, mut hosted, mut whole) = (self.zeros(), self.zeros(), Bounds::default());
        // For each inlined function, the samples in its copies, and the functions that hold those.
        let mut inlined = HashMap::<FunctionId, (Bounds, HashSet<FunctionId>)>::default();
        let mut stack = Vec::new();
        for sample in self.profile.samples() {
            stack.clear();
            stack.extend(self.profile.functions_of(sample.stack));
            let value = sample.values[column] * self.scale;
            let Some(&host) = stack.last() else {
                continue;
            };
            let kept = self.fates.of_sample(stack.iter().copied()).kept(value);
            whole += kept;
            hosted[host.index()] += kept;
            // What was inlined into a hidden function is hidden with it.
            let last_hidden = stack.iter().rposition(|at| self.is_hidden[at.index()]);
            let visible = &stack[last_hidden.map_or(0, |at| (at + 1).min(stack.len() - 1))..];
            own[visible[0].index()] += kept;
            for (depth, &function) in visible.iter().enumerate() {
                if function != host && !visible[..depth].contains(&function) {
                    let (samples, hosts) = inlined.entry(function).or_default();
                    *samples += kept;
                    hosts.insert(host);
                }
            }
        }
        let of_hosts = self.totals(&hosted);
        let mut total = of_hosts.clone();
        for (function, (samples, hosts)) in inlined {
            // Any call that a host makes may be made by the copy.
            let callees = hosts.into_iter().map(|host| {
                let own = if self.may_recur(host) {
                    0.0
                } else {
                    hosted[host.index()].high
                };
                of_hosts[host.index()].high - own
            });
            let bounds = &mut total[function.index()];
            bounds.low = bounds.low.max(hosted[function.index()].low + samples.low);
            bounds.high += samples.high + callees.sum::<f64>();
        }
        if self.is_hidden.contains(&true) {
            self.give_to_visible_callers(&mut own);
        }
        MetricBounds { own, total, whole }
    }

    /// Whether `function` can be on a stack twice.
    fn may_recur(&self, function: FunctionId) -> bool {
        self.roots.is_adrift[function.index()]
            || self.graph.cycles().number_of(function).is_some()
            || self
                .graph
                .called_by(function)
                .any(|callee| callee == function)
    }

    /// Moves the `own` cost of hidden functions to their nearest visible callers. It is surely that of
    /// one only if there is no other.
    fn give_to_visible_callers(&self, own: &mut [Bounds]) {
        let is_moved = |at: &FunctionId| {
            let mut callers = self.graph.callers(*at);
            self.is_hidden[at.index()] && callers.any(|edge| !edge.is_inlined && edge.caller != *at)
        };
        let functions = || (0..self.graph.function_count()).map(FunctionId::new);
        let is_moved = Vec::from_iter(functions().map(|at| is_moved(&at)));
        let moved_callees = |at| self.graph.called_by(at).filter(|it| is_moved[it.index()]);

        let mut heirs = vec![None; own.len()];
        let mut waiting = Vec::new();
        for function in functions() {
            if !is_moved[function.index()] {
                waiting.extend(moved_callees(function).map(|at| (at, Heir::Only(function))));
            } else if self.roots.is_root[function.index()] {
                waiting.push((function, Heir::Several));
            }
        }
        while let Some((function, heir)) = waiting.pop() {
            let known = &mut heirs[function.index()];
            let joined = if known.is_none_or(|it| it == heir) {
                heir
            } else {
                Heir::Several
            };
            if known.replace(joined) != Some(joined) {
                waiting.extend(moved_callees(function).map(|at| (at, joined)));
            }
        }

        let (mut weights, mut adrift) = (vec![0.0; own.len()], 0.0);
        for index in (0..own.len()).filter(|&index| is_moved[index]) {
            let moved = std::mem::take(&mut own[index]);
            match heirs[index] {
                Some(Heir::Only(heir)) => own[heir.index()] += moved,
                _ if self.roots.is_adrift[index] => adrift += moved.high,
                _ => weights[index] = moved.high,
            }
        }
        let others = |at| moved_callees(at).filter(move |&callee| callee != at);
        let cycles = Cycles::new(own.len(), others);
        let shared = Reach::new(&cycles, others).sums(&weights);
        for index in 0..own.len() {
            // A hidden function keeps what came to it from no visible caller.
            if !is_moved[index] || self.roots.is_root[index] {
                own[index].high += shared[index] + adrift;
            }
        }
    }

    /// The calls that are left once the profile is filtered, and its wrappers are hidden.
    fn kept_calls(&self) -> KeptCalls {
        let cycles = self.graph.cycles();
        let leads_to_focus = self.matches.leads_to_focus(self.graph);
        let mut kept = KeptCalls {
            made: self.zeros(),
            received: self.zeros(),
            entering: self.zeros(),
            adrift: 0.0,
        };
        let edges = self.graph.edges().filter(|edge| !edge.is_inlined);
        let inside = edges.map(|edge| (Some(edge.caller), edge.callee, edge.calls));
        let outside = self.graph.outside_calls().iter();
        let outside = outside.map(|&(callee, calls)| (None, callee, calls));
        for (caller, callee, calls) in inside.chain(outside) {
            let fate = match caller {
                Some(caller) => self.fates.of_calls_from(caller),
                None => self.fates.of_unknown_caller(callee, self.roots),
            };
            let mut fate = self.fates.inside(callee, fate);
            // The calls on the way to a focused function stay.
            if leads_to_focus[cycles.unit_of(callee)] {
                fate = fate.in_focus();
            }
            let mut calls = fate.kept((calls as f64 * self.scale).round());
            if self.is_hidden[callee.index()] {
                // They stay only if the function has no visible caller.
                calls.low = 0.0;
                if !self.roots.is_root[callee.index()] {
                    continue;
                }
            }
            kept.received[callee.index()] += calls;
            if caller.is_none_or(|at| cycles.unit_of(at) != cycles.unit_of(callee)) {
                kept.entering[callee.index()] += calls;
            }
            match caller {
                Some(caller) => kept.made[caller.index()] += calls,
                None if self.roots.is_adrift[callee.index()] => kept.adrift += calls.high,
                None => {}
            }
        }
        kept
    }

    /// The bounds where calls are the metric. A call is known to have been made under its caller, so a
    /// total is the calls into a function, and those that were made under it.
    fn bounds_of_calls(&self, calls: &KeptCalls) -> MetricBounds {
        let mut total = self.totals(&calls.made);
        for ((total, &entering), received) in
            total.iter_mut().zip(&calls.entering).zip(&calls.received)
        {
            *total += entering;
            total.low = total.low.max(received.low);
            total.high += calls.adrift;
        }
        MetricBounds {
            total,
            whole: calls.received.iter().copied().sum(),
            own: calls.received.clone(),
        }
    }
}
