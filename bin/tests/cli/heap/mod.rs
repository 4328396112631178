//! Heap dumps, CPU profiles, allocation logs and policies. `samples/heap/app.cpp` and `logged.c`
//! state the figures that these tests expect.

mod dmprof;
mod locating;
mod logs;
mod policies;
mod pprof;
mod profilers;
mod reading;
mod rewriting;

use serde_json::Value;

use crate::harness::{Scratch, named, repository};

const IMAGES: u64 = 20 * 8192;
const NETWORK: u64 = 10 * 1024;
const INTERNED: u64 = 50 * 64;
const LIVE: u64 = IMAGES + NETWORK + INTERNED;

/// The last of the series, written at exit.
const GPERFTOOLS: &str = "gperftools.0003.heap";

fn sample() -> Scratch {
    let scratch = Scratch::with_sample("heap");
    scratch.copy_from(&repository("samples/policies"), "");
    scratch
}

#[track_caller]
fn report(scratch: &Scratch, arguments: &str) -> Value {
    scratch
        .gmonfix(&format!("report {arguments} --format json"))
        .json()
}

/// The row of the function whose name has `name` in it.
fn find<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    let mut functions = report["functions"].as_array().unwrap().iter();
    functions.find(|row| row["name"].as_str().unwrap().contains(name))
}

#[track_caller]
fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    find(report, name).unwrap_or_else(|| panic!("no `{name}` in {report:#}"))
}

/// The live bytes that a function allocated itself.
#[track_caller]
fn own<'a>(report: &'a Value, name: &str) -> &'a Value {
    &function(report, name)["self"]["inuse_space"]
}

#[track_caller]
fn group<'a>(report: &'a Value, name: &str) -> &'a Value {
    &named(&report["groups"], name)["total"]["inuse_space"]
}

/// The messages of the warnings with this code, a line each.
fn warning(report: &Value, code: &str) -> String {
    let warnings = report["warnings"].as_array().unwrap().iter();
    let with_code = warnings.filter(|warning| warning["code"] == code);
    let messages: Vec<_> = with_code
        .map(|at| at["message"].as_str().unwrap())
        .collect();
    messages.join("\n")
}

#[track_caller]
fn assert_warns(report: &Value, code: &str, text: &str) {
    let message = warning(report, code);
    assert!(
        message.contains(text),
        "no `{text}` in {:#}",
        report["warnings"]
    );
}

#[track_caller]
fn assert_planted(report: &Value) {
    assert_eq!(*own(report, "store::put"), IMAGES + NETWORK);
    assert_eq!(*own(report, "text::intern"), INTERNED);
    for (caller, bytes) in [("image::decode", IMAGES), ("net::receive", NETWORK)] {
        assert_eq!(function(report, caller)["total"]["inuse_space"], bytes);
    }
}
