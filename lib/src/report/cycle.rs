//! Cycles as wholes.

use std::collections::BTreeMap;

use super::data::Report;
use super::graph::Edge;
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

    /// Names the caller whose total may be far too high, if a large cycle has several callers. They
    /// share its cost by their calls, though one call of an interpreter may run the whole script.
    pub(crate) fn doubt_about_cycle(&self) -> Option<SharedCycle> {
        let (metric, whole) = (self.metric, self.side.sum[self.metric]);
        let mut cycles = self.cycles();
        cycles.retain(|cycle| whole > 0.0 && cycle.total[metric] >= LARGE_CYCLE * whole);
        cycles.sort_by(|one, other| other.total[metric].total_cmp(&one.total[metric]));
        cycles.iter().find_map(|cycle| {
            let calls = self.calls_into(cycle);
            if calls.len() < 2 {
                return None;
            }
            let (&most_frequent, _) = calls.iter().max_by_key(|&(_, calls)| calls)?;
            Some(SharedCycle {
                number: cycle.number,
                share: cycle.total[metric] / whole,
                callers: calls.len(),
                most_frequent_caller: self.profile()[most_frequent].name.to_string(),
            })
        })
    }

    /// How often each function outside `cycle` called into it.
    fn calls_into(&self, cycle: &Cycle<'_>) -> BTreeMap<FunctionId, i128> {
        let graph = self.side.graph();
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
