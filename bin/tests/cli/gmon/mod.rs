//! gmon.out. `samples/src/work.c` fixes the call counts, and each sample's `expected.json` has the
//! addresses that the program printed.

mod bounds;
mod builder;
mod comparing;
mod exports;
mod habits;
mod incomplete;
mod locating;
mod modules;
mod peers;
mod planted;
mod producers;
mod rebuilt;
mod reports;
mod rewriting;
mod symbols;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Scratch, named, repository};

/// Recursion included.
const CALLS: [(&str, u64); 7] = [
    ("checksum", 3550),
    ("tokenize", 3000),
    ("parse", 3),
    ("render", 1),
    ("fib", 21891),
    ("ping", 50),
    ("pong", 50),
];

const SAMPLES: [&str; 4] = ["win32-dll", "win64-exe", "win64-cpp-dll", "linux-so"];

/// What is known of one profile from outside it.
struct Facts {
    binary: String,
    runtime_entry: String,
    shift: String,
}

fn facts(sample: &str, profile: &str) -> Facts {
    let path = repository(&format!("samples/{sample}/expected.json"));
    let all: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let field = |name: &str| all[profile][name].as_str().unwrap().to_owned();
    Facts {
        binary: field("binary"),
        runtime_entry: field("runtime_entry"),
        shift: field("shift"),
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The first module of a rewrite's first input.
#[track_caller]
fn placement(scratch: &Scratch, arguments: &str) -> Value {
    let done = scratch
        .gmonfix(&format!("{arguments} --format json"))
        .json();
    done["inputs"][0]["modules"][0].clone()
}

#[track_caller]
fn report(scratch: &Scratch, arguments: &str) -> Value {
    scratch
        .gmonfix(&format!("report {arguments} --format json"))
        .json()
}

/// `kind` is `self` or `total`.
#[track_caller]
fn value(report: &Value, function: &str, kind: &str, metric: &str) -> f64 {
    named(&report["functions"], function)[kind][metric]
        .as_f64()
        .unwrap()
}

#[track_caller]
fn assert_calls(report: &Value, runs: u64) {
    for (function, calls) in CALLS {
        let found = value(report, function, "self", "calls");
        assert_eq!(found, (calls * runs) as f64, "{function}");
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not {expected}"
    );
}

/// The own line of an entry in gprof's call graph.
#[derive(Debug, Default)]
struct Entry {
    own: f64,
    children: f64,
    /// Such as `3550` or `1+21890`.
    called: String,
}

/// By name. A cycle, whose number is arbitrary, is named after its first member in the alphabet.
fn call_graph(listing: &str) -> BTreeMap<String, Entry> {
    let name_in = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.find(|word| word.starts_with(|at: char| at == '_' || at.is_alphabetic()));
        name.unwrap().to_owned()
    };
    let graph = listing.split_once("index % time").unwrap().1;
    let entries = graph.split('\x0c').next().unwrap().split("------\n");
    let entries = entries.filter_map(|entry| {
        let mut lines = entry.lines().skip_while(|line| !line.starts_with('['));
        let line = lines.next()?;
        let name = match line.contains("as a whole") {
            true => format!(
                "<{}>",
                lines.filter(|at| at.contains('[')).map(name_in).min()?
            ),
            false => name_in(line),
        };
        let words: Vec<&str> = line.split_whitespace().collect();
        let is_count = words[4].starts_with(|at: char| at.is_ascii_digit());
        let entry = Entry {
            own: words[2].parse().unwrap(),
            children: words[3].parse().unwrap(),
            called: if is_count { words[4] } else { "" }.into(),
        };
        Some((name, entry))
    });
    entries.collect()
}
