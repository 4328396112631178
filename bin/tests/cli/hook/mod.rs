//! The heap hook: `gmonfix leaks -- COMMAND` and `gmonfix record --heap`.

mod hosts;
mod peers;
mod planted;
mod windows;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::Scratch;

/// A copy of `samples/recorded` with `leaky` built, in which `script` has run.
#[track_caller]
fn built(script: &str) -> Scratch {
    let scratch = Scratch::with_sample("recorded");
    scratch
        .shell(&format!(
            "gcc -O2 -g -w -pthread leaky.c -o leaky; {script}"
        ))
        .ok();
    scratch
}

/// The answer for `command`, which a shell runs with the variables of `settings`.
#[track_caller]
fn leaks(scratch: &Scratch, settings: &str, command: &str) -> Value {
    scratch
        .shell(&format!(
            "{settings} gmonfix leaks -o answer.json -- {command}"
        ))
        .ok();
    serde_json::from_slice(&scratch.read("answer.json")).unwrap()
}

/// The blocks and the bytes that have `verdict`, by the `file:line` of their sites.
fn by_line(answer: &Value, verdict: &str) -> BTreeMap<String, [i64; 2]> {
    sum_by_line(&answer["groups"], verdict)
}

fn sum_by_line(groups: &Value, verdict: &str) -> BTreeMap<String, [i64; 2]> {
    let mut sums = BTreeMap::<_, [i64; 2]>::new();
    for group in groups
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["verdict"] == verdict)
    {
        let site = group["site"].as_str().unwrap_or("no site");
        let line = site.rsplit('(').next().unwrap().trim_end_matches(')');
        let sum = sums.entry(line.to_owned()).or_default();
        sum[0] += group["blocks"].as_i64().unwrap();
        sum[1] += group["bytes"].as_i64().unwrap();
    }
    sums
}

/// The `file:line` of the line that ends with `mark` as a comment.
#[track_caller]
fn line_of(scratch: &Scratch, file: &str, mark: &str) -> String {
    let (text, comment) = (scratch.text(file), format!("/* {mark} */"));
    let position = text.lines().position(|line| line.ends_with(&comment));
    format!("{file}:{}", position.expect(mark) + 1)
}
