//! What a report says.

use super::planted::Program;
use super::*;
use crate::harness::warning_codes;

/// `shared` has 90 samples: 30 on behalf of `left`, and 60 of the cycle.
fn diamond() -> Program {
    let functions = [
        ("main", 2),
        ("left", 8),
        ("ping", 20),
        ("pong", 30),
        ("shared", 90),
    ];
    let arcs = [
        (0, 1, 1),
        (0, 2, 3),
        (1, 2, 1),
        (1, 4, 100),
        (2, 3, 7),
        (3, 2, 6),
        (3, 4, 200),
        (4, 4, 50),
    ];
    Program::new(functions).calls(arcs)
}

#[test]
fn every_call_is_counted_static_functions_included() {
    for sample in ["win32-dll", "win64-exe", "linux-so"] {
        let binary = facts(sample, "gmon.out").binary;
        let report = report(&Scratch::with_sample(sample), &format!("--dll {binary}"));
        assert_calls(&report, 1);
        let tokenize = named(&report["functions"], "tokenize");
        assert_eq!(tokenize["module"], binary);
        assert!(tokenize["file"].as_str().unwrap().ends_with("work.c"));
        let rows = report["functions"].as_array().unwrap().iter();
        let sum = rows
            .map(|row| row["self"]["seconds"].as_f64().unwrap())
            .sum();
        assert_near(sum, report["total"]["seconds"].as_f64().unwrap(), 1e-9);
    }
}

#[test]
fn namesakes_keep_rows_of_their_own() {
    let scratch = Scratch::with_sample("win64-cpp-dll");
    let report = report(&scratch, "--dll shapes.dll");
    for (symbol, calls) in [("_ZN3geo5ShapeC1Ev", 300), ("_ZN3geo5ShapeC2Ev", 200)] {
        let mut rows = report["functions"].as_array().unwrap().iter();
        let row = rows.find(|row| row["symbol"] == symbol).unwrap();
        assert_eq!(
            (&row["name"], &row["self"]["calls"]),
            (&"geo::Shape::Shape()".into(), &calls.into())
        );
        let name = format!("geo::Shape::Shape() ({})", row["address"].as_str().unwrap());
        scratch
            .gmonfix("report --dll shapes.dll")
            .ok()
            .prints(&name);
    }
}

#[test]
fn time_goes_to_callers_by_their_calls_and_a_cycle_is_one_function() {
    let scratch = diamond().saved();
    let report = report(&scratch, Program::ARGUMENTS);
    // The cycle costs 20 + 30 + 60, and a quarter of its calls come from `left`. Only `ping`
    // calls `pong`, so it has at least the samples of both.
    for (function, total) in [
        ("main", 150.0),
        ("left", 65.5),
        ("ping", 50.0),
        ("pong", 90.0),
        ("shared", 90.0),
    ] {
        assert_near(value(&report, function, "total", "samples"), total, 1e-9);
    }
    assert_eq!(value(&report, "shared", "self", "calls"), 350.0);
    (scratch
        .gmonfix(&format!("report {} --graph", Program::ARGUMENTS))
        .ok())
    .prints("~0.275 s  ~18.3%      1    to ping <cycle 1>  [0.000 s to 1.400 s]")
    .prints("~1.100 s  ~73.3%      4  <cycle 1>: ping, pong  [0.500 s to 1.400 s]");
}

#[test]
fn the_table_is_sorted_and_cut_and_says_what_is_left() {
    let scratch = diamond().saved();
    for (sort, first) in [
        ("self", "shared"),
        ("total", "main"),
        ("calls", "shared"),
        ("name", "left"),
    ] {
        let run = scratch.gmonfix(&format!(
            "report {} --sort {sort} --top 1",
            Program::ARGUMENTS
        ));
        run.ok()
            .prints(&format!("  {first}\nand 4 more functions with"));
    }
}

