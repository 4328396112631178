//! Who called whom, what each call cost, and which functions call each other in a ring.

mod cycles;

use std::sync::OnceLock;

pub(super) use cycles::Cycles;
use foldhash::HashMap;

use super::sums::{Costs, Keys, Sides, sum_by_rows};
use crate::profile::{FunctionId, Profile, pair_by};

/// The call graph of a profile, or how it differs from that of a baseline.
#[derive(Debug)]
pub(crate) struct Graph {
    /// Sorted by caller, and then by callee.
    links: Vec<Link>,
    /// Where each function's `links` start, and where the last one's end.
    starts: Vec<u32>,
    costs: Costs,
    /// Positions in `links` sorted by callee, and where each function's start.
    by_callee: OnceLock<(Vec<u32>, Vec<u32>)>,
    /// Calls from code that was not profiled, sorted by callee.
    outside_calls: Vec<(FunctionId, i128)>,
    cycles: OnceLock<Cycles>,
}

/// An edge as the graph stores it.
#[derive(Clone, Copy, Debug)]
struct Link {
    caller: FunctionId,
    callee: FunctionId,
    is_inlined: bool,
    /// Its row in `costs`.
    row: u32,
    calls: i128,
}

/// All calls from one function to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge<'a> {
    pub caller: FunctionId,
    pub callee: FunctionId,
    /// Whether the callee is only a copy inside the caller, in a profile that counted real calls.
    pub is_inlined: bool,
    /// Zero if none were counted.
    pub calls: i128,
    /// What the callee and its callees cost in these calls. Arcs cannot tell inside a cycle, and
    /// give zero there.
    pub cost: &'a [f64],
}

impl Edge<'_> {
    /// Orders two edges by the size of their cost in `metric`, and then by that of their calls.
    pub(crate) fn compare(&self, other: &Self, metric: usize) -> std::cmp::Ordering {
        (self.cost[metric].abs().total_cmp(&other.cost[metric].abs()))
            .then(self.calls.abs().cmp(&other.calls.abs()))
    }
}

impl Graph {
    /// A graph over so many `functions`, with `links` sorted by caller and callee, and no calls
    /// from outside.
    fn new(functions: usize, mut links: Vec<Link>, costs: Costs) -> Self {
        links.sort_unstable_by_key(|link| (link.caller, link.callee));
        Self {
            starts: starts(functions, links.iter().map(|link| link.caller.index())),
            links,
            costs,
            by_callee: OnceLock::new(),
            outside_calls: Vec::new(),
            cycles: OnceLock::new(),
        }
    }

    /// The graph of the stacks and the arcs of `profile`. With only arcs, each function's total is shared
    /// among its callers by their calls.
    pub(super) fn of(profile: &Profile) -> Self {
        // In a gmon.out, the only stacks are those of inlined code.
        let (mut links, mut costs) = links_in_stacks(profile);
        let outside_calls = add_links_of_arcs(profile, &mut links);
        costs.grow_to(links.len());
        let mut graph = Self::new(profile.functions.len(), links, Costs::default());
        graph.outside_calls = outside_calls;
        graph.costs = if profile.lacks_stacks() {
            share_totals_among_callers(&graph, profile, costs)
        } else {
            costs
        };
        graph
    }

    /// How each edge changed since `old`, which is a graph over the same functions.
    pub(super) fn minus(&self, old: &Self) -> Self {
        let pairs = pair_by(self.edges(), old.edges(), |edge| (edge.caller, edge.callee));
        let mut links = Vec::new();
        let [mut new_costs, mut old_costs] =
            [(); 2].map(|()| Costs::zeros(pairs.len(), self.costs.width()));
        for (row, (&(caller, callee), pair)) in pairs.iter().enumerate() {
            links.push(Link {
                caller,
                callee,
                is_inlined: pair.first().is_inlined,
                row: row as u32,
                calls: pair.growth(|edge| edge.calls),
            });
            for edge in &pair.new {
                new_costs.add(row, edge.cost, 1.0);
            }
            for edge in &pair.old {
                old_costs.add(row, edge.cost, 1.0);
            }
        }
        Self::new(self.function_count(), links, new_costs.minus(&old_costs))
    }

    pub(super) fn function_count(&self) -> usize {
        self.starts.len() - 1
    }

