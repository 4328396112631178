//! Stacks for a profile that has only call counts.
//!
//! A sample is shared among its function's callers in proportion to their calls, then among theirs,
//! and so on. That has no bound, so the heaviest paths go first, and those that find no room end in
//! a marker. No function's own cost changes.

use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;

use super::graph::Graph;
use crate::profile::{FrameId, Function, FunctionId, Profile};

/// What stands for the callers of a function where there is no room for them.
pub(crate) const CALLERS_OMITTED: &str = "(callers omitted)";
/// How many frames the stacks may gain in all.
const MOST_FRAMES: usize = 1_000_000;
const MOST_DEPTH: usize = 200;
/// A path is not split into parts smaller than this share of the whole profile.
const LEAST_SHARE: f64 = 1e-7;

/// Replaces the arcs of `profile`, whose call graph is `graph`, by stacks. The paths that weigh the
/// most in `metric` are followed the furthest.
pub(super) fn stacks(mut profile: Profile, graph: &Graph, metric: usize) -> Profile {
    let paths = Paths::grow(&mut profile, graph, metric);
    let mut ends: Vec<&Path> = paths.iter().filter(|path| path.is_end).collect();
    ends.sort_by_key(|path| path.sample);
    let mut ends = ends.into_iter().peekable();
    profile.replace_samples(|index, sample, keep| {
        let (depth, values) = (sample.stack.len(), sample.values.clone());
        while let Some(end) = ends.next_if(|path| path.sample == index) {
            let path = std::iter::successors(Some(end), |path| path.callee.map(|at| &paths[at.0]));
            sample.stack.truncate(depth);
            sample
                .stack
                .extend(path.filter_map(|path| Some(path.callee?.1)));
            sample.stack[depth..].reverse();
            for (part, whole) in sample.values.iter_mut().zip(&values) {
                *part = whole * end.share;
            }
            keep(sample);
        }
    });
    profile.arcs = None;
    profile
}

/// Part of a sample, and some of its callers.
#[derive(Clone, Copy)]
struct Path {
    sample: usize,
    share: f64,
    /// The path that this one extends, and the frame that it adds.
    callee: Option<(usize, FrameId)>,
    depth: usize,
    /// The outermost function so far; `None` where there is no going on.
    function: Option<FunctionId>,
    is_end: bool,
}

/// Extends the samples of a profile toward their callers.
struct Paths<'a> {
    profile: &'a mut Profile,
    graph: &'a Graph,
    paths: Vec<Path>,
    /// The bits of each path's weight, which order as the weight does.
    waiting: BinaryHeap<(u64, usize)>,
    weights: Vec<f64>,
    least_weight: f64,
    room: usize,
    /// For each unit, its callers and their shares, the largest first.
    callers: HashMap<usize, Vec<(Option<FunctionId>, f64)>>,
    frames: HashMap<FunctionId, FrameId>,
    markers: HashMap<Arc<str>, FunctionId>,
}

impl<'a> Paths<'a> {
    /// Starts a path at each sample, and splits the heaviest until none can go on.
    fn grow(profile: &'a mut Profile, graph: &'a Graph, metric: usize) -> Vec<Path> {
        let weights: Vec<f64> = profile
            .samples()
            .map(|sample| sample.values[metric].abs())
            .collect();
        let mut this = Self {
            graph,
            paths: Vec::new(),
            waiting: BinaryHeap::new(),
            least_weight: weights.iter().sum::<f64>() * LEAST_SHARE,
            weights,
            room: MOST_FRAMES,
            callers: HashMap::default(),
            frames: HashMap::default(),
            markers: (profile
                .functions
                .iter()
                .enumerate()
                .skip(graph.function_count()))
            .map(|(index, marker)| (Arc::clone(&marker.name), FunctionId::new(index)))
            .collect(),
            profile,
        };
        for sample in 0..this.weights.len() {
            let stack = this.profile.sample(sample).stack;
            let function = this.profile.functions_of(stack).next_back();
            this.push(Path {
                sample,
                share: 1.0,
                callee: None,
                depth: stack.len(),
                function,
                is_end: true,
            });
        }
        while let Some((_, path)) = this.waiting.pop() {
            this.split(path);
        }
        this.paths
    }

