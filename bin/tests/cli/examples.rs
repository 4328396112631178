//! The programs in `lib/examples`, which do with the library what the command does.

use std::process::Command;

use crate::harness::{Run, Scratch, repository};

/// Builds an example, so that it cannot be stale, and runs it in `scratch`.
#[track_caller]
fn example(scratch: &Scratch, name: &str, arguments: &str) -> Run {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--example", name, "--manifest-path"]);
    cargo.arg(repository("Cargo.toml")).arg("--");
    scratch.run(cargo.args(arguments.split_whitespace())).ok()
}

#[test]
fn an_embedder_shifts_reports_and_names_as_the_command_does() {
    let scratch = Scratch::with_sample("win32-dll");
    example(&scratch, "shift", "gmon.out 0x50000000 shifted.out");
    scratch.gmonfix("--dll mydll.dll").ok();
    assert!(scratch.read("shifted.out") == scratch.read("gmon2.out"));

    example(&scratch, "report_from_memory", "gmon.out mydll.dll").prints("3,550  checksum");
    example(&scratch, "call_graph", "gmon.out mydll.dll")
        .prints("parse -> tokenize")
        .prints("3000 calls");
    example(&scratch, "name_address", "mydll.dll 0x6eff0000 0x6f000000").prints("entry at");
}

#[test]
fn an_embedder_builds_files_that_the_command_reads() {
    let scratch = Scratch::new();
    example(&scratch, "build_gmon", "gmon.out");
    assert_eq!(scratch.gmonfix("info --format json").json()["samples"], 100);
    let printed = example(&scratch, "build_profile", "own.pb.gz").stdout;
    let read = scratch.gmonfix("report own.pb.gz --format json").json();
    let total = &read["total"][read["metric"].as_str().unwrap()];
    assert_eq!(printed, format!("wrote {total} bytes in 2 stacks\n"));
}

#[test]
fn an_embedder_lists_the_live_blocks_that_the_command_counts() {
    let scratch = Scratch::with_sample("cores");
    let used = &scratch
        .gmonfix("allocator glibc.core.zst --format json")
        .json()["used"];
    example(&scratch, "live_blocks", "glibc.core.zst")
        .prints(&format!("{} live blocks", used["blocks"]));
}
