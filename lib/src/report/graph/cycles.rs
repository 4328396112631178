//! Functions grouped into units, among which no call leads back.

use foldhash::HashMap;
use petgraph::graph::DiGraph;

use super::{Graph, span};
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
    pub(super) fn new(graph: &Graph) -> Self {
        let mut this = Self {
            members: Vec::with_capacity(graph.function_count()),
            starts: vec![0],
            unit_of: vec![0; graph.function_count()],
            cycles: Vec::new(),
        };
        this.starts.reserve(graph.function_count());
        let (acyclic, rest) = split_off_acyclic(graph);
        let mut calls = DiGraph::<(), ()>::with_capacity(rest.len(), rest.len());
        let nodes: HashMap<_, _> = rest.iter().map(|&at| (at, calls.add_node(()))).collect();
        for &caller in &rest {
            for callee in callees(graph, caller) {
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

    pub(crate) fn units(&self) -> std::ops::Range<usize> {
        0..self.starts.len() - 1
    }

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

/// The other functions that `caller` really calls.
fn callees(graph: &Graph, caller: FunctionId) -> impl Iterator<Item = FunctionId> {
    let links = graph.links[span(&graph.starts, caller)].iter();
    links.filter_map(move |link| (!link.is_inlined && link.callee != caller).then_some(link.callee))
}

/// The functions that no cycle leads to, callers first, and the rest. Most are of the first kind,
/// and this finds them at a fraction of the cost of a search for cycles.
fn split_off_acyclic(graph: &Graph) -> (Vec<FunctionId>, Vec<FunctionId>) {
    let all = || (0..graph.function_count()).map(FunctionId::new);
    let mut callers: Vec<u32> = vec![0; graph.function_count()];
    for callee in all().flat_map(|caller| callees(graph, caller)) {
        callers[callee.index()] += 1;
    }
    let mut acyclic: Vec<_> = all().filter(|at| callers[at.index()] == 0).collect();
    let mut next = 0;
    while let Some(&caller) = acyclic.get(next) {
        next += 1;
        for callee in callees(graph, caller) {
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
