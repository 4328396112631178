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
    assert_eq!(warning_codes(&report), ["baseline-scaled"]);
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
        let stubs: Vec<_> = stubs
            .map(|(address, name)| (hex(&format!("0x{address}")), name.trim_end_matches(">:")))
            .collect();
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
        assert!(stubs.len() >= 3, "{compiler}");
        for (_, name) in stubs {
            assert_eq!(value(&report, name, "self", "samples"), 1.0, "{compiler}");
        }
    }
}
