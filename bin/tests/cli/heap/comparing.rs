//! Baselines, the gate on growth, and series.

use super::*;

/// A folder with a jemalloc dump of each name, in which `f`, `g` and `h` hold so many blocks of 100
/// bytes.
fn dumps(interval: u64, dumps: &[(&str, [u64; 3])]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "perf.map",
        "1000 100 f\n2000 100 g\n3000 100 h\n4000 100 main\n",
    );
    for &(name, blocks) in dumps {
        let stacks = ["0x1010 0x4010", "0x2010 0x4010", "0x3010 0x4010"];
        let rows: Vec<_> = blocks
            .into_iter()
            .zip(stacks)
            .map(|(blocks, stack)| (blocks, 100 * blocks, stack))
            .collect();
        scratch.write(name, jemalloc_dump(interval, &rows, ""));
    }
    scratch
}

#[test]
fn growth_past_the_limit_exits_with_3_and_is_named() {
    let scratch = dumps(1, &[("old", [50, 50, 0]), ("new", [30, 70, 0])]);
    let gate = |limit: &str| {
        scratch.gmonfix(&format!(
            "report new --baseline old --perf-map perf.map --fail-above {limit}"
        ))
    };
    gate("20%").ok().prints("nothing grew");
    gate("19%")
        .exits(3)
        .says(": g\n")
        .prints("5,000 B  7,000 B  +2,000 B  +20.0%  g");
    let document: Value = serde_json::from_str(&gate("19 --format json").exits(3).stdout).unwrap();
    assert_eq!(
        document["regressions"],
        serde_json::json!([{"name": "g", "old": 5000, "new": 7000}])
    );
    gate("ten").exits(2);
    scratch.gmonfix("report new --fail-above 10%").exits(2);
}

