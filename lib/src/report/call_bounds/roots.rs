//! Where the stacks of a profile of calls may start.

use crate::gmon::is_profiler_function;
use crate::profile::{FunctionId, Profile};
use crate::report::graph::Graph;

/// The functions in which a program starts, without any underscores around them.
const MAINS: &[&str] = &["main", "wmain", "WinMain", "wWinMain", "MAIN"];

/// The functions that were entered by calls whose callers are not known.
pub(in crate::report) struct Roots {
    /// For each function, whether it is one of those.
    pub is_root: Vec<bool>,
    /// For each function, whether it may have run under any other: it is a callback or was not
    /// compiled with `-pg`, or such a function leads to it.
    pub is_adrift: Vec<bool>,
}

impl Roots {
    /// Nothing is taken to be above the roots that lead to `main` or, in a library, above those that
    /// take part in counted calls. The time of the profiler's own functions counts for no other.
    pub(in crate::report) fn of(profile: &Profile, graph: &Graph) -> Self {
        let functions = || (0..graph.function_count()).map(FunctionId::new);
        let (cycles, entered) = (graph.cycles(), graph.calls_into_units());
        let is_root = Vec::from_iter(
            functions()
                .map(|at| entered[cycles.unit_of(at)] == 0 || graph.calls_from_outside(at) > 0),
        );
        let mains = functions().filter(|&at| MAINS.contains(&profile[at].name.trim_matches('_')));
        let leads_to_main = graph.spread(mains, |at| graph.callers(at).map(|edge| edge.caller));
        let is_library = !leads_to_main.contains(&true);
        let is_start = |at: FunctionId| {
            let has_calls =
                graph.called_by(at).next().is_some() || graph.calls_from_outside(at) > 0;
            leads_to_main[at.index()]
                || is_library && has_calls
                || is_profiler_function(&profile[at].name)
        };
        // A function that is only a copy inside others was never entered.
        let mut has_run = vec![false; is_root.len()];
        let hosts = profile
            .samples()
            .filter_map(|it| profile.functions_of(it.stack).next_back());
        let callees = graph.outside_calls().iter().map(|&(callee, _)| callee);
        let callers = functions().filter(|&at| graph.called_by(at).next().is_some());
        for function in hosts.chain(callees).chain(callers) {
            has_run[function.index()] = true;
        }
        let strays =
            functions().filter(|&at| is_root[at.index()] && has_run[at.index()] && !is_start(at));
        Self {
            is_adrift: graph.spread(strays, |at| graph.called_by(at)),
            is_root,
        }
    }
}
