//! Cycles as wholes.

use std::collections::BTreeMap;

use super::graph::Graph;
use super::sums::{Sides, Sums};
use crate::diagnostic::SharedCycle;
use crate::profile::{FunctionId, add};

/// A cycle with this share of the whole can give its callers totals that mislead.
const LARGE_CYCLE: f64 = 0.1;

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

/// Finds the costliest cycle that has at least a tenth of the total and several callers, and names
/// its most frequent caller, whose total may be far too high. Callers share a cycle's cost by their
/// calls, though one call of an interpreter may run the whole script.
pub(super) fn doubt_about_cycle(
    sides: Sides<'_>,
    graph: &Graph,
    mut cycles: Vec<Cycle<'_>>,
) -> Option<SharedCycle> {
    let (metric, whole) = (sides.metric, sides.profile.totals()[sides.metric]);
    cycles.retain(|cycle| whole > 0.0 && cycle.total[metric] >= LARGE_CYCLE * whole);
    cycles.sort_by(|one, other| other.total[metric].total_cmp(&one.total[metric]));
    cycles.iter().find_map(|cycle| {
        let calls = calls_into(graph, cycle);
        if calls.len() < 2 {
            return None;
        }
        let (&most_frequent, _) = calls.iter().max_by_key(|&(_, calls)| calls)?;
        Some(SharedCycle {
            number: cycle.number,
            share: cycle.total[metric] / whole,
            callers: calls.len(),
            most_frequent_caller: sides.profile[most_frequent].name.to_string(),
        })
    })
}

/// How often each function outside `cycle` called into it.
fn calls_into(graph: &Graph, cycle: &Cycle<'_>) -> BTreeMap<FunctionId, i128> {
    let mut calls = BTreeMap::new();
    for edge in cycle
        .members
        .iter()
        .flat_map(|&member| graph.callers(member))
    {
        if edge.calls > 0 && graph.cycles().number_of(edge.caller) != Some(cycle.number) {
            *calls.entry(edge.caller).or_default() += edge.calls;
        }
    }
    calls
}
