//! Names as reports print them: in the flags that choose functions, and in the columns of tables.

use std::process::Command;

use serde_json::Value;

use crate::harness::{GMONFIX, Run, Scratch, named};

/// Each has its own bit of the samples, so a total tells which of them were kept.
const NAMES: [&str; 8] = [
    "Grid::operator[](int)",
    "main.(*T).f",
    "operator|(Flags, Flags)",
    "operator*(Vec, Vec)",
    "run()",
    "run_all()",
    "-[Window draw:]",
    "std::map<std::pair<int, int>, std::vector<long>>::find(std::pair<int, int> const&)",
];

fn with_names() -> Scratch {
    let scratch = Scratch::new();
    let lines = NAMES
        .iter()
        .zip(0..)
        .map(|(name, bit)| format!("start;{name} {}\n", 1 << bit));
    scratch.write("app.folded", lines.collect::<String>());
    scratch
}

/// Reports as JSON with `arguments`, which are split at white space, and then with `pattern`.
fn report(scratch: &Scratch, arguments: &str, pattern: &str) -> Run {
    let mut command = Command::new(GMONFIX);
    command.args(["report", "--format", "json"]);
    let (others, flag) = arguments.rsplit_once(' ').unwrap();
    scratch.run(
        command
            .args(others.split(' '))
            .arg(format!("{flag}={pattern}")),
    )
}

fn focused_samples(scratch: &Scratch, pattern: &str) -> Value {
    report(scratch, "app.folded --focus", pattern).json()["total"]["samples"].clone()
}

#[test]
fn a_name_picks_its_function_and_no_other() {
    let scratch = with_names();
    for (name, bit) in NAMES.iter().zip(0..) {
        let samples = 1 << bit;
        assert_eq!(focused_samples(&scratch, name), samples, "{name}");
        let rest = report(&scratch, "app.folded --ignore", name).json();
        assert_eq!(rest["total"]["samples"], 255 - samples, "{name}");
        let hidden = report(&scratch, "app.folded --hide", name).json();
        assert_eq!(
            named(&hidden["functions"], "start")["self"]["samples"],
            samples,
            "{name}"
        );
    }
}

#[test]
fn a_name_may_lack_its_scope_or_be_abridged() {
    let scratch = with_names();
    assert_eq!(focused_samples(&scratch, "operator[](int)"), 1);
    let abridged = "std::map<…>::find(…)";
    scratch
        .gmonfix("report app.folded --width 40")
        .ok()
        .prints(abridged);
    assert_eq!(focused_samples(&scratch, abridged), 128);
}

#[test]
fn what_is_no_name_is_a_regular_expression() {
    let scratch = with_names();
    assert_eq!(focused_samples(&scratch, "^run"), 16 + 32);
    assert_eq!(focused_samples(&scratch, r"Grid|\(Vec"), 1 + 8);
    for flag in ["--focus", "--ignore", "--hide", "--source"] {
        let run = scratch.gmonfix(&format!("report app.folded {flag} operator[](long)"));
        run.exits(2)
            .says("is in no function's name, and is not a valid pattern");
    }
}

#[test]
fn a_listing_is_chosen_by_text_that_is_no_regular_expression() {
    let scratch = Scratch::with_sample("heap");
    let listed = report(&scratch, "gperftools.0003.heap --source", "put(unsigned").json();
    assert_eq!(listed["source"][0]["name"], "store::put(unsigned long)");
}

#[test]
fn wide_characters_take_two_columns() {
    let scratch = Scratch::new();
    scratch.write(
        "app.folded",
        format!("main;{} 30\nmain;draw 5\n", "描".repeat(40)),
    );
    scratch.write("first", "all malloc .*");
    scratch.write("second", "画面の描画 malloc draw.*\nrest malloc .*");
    scratch
        .gmonfix("report app.folded --policy first --policy second")
        .ok()
        .prints("画面の描画  rest  samples\n         5    30  all\n");
    // The numbers take 26 columns, which leaves room for 16 of the characters and an ellipsis.
    scratch
        .gmonfix("report app.folded --width 60")
        .ok()
        .prints(&format!(
            "  30  85.7%     30  85.7%  {}…\n",
            "描".repeat(16)
        ));
}
