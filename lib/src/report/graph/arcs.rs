//! A graph from call counts. As in gprof, every call of a function is taken to cost the same, and
//! a cycle counts as one function.

use super::{Graph, Link, positions_by_key};
use crate::profile::{CallArc, FunctionId, Profile};
use crate::report::sums::Costs;

/// Adds to `costs`, which has a row for each link, the link's share of its callee's total.
pub(super) fn share_totals_among_callers(
    graph: &Graph,
    profile: &Profile,
    mut costs: Costs,
) -> Costs {
    let (cycles, entered) = (graph.cycles(), graph.calls_into_units());

    let mut totals = Costs::zeros(entered.len(), costs.width());
    for sample in profile.samples() {
        if let Some(outermost) = profile.functions_of(sample.stack).next_back() {
            totals.add(cycles.unit_of(outermost), sample.values, 1.0);
        }
    }
    // A unit comes after those that it calls, so a callee's total is complete before it is shared out.
    let callers = graph.links.iter().map(|link| cycles.unit_of(link.caller));
    for position in positions_by_key(entered.len(), callers) {
        let link = &graph.links[position as usize];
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

/// Adds a link for each pair of functions that the arcs of `profile` join, sorted by caller and then
/// by callee. Returns the calls that have no caller, sorted by callee.
pub(super) fn add_links(profile: &Profile, links: &mut Vec<Link>) -> Vec<(FunctionId, i128)> {
    let (arcs, function_count) = (profile.arcs().unwrap_or_default(), profile.functions.len());
    // A frame is large, and arcs reach their frames in no order.
    let functions = Vec::from_iter(profile.frames.iter().map(|frame| frame.function));
    let caller_of = |arc: &CallArc| arc.caller.map(|frame| functions[frame.index()]);
    let callee_of = |arc: &CallArc| functions[arc.callee.index()];

    // Sorting by callee and then by caller sorts by both. The arcs with no caller come last.
    let by_callee = positions_by_key(
        function_count,
        arcs.iter().map(|arc| callee_of(arc).index()),
    );
    let arc_at = |position: u32| &arcs[by_callee[position as usize] as usize];
    let callers =
        Vec::from_iter((0..arcs.len() as u32).map(|position| caller_of(arc_at(position))));
    let keys = callers
        .iter()
        .map(|caller| caller.map_or(function_count, FunctionId::index));

    let (first_link, mut outside_calls) = (links.len(), Vec::new());
    links.reserve(arcs.len());
    for arc in positions_by_key(function_count + 1, keys)
        .into_iter()
        .map(arc_at)
    {
        let (callee, calls) = (callee_of(arc), i128::from(arc.calls));
        let Some(caller) = caller_of(arc) else {
            outside_calls.push((callee, calls));
            continue;
        };
        match links[first_link..].last_mut() {
            Some(last) if (last.caller, last.callee) == (caller, callee) => last.calls += calls,
            _ => links.push(Link {
                caller,
                callee,
                is_inlined: false,
                row: links.len() as u32,
                calls,
            }),
        }
    }
    sum_by_callee(outside_calls)
}

/// Sorts `counts`, and adds up those of each function.
fn sum_by_callee(mut counts: Vec<(FunctionId, i128)>) -> Vec<(FunctionId, i128)> {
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
