//! A graph from call counts. As in gprof, every call of a function is taken to cost the same, and
//! a cycle counts as one function.

use super::{Graph, Link, links_in_stacks};
use crate::profile::{FunctionId, Profile};
use crate::report::costs::Costs;

/// The calls of one link, by the positions of its ends among the units of [`Cycles`](super::Cycles).
struct CallBetweenUnits {
    caller: u32,
    callee: u32,
    row: u32,
    /// The part of the callee's cost that these calls stand for.
    share: f64,
}

impl Graph {
    pub(in crate::report) fn of_arcs(profile: &Profile) -> Self {
        // The only stacks here are those of inlined code.
        let (mut links, mut costs) = links_in_stacks(profile);
        for link in &mut links {
            link.is_inlined = true;
        }
        let arcs = profile.arcs().unwrap_or_default();
        // A frame is large, and arcs reach their frames in no order.
        let functions: Vec<FunctionId> =
            profile.frames.iter().map(|frame| frame.function).collect();
        let (mut calls, mut outside_calls) = (Vec::with_capacity(arcs.len()), Vec::new());
        for arc in arcs {
            let callee = functions[arc.callee.index()];
            match arc.caller {
                Some(caller) => calls.push((functions[caller.index()], callee, arc.calls)),
                None => outside_calls.push((callee, i128::from(arc.calls))),
            }
        }
        calls.sort_unstable_by_key(|&(caller, callee, _)| (caller, callee));
        links.reserve(calls.len());
        for same_ends in calls.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
            let (caller, callee, _) = same_ends[0];
            links.push(Link {
                caller,
                callee,
                is_inlined: false,
                row: links.len() as u32,
                calls: same_ends.iter().map(|&(.., calls)| i128::from(calls)).sum(),
            });
        }
        drop(calls);
        costs.grow_to(links.len());
        let mut graph = Self::new(profile.functions.len(), links, costs);
        graph.outside_calls = summed(outside_calls);
        let inlined_costs = std::mem::replace(&mut graph.costs, Costs::zeros(0, 0));
        graph.costs = graph.propagated(profile, inlined_costs);
        graph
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

    /// The costs of the links, with each unit's total shared among its callers.
    fn propagated(&self, profile: &Profile, mut costs: Costs) -> Costs {
        let (cycles, entered) = (self.cycles(), self.calls_into_units());

        let mut totals = Costs::zeros(entered.len(), costs.width());
        for sample in profile.samples() {
            if let Some(outermost) = profile.functions_of(sample.stack).next_back() {
                totals.add(cycles.unit_of(outermost), sample.values, 1.0);
            }
        }
        // A loop that followed the graph would wait for memory at each step. So the calls between
        // units are gathered first, and then sorted to put callees before their callers.
        let mut calls = Vec::with_capacity(self.links.len());
        for link in &self.links {
            let [caller, callee] = [link.caller, link.callee].map(|end| cycles.unit_of(end));
            if caller != callee && link.calls > 0 {
                calls.push(CallBetweenUnits {
                    caller: caller as u32,
                    callee: callee as u32,
                    row: link.row,
                    share: link.calls as f64 / entered[callee] as f64,
                });
            }
        }
        calls.sort_unstable_by_key(|call| (call.caller, call.row));
        for call in calls {
            let row = call.row as usize;
            costs.add(row, &totals[call.callee as usize], call.share);
            totals.add(call.caller as usize, &costs[row], 1.0);
        }
        costs
    }
}

/// Sorted, with one entry for each key.
fn summed<Key: Ord + Copy>(mut counts: Vec<(Key, i128)>) -> Vec<(Key, i128)> {
    counts.sort_unstable_by_key(|&(key, _)| key);
    counts.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        if is_same {
            kept.1 += later.1;
        }
        is_same
    });
    counts
}
