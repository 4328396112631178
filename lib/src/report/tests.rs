use proptest::prelude::*;

use super::*;
use crate::format::gmon::tests::seeded;
use crate::profile::{Builder, CallArc, Function, LabelsId, Metric, Module, Profile, Unit};

const FUNCTIONS: usize = 8;

fn builder() -> (Builder, Vec<crate::profile::FrameId>) {
    let mut builder = Builder::new("test", vec![Metric::new("cost", Unit::Count)], 0);
    let frames = (0..FUNCTIONS).map(|index| builder.named_frame(&index.to_string()));
    let frames = frames.collect();
    (builder, frames)
}

fn report(profile: Profile, baseline: Option<Profile>) -> Report {
    Report::new(vec![profile], Vec::from_iter(baseline), Options::default()).unwrap()
}

fn of_stacks(stacks: &[(Vec<usize>, u8)]) -> Profile {
    let (mut builder, frames) = builder();
    for (stack, cost) in stacks {
        let stack: Vec<_> = stack.iter().map(|&function| frames[function]).collect();
        builder.sample(&stack, &[f64::from(*cost)], LabelsId::NONE);
    }
    builder.finish()
}

fn any_stacks() -> impl Strategy<Value = Vec<(Vec<usize>, u8)>> {
    prop::collection::vec(
        (prop::collection::vec(0..FUNCTIONS, 0..6), any::<u8>()),
        0..20,
    )
}

proptest! {
    #![proptest_config(seeded())]

    /// Own values are the profile's, and totals those that propagation gives.
    #[test]
    fn estimated_stacks_add_up_to_the_table(
        costs: [u8; FUNCTIONS],
        arcs in prop::collection::vec((prop::option::of(0..FUNCTIONS), 0..FUNCTIONS, 0..9_u64), 0..16),
    ) {
        let (mut builder, frames) = builder();
        for (frame, cost) in frames.iter().zip(costs) {
            builder.sample(&[*frame], &[cost.into()], LabelsId::NONE);
        }
        let arcs = arcs.into_iter().map(|(caller, callee, calls)| CallArc {
            caller: caller.map(|caller| frames[caller]),
            callee: frames[callee],
            calls,
        });
        builder.arcs = Some(arcs.collect());
        let counted = report(builder.finish(), None);
        let estimated = report(counted.stacks()[0].clone().into_owned(), None);
        for row in counted.functions() {
            let other = estimated.row(row.id);
            prop_assert!((row.own[0] - other.own[0]).abs() < 1e-9);
            let by_calls = counted.function_table().total_by_calls(row.id);
            prop_assert!((by_calls - other.total[0]).abs() < 1e-3);
        }
    }

    #[test]
    fn a_difference_is_that_of_the_stacks_that_hold_each_function(
        new in any_stacks(),
        old in any_stacks(),
    ) {
        let report = report(of_stacks(&new), Some(of_stacks(&old)));
        let change = |counts: &dyn Fn(&[usize]) -> bool| {
            let sum = |stacks: &[(Vec<usize>, u8)]| -> f64 {
                stacks.iter().filter(|at| counts(&at.0)).map(|at| f64::from(at.1)).sum()
            };
            sum(&new) - sum(&old)
        };
        let rows = report.functions();
        prop_assert_eq!(rows.iter().map(|row| row.own[0]).sum::<f64>(), change(&|_| true));
        for row in rows {
            let function = row.function.name.parse::<usize>().ok();
            prop_assert_eq!(row.own[0], change(&|stack| stack.first() == function.as_ref()));
            if let Some(function) = function {
                prop_assert_eq!(row.total[0], change(&|stack| stack.contains(&function)));
            }
        }
    }
}

/// A profile like a gmon.out, of functions that each have a module, a name and a cost.
fn of_modules(functions: &[(&str, &str, f64)]) -> Profile {
    let (mut builder, _) = builder();
    for &(path, name, cost) in functions {
        let module = builder.module(Module {
            path: path.into(),
            build_id: None,
        });
        let function = builder.add_function(Function {
            module: Some(module),
            ..Function::named(name)
        });
        let frame = builder.add_frame(function);
        builder.sample(&[frame], &[cost], LabelsId::NONE);
    }
    builder.arcs = Some(Vec::new());
    builder.finish()
}

/// The name, the old cost and the new cost of each module.
fn module_rows(new: &[(&str, &str, f64)], old: &[(&str, &str, f64)]) -> Vec<String> {
    let report = report(of_modules(new), Some(of_modules(old)));
    let modules = report.time_by_module().unwrap().modules;
    let rows = modules.iter().map(|row| {
        let change = row.change.unwrap();
        format!(
            "{} {} {}",
            row.module.unwrap().name(),
            change.old,
            change.new
        )
    });
    rows.collect()
}

#[test]
fn the_old_cost_of_a_function_that_has_moved_stays_with_its_old_module() {
    let old = [
        ("old/app", "main", 1.0),
        ("old/app", "parse", 10.0),
        ("old/lib.so", "draw", 2.0),
    ];
    let new = [
        ("new/app", "main", 1.0),
        ("new/lib.so", "parse", 30.0),
        ("new/lib.so", "draw", 2.0),
    ];
    assert_eq!(module_rows(&new, &old), ["lib.so 2 32", "app 11 1"]);
}

#[test]
fn a_renamed_module_is_known_by_its_functions() {
    let old = [
        ("app-1", "main", 1.0),
        ("app-1", "gone", 4.0),
        ("plugin.so", "load", 2.0),
    ];
    let new = [("app-2", "main", 9.0)];
    assert_eq!(module_rows(&new, &old), ["app-2 5 9", "plugin.so 2 0"]);
}

#[test]
fn a_library_that_was_linked_into_the_program_keeps_its_old_cost() {
    let shared = [
        ("python3.11", "main", 1.0),
        ("libpython3.11.so.1.0", "eval", 8.0),
    ];
    let linked = [("python3.12", "main", 1.0), ("python3.12", "eval", 6.0)];
    assert_eq!(
        module_rows(&linked, &shared),
        ["libpython3.11.so.1.0 8 0", "python3.12 1 7"]
    );
    assert_eq!(
        module_rows(&shared, &linked),
        ["libpython3.11.so.1.0 0 8", "python3.11 7 1"]
    );
}

#[test]
fn namesakes_that_cannot_be_told_apart_stay_in_their_modules() {
    let side = |cost| {
        [
            ("a.so", "f", 1.0),
            ("a.so", "f", cost),
            ("b.so", "f", 4.0),
            ("b.so", "f", 4.0),
        ]
    };
    assert_eq!(
        module_rows(&side(5.0), &side(2.0)),
        ["a.so 3 6", "b.so 8 8"]
    );
}

#[test]
fn the_name_that_tells_a_function_from_its_namesake_picks_it_alone() {
    let profile = of_modules(&[("a.so", "f", 1.0), ("b.so", "f", 2.0)]);
    let all = report(profile.clone(), None);
    assert_eq!(distinct_names(&all.functions()), ["f (b.so)", "f (a.so)"]);
    let options = Options {
        focus: Some("f (b.so)".into()),
        ..Options::default()
    };
    let focused = Report::new(vec![profile], Vec::new(), options).unwrap();
    assert_eq!(focused.total(), [2.0]);
}
