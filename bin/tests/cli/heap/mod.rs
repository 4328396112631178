//! Heap dumps, CPU profiles, allocation logs and policies. `samples/heap/app.cpp` and `logged.c`
//! state the figures that these tests expect.

mod comparing;
mod cuts;
mod dmprof;
mod gates;
mod incomplete;
mod locating;
mod logs;
mod named_dumps;
mod ordinary_files;
mod patterns;
mod policies;
mod pprof;
mod producers;
mod profilers;
mod reading;
mod rewriting;
mod sites;
mod tool_binaries;
mod tool_peers;
mod tools;
mod users_lines;

use serde_json::Value;

use crate::harness::{Scratch, named, repository, warning_codes};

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

/// The report of a file with this `text`.
#[track_caller]
fn report_of_text(text: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("file", text);
    report(&scratch, "file")
}

/// The sites of `report`, the costliest first, each as `FUNCTION` or `FUNCTION:LINE`.
fn site_names(report: &Value) -> Vec<String> {
    let sites = report["sites"].as_array().unwrap().iter();
    let name = |site: &Value| match (site["name"].as_str().unwrap(), site["line"].as_u64()) {
        (function, Some(line)) => format!("{function}:{line}"),
        (function, None) => function.to_owned(),
    };
    sites.map(name).collect()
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

/// A jemalloc dump with a sample every `interval` bytes. A row is a count of blocks, their bytes and
/// their stack.
fn jemalloc_dump(interval: u64, rows: &[(u64, u64, &str)], mappings: &str) -> String {
    let blocks: u64 = rows.iter().map(|row| row.0).sum();
    let bytes: u64 = rows.iter().map(|row| row.1).sum();
    let mut dump = format!("heap_v2/{interval}\n  t*: {blocks}: {bytes} [0: 0]\n");
    for (blocks, bytes, stack) in rows {
        dump += &format!("@ {stack}\n  t*: {blocks}: {bytes} [0: 0]\n");
    }
    format!("{dump}\nMAPPED_LIBRARIES:\n{mappings}")
}

/// The shell's words for running a program with every block recorded in `NAME.*.heap` at exit.
fn under_jemalloc(name: &str) -> String {
    format!(
        "LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:{name}"
    )
}

/// Numbers that are the same in every run, for property tests.
struct Dice(u64);

impl Dice {
    /// A number below `bound`, from Knuth's linear congruential generator.
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}

#[track_caller]
fn assert_planted(report: &Value) {
    assert_eq!(*own(report, "store::put"), IMAGES + NETWORK);
    assert_eq!(*own(report, "text::intern"), INTERNED);
    for (caller, bytes) in [("image::decode", IMAGES), ("net::receive", NETWORK)] {
        assert_eq!(function(report, caller)["total"]["inuse_space"], bytes);
    }
}