#[test]
fn focus_and_ignore_part_a_profile_between_them() {
    let scratch = diamond().saved();
    let focused = report(&scratch, &format!("{} --focus ^left$", Program::ARGUMENTS));
    assert_near(focused["total"]["samples"].as_f64().unwrap(), 65.5, 1e-9);
    assert_near(value(&focused, "shared", "self", "samples"), 45.0, 1e-9);
    assert_near(value(&focused, "main", "total", "samples"), 65.5, 1e-9);
    let rest = report(&scratch, &format!("{} --ignore left", Program::ARGUMENTS));
    assert_near(
        rest["total"]["samples"].as_f64().unwrap(),
        150.0 - 65.5,
        1e-9,
    );
    assert!(!rest["functions"].to_string().contains("left"));

    let run = |flags| scratch.gmonfix(&format!("report {} {flags}", Program::ARGUMENTS));
    run("--focus absent")
        .ok()
        .says("`absent` matches no function; --focus");
    run("--ignore a(").exits(2).says("unclosed group");
}

#[test]
fn few_samples_and_none_are_both_explained() {
    let codes = |samples| {
        let scratch = Program::new([("main", samples), ("leaf", 0)])
            .calls([(0, 1, 1)])
            .saved();
        warning_codes(&report(&scratch, Program::ARGUMENTS)).join(" ")
    };
    assert_eq!([0, 17, 500].map(codes), ["no-samples", "few-samples", ""]);
}

#[test]
fn basic_blocks_are_listed() {
    let scratch = diamond().block(4, 1234).saved();
    let blocks = &report(&scratch, Program::ARGUMENTS)["blocks"];
    assert_eq!(
        (&blocks[0]["name"], &blocks[0]["count"]),
        (&"shared".into(), &1234.into())
    );
    (scratch
        .gmonfix(&format!("report {}", Program::ARGUMENTS))
        .ok())
    .prints("1,234  0x400044  shared");
}

#[test]
fn runs_add_up_and_a_baseline_is_subtracted() {
    let scratch = Scratch::with_sample("win64-exe");
    assert_calls(&report(&scratch, "gmon.out second.out --dll app.exe"), 2);
    let shift = facts("win64-exe", "second.out").shift;
    let flags = format!("--dll app.exe --baseline second.out --shift second.out={shift}");
    let change = report(&scratch, &format!("gmon.out gmon.out {flags}"));
    assert_eq!(value(&change, "checksum", "self", "calls"), 0.0);
    let own = |file| {
        value(
            &report(&scratch, &format!("{file} --dll app.exe")),
            "render",
            "self",
            "samples",
        )
    };
    assert_eq!(
        value(&change, "render", "self", "samples"),
        2.0 * (own("gmon.out") - own("second.out"))
    );
}

#[test]
fn an_address_may_name_a_baseline_that_a_wildcard_matched() {
    let scratch = Scratch::with_sample("win64-exe");
    let shift = facts("win64-exe", "second.out").shift;
    let flags = format!("--dll app.exe --baseline sec*.out --shift second.out={shift}");
    assert_calls(&report(&scratch, &flags), 0);
}

#[test]
fn a_rebuilt_baseline_is_matched_by_name() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.copy_from(&repository("samples/win32-dll"), "old");
    let flags = "--dll app.exe --baseline old/gmon.out";
    scratch
        .gmonfix(&format!("report {flags}"))
        .exits(1)
        .says("it is not from app.exe");
    let change = report(&scratch, &format!("{flags} --baseline-dll old/mydll.dll"));
    assert_calls(&change, 0);
    assert!(value(&change, "main", "total", "samples") > 0.0);
}

#[test]
fn lines_come_from_dwarf_in_pe_and_elf() {
    let source = std::fs::read_to_string(repository("samples/src/work.c")).unwrap();
    let line = 1 + source
        .lines()
        .position(|line| line.contains("1664525u"))
        .unwrap();
    for sample in ["win32-dll", "linux-so"] {
        let binary = facts(sample, "gmon.out").binary;
        let run = Scratch::with_sample(sample).gmonfix(&format!("report --dll {binary} --lines"));
        run.ok().prints(&format!("work.c:{line} checksum"));
    }
    let run = Scratch::with_sample("win64-cpp-dll").gmonfix("report --dll shapes.dll --lines");
    run.ok().says("no DWARF");
}

