//! Policy patterns beside Python's `re`, whose meaning they have.

use super::*;

const NAMES: [&str; 8] = ["a", "b", "ab", "A::b", "a_1", "B", "x.y", "b-{2}"];

/// Prints, for each policy, the first of its patterns that matches each stack.
const PYTHON: &str = r#"
import json, re
job = json.load(open("job.json"))
def first(patterns, stack):
    hits = (f"rule{n}" for n, pattern in enumerate(patterns) if re.match(pattern + r"\Z", stack))
    return next(hits, "(unmatched)")
print(json.dumps([[first(policy, stack) for stack in job["stacks"]] for policy in job["policies"]]))
"#;

/// A few pieces in a row, some of them repeated.
fn sequence(dice: &mut Dice, depth: usize) -> String {
    const ATOMS: [&str; 20] = [
        "a", "b", "a", "b", " ", " ", ".", "A", "::", r"\w", r"\W", r"\d", r"\s", r"\S", r"\.",
        "[ab]", "[^a]", "[^ ]", "[]a-]", r"\x61",
    ];
    const WHOLE: [&str; 12] = [
        ".*", ".*", ".*", "a b", "ab ", r"\b", r"\B", "^", "$", r"-\{2}", "(?<=a)", "(?<! )",
    ];
    const REPEATS: [&str; 12] = ["", "", "", "", "", "", "*", "+", "?", "*?", "{2}", "{,2}"];
    let mut pattern = String::new();
    for _ in 0..1 + dice.below(3) {
        pattern += &match dice.below(if depth < 2 { 8 } else { 5 }) {
            0..=2 => format!("{}{}", dice.pick(&ATOMS), dice.pick(&REPEATS)),
            3 | 4 => dice.pick(&WHOLE).to_string(),
            5 => format!(
                "(?{}{})",
                dice.pick(&["=", "!", "i:"]),
                sequence(dice, depth + 1)
            ),
            _ => {
                let (one, other) = (sequence(dice, depth + 1), sequence(dice, depth + 1));
                format!("(?:{one}|{other}){}", dice.pick(&["", "", "?", "{1,2}"]))
            }
        };
    }
    pattern
}

fn pattern(dice: &mut Dice) -> String {
    let (one, other) = (sequence(dice, 0), sequence(dice, 1));
    // Python backtracks for minutes over many repeats.
    if format!("{one}{other}").matches(['*', '+']).count() > 2 {
        return pattern(dice);
    }
    match dice.below(8) {
        0 => format!("{one}|{other}"),
        1 => format!(r".*({other}) \1{one}"),
        2 => format!("{one}.*"),
        3 => format!(".*{one}"),
        4 => format!("(?i){one} {other}.*"),
        _ => format!(".*{one}.*{other}.*"),
    }
}

#[test]
#[ignore = "second tier: needs Python"]
fn random_patterns_choose_the_rule_that_python_chooses() {
    let (scratch, mut dice) = (Scratch::new(), Dice(7));
    let map = (1..)
        .zip(NAMES)
        .map(|(page, name)| format!("{page}000 1000 {name}\n"));
    scratch.write("perf.map", map.collect::<String>());
    // Each stack has its own bit of the bytes, so a group's size tells which stacks are in it.
    let (mut stacks, mut rows) = (Vec::new(), String::new());
    for bit in 0..48 {
        let frames: Vec<usize> = (0..1 + dice.below(4))
            .map(|_| dice.below(NAMES.len()))
            .collect();
        let addresses: String = frames
            .iter()
            .map(|frame| format!(" 0x{}010", frame + 1))
            .collect();
        rows += &format!("1: {} [1: 1] @{addresses}\n", 1_u64 << bit);
        stacks.push(
            frames
                .iter()
                .map(|&frame| NAMES[frame])
                .collect::<Vec<_>>()
                .join(" "),
        );
    }
    scratch.write(
        "dump",
        format!("heap profile: 0: 0 [0: 0] @ heapprofile\n{rows}"),
    );
    let policies: Vec<[String; 4]> = (0..200)
        .map(|_| std::array::from_fn(|_| pattern(&mut dice)))
        .collect();
    scratch.write(
        "job.json",
        serde_json::json!({"stacks": stacks, "policies": policies}).to_string(),
    );
    scratch.write("expected.py", PYTHON);
    let expected = scratch.shell("python3 expected.py").json();

    let mut matched = 0;
    for (patterns, expected) in policies.iter().zip(expected.as_array().unwrap()) {
        let rules = patterns.iter().enumerate().map(|(number, pattern)| {
            serde_json::json!({"name": format!("rule{number}"), "allocator": "malloc", "stackfunction": pattern})
        });
        scratch.write(
            "policy",
            serde_json::json!({"rules": rules.collect::<Vec<_>>()}).to_string(),
        );
        let report = report(&scratch, "dump --perf-map perf.map --policy policy");
        for (bit, stack) in stacks.iter().enumerate() {
            let name = expected[bit].as_str().unwrap();
            let is_in_group = group(&report, name).as_u64().unwrap() >> bit & 1 == 1;
            assert!(
                is_in_group,
                "Python puts `{stack}` in {name} of {patterns:?}"
            );
            matched += usize::from(name != "(unmatched)");
        }
    }
    assert!(matched > 2000, "only {matched} stacks met a rule");
}
