//! Cycles as wholes.

use super::data::Report;
use super::graph::Edge;
use crate::profile::{FunctionId, add};

/// Functions that call each other, taken as one.
#[derive(Debug)]
pub(crate) struct Cycle<'a> {
    /// From 1.
    pub number: usize,
    pub members: &'a [FunctionId],
    pub own: Vec<f64>,
    pub total: Vec<f64>,
    /// From outside the cycle.
    pub calls: i128,
}

impl Report {
    /// The cycles of the profile, apart from any baseline.
    pub(crate) fn cycles(&self) -> Vec<Cycle<'_>> {
        let graph = self.side.graph();
        let (cycles, entered) = (graph.cycles(), graph.calls_into_units());
        let cycle = |(&unit, number)| {
            let members = cycles.members(unit);
            let mut own = vec![0.0; self.metrics().len()];
            let mut total = own.clone();
            for &member in members {
                add(&mut own, &self.side.totals().own[member.index()]);
                let edges = graph.callees(member);
                for edge in edges.filter(|edge| cycles.unit_of(edge.callee) != unit) {
                    add(&mut total, edge.cost);
                }
            }
            add(&mut total, &own);
            Cycle {
                number,
                members,
                own,
                total,
                calls: entered[unit],
            }
        };
        cycles.cycles().iter().zip(1..).map(cycle).collect()
    }

    /// The number of the cycle that `function` is in, where that shapes its total.
    pub(crate) fn cycle_of(&self, function: FunctionId) -> Option<usize> {
        let graph = self.has_calls().then(|| self.side.graph())?;
        graph.cycles().number_of(function)
    }

    /// Whether `edge` is recursion in a profile of calls, which cannot tell what that cost.
    pub(crate) fn is_untimed(&self, edge: &Edge<'_>) -> bool {
        let unit = |function| self.side.graph().cycles().unit_of(function);
        self.has_calls() && !edge.is_inlined && unit(edge.caller) == unit(edge.callee)
    }
}
