//! A total that call counts cannot settle is marked, with its range, in every format.

use serde_json::json;

use super::planted::Program;
use super::{assert_near, report};
use crate::harness::{Scratch, named, warning_codes};

/// `often` makes 199 of the 200 calls of `work`, and any of them may have had all of its time.
fn shared_callee(work: u16) -> Program {
    Program::new([("main", 0), ("often", 10), ("rare", 20), ("work", work)]).calls([
        (0, 1, 1),
        (0, 2, 1),
        (1, 3, 199),
        (2, 3, 1),
    ])
}

fn printed(scratch: &Scratch, flags: &str) -> String {
    let run = scratch.gmonfix(&format!("report {} {flags}", Program::ARGUMENTS));
    run.ok().stdout
}

#[test]
fn every_format_but_gprofs_has_the_range_of_an_estimate() {
    let scratch = shared_callee(200).saved();
    let document = report(&scratch, Program::ARGUMENTS);
    let bounds = |name| &named(&document["functions"], name)["bounds"];
    assert_eq!(*bounds("often"), json!({"low": 0.1, "high": 2.1}));
    assert!(bounds("work").is_null() && bounds("main").is_null());
    assert_eq!(warning_codes(&document), [""; 0]);

    for (format, expected) in [
        ("text", "~2.090 s  ~90.9%  0.100 s to 2.100 s      1  often"),
        ("text", " 2.300 s  100.0%                             main"),
        ("csv", ",calls,total_low,total_high\n"),
        ("csv", ",1,0.1,2.1\n"),
        ("dot", "total ~2.090 s (0.100 s to 2.100 s)"),
        ("dot", "~1.990 s (0.000 s to 2.000 s)\\n199×"),
        (
            "callgrind",
            "desc: Estimate: often has a total of ~2.090 s (0.100 s to 2.100 s)",
        ),
        (
            "folded",
            "main;often;(estimated share of work: 0 to 200);work 199",
        ),
        ("svg", "<title>~often [0.100 s to 2.100 s] ("),
        ("svg", "<title>~work [0.000 s to 2.000 s] ("),
        ("svg", "<title>main ("),
        ("html", "[0.1,2.1]"),
    ] {
        let output = printed(&scratch, &format!("--format {format}"));
        assert!(
            output.contains(expected),
            "{format}: {expected}\n{output:.3000}"
        );
    }
    assert!(!printed(&scratch, "--format gprof").contains('~'));

    printed(&scratch, "-o saved.pb.gz");
    let saved = report(&scratch, "saved.pb.gz");
    assert_eq!(
        named(&saved["functions"], "often")["bounds"],
        json!({"low": 100_000_000, "high": 2_100_000_000})
    );
}

#[test]
fn a_graph_in_which_each_function_has_one_caller_has_no_estimate() {
    let scratch = Program::chain(150).saved();
    for format in ["text", "dot", "callgrind", "folded"] {
        let output = printed(&scratch, &format!("--format {format} --graph"));
        assert!(
            !output.contains('~') && !output.contains("stimate"),
            "{output}"
        );
    }
}

#[test]
fn what_is_hidden_or_in_focus_makes_self_costs_and_groups_estimates() {
    let scratch = shared_callee(200).saved();
    let hidden = report(&scratch, &format!("{} --hide work", Program::ARGUMENTS));
    let rare = named(&hidden["functions"], "rare");
    assert_eq!(rare["self_bounds"], json!({"low": 0.2, "high": 2.2}));
    assert!(hidden.get("bounds").is_none());
    for end in ["low", "high"] {
        assert_near(
            hidden["modules"][0]["bounds"][end].as_f64().unwrap(),
            2.3,
            1e-9,
        );
    }

    scratch.write("work.policy", "work malloc .*work.*\n");
    let focused = report(
        &scratch,
        &format!("{} --focus rare --policy work.policy", Program::ARGUMENTS),
    );
    assert_eq!(focused["bounds"], json!({"low": 0.2, "high": 2.2}));
    assert_eq!(
        named(&focused["groups"], "work")["bounds"],
        json!({"low": 0, "high": 2})
    );
    assert!(printed(&scratch, "--focus rare").contains("~0.210 s (0.200 s to 2.200 s)"));
}

#[test]
fn a_gate_on_an_estimate_cannot_decide() {
    let scratch = shared_callee(900).saved();
    scratch.write("old.out", shared_callee(200).profile());
    let gate = |flags: &str| {
        let baseline = "--baseline old.out --shift old.out=0 --fail-above 50";
        scratch.gmonfix(&format!("report {} {baseline} {flags}", Program::ARGUMENTS))
    };
    gate("").exits(3);
    gate("--focus often").exits(1).says("may have grown");
    gate("--focus rare").exits(1).says("may have grown");
    gate("--focus rare --metric calls").ok();
}
