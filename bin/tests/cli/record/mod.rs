//! `gmonfix record`, on programs whose sources fix their calls, their callers and their shares of time.

pub(crate) mod calls;
mod command;
mod hosts;
mod peers;
mod reports;
mod stacks;
mod windows;

use serde_json::Value;

use crate::harness::{Scratch, named, warning_codes};

/// Defines `as_user`, a shell function that runs a command as an ordinary user, with a copy of gmonfix
/// that such a user can reach.
const AS_USER: &str = r#"chmod 777 .; cp "$(command -v gmonfix)" .
    as_user() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }"#;

/// A copy of `samples/recorded`, in which `script` has run.
#[track_caller]
fn built(script: &str) -> Scratch {
    let scratch = Scratch::with_sample("recorded");
    scratch.shell(script).ok();
    scratch
}

#[track_caller]
fn report(scratch: &Scratch, arguments: &str) -> Value {
    (scratch.gmonfix(&format!("report {arguments} --graph --format json"))).json()
}

/// The seconds of a function itself, or 0 if it has no row.
fn own(report: &Value, function: &str) -> f64 {
    sum_of(report, function, "self", "seconds")
}

/// The seconds in and under a function, or 0 if it has no row.
fn total(report: &Value, function: &str) -> f64 {
    sum_of(report, function, "total", "seconds")
}

fn calls(report: &Value, function: &str) -> u64 {
    sum_of(report, function, "self", "calls") as u64
}

fn sum_of(report: &Value, function: &str, column: &str, metric: &str) -> f64 {
    let rows = report["functions"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["name"] == function);
    rows.filter_map(|row| row[column][metric].as_f64()).sum()
}

/// The codes of the warnings of `report`, but for the one that a short run on a busy machine gets.
fn warnings(report: &Value) -> Vec<&str> {
    let mut codes = warning_codes(report);
    codes.retain(|&code| code != "few-samples");
    codes
}

/// The seconds of `report` for which some sample stands.
fn sampled(report: &Value) -> f64 {
    report["total"]["seconds"].as_f64().unwrap() - own(report, "(not sampled)")
}

/// Asserts that `function` has the `planted` share of the time in and under all of `among`, within
/// the error of sampling.
#[track_caller]
fn assert_share(report: &Value, function: &str, among: &[&str], planted: f64) {
    named(&report["functions"], function);
    let sum = |metric| -> f64 {
        among
            .iter()
            .map(|it| sum_of(report, it, "total", metric))
            .sum()
    };
    let (share, samples) = (total(report, function) / sum("seconds"), sum("samples"));
    let deviation = (planted * (1.0 - planted) / samples).sqrt();
    assert!(samples >= 20.0, "only {samples} samples");
    assert!(
        (share - planted).abs() < 4.0 * deviation + 0.04,
        "{function} has {share} of {samples} samples, and not {planted}"
    );
}

/// Asserts that nearly all of the sampled time is in or under `function`.
#[track_caller]
fn assert_dominates(report: &Value, function: &str) {
    let (time, all) = (total(report, function), sampled(report));
    assert!(
        time > 0.9 * all && all > 0.0,
        "{function} has {time} s of {all} s: {:#}",
        report["functions"]
    );
}