#[test]
#[cfg(target_os = "linux")]
fn the_gate_fails_though_nobody_reads_the_report() {
    let scratch = dumps(1, &[("old", [1, 1, 1]), ("new", [9, 1, 1])]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(crate::harness::GMONFIX);
    command.args(["report", "new", "--baseline", "old", "--fail-above", "10%"]);
    scratch.run(command.stdout(writer)).exits(3);
}

#[test]
fn a_change_of_a_sampled_heap_fails_the_gate_only_beyond_its_noise() {
    // A standard deviation of the difference is about sqrt(100 + 125) = 15 samples.
    let scratch = dumps(
        524_288,
        &[
            ("old", [100, 0, 0]),
            ("near", [125, 0, 0]),
            ("far", [135, 0, 0]),
            ("double", [200, 0, 0]),
        ],
    );
    let gate = |dump| {
        scratch.gmonfix(&format!(
            "report {dump} --baseline old --perf-map perf.map --fail-above 1%"
        ))
    };
    gate("near")
        .ok()
        .prints("within sampling noise")
        .prints("~+12.5 MiB");
    // One pair of equal runs in 80 differs by as much.
    gate("far").ok().prints("could have shown");
    gate("double").says("(total), f");
    assert!(!gate("double").exits(3).stderr.contains("warning"));
}

#[test]
fn a_series_starts_with_what_grew_the_most_and_ends_with_the_last_dump() {
    let scratch = dumps(
        1,
        &[
            ("d.10", [90, 30, 5]),
            ("d.8", [90, 1, 9]),
            ("d.9", [90, 10, 7]),
        ],
    );
    let arguments = "d.10 d.8 d.9 --series --perf-map perf.map";
    let report = report(&scratch, arguments);
    let expected = serde_json::json!([
        {"name": "g", "values": [100, 1000, 3000]},
        {"name": "f", "values": [9000, 9000, 9000]},
        {"name": "h", "values": [900, 700, 500]},
    ]);
    assert_eq!(report["series"]["groups"], expected);
    assert_eq!(report["total"]["inuse_space"], 12_500);
    assert_eq!(warning(&report, "dumps-added"), "");

    let show = |flags| {
        scratch
            .gmonfix(&format!("report {arguments} --top 1 {flags}"))
            .ok()
    };
    show("")
        .prints("g grew the most, by 2,900 B")
        .prints("and 2 more sites");
    show("--format csv").prints("dump,time,g,(others)\nd.8,,100,9900\n");
    show("--format html").prints(r#"{"name":"(others)","values":[9900,9700,9500]}"#);
}

#[test]
fn a_series_that_ends_at_exit_shows_its_peak() {
    let scratch = dumps(
        1,
        &[
            ("d.1", [9, 1, 1]),
            ("d.2", [20, 1, 1]),
            ("d.3", [30, 1, 1]),
            ("d.4", [40, 1, 1]),
            ("d.5", [50, 1, 1]),
            ("d.6", [98, 1, 1]),
            ("d.7", [1, 1, 1]),
        ],
    );
    scratch
        .shell("gmonfix report d.* --series --perf-map perf.map")
        .ok()
        .prints("peaked at 10,000 B in #6, when f had the most, 9,800 B")
        .prints("900 B  2,000 B  4,000 B   9,800 B  100 B  f\n");
}

#[test]
fn a_table_of_changes_has_one_unit_in_which_a_small_change_shows() {
    let scratch = dumps(
        1,
        &[
            ("old", [300_000, 1, 1]),
            ("little", [300_003, 1, 1]),
            ("much", [600_000, 20_000, 1]),
        ],
    );
    let compare = |new| {
        let arguments = format!("report {new} --baseline old --perf-map perf.map --top 1");
        scratch.gmonfix(&arguments).ok()
    };
    compare("little").prints("30,000,000 B  30,000,300 B  +300 B");
    compare("much")
        .prints("28.6 MiB  57.2 MiB  +28.6 MiB")
        .prints("and 1 more site with +1.9 MiB");
}

#[test]
fn a_line_that_grew_is_named_where_the_build_is_the_same() {
    let report = report(
        &sample(),
        "gperftools.0003.heap --baseline gperftools.0001.heap",
    );
    let site = &report["sites"][0];
    assert_eq!(
        (&site["line"], &site["change"]["old"]),
        (&7.into(), &(11 * 8192).into())
    );
}

#[test]
fn an_exported_baseline_gives_the_growth_of_each_site_with_or_without_lines() {
    let scratch = sample();
    for (saved, compared, line) in [
        ("", "", Value::Null),
        ("--lines", "", 7.into()),
        ("", "--lines", Value::Null),
        ("--lines", "--lines", 7.into()),
    ] {
        scratch
            .gmonfix(&format!("report gperftools.0001.heap {saved} -o old.pb.gz"))
            .ok();
        let report = report(
            &scratch,
            &format!("{GPERFTOOLS} --baseline old.pb.gz {compared}"),
        );
        let site = &report["sites"][0];
        assert_eq!(site["line"], line);
        assert_eq!(site["change"]["old"], 11 * 8192);
        assert_eq!(site["change"]["new"], IMAGES + NETWORK);
        let are_lines_lost = saved.is_empty() && !compared.is_empty();
        assert_eq!(!warning(&report, "no-lines").is_empty(), are_lines_lost);
    }
}

#[test]
fn an_export_without_lines_does_not_put_the_blame_on_the_binaries() {
    let scratch = sample();
    scratch
        .gmonfix(&format!("report {GPERFTOOLS} -o bare.pb.gz"))
        .ok();
    for (new, old) in [(GPERFTOOLS, "bare.pb.gz"), ("bare.pb.gz", GPERFTOOLS)] {
        let report = report(&scratch, &format!("{new} --baseline {old} --lines"));
        assert_eq!(
            warning(&report, "no-lines"),
            "bare.pb.gz: it has no source lines, so only functions are compared"
        );
    }
}

/// In `samples/plugins`, 19 of this log's 16,403 bytes leak under `read_line`, which is inlined.
const LOG_WITH_INLINED_CODE: &str = "lsan.log --search-dir . --search-dir plugins";

#[test]
fn an_inlined_function_is_filtered_on_both_sides_or_on_neither() {
    let scratch = Scratch::with_sample("plugins");
    let dump = "jemalloc.heap --search-dir . --search-dir plugins";
    for (input, saved, compared, bytes) in [
        (dump, "", "", "103,448 B"),
        (dump, "--lines", "", "103,424 B"),
        (dump, "", "--lines", "103,448 B"),
        (dump, "--lines", "--lines", "103,424 B"),
        // The log states the lines of some frames itself.
        (LOG_WITH_INLINED_CODE, "--lines", "", "16,384 B"),
    ] {
        let run = format!("report {input}");
        scratch.gmonfix(&format!("{run} {saved} -o old.pb.gz")).ok();
        let gate = format!("{run} {compared} --baseline old.pb.gz --fail-above 0");
        let ignored = scratch.gmonfix(&format!("{gate} --ignore read_line")).ok();
        let ignored = ignored.prints(&format!("went from {bytes} to {bytes}"));
        assert_eq!(
            ignored.stderr.contains("give --lines both when you save"),
            saved.is_empty(),
            "{}",
            ignored.stderr
        );
        let hidden = scratch.gmonfix(&format!("{gate} --hide read_line")).ok();
        assert!(!hidden.stderr.contains("matches"), "{}", hidden.stderr);
    }
}

#[test]
fn a_filter_sees_inlined_code_without_being_asked_for_lines() {
    let scratch = Scratch::with_sample("plugins");
    for (flags, bytes) in [
        ("--focus", 19),
        ("--lines --focus", 19),
        ("--ignore", 16_384),
    ] {
        let report = report(
            &scratch,
            &format!("{LOG_WITH_INLINED_CODE} {flags} read_line"),
        );
        assert_eq!(report["total"]["inuse_space"], bytes);
        assert_eq!(warning(&report, "no-match"), "");
    }
}

#[test]
#[ignore = "needs g++ and jemalloc"]
fn a_dump_with_inlined_code_passes_the_gate_against_its_own_export_without_a_warning() {
    let scratch = super::sites::dump_of(
        "app.cpp",
        "#include <cstdlib>
        void *volatile kept;
        static inline __attribute__((always_inline)) void *grab() { return malloc(4096); }
        int main() { kept = grab(); }",
        "g++ -g",
    );
    for (saved, compared) in [("--lines", ""), ("", "--lines")] {
        scratch
            .gmonfix(&format!("report dump {saved} -o old.pb.gz"))
            .ok();
        let report = report(
            &scratch,
            &format!("dump --baseline old.pb.gz --fail-above 0 {compared}"),
        );
        assert_eq!(function(&report, "main")["self"]["inuse_space"], 0);
        assert_eq!(report["regressions"], serde_json::json!([]));
        // Most of this heap is the block that libstdc++, which is stripped, takes as it starts.
        assert_eq!(warning(&report, "nameless-module"), "");
    }
}

#[test]
#[ignore = "needs gcc and jemalloc"]
fn static_functions_of_one_name_pass_the_gate_against_their_own_export() {
    let scratch = super::sites::dump_of(
        "app.c",
        "#include <stdlib.h>
        static void *grab(void) { return malloc(4096); }
        void *other(void);
        #ifdef OTHER
        void *other(void) { return grab(); }
        #else
        int main(void) { return grab() == other(); }
        #endif",
        "gcc -c -DOTHER app.c -o other.o; gcc other.o",
    );
    scratch.gmonfix("report dump -o old.pb.gz").ok();
    let report = report(&scratch, "dump --baseline old.pb.gz --fail-above 0");
    let change = &function(&report, "grab")["change"];
    assert_eq!([&change["old"], &change["new"]], [8192, 8192]);
}

#[test]
#[ignore = "needs gcc and jemalloc"]
fn a_line_that_has_moved_since_the_export_is_no_change() {
    let source = "#include <stdlib.h>\nint main(void) { return !malloc(4096); }";
    let old = super::sites::dump_of("app.c", source, "gcc -g");
    let new = super::sites::dump_of("app.c", &format!("\n{source}"), "gcc -g");
    old.gmonfix("report dump --lines -o old.pb.gz").ok();
    new.write("old.pb.gz", old.read("old.pb.gz"));
    let report = report(&new, "dump --baseline old.pb.gz --lines");
    let change = &named(&report["sites"], "main")["change"];
    assert_eq!([&change["old"], &change["new"]], [4096, 4096]);
}

#[test]
fn a_gate_that_finds_no_change_passes_unless_it_measured_nothing() {
    let scratch = dumps(1, &[("old", [5, 5, 5]), ("new", [5, 5, 5])]);
    let gate = "new --baseline old --perf-map perf.map --fail-above 1%";
    assert_eq!(warning(&report(&scratch, gate), "empty"), "");
    let scratch = dumps(1, &[("old", [0; 3]), ("new", [0; 3])]);
    scratch
        .gmonfix(&format!("report {gate}"))
        .exits(1)
        .says("cannot decide");
}

#[test]
fn a_clean_leak_check_says_that_nothing_leaked() {
    let scratch = Scratch::new();
    let start = "==7== HEAP SUMMARY:\n";
    let summary = |lost: u64, reachable: u64| {
        format!(
            "{start}==7== LEAK SUMMARY:\n==7==    definitely lost: {lost} bytes in {lost} blocks\n\
             ==7==    still reachable: {reachable} bytes in {reachable} blocks\n"
        )
    };
    let freed = "==7== All heap blocks were freed -- no leaks are possible\n";
    scratch.write("freed", format!("{start}{freed}"));
    scratch.write("reachable", summary(0, 4));
    scratch.write("leaky", summary(2, 4));
    scratch.write("cut", start);
    let is_clean = |report: &Value| report["notes"].to_string().contains("nothing leaked");
    for files in ["freed", "reachable", "freed --baseline reachable"] {
        let report = report(&scratch, files);
        assert!(is_clean(&report), "{files}");
        assert_eq!(warning(&report, "empty"), "", "{files}");
    }
    assert!(is_clean(&report(&scratch, "freed reachable")));
    for files in [
        "cut",
        "leaky freed",
        "freed leaky",
        "leaky --baseline freed",
    ] {
        assert!(!is_clean(&report(&scratch, files)), "{files}");
    }
}
