//! Cycles as wholes.

use super::graph::Graph;
use super::sums::Sums;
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

/// The cycles of a profile, apart from any baseline, each with its own cost, its total and the calls
/// into it. `functions` has the sums of its functions.
pub(super) fn cycles<'a>(graph: &'a Graph, functions: &Sums) -> Vec<Cycle<'a>> {
    let (cycles, entered) = (graph.cycles(), graph.calls_into_units());
    let cycle = |(&unit, number)| {
        let members = cycles.members(unit);
        let mut own = vec![0.0; functions.new_own(members[0].index()).len()];
        let mut total = own.clone();
        for &member in members {
            add(&mut own, functions.new_own(member.index()));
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
