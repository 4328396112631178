//! Makes up runs with real stacks, keeps of them what a gmon.out does, and looks for the truth
//! within the bounds.

use proptest::prelude::*;

use super::reach::Reach;
use super::*;
use crate::format::gmon::tests::seeded;
use crate::profile::{Builder, CallArc, LabelsId, Metric, Profile, Unit};
use crate::report::{GateResult, Options, Report};

const NAMES: [&str; 8] = ["main", "a", "b", "c", "d", "e", "f", "g"];
/// No call of this function is counted, as if it had not been compiled with `-pg`.
const UNCOUNTED: usize = 7;

/// One call: how many functions return before it, its callee, its own cost, and whether it is made
/// through code that was not profiled.
type Call = (usize, usize, u8, bool);

/// The stack of each call of a run, outermost first, with its own cost.
struct Run {
    stacks: Vec<(Vec<usize>, f64)>,
    profile: Profile,
}

impl Run {
    fn of(calls: &[Call]) -> Self {
        let mut builder = Builder::new("test", vec![Metric::new("cost", Unit::Count)], 0);
        let frames = NAMES.map(|name| builder.named_frame(name));
        let (mut stack, mut stacks, mut arcs) = (vec![0], Vec::new(), Vec::new());
        for &(returns, callee, cost, is_callback) in calls {
            stack.truncate(stack.len().saturating_sub(returns).max(1));
            if callee != UNCOUNTED {
                arcs.push(CallArc {
                    caller: (!is_callback).then(|| frames[stack[stack.len() - 1]]),
                    callee: frames[callee],
                    calls: 1,
                });
            }
            stack.push(callee);
            stacks.push((stack.clone(), cost.into()));
            builder.sample(&[frames[callee]], &[cost.into()], LabelsId::NONE);
        }
        builder.arcs = Some(arcs);
        let profile = builder.finish();
        Self { stacks, profile }
    }

    fn report(&self, baseline: Option<&Self>, options: Options) -> Report {
        let baselines = Vec::from_iter(baseline.map(|run| run.profile.clone()));
        Report::new(vec![self.profile.clone()], baselines, options).unwrap()
    }

    fn cost(&self, counts: impl Fn(&[usize]) -> bool) -> f64 {
        self.stacks
            .iter()
            .filter(|it| counts(&it.0))
            .map(|it| it.1)
            .sum()
    }
}

fn any_calls() -> impl Strategy<Value = Vec<Call>> {
    let call = (
        0..3_usize,
        1..NAMES.len(),
        1..100_u8,
        prop::bool::weighted(0.05),
    );
    prop::collection::vec(call, 1..14)
}

fn holds(bounds: Option<Bounds>, truth: f64) -> bool {
    bounds.is_some_and(|it| it.low - 1e-6 <= truth && truth <= it.high + 1e-6)
}

fn pattern(function: Option<usize>) -> Option<String> {
    function.map(|at| format!("^{}$", NAMES[at]))
}

