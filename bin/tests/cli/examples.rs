//! The programs in `lib/examples`, which do with the library what the command does.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::harness::{GMONFIX, Run, Scratch, named, repository};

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
    example(&scratch, "convert", "gmon.out converted.csv mydll.dll");
    let csv = scratch.gmonfix("report gmon.out --dll mydll.dll --format csv");
    assert_eq!(scratch.text("converted.csv"), csv.ok().stdout);
    example(&scratch, "call_graph", "gmon.out mydll.dll")
        .prints("parse -> tokenize")
        .prints("3000 calls");
    example(&scratch, "name_address", "mydll.dll 0x6eff0000 0x6f000000").prints("entry at");
}

#[test]
fn an_embedder_names_the_calls_and_the_crash_of_a_backtrace() {
    let scratch = Scratch::with_sample("plugins");
    let arguments = "crash 0x55fc19a9c000 0x55fc19a9d20f 0x55fc19a9d23b";
    assert_eq!(
        example(&scratch, "name_backtrace", arguments).stdout,
        "peek at ./crash.c:17\nmain at ./crash.c:23\n"
    );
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

/// The bytes that are live in each function of a dump, callees included.
fn live_bytes_by_function(scratch: &Scratch, dump: &str) -> Vec<(Value, Value)> {
    let report = scratch
        .gmonfix(&format!("report {dump} --format json"))
        .json();
    let rows = report["functions"].as_array().unwrap().iter();
    rows.map(|row| (row["name"].clone(), row["total"]["inuse_space"].clone()))
        .collect()
}

#[test]
fn an_embedder_shifts_one_module_of_a_dump_and_no_figure_changes() {
    let scratch = Scratch::with_sample("heap");
    for dump in ["jemalloc.heap", "gperftools.0001.heap"] {
        // `store::put` returns to 0x1121 from its call of `new`.
        example(&scratch, "shift_dump", &format!("{dump} libstore.so out")).prints("0x1121, ");
        assert_eq!(
            live_bytes_by_function(&scratch, "out"),
            live_bytes_by_function(&scratch, dump)
        );
    }
}

/// A folder with the files that `build_dump` writes for a stack in `store::put`.
fn built_dumps() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "libstore.so",
        fs::read(repository("samples/heap/libstore.so")).unwrap(),
    );
    let library = scratch.path("libstore.so").canonicalize().unwrap();
    example(
        &scratch,
        "build_dump",
        &format!("{} 0x1121", library.display()),
    );
    scratch
}

#[test]
fn an_embedder_builds_dumps_that_the_command_reads() {
    let scratch = built_dumps();
    for (file, metric, expected) in [
        ("jemalloc.heap", "inuse_space", 3072),
        ("jemalloc.heap", "alloc_objects", 5),
        ("gperftools.heap", "inuse_objects", 3),
        ("gperftools.heap", "alloc_space", 5120),
        ("gperftools.cpu", "samples", 25),
    ] {
        let report = scratch
            .gmonfix(&format!("report {file} --format json"))
            .json();
        let put = named(&report["functions"], "store::put(unsigned long)");
        assert_eq!(put["self"][metric], expected, "{file}: {report:#}");
    }
}

#[test]
#[ignore = "second tier: needs jeprof and google-pprof"]
fn jeprof_and_pprof_read_the_dumps_that_an_embedder_builds_or_shifts() {
    let total_of_put = |scratch: &Scratch, command: &str| {
        let table = scratch
            .shell(&format!("{command} --text --show_bytes"))
            .ok()
            .stdout;
        let row = table.lines().find(|row| row.contains("store::put"));
        let total = row.and_then(|row| row.split_whitespace().nth(3)?.parse::<u64>().ok());
        total.unwrap_or_else(|| panic!("{command}:\n{table}"))
    };
    let scratch = built_dumps();
    for (command, expected) in [
        ("jeprof libstore.so jemalloc.heap", 3072),
        ("jeprof --alloc_objects libstore.so jemalloc.heap", 5),
        ("google-pprof libstore.so gperftools.heap", 3072),
        (
            "google-pprof --alloc_space libstore.so gperftools.heap",
            5120,
        ),
        ("google-pprof libstore.so gperftools.cpu", 25),
    ] {
        assert_eq!(total_of_put(&scratch, command), expected, "{command}");
    }

    let scratch = Scratch::with_sample("heap");
    for (peer, dump) in [
        ("jeprof", "jemalloc.heap"),
        ("google-pprof", "gperftools.0001.heap"),
    ] {
        // The peers find binaries only at the paths in the dump.
        scratch
            .shell(&format!(
                r#"sed -i "s|/tmp/run\.[^/]*/|$(pwd -P)/|" {dump}"#
            ))
            .ok();
        example(&scratch, "shift_dump", &format!("{dump} libstore.so out"));
        let [before, after] =
            [dump, "out"].map(|file| total_of_put(&scratch, &format!("{peer} app {file}")));
        assert_eq!(after, before, "{peer}");
    }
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
