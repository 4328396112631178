//! Takes wrappers out of a profile, and gives their cost to their callers.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::graph::Graph;
use super::pattern::FunctionPatterns;
use crate::profile::{CallArc, FrameId, FunctionId, Profile};

/// Call sites, each with its share of something. The shares add up to 1.
type Shares = Vec<(FrameId, f64)>;

/// Removes the functions that `hidden` matches from the stacks and arcs, and gives their cost and the
/// calls that they made to their callers. One that has no visible caller stays, since its cost has
/// nowhere to go.
pub(super) fn hide_functions(profile: &mut Profile, hidden: &FunctionPatterns) {
    let is_hidden = hidden.match_each_function(profile);
    if !is_hidden.contains(&true) {
        return;
    }
    remove_from_stacks(profile, &is_hidden);
    if profile.lacks_stacks() {
        let callers = visible_callers(profile, &is_hidden);
        move_samples_to_callers(profile, &callers);
        move_arcs_to_callers(profile, &callers);
    }
}

/// Removes each hidden frame, and the frames that were inlined into it. A stack that would be left
/// empty keeps its outermost frame.
fn remove_from_stacks(profile: &mut Profile, is_hidden: &[bool]) {
    let frames = profile.frames.iter();
    let frames: Vec<_> = frames
        .map(|frame| (is_hidden[frame.function.index()], frame.inlined))
        .collect();
    let mut visible = Vec::new();
    profile.replace_samples(|_, sample, keep| {
        visible.clear();
        // Where the frames start that share an address with the next one.
        let mut same_address = 0;
        for &frame in &sample.stack {
            let (is_hidden, is_inlined) = frames[frame.index()];
            if is_hidden {
                visible.truncate(same_address);
            } else {
                visible.push(frame);
            }
            if !is_inlined {
                same_address = visible.len();
            }
        }
        if visible.is_empty() {
            visible.extend(sample.stack.last());
        }
        sample.stack.clone_from(&visible);
        keep(sample);
    });
}

/// For each hidden function, the nearest visible call sites that lead to it, by their calls.
fn visible_callers(profile: &Profile, is_hidden: &[bool]) -> HashMap<FunctionId, Shares> {
    let mut arcs_into = HashMap::<FunctionId, Vec<(FrameId, f64)>>::default();
    for arc in profile.arcs().unwrap_or_default() {
        let callee = profile[arc.callee].function;
        if let Some(caller) = arc
            .caller
            .filter(|_| is_hidden[callee.index()] && arc.calls > 0)
        {
            arcs_into
                .entry(callee)
                .or_default()
                .push((caller, arc.calls as f64));
        }
    }
    let graph = Graph::of(profile);
    let cycles = graph.cycles();
    let mut found = HashMap::<FunctionId, Shares>::default();
    // Callers come first. In a cycle, a function waits until one of its callers has its shares.
    for unit in cycles.units().rev() {
        let mut waiting = cycles.members(unit).to_vec();
        waiting.retain(|function| arcs_into.contains_key(function));
        loop {
            let before = waiting.len();
            waiting.retain(|&function| {
                let is_waiting = |caller: FunctionId| {
                    arcs_into.contains_key(&caller) && cycles.unit_of(caller) == unit
                };
                let shares =
                    shares_of_call_sites(&arcs_into[&function], profile, &found, is_waiting);
                let must_wait = shares.is_empty();
                if !must_wait {
                    found.insert(function, shares);
                }
                must_wait
            });
            if waiting.len() == before {
                break;
            }
        }
    }
    found
}

/// Turns the calls from `sites` into shares. A site in a function of `found` stands for that
/// function's callers, and one in a function that `is_waiting` is left out.
fn shares_of_call_sites(
    sites: &[(FrameId, f64)],
    profile: &Profile,
    found: &HashMap<FunctionId, Shares>,
    is_waiting: impl Fn(FunctionId) -> bool,
) -> Shares {
    let mut weights = IndexMap::<FrameId, f64, RandomState>::default();
    for &(site, calls) in sites {
        let caller = profile[site].function;
        if let Some(shares) = found.get(&caller) {
            for &(site, share) in shares {
                *weights.entry(site).or_default() += calls * share;
            }
        } else if !is_waiting(caller) {
            *weights.entry(site).or_default() += calls;
        }
    }
    let total: f64 = weights.values().sum();
    weights
        .into_iter()
        .map(|(site, weight)| (site, weight / total))
        .collect()
}

/// Splits each sample in a function of `callers` among the call sites that lead to it.
fn move_samples_to_callers(profile: &mut Profile, callers: &HashMap<FunctionId, Shares>) {
    let functions: Vec<_> = profile.frames.iter().map(|frame| frame.function).collect();
    profile.replace_samples(|_, sample, keep| {
        let outermost = sample.stack.last().map(|frame| functions[frame.index()]);
        let Some(shares) = outermost.and_then(|function| callers.get(&function)) else {
            return keep(sample);
        };
        let values = sample.values.clone();
        for &(site, share) in shares {
            sample.stack = vec![site];
            sample.values = values.iter().map(|value| value * share).collect();
            keep(sample);
        }
    });
}

/// Drops the calls into the functions of `callers`, and lets their callers make the calls out.
fn move_arcs_to_callers(profile: &mut Profile, callers: &HashMap<FunctionId, Shares>) {
    let mut arcs = Vec::new();
    for &arc in profile.arcs().unwrap_or_default() {
        if callers.contains_key(&profile[arc.callee].function) {
            continue;
        }
        let Some(shares) = arc
            .caller
            .and_then(|site| callers.get(&profile[site].function))
        else {
            arcs.push(arc);
            continue;
        };
        // Rounding the running sum keeps the total of the calls.
        let (mut shared, mut given) = (0.0, 0);
        for &(site, share) in shares {
            shared += share * arc.calls as f64;
            let calls = (shared.round() as u64).saturating_sub(given);
            given += calls;
            if calls > 0 {
                arcs.push(CallArc {
                    caller: Some(site),
                    calls,
                    ..arc
                });
            }
        }
    }
    profile.arcs = Some(arcs);
}