    fn edge(&self, link: &Link) -> Edge<'_> {
        Edge {
            caller: link.caller,
            callee: link.callee,
            is_inlined: link.is_inlined,
            calls: link.calls,
            cost: &self.costs[link.row as usize],
        }
    }

    pub(crate) fn edges(&self) -> impl Iterator<Item = Edge<'_>> {
        self.links.iter().map(|link| self.edge(link))
    }

    /// The edges that start at `function`.
    pub(crate) fn callees(&self, function: FunctionId) -> impl Iterator<Item = Edge<'_>> {
        (self.links[span(&self.starts, function)].iter()).map(|link| self.edge(link))
    }

    /// The functions that `function` called, without those that were only inlined into it.
    pub(super) fn called_by(&self, function: FunctionId) -> impl Iterator<Item = FunctionId> {
        let links = self.links[span(&self.starts, function)].iter();
        links
            .filter(|link| !link.is_inlined)
            .map(|link| link.callee)
    }

    /// Whether `caller` called `callee`, or has a copy of it.
    pub(super) fn has_edge(&self, caller: FunctionId, callee: FunctionId) -> bool {
        let links = &self.links[span(&self.starts, caller)];
        links
            .binary_search_by_key(&callee, |link| link.callee)
            .is_ok()
    }

    /// Whether all of `function` ran under one other function, as far as the graph shows.
    pub(super) fn has_one_caller(&self, function: FunctionId) -> bool {
        let others = self
            .callers(function)
            .filter(|edge| edge.caller != function);
        self.calls_from_outside(function) == 0 && others.take(2).count() == 1
    }

    /// For each function, whether several paths lead to it, so that it has several boxes in a flame graph.
    pub(super) fn has_several_paths(&self) -> Vec<bool> {
        let has_caller = |at| self.callers(at).any(|edge| edge.caller != at);
        let functions = (0..self.function_count()).map(FunctionId::new);
        let joins = functions.filter(|&at| {
            has_caller(at) && !self.has_one_caller(at) || self.cycles().number_of(at).is_some()
        });
        self.spread(joins, |at| self.callees(at).map(|edge| edge.callee))
    }

    /// For each function, whether it is among `first` or follows from them by way of `next`.
    pub(super) fn spread<Next: Iterator<Item = FunctionId>>(
        &self,
        first: impl Iterator<Item = FunctionId>,
        next: impl Fn(FunctionId) -> Next,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.function_count()];
        let mut waiting = Vec::from_iter(first);
        while let Some(function) = waiting.pop() {
            if !std::mem::replace(&mut is_reached[function.index()], true) {
                waiting.extend(next(function));
            }
        }
        is_reached
    }

    /// The edges that end at `function`. The first call builds the index by callee.
    pub(crate) fn callers(&self, function: FunctionId) -> impl Iterator<Item = Edge<'_>> {
        let (order, starts) = self.by_callee.get_or_init(|| {
            let callees = self.links.iter().map(|link| link.callee.index());
            let mut order = Vec::from_iter(0..self.links.len() as u32);
            order.sort_by_cached_key(|&link| self.links[link as usize].callee);
            (order, starts(self.function_count(), callees))
        });
        (order[span(starts, function)].iter()).map(|&link| self.edge(&self.links[link as usize]))
    }

    /// The functions that code which was not profiled called, and how often.
    pub(crate) fn outside_calls(&self) -> &[(FunctionId, i128)] {
        &self.outside_calls
    }

    /// How often code that was not profiled called `function`.
    pub(crate) fn calls_from_outside(&self, function: FunctionId) -> i128 {
        let found = self
            .outside_calls
            .binary_search_by_key(&function, |&(callee, _)| callee);
        found.map_or(0, |index| self.outside_calls[index].1)
    }

    /// How often each unit was entered from outside itself.
    pub(crate) fn calls_into_units(&self) -> Vec<i128> {
        let cycles = self.cycles();
        let mut entered = vec![0; cycles.units().len()];
        for &(callee, calls) in &self.outside_calls {
            entered[cycles.unit_of(callee)] += calls;
        }
        for link in &self.links {
            if cycles.unit_of(link.caller) != cycles.unit_of(link.callee) {
                entered[cycles.unit_of(link.callee)] += link.calls;
            }
        }
        entered
    }

    /// How often each function was entered, recursion included.
    pub(super) fn calls_of_each_function(&self) -> Vec<i128> {
        let mut entered = vec![0; self.function_count()];
        let inside_calls = self.links.iter().map(|link| (link.callee, link.calls));
        for (callee, calls) in inside_calls.chain(self.outside_calls.iter().copied()) {
            entered[callee.index()] += calls;
        }
        entered
    }

    /// The functions that call each other in a ring, and an order in which callees come first. They
    /// are found on first use, without the edges of inlined code and those from a function to
    /// itself.
    pub(crate) fn cycles(&self) -> &Cycles {
        let callees = |caller| {
            self.called_by(caller)
                .filter(move |&callee| callee != caller)
        };
        self.cycles
            .get_or_init(|| Cycles::new(self.function_count(), callees))
    }
}

