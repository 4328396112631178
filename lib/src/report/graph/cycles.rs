//! Functions grouped into units, among which no call leads back.

use petgraph::graph::{DiGraph, NodeIndex};

use super::Graph;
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
        let mut calls = DiGraph::<(), ()>::with_capacity(graph.functions(), graph.links.len());
        for _ in 0..graph.functions() {
            calls.add_node(());
        }
        let node = |function: FunctionId| NodeIndex::new(function.index());
        for link in graph.links.iter().filter(|link| !link.is_inlined) {
            calls.add_edge(node(link.caller), node(link.callee), ());
        }
        let mut this = Self {
            members: Vec::with_capacity(graph.functions()),
            starts: vec![0],
            unit_of: vec![0; graph.functions()],
            cycles: Vec::new(),
        };
        // Unlike petgraph's Tarjan, this does not recurse, so a chain of any depth is safe.
        for (unit, mut nodes) in petgraph::algo::kosaraju_scc(&calls).into_iter().enumerate() {
            if nodes.len() > 1 {
                nodes.sort_unstable();
                this.cycles.push(unit);
            }
            for node in nodes {
                this.members.push(FunctionId::new(node.index()));
                this.unit_of[node.index()] = unit as u32;
            }
            this.starts.push(this.members.len() as u32);
        }
        this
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
        let unit = self.unit_of(function);
        let is_cycle = self.members(unit).len() > 1;
        is_cycle.then(|| self.cycles.partition_point(|&earlier| earlier <= unit))
    }
}