#[test]
#[ignore = "second tier: needs gcc"]
fn whole_samples_of_many_lines_are_shared_fairly_among_callers() {
    let scratch = Scratch::new();
    let lines = "for (int i = 0; i < 5000; i++) sink += i;\n".repeat(400);
    let source = format!(
        "volatile unsigned sink;
        void work(void) {{ {lines} }}
        void left(void) {{ work(); }}
        void right(void) {{ work(); }}
        int main(void) {{ for (int i = 0; i < 100; i++) left(), right(); }}"
    );
    scratch.write("shared.c", source);
    scratch
        .shell("gcc -g -pg shared.c -o shared && ./shared")
        .ok();
    let run = scratch.gmonfix("report gmon.out --dll shared --lines --format folded");
    let folded = run.ok().stdout;
    let [left, right] = ["main;left;", "main;right;"].map(|caller| {
        let line = folded.lines().find(|line| line.starts_with(caller));
        let (_, count) = line.unwrap().split_once(");work ").unwrap();
        count.parse::<u64>().unwrap()
    });
    assert!(left.abs_diff(right) <= 1, "{folded}");
}

#[test]
#[ignore = "second tier: needs gcc"]
fn inlined_code_is_named_and_counts_toward_its_host() {
    let scratch = Scratch::new();
    let source = "volatile unsigned sink;
        static inline void spin(void) { for (unsigned i = 0; i < 600000000; i++) sink = i; }
        __attribute__((noinline)) void host(void) { spin(); }
        int main(void) { host(); return 0; }";
    scratch.write("a.c", source);
    let run = scratch.shell("gcc -O2 -g -pg a.c && ./a.out && gmonfix report --dll a.out --lines");
    run.ok().prints("a.c:2 spin, inlined in host");
    let report = report(&scratch, "--dll a.out --lines");
    assert!(value(&report, "spin", "self", "samples") > 0.0);
    assert_eq!(
        report["total"]["samples"].as_f64(),
        Some(value(&report, "main", "total", "samples"))
    );
}

#[test]
#[ignore = "second tier: needs objcopy for PE files"]
fn debug_files_are_found_in_every_usual_place() {
    let strip = "objcopy --only-keep-debug $B full.debug && strip $B";
    for sample in ["linux-so", "win64-exe"] {
        for (prepare, flags) in [
            ("objcopy --compress-debug-sections $B".to_owned(), ""),
            (strip.to_owned(), "--debug-file full.debug"),
            (
                format!("{strip} && objcopy --add-gnu-debuglink=full.debug $B"),
                "",
            ),
        ] {
            let (scratch, binary) = (
                Scratch::with_sample(sample),
                facts(sample, "gmon.out").binary,
            );
            scratch.shell(&format!("B={binary}; {prepare}")).ok();
            let report = report(&scratch, &format!("--dll {binary} --lines {flags}"));
            assert_calls(&report, 1);
            assert!(report["lines"][0]["line"].is_u64(), "{sample}: {prepare}");
        }
    }
    let scratch = Scratch::with_sample("linux-so");
    let script = "B=libwork.so; id=$(readelf -n $B | sed -n 's/.*Build ID: //p')
        mkdir -p store/.build-id/${id:0:2}; mv full.debug store/.build-id/${id:0:2}/${id:2}.debug";
    scratch
        .shell(&format!("B=libwork.so; {strip}; {script}"))
        .ok();
    assert_calls(&report(&scratch, "--dll libwork.so --search-dir store"), 1);
}

#[test]
#[ignore = "second tier: needs strip for PE files"]
fn code_without_a_symbol_does_not_take_a_neighbours_name() {
    for sample in ["linux-so", "win64-cpp-dll"] {
        let Facts { binary, shift, .. } = facts(sample, "gmon.out");
        let scratch = Scratch::with_sample(sample);
        let calls = || {
            let report = report(&scratch, &format!("--dll {binary} --shift {shift}"));
            let rows = report["functions"].as_array().unwrap().iter();
            let rows = rows.map(|row| (row["address"].to_string(), row["self"]["calls"].clone()));
            rows.collect::<BTreeMap<_, _>>()
        };
        let before = calls();
        scratch.shell(&format!("strip {binary}")).ok();
        assert_eq!(calls(), before, "{sample}");
    }
    let scratch = Scratch::with_sample("linux-so");
    let run = scratch.shell("strip libwork.so && gmonfix report --dll libwork.so");
    run.ok().prints("3,000  libwork.so+0x");
}