/// The functions that a root leads to by arcs, without passing `avoided`.
fn reached(profile: &Profile, from: usize, avoided: Option<usize>) -> Vec<usize> {
    let mut found = Vec::from_iter(Some(from).filter(|&at| Some(at) != avoided));
    for _ in NAMES {
        for arc in profile.arcs().unwrap() {
            let [caller, callee] =
                [arc.caller.unwrap(), arc.callee].map(|at| profile[at].function.index());
            if found.contains(&caller) && !found.contains(&callee) && Some(callee) != avoided {
                found.push(callee);
            }
        }
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn true_figures_are_within_their_bounds_whatever_is_filtered_out(
        calls in any_calls(),
        focus in prop::option::of(1..NAMES.len()),
        ignore in prop::option::of(1..NAMES.len()),
        hide in prop::collection::vec(1..UNCOUNTED, 0..3),
    ) {
        let run = Run::of(&calls);
        // A function that only unknown callers entered stays visible.
        let is_called_back = |at: &usize| calls.iter().any(|call| call.1 == *at && call.3);
        let hide = Vec::from_iter(hide.into_iter().filter(|at| !is_called_back(at)));
        let report = run.report(None, Options {
            focus: pattern(focus),
            ignore: pattern(ignore),
            hide: hide.iter().filter_map(|&at| pattern(Some(at))).collect(),
            ..Options::default()
        });
        let is_kept = |stack: &[usize]| {
            focus.is_none_or(|at| stack.contains(&at)) && !ignore.is_some_and(|at| stack.contains(&at))
        };
        let estimates = report.estimates();
        prop_assert!(holds(estimates.whole(), run.cost(is_kept)));
        prop_assert!(holds(estimates.whole(), report.total()[0]));
        for function in (0..NAMES.len()).filter(|at| !hide.contains(at)) {
            let id = FunctionId::new(function);
            let total = run.cost(|stack| is_kept(stack) && stack.contains(&function));
            let own = run.cost(|stack| {
                is_kept(stack) && stack.iter().rfind(|at| !hide.contains(at)) == Some(&function)
            });
            prop_assert!(holds(estimates.total(id), total), "total of {}", NAMES[function]);
            prop_assert!(holds(estimates.own(id), own), "own cost of {}", NAMES[function]);
            prop_assert!(holds(estimates.total(id), report.row(id).total[0]));
        }
    }

    #[test]
    fn true_changes_calls_and_edges_are_within_their_bounds(new in any_calls(), old in any_calls()) {
        let (new, old) = (Run::of(&new), Run::of(&old));
        let report = new.report(Some(&old), Options::default());
        let number = |id: FunctionId| NAMES.iter().position(|&it| it == &*report.profile()[id].name).unwrap();
        for row in report.functions() {
            let total = |run: &Run| run.cost(|stack| stack.contains(&number(row.id)));
            prop_assert!(holds(report.bounds(&row), total(&new) - total(&old)));
        }

        let report = new.report(None, Options::default());
        for edge in report.graph().edges().filter(|edge| !report.is_untimed(edge)) {
            let ends = [edge.caller.index(), edge.callee.index()];
            let cost = new.cost(|stack| stack.windows(2).any(|pair| pair == ends));
            prop_assert!(holds(report.bounds_of_edge(&edge), cost));
        }

        let report = new.report(None, Options { metric: Some("calls".into()), ..Options::default() });
        for row in report.functions() {
            let stacks = new.stacks.iter().map(|it| &it.0);
            let under = stacks.filter(|it| it.contains(&row.id.index()) && it.last() != Some(&UNCOUNTED));
            prop_assert!(holds(report.bounds(&row), under.count() as f64));
        }
    }

    /// Each sample may have been on any path to its function, so these figures can come about.
    #[test]
    fn bounds_are_the_costs_on_the_most_and_the_least_favourable_paths(calls in any_calls()) {
        let counted = calls.iter().map(|&(returns, callee, cost, _)| (returns, callee.min(UNCOUNTED - 1), cost, false));
        let run = Run::of(&Vec::from_iter(counted));
        let report = run.report(None, Options::default());
        let cost_of = |functions: Vec<usize>| run.cost(|stack| functions.contains(&stack[stack.len() - 1]));
        for row in report.functions() {
            let avoiding = cost_of(reached(&run.profile, 0, Some(row.id.index())));
            let high = cost_of(reached(&run.profile, row.id.index(), None));
            prop_assert_eq!(report.bounds(&row), Some(Bounds { low: report.total()[0] - avoiding, high }));
        }
    }

    #[test]
    fn a_graph_too_large_for_exact_sums_gets_none_that_is_too_low(calls in any_calls()) {
        let graph = Graph::of(&Run::of(&calls).profile);
        let reach = Reach::new(graph.cycles(), |at| graph.called_by(at));
        let weights = Vec::from_iter((0..NAMES.len()).map(|at| f64::from(1 << at)));
        for (rough, exact) in reach.sums_in_passes(&weights, 0).into_iter().zip(reach.sums(&weights)) {
            prop_assert!(exact <= rough && rough <= 255.0);
        }
    }
}

/// `a` calls `c` often and cheaply, and `b` calls it once, at this `cost`.
fn shared_callee(cost: u8) -> Run {
    let mut calls = vec![(0, 1, 1, false), (0, 3, 0, false)];
    calls.extend([(1, 3, 0, false); 198]);
    calls.extend([(2, 2, 1, false), (0, 3, cost, false)]);
    Run::of(&calls)
}

#[test]
fn the_gate_neither_fails_nor_passes_on_an_estimate() {
    let result = |focus: &str, old, new| {
        let options = Options {
            focus: Some(focus.into()),
            tolerated_growth: Some(0.1),
            ..Options::default()
        };
        let report = shared_callee(new).report(Some(&shared_callee(old)), options);
        report.gate().unwrap().result
    };
    assert_eq!(result("^a$", 100, 200), GateResult::Undecided);
    assert_eq!(result("^b$", 10, 12), GateResult::Undecided);
    assert_eq!(result("^c$", 100, 200), GateResult::Failed);
    assert_eq!(result("^c$", 100, 101), GateResult::Passed);
}

#[test]
fn a_chain_of_any_depth_with_a_shared_callee_has_exact_lows() {
    const DEPTH: usize = 20_000;
    let mut builder = Builder::new("test", vec![Metric::new("cost", Unit::Count)], 0);
    let chain = Vec::from_iter((0..DEPTH).map(|at| builder.named_frame(&at.to_string())));
    let (shared, mut arcs) = (builder.named_frame("shared"), Vec::new());
    builder.sample(&[shared], &[7.0], LabelsId::NONE);
    for (depth, &frame) in chain.iter().enumerate() {
        builder.sample(&[frame], &[1.0], LabelsId::NONE);
        for &callee in chain.get(depth + 1).into_iter().chain([&shared]) {
            let (caller, calls) = (Some(frame), 1);
            arcs.push(CallArc {
                caller,
                callee,
                calls,
            });
        }
    }
    builder.arcs = Some(arcs);
    let report = Report::new(vec![builder.finish()], Vec::new(), Options::default()).unwrap();
    let total = |depth| report.estimates().total(FunctionId::new(depth)).unwrap();
    assert_eq!(total(0), Bounds::exact(DEPTH as f64 + 7.0));
    assert_eq!((total(DEPTH - 5).low, total(DEPTH - 5).high), (5.0, 12.0));
}
