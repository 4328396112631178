//! Functions grouped into units, among which no call leads back.

use foldhash::HashMap;
use petgraph::graph::DiGraph;

use crate::profile::FunctionId;

/// A unit is a cycle, or a function that is in none. Every unit comes after those that it calls.
#[derive(Debug)]
pub(crate) struct Cycles {
    members: Vec<FunctionId>,
    /// Where each unit's `members` start, and where the last one's end.
    starts: Vec<u32>,
    unit_of: Vec<u32>,
    /// The units that are cycles, in ascending order.
    cycles: Vec<usize>,
}

impl Cycles {
    /// Finds the cycles among `count` functions. `callees` gives the others that one of them calls.
    pub(in crate::report) fn new<Callees: Iterator<Item = FunctionId>>(
        count: usize,
        callees: impl Fn(FunctionId) -> Callees,
    ) -> Self {
        let mut this = Self {
            members: Vec::with_capacity(count),
            starts: vec![0],
            unit_of: vec![0; count],
            cycles: Vec::new(),
        };
        this.starts.reserve(count);
        let (acyclic, rest) = split_off_acyclic(count, &callees);
        let mut calls = DiGraph::<(), ()>::with_capacity(rest.len(), rest.len());
        let nodes: HashMap<_, _> = rest.iter().map(|&at| (at, calls.add_node(()))).collect();
        for &caller in &rest {
            for callee in callees(caller) {
                calls.add_edge(nodes[&caller], nodes[&callee], ());
            }
        }
        // Unlike petgraph's Tarjan, this does not recurse, so a chain of any depth is safe.
        for mut unit in petgraph::algo::kosaraju_scc(&calls) {
            unit.sort_unstable();
            this.push(unit.iter().map(|node| rest[node.index()]));
        }
        for &function in acyclic.iter().rev() {
            this.push([function].into_iter());
        }
        this
    }

    /// Adds the next unit with these `members`, and lists it as a cycle if there are several.
    fn push(&mut self, members: impl ExactSizeIterator<Item = FunctionId>) {
        let unit = self.units().len();
        if members.len() > 1 {
            self.cycles.push(unit);
        }
        for member in members {
            self.members.push(member);
            self.unit_of[member.index()] = unit as u32;
        }
        self.starts.push(self.members.len() as u32);
    }

    /// The numbers of all units, callees first.
    pub(crate) fn units(&self) -> std::ops::Range<usize> {
        0..self.starts.len() - 1
    }

    /// The number of the unit that holds `function`: its cycle, or else a unit of its own.
    pub(crate) fn unit_of(&self, function: FunctionId) -> usize {
        self.unit_of[function.index()] as usize
    }

    pub(crate) fn members(&self, unit: usize) -> &[FunctionId] {
        &self.members[self.starts[unit] as usize..self.starts[unit + 1] as usize]
    }

    /// The units that are cycles. The first is cycle 1.
    pub(crate) fn cycles(&self) -> &[usize] {
        &self.cycles
    }

    /// The number, from 1, of the cycle that `function` is in.
    pub(crate) fn number_of(&self, function: FunctionId) -> Option<usize> {
        let unit = *self.unit_of.get(function.index())? as usize;
        let is_cycle = self.members(unit).len() > 1;
        is_cycle.then(|| self.cycles.partition_point(|&earlier| earlier <= unit))
    }
}

/// The functions that no cycle leads to, callers first, and the rest. Most are of the first kind,
/// and this finds them at a fraction of the cost of a search for cycles.
fn split_off_acyclic<Callees: Iterator<Item = FunctionId>>(
    count: usize,
    callees: impl Fn(FunctionId) -> Callees,
) -> (Vec<FunctionId>, Vec<FunctionId>) {
    let all = || (0..count).map(FunctionId::new);
    let mut callers: Vec<u32> = vec![0; count];
    for callee in all().flat_map(&callees) {
        callers[callee.index()] += 1;
    }
    let mut acyclic: Vec<_> = all().filter(|at| callers[at.index()] == 0).collect();
    let mut next = 0;
    while let Some(&caller) = acyclic.get(next) {
        next += 1;
        for callee in callees(caller) {
            callers[callee.index()] -= 1;
            if callers[callee.index()] == 0 {
                acyclic.push(callee);
            }
        }
    }
    (
        acyclic,
        all().filter(|at| callers[at.index()] > 0).collect(),
    )
}
