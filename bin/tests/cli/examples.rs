//! The programs in `lib/examples`, which do with the library what the command does.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{GMONFIX, Run, Scratch};

/// `cargo test` builds the examples, but not when it is given one target.
const REBUILD: &str = "the example is missing or stale; run `cargo test` without `--test`";

#[track_caller]
fn example(scratch: &Scratch, name: &str, arguments: &str) -> Run {
    let program = Path::new(GMONFIX).with_file_name("examples").join(name);
    let program = program.with_extension(std::env::consts::EXE_EXTENSION);
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    // Cargo lists the sources of each program in a file beside it.
    let sources = fs::read_to_string(program.with_extension("d")).expect(REBUILD);
    let newest_source = sources
        .split_whitespace()
        .map(|source| modified(source.as_ref()))
        .max();
    assert!(Some(modified(&program)) >= newest_source, "{REBUILD}");
    scratch
        .run(Command::new(program).args(arguments.split_whitespace()))
        .ok()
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
