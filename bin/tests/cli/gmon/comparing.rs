//! Comparisons of builds, calls as a metric, and what leads to a line in a gmon.out.

use super::planted::Program;
use super::*;
use crate::harness::warning_codes;

/// `main` calls the other two, 3,000 times each.
fn build(parse: (&str, u16), emit: u16) -> Program {
    Program::new([("main", 0), parse, ("emit", emit)]).calls([(0, 1, 3000), (0, 2, 3000)])
}

/// Three runs of an old build added up in `base.pb.gz`, and a new build in which `emit` is three
/// times as slow and `parse` has become a clone.
fn rebuilt() -> Scratch {
    let (old, new) = (
        build(("parse", 200), 100).saved(),
        build(("parse.constprop.0", 210), 300).saved(),
    );
    let runs = ["1.out", "2.out", "3.out"].map(|run| {
        old.write(run, old.read("gmon.out"));
        format!("{run} --shift {run}=0")
    });
    old.gmonfix(&format!(
        "report {} --nm app.nm -o base.pb.gz",
        runs.join(" ")
    ))
    .ok();
    new.write("base.pb.gz", old.read("base.pb.gz"));
    new
}

#[test]
fn an_exported_baseline_of_three_runs_is_scaled_to_one() {
    let report = report(
        &rebuilt(),
        &format!("{} --baseline base.pb.gz", Program::ARGUMENTS),
    );
    assert_eq!(warning_codes(&report), [""; 0]);
    assert!(report["notes"].to_string().contains("scaled to the 1 run"));
    assert_near(report["total"]["seconds"].as_f64().unwrap(), 2.1, 1e-9);
    assert_near(value(&report, "emit", "self", "samples"), 200.0, 1e-9);
    assert_near(value(&report, "parse", "self", "samples"), 10.0, 1e-9);
    assert_eq!(value(&report, "parse", "self", "calls"), 0.0);
    // The 600 samples of the baseline count a third each.
    let noise = 2.0 * f64::sqrt(210.0 + 600.0 / 9.0) / 100.0;
    assert_near(
        named(&report["functions"], "parse")["change"]["noise"]
            .as_f64()
            .unwrap(),
        noise,
        1e-9,
    );
}

#[test]
fn the_gate_names_what_grew_beyond_its_noise() {
    let gate = format!(
        "report {} --baseline base.pb.gz --fail-above 1%",
        Program::ARGUMENTS
    );
    let scratch = rebuilt();
    scratch
        .gmonfix(&gate)
        .exits(3)
        .says("(total), emit\n")
        .prints("2.000 s  2.100 s  ~+0.100 s");
    scratch.gmonfix(&format!("{gate} --metric calls")).ok();
}

#[test]
fn an_exported_comparison_has_the_figures_of_the_direct_one() {
    let program = |calls| {
        let functions = [("main", 0), ("ping", 40), ("pong", 20), ("leaf", 90)];
        Program::new(functions).calls([(0, 1, 5), (1, 2, calls), (2, 3, 900 / calls), (0, 3, 7)])
    };
    let scratch = program(30).saved();
    scratch.write("old.out", program(90).profile());
    let sides = "gmon.out --baseline old.out --shift gmon.out=0 --shift old.out=0 --nm app.nm";
    scratch
        .gmonfix(&format!("report {sides} -o both.pb.gz"))
        .ok();
    let direct = report(&scratch, &format!("{sides} --metric calls"));
    let exported = report(&scratch, "both.pb.gz --metric calls");
    for function in ["main", "ping", "pong", "leaf"] {
        for column in ["self", "total"] {
            let calls = |report| value(report, function, column, "calls");
            assert_near(calls(&exported), calls(&direct), 1e-9);
        }
    }
    assert_near(value(&exported, "main", "total", "calls"), -40.0, 1e-9);
}

#[test]
fn one_more_call_is_no_noise() {
    let scratch = build(("parse", 200), 100).saved();
    scratch
        .gmonfix(&format!("report {} -o base.pb.gz", Program::ARGUMENTS))
        .ok();
    assert_eq!(
        value(&report(&scratch, "base.pb.gz"), "emit", "self", "calls"),
        3000.0
    );
    scratch.write(
        "gmon.out",
        build(("parse", 200), 100).calls([(1, 2, 1)]).profile(),
    );
    let gate = format!(
        "report {} --baseline base.pb.gz --metric calls --fail-above 0",
        Program::ARGUMENTS
    );
    scratch
        .gmonfix(&gate)
        .exits(3)
        .says("emit")
        .prints("3,000  3,001");
}