    /// Adds `path`, and has it wait to be split if it can go on.
    fn push(&mut self, path: Path) {
        if path.function.is_some() {
            let weight = self.weights[path.sample] * path.share;
            self.waiting.push((weight.to_bits(), self.paths.len()));
        }
        self.paths.push(path);
    }

    /// Adds a path that continues `share` of the one at `index` with `frame`, which is in
    /// `function`. The path at `index` is then no longer the end of a stack.
    fn extend(&mut self, index: usize, frame: FrameId, function: Option<FunctionId>, share: f64) {
        let path = self.paths[index];
        self.paths[index].is_end = false;
        self.push(Path {
            share: path.share * share,
            callee: Some((index, frame)),
            depth: path.depth + 1,
            function,
            is_end: true,
            ..path
        });
    }

    /// Shares the path at `index` among the callers of its outermost function, by their calls. A cycle
    /// first gets a frame of its own. What is too deep, too light or out of room ends in `(callers
    /// omitted)`.
    fn split(&mut self, mut index: usize) {
        let Some(function) = self.paths[index].function else {
            return;
        };
        let cycles = self.graph.cycles();
        if let Some(number) = cycles.number_of(function) {
            // Arcs do not say which way a cycle was gone round, so it is a frame of its own.
            let marker = self.marker(&format!("<cycle {number}>"));
            self.room = self.room.saturating_sub(1);
            self.extend(index, marker, None, 1.0);
            index = self.paths.len() - 1;
        }
        let (unit, path) = (cycles.unit_of(function), self.paths[index]);
        let callers = self
            .callers
            .remove(&unit)
            .unwrap_or_else(|| self.callers_of(unit));
        let weight = self.weights[path.sample] * path.share;
        let (mut rest, mut unprofiled) = (1.0, 0.0);
        for (position, &(caller, share)) in callers.iter().enumerate() {
            let frames = if position == 0 { 1 } else { path.depth + 1 };
            let is_negligible = position > 0 && weight * share < self.least_weight;
            if frames > self.room || path.depth >= MOST_DEPTH || is_negligible {
                self.room = self.room.saturating_sub(frames);
                let marker = self.marker(CALLERS_OMITTED);
                self.extend(index, marker, None, f64::max(rest, 0.0));
                break;
            }
            self.room -= frames;
            rest -= share;
            match caller {
                Some(caller) => {
                    let frame = self.frame(caller);
                    self.extend(index, frame, Some(caller), share);
                }
                None => unprofiled = share,
            }
        }
        if unprofiled > 0.0 {
            self.paths[index].share *= unprofiled;
            self.paths[index].is_end = true;
        }
        self.callers.insert(unit, callers);
    }

    /// The callers of `unit` and their shares of its calls, the largest first. `None` stands for
    /// the code that was not profiled.
    fn callers_of(&self, unit: usize) -> Vec<(Option<FunctionId>, f64)> {
        let cycles = self.graph.cycles();
        let mut calls = HashMap::<_, i128>::default();
        for &member in cycles.members(unit) {
            *calls.entry(None).or_default() += self.graph.calls_from_outside(member);
            let edges = self.graph.callers(member);
            for edge in edges.filter(|edge| cycles.unit_of(edge.caller) != unit) {
                *calls.entry(Some(edge.caller)).or_default() += edge.calls;
            }
        }
        let mut calls: Vec<_> = calls.into_iter().filter(|&(_, calls)| calls > 0).collect();
        calls.sort_unstable_by_key(|&(caller, calls)| (-calls, caller));
        let all = calls.iter().map(|&(_, calls)| calls).sum::<i128>() as f64;
        let shares = calls.iter().map(|&(at, calls)| (at, calls as f64 / all));
        shares.collect()
    }

    /// The one frame that stands for `function` as a caller, which is added to the profile on first
    /// use.
    fn frame(&mut self, function: FunctionId) -> FrameId {
        *(self.frames.entry(function)).or_insert_with(|| self.profile.add_frame(function))
    }

    /// The frame called `name`, which stands for no function. It is added to the profile on first
    /// use.
    fn marker(&mut self, name: &str) -> FrameId {
        let known = self.markers.entry(name.into());
        let function = *known.or_insert_with(|| self.profile.add_function(Function::named(name)));
        self.frame(function)
    }
}
