//! Who called whom, what each call cost, and which functions call each other in a ring.

mod arcs;
mod cycles;

use std::sync::OnceLock;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use cycles::Cycles;

use super::costs::{Costs, sums_from_zero};
use crate::profile::{FunctionId, Profile};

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
    /// Zero in a profile of stacks.
    pub calls: i128,
    /// What the callee and its callees cost in these calls. Arcs cannot tell inside a cycle, and
    /// give zero there.
    pub cost: &'a [f64],
}

impl Edge<'_> {
    /// By the size of the cost, and then of the calls.
    pub(crate) fn compare(&self, other: &Self, metric: usize) -> std::cmp::Ordering {
        (self.cost[metric].abs().total_cmp(&other.cost[metric].abs()))
            .then(self.calls.abs().cmp(&other.calls.abs()))
    }
}

impl Graph {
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

    pub(super) fn of_stacks(profile: &Profile) -> Self {
        let (links, costs) = links_in_stacks(profile);
        Self::new(profile.functions.len(), links, costs)
    }

    /// Both graphs are over the same functions.
    pub(super) fn minus(&self, old: &Self) -> Self {
        let mut pairs = IndexSet::<_, RandomState>::default();
        let (mut links, mut costs) = (Vec::new(), Costs::zeros(0, self.costs.width()));
        for (graph, sign) in [(self, 1), (old, -1)] {
            for link in &graph.links {
                let (row, is_new) = pairs.insert_full((link.caller, link.callee));
                if is_new {
                    let (row, calls) = (row as u32, 0);
                    links.push(Link {
                        row,
                        calls,
                        ..*link
                    });
                }
                links[row].calls += i128::from(sign) * link.calls;
                costs.add(row, &graph.costs[link.row as usize], f64::from(sign));
            }
        }
        Self::new(self.functions(), links, costs)
    }

    pub(super) fn functions(&self) -> usize {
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

    pub(crate) fn callees(&self, function: FunctionId) -> impl Iterator<Item = Edge<'_>> {
        (self.links[span(&self.starts, function)].iter()).map(|link| self.edge(link))
    }

    pub(crate) fn callers(&self, function: FunctionId) -> impl Iterator<Item = Edge<'_>> {
        let (order, starts) = self.by_callee.get_or_init(|| {
            let callees = self.links.iter().map(|link| link.callee.index());
            let order = positions_by_key(self.functions(), callees.clone());
            (order, starts(self.functions(), callees))
        });
        (order[span(starts, function)].iter()).map(|&link| self.edge(&self.links[link as usize]))
    }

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

    pub(crate) fn cycles(&self) -> &Cycles {
        self.cycles.get_or_init(|| Cycles::new(self))
    }
}

/// Each pair of neighbours in a stack, and the cost of the stacks that have it.
fn links_in_stacks(profile: &Profile) -> (Vec<Link>, Costs) {
    let mut pairs = IndexSet::<_, RandomState>::default();
    let (mut last_sample, mut costs) = (Vec::new(), Costs::zeros(0, profile.metrics.len()));
    for (index, sample) in profile.samples().enumerate() {
        for frames in sample.stack.windows(2) {
            let pair = (profile[frames[1]].function, profile[frames[0]].function);
            let (row, is_new) = pairs.insert_full(pair);
            if is_new {
                last_sample.push(usize::MAX);
            }
            if std::mem::replace(&mut last_sample[row], index) != index {
                costs.add(row, sample.values, 1.0);
            }
        }
    }
    let links = pairs
        .into_iter()
        .zip(0..)
        .map(|((caller, callee), row)| Link {
            caller,
            callee,
            is_inlined: false,
            row,
            calls: 0,
        });
    (links.collect(), costs)
}

/// Where the run of each key below `key_count` would start if `keys` were sorted, and where the last
/// would end.
fn starts(key_count: usize, keys: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut starts = sums_from_zero(key_count + 1);
    for key in keys {
        starts[key + 1] += 1;
    }
    for key in 0..key_count {
        starts[key + 1] += starts[key];
    }
    starts
}

/// The positions of `keys`, which are below `key_count`, in the order of a stable sort. This is a
/// counting sort, which compares nothing.
fn positions_by_key(key_count: usize, keys: impl Iterator<Item = usize> + Clone) -> Vec<u32> {
    let mut next_places = starts(key_count, keys.clone());
    let mut positions = vec![0; next_places[key_count] as usize];
    for (key, position) in keys.zip(0..) {
        positions[next_places[key] as usize] = position;
        next_places[key] += 1;
    }
    positions
}

fn span(starts: &[u32], function: FunctionId) -> std::ops::Range<usize> {
    starts[function.index()] as usize..starts[function.index() + 1] as usize
}