#[test]
fn a_part_of_a_function_adds_to_its_time_and_not_to_its_calls() {
    let scratch = build(("parse", 200), 100).saved();
    scratch
        .gmonfix(&format!("report {} -o base.pb.gz", Program::ARGUMENTS))
        .ok();
    let split = Program::new([
        ("main", 0),
        ("parse", 50),
        ("emit", 100),
        ("parse.part.0", 140),
        ("parse.cold", 10),
    ]);
    let split = split
        .calls([(0, 1, 3000), (0, 2, 3000), (1, 3, 70)])
        .saved();
    split.write("base.pb.gz", scratch.read("base.pb.gz"));
    let report = report(
        &split,
        &format!("{} --baseline base.pb.gz", Program::ARGUMENTS),
    );
    assert_eq!(
        ["samples", "calls"].map(|metric| value(&report, "parse", "self", metric)),
        [0.0; 2]
    );
    assert_eq!(report["functions"].as_array().unwrap().len(), 3);
}

#[test]
fn a_hidden_function_is_shared_among_its_callers_by_their_calls() {
    let program = Program::new([
        ("main", 0),
        ("often", 0),
        ("seldom", 0),
        ("wrap", 80),
        ("wrap_more", 40),
        ("work", 400),
    ]);
    let arcs = [
        (0, 1, 1),
        (0, 2, 1),
        (1, 3, 30),
        (2, 3, 10),
        (3, 4, 40),
        (4, 3, 5),
        (4, 5, 8),
    ];
    let report = report(
        &program.calls(arcs).saved(),
        &format!("{} --hide wrap", Program::ARGUMENTS),
    );
    assert_near(value(&report, "often", "self", "samples"), 90.0, 1e-9);
    assert_near(value(&report, "seldom", "total", "samples"), 130.0, 1e-9);
    assert_eq!(value(&report, "work", "self", "calls"), 8.0);
    assert!(!report["functions"].to_string().contains("wrap"));
}

const WIN64: &str = "gmon.out --dll app.exe";

/// The sample `win64-exe`, with its export in `base.pb.gz`.
fn exported_sample() -> Scratch {
    let scratch = Scratch::with_sample("win64-exe");
    scratch
        .gmonfix(&format!("report {WIN64} -o base.pb.gz"))
        .ok();
    scratch
}

#[test]
fn a_filtered_run_has_the_calls_of_its_own_export() {
    let scratch = exported_sample();
    for sides in [
        "gmon.out --dll app.exe --baseline base.pb.gz",
        "gmon.out --dll app.exe --baseline base.pb.gz --series",
        "base.pb.gz --baseline gmon.out --baseline-dll app.exe",
        "base.pb.gz --baseline base.pb.gz",
    ] {
        for (filter, calls) in [("--focus parse", "6,004"), ("--hide checksum", "24,997")] {
            let gate = format!("report {sides} {filter} --metric calls --fail-above 0");
            let unchanged = format!("calls went from {calls} to {calls}");
            scratch.gmonfix(&gate).ok().prints(&unchanged);
        }
    }
}

#[test]
fn a_pattern_for_a_function_takes_in_its_clone_on_the_other_side() {
    let scratch = rebuilt();
    let sides = format!("{} --baseline base.pb.gz", Program::ARGUMENTS);
    let focused = report(&scratch, &format!("{sides} --metric calls --focus ^parse$"));
    let change = &named(&focused["functions"], "parse")["change"];
    assert_eq!([&change["old"], &change["new"]], [3000, 3000]);
    assert!(!warning_codes(&focused).contains(&"no-match"));

    let by_suffix = report(&scratch, &format!("{sides} --ignore constprop"));
    assert!(warning_codes(&by_suffix).contains(&"no-match"));
}

#[test]
fn an_export_alone_has_the_call_graph_of_its_run() {
    let scratch = exported_sample();
    for metric in ["", "--metric calls"] {
        let whole = report(&scratch, &format!("base.pb.gz {metric}"));
        assert_near(value(&whole, "main", "total", "calls"), 28_547.0, 1e-6);
        assert_near(value(&whole, "main", "total", "cpu"), 4.72e9, 1.0);
        let hidden = report(&scratch, &format!("base.pb.gz {metric} --hide checksum"));
        assert_eq!(value(&hidden, "tokenize", "self", "calls"), 3000.0);
    }
}

#[test]
fn an_export_that_was_made_to_show_calls_still_shows_them() {
    let scratch = Scratch::with_sample("win64-exe");
    let export = format!("report {WIN64} --metric calls -o calls.pb.gz");
    scratch.gmonfix(&export).ok();
    let shown = scratch.gmonfix("report calls.pb.gz --format folded").ok();
    let counts = shown.stdout.lines().map(|line| {
        let (_, count) = line.rsplit_once(' ').unwrap();
        count.parse::<u64>().unwrap()
    });
    assert_eq!(counts.sum::<u64>(), 28_547);
}

#[test]
fn a_report_of_calls_does_not_warn_of_samples_nor_of_a_filter_that_keeps_all() {
    let scratch = Program::new([("main", 0), ("work", 0)])
        .calls([(0, 1, 7)])
        .saved();
    let codes = |flags| {
        warning_codes(&report(
            &scratch,
            &format!("{} {flags}", Program::ARGUMENTS),
        ))
        .join(" ")
    };
    assert!(codes("").contains("no-samples"));
    assert_eq!(codes("--metric calls --focus main"), "");
}