/// A link for each pair of caller and callee that are neighbours in a stack, and the cost of the
/// stacks that have it. In a profile that lacks real stacks, these links are marked as inlined.
fn links_in_stacks(profile: &Profile) -> (Vec<Link>, Costs) {
    let mut pairs = Keys::default();
    let sums = sum_by_rows(Sides::single(profile, 0), 0, |sample, rows| {
        for frames in sample.stack.windows(2) {
            let pair = (profile[frames[1]].function, profile[frames[0]].function);
            rows.push(Some(pairs.insert_full(pair).0));
        }
    });
    let links = pairs
        .into_iter()
        .zip(0..)
        .map(|((caller, callee), row)| Link {
            caller,
            callee,
            is_inlined: profile.lacks_stacks(),
            row,
            calls: 0,
        });
    (links.collect(), sums.into_totals())
}

/// Gives the calls of the arcs of `profile` to the links that stacks have shown, or to new ones. Returns the calls that
/// have no caller, sorted by callee.
fn add_links_of_arcs(profile: &Profile, links: &mut Vec<Link>) -> Vec<(FunctionId, i128)> {
    let arcs = profile.arcs().unwrap_or_default().iter().map(|arc| {
        let caller = arc.caller.map(|frame| profile[frame].function);
        ((caller, profile[arc.callee].function), arc.calls)
    });
    let mut arcs = Vec::from_iter(arcs);
    arcs.sort_unstable_by_key(|&(ends, _)| ends);
    let mut outside_calls = Vec::new();
    let real = links
        .iter()
        .filter(|link| !link.is_inlined && !arcs.is_empty());
    let in_stacks = HashMap::from_iter(real.map(|link| ((link.caller, link.callee), link.row)));
    for same_ends in arcs.chunk_by(|one, next| one.0 == next.0) {
        let calls = same_ends.iter().map(|&(_, calls)| i128::from(calls)).sum();
        match same_ends[0].0 {
            (None, callee) => outside_calls.push((callee, calls)),
            (Some(caller), callee) => match in_stacks.get(&(caller, callee)) {
                Some(&row) => links[row as usize].calls = calls,
                None => links.push(Link {
                    caller,
                    callee,
                    is_inlined: false,
                    row: links.len() as u32,
                    calls,
                }),
            },
        }
    }
    outside_calls
}

/// Adds to `costs`, which has a row for each link, the link's share of its callee's total. As in
/// gprof, every call of a function is taken to cost the same, and a cycle counts as one function.
fn share_totals_among_callers(graph: &Graph, profile: &Profile, mut costs: Costs) -> Costs {
    let (cycles, entered) = (graph.cycles(), graph.calls_into_units());

    let mut totals = Costs::zeros(entered.len(), costs.width());
    for sample in profile.samples() {
        if let Some(outermost) = profile.functions_of(sample.stack).next_back() {
            totals.add(cycles.unit_of(outermost), sample.values, 1.0);
        }
    }
    // A unit comes after those that it calls, so a callee's total is complete before it is shared out.
    let mut links = Vec::from_iter(&graph.links);
    links.sort_by_cached_key(|link| cycles.unit_of(link.caller));
    for link in links {
        let [caller, callee] = [link.caller, link.callee].map(|end| cycles.unit_of(end));
        if caller != callee && link.calls > 0 {
            let (row, share) = (
                link.row as usize,
                link.calls as f64 / entered[callee] as f64,
            );
            costs.add(row, &totals[callee], share);
            totals.add(caller, &costs[row], 1.0);
        }
    }
    costs
}

/// Where the run of each key below `key_count` would start if `keys` were sorted, and where the last
/// would end.
fn starts(key_count: usize, keys: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut starts = vec![0; key_count + 1];
    for key in keys {
        starts[key + 1] += 1;
    }
    for key in 0..key_count {
        starts[key + 1] += starts[key];
    }
    starts
}

/// Where the run of `function` is, in a list whose runs begin at `starts`.
fn span(starts: &[u32], function: FunctionId) -> std::ops::Range<usize> {
    starts[function.index()] as usize..starts[function.index() + 1] as usize
}
