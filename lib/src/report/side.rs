//! One profile, added up by function.

use std::sync::OnceLock;

use super::costs::{Costs, sums_from_zero};
use super::graph::Graph;
use crate::profile::{Noise, Profile};

/// The profile of a report, or its baseline.
#[derive(Debug)]
pub(super) struct Side {
    pub profile: Profile,
    /// The whole profile's value in each metric.
    pub sum: Vec<f64>,
    /// Unless calls were counted, these are added up on first use: a conversion to pprof needs none.
    totals: OnceLock<Totals>,
    /// What its values have been multiplied by since they were measured.
    pub scale: f64,
    /// The variance of each function's own cost, once a comparison has asked for it.
    variances: OnceLock<Vec<f64>>,
    /// Stacks give totals without a graph, so theirs waits until a format asks for it.
    graph: OnceLock<Graph>,
}

/// A row for each function.
#[derive(Debug)]
pub(super) struct Totals {
    pub own: Costs,
    /// With its callees.
    pub total: Costs,
    /// Times entered, recursion included.
    pub calls: Vec<i128>,
    /// Whether a sample or an arc names it.
    pub is_present: Vec<bool>,
}

impl Side {
    pub(super) fn new(profile: Profile, scale: f64) -> Self {
        let mut side = Self {
            sum: profile.totals(),
            profile,
            totals: OnceLock::new(),
            scale,
            variances: OnceLock::new(),
            graph: OnceLock::new(),
        };
        if side.profile.arcs().is_some() {
            let _ = side.graph.set(Graph::of_arcs(&side.profile));
            let mut totals = Totals::of_stacks(&side.profile);
            totals.add_calls(side.graph());
            side.totals = totals.into();
        }
        side
    }

    pub(super) fn totals(&self) -> &Totals {
        self.totals.get_or_init(|| Totals::of_stacks(&self.profile))
    }

    /// The sampling error of a metric.
    pub(super) fn noise(&self, metric: usize) -> Noise {
        Noise::of(&self.profile, metric, self.scale)
    }

    /// The variance of each function's own cost in `metric`, the one that the report shows.
    pub(super) fn variances(&self, metric: usize) -> &[f64] {
        self.variances.get_or_init(|| {
            let noise = self.noise(metric);
            let mut variances = vec![0.0; self.profile.functions.len()];
            for sample in self.profile.samples() {
                if let Some(function) = self.profile.functions_of(sample.stack).next() {
                    variances[function.index()] += noise.variance(sample.values);
                }
            }
            variances
        })
    }

    pub(super) fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| Graph::of_stacks(&self.profile))
    }
}

impl Totals {
    fn of_stacks(profile: &Profile) -> Self {
        let (rows, width) = (profile.functions.len(), profile.metrics.len());
        let (mut own, mut total) = (Costs::zeros(rows, width), Costs::zeros(rows, width));
        // A recursive function is in a stack many times, and counts once.
        let mut last_sample = vec![usize::MAX; rows];
        // This table fits the processor's cache, and that of the frames does not.
        let functions: Vec<_> = profile.frames.iter().map(|frame| frame.function).collect();
        for (index, sample) in profile.samples().enumerate() {
            for (depth, frame) in sample.stack.iter().enumerate() {
                let function = functions[frame.index()];
                if depth == 0 {
                    own.add(function.index(), sample.values, 1.0);
                }
                if std::mem::replace(&mut last_sample[function.index()], index) != index {
                    total.add(function.index(), sample.values, 1.0);
                }
            }
        }
        Self {
            own,
            total,
            calls: sums_from_zero(rows),
            is_present: last_sample.iter().map(|&at| at != usize::MAX).collect(),
        }
    }

    fn add_calls(&mut self, graph: &Graph) {
        for &(callee, calls) in graph.outside_calls() {
            self.calls[callee.index()] += calls;
            self.is_present[callee.index()] = true;
        }
        for edge in graph.edges().filter(|edge| !edge.is_inlined) {
            let (caller, callee) = (edge.caller.index(), edge.callee.index());
            self.calls[callee] += edge.calls;
            self.total.add(caller, edge.cost, 1.0);
            self.is_present[caller] = true;
            self.is_present[callee] = true;
        }
    }

    pub(super) fn minus(&self, old: &Self) -> Self {
        fn pairwise<T: Copy>(new: &[T], old: &[T], combine: fn(T, T) -> T) -> Vec<T> {
            let pairs = new.iter().zip(old);
            pairs.map(|(&new, &old)| combine(new, old)).collect()
        }
        Self {
            own: self.own.minus(&old.own),
            total: self.total.minus(&old.total),
            calls: pairwise(&self.calls, &old.calls, |new, old| new - old),
            is_present: pairwise(&self.is_present, &old.is_present, |new, old| new || old),
        }
    }
}