#[test]
fn a_filter_on_calls_says_how_many_calls_it_leaves_out() {
    let scratch = Scratch::with_sample("win64-exe");
    let report = report(&scratch, &format!("{WIN64} --metric calls --focus fib"));
    assert_eq!(report["total"]["calls"], 21_892);
    assert_eq!(warning_codes(&report), [""; 0]);
    let notes = report["notes"].to_string();
    assert!(notes.contains("leaves out 6,655 of 28,547"), "{notes}");
}

#[test]
fn a_page_has_every_listing_whatever_the_number_of_rows() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.copy_from(&crate::harness::repository("samples/src"), "src");
    let page = format!("report {WIN64} --source . --search-dir src --format html");
    let [all, top] = ["", "--top 1"].map(|top| scratch.gmonfix(&format!("{page} {top}")).ok());
    assert!(all.stdout == top.stdout);
    top.prints("checksum(20000)").prints("fib(");
}

#[test]
fn a_listing_has_the_calls_of_a_function_and_of_each_line() {
    let scratch = Scratch::with_sample("linux-so");
    scratch.copy_from(&crate::harness::repository("samples/src"), "src");
    let report = report(
        &scratch,
        "gmon.out --dll libwork.so --source . --search-dir src",
    );
    assert_eq!(named(&report["source"], "checksum")["calls"], 3550);
    let listings = report["source"].as_array().unwrap().iter();
    let lines = listings.flat_map(|listing| listing["lines"].as_array().unwrap());
    let calling = lines.filter(|line| line["text"].as_str().unwrap().contains("checksum(20000)"));
    assert_eq!(
        calling
            .map(|line| line["calls"].as_u64().unwrap())
            .sum::<u64>(),
        3500
    );
}

#[test]
#[ignore = "second tier: needs compilers, lld and binutils"]
fn every_stub_that_objdump_names_has_that_name() {
    let scratch = Scratch::new();
    scratch.write("app.c", "#include <stdio.h>\n#include <stdlib.h>\nvoid *volatile last;\n\
        int main(int count, char **words) { last = malloc(count); free(last); puts(*words); last = free; }\n");
    for compiler in [
        "gcc",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=lld",
        "i686-linux-gnu-gcc",
        "i686-linux-gnu-gcc -no-pie -fno-pie",
        "aarch64-linux-gnu-gcc",
    ] {
        let listing = scratch
            .shell(&format!(
                "{compiler} app.c -o app; objdump -d app | grep '^[0-9a-f]* <[a-z]*@plt>:'"
            ))
            .ok();
        let stubs = listing
            .stdout
            .lines()
            .map(|line| line.split_once(" <").unwrap());
        let mut stubs: Vec<_> = stubs
            .map(|(address, name)| (hex(&format!("0x{address}")), name.trim_end_matches(">:")))
            .collect();
        // The table starts with the code that calls the loader.
        let start = scratch
            .shell("objdump -h app | awk '$2 == \".plt\" { print $4 }'")
            .ok();
        stubs.push((
            hex(&format!("0x{}", start.stdout.trim())),
            "(linkage table)",
        ));
        let words = [0, 3, 0, 1000, 0]
            .into_iter()
            .chain(stubs.iter().flat_map(|stub| [1, 1, stub.0 + 4]))
            .chain([0, 1, 0]);
        let maps = "00000000-ffffffffffffffff r-xp 00000000 00:00 0 /gone/app\n";
        scratch.write(
            "cpu",
            [words.flat_map(u64::to_le_bytes).collect(), Vec::from(maps)].concat(),
        );
        let report = report(&scratch, "cpu --dll app --shift 0");
        assert!(stubs.len() >= 4, "{compiler}");
        for (_, name) in stubs {
            assert_eq!(value(&report, name, "self", "samples"), 1.0, "{compiler}");
        }
    }
}

#[test]
fn a_change_that_rounds_to_zero_has_no_sign() {
    // `rare` makes one call in a thousand of `work`, which has become a sample faster.
    let build = |samples| {
        Program::new([("often", 0), ("rare", 0), ("work", samples)]).calls([(0, 2, 999), (1, 2, 1)])
    };
    let scratch = build(200).saved();
    scratch.write("old.out", build(201).profile());
    let sides = format!(
        "{} --baseline old.out --shift old.out=0",
        Program::ARGUMENTS
    );
    let run = scratch
        .gmonfix(&format!("report {sides} --top 0 --graph"))
        .ok();
    assert!(
        !run.stdout.contains("-0.000") && !run.stdout.contains("-0.0%"),
        "{}",
        run.stdout
    );
    run.prints(" ~0.000 s   ~0.0%         rare  [");
}
