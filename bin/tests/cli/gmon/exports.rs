//! Each format, read by its real consumer.

use super::planted::Program;
use super::*;

const FORMATS: [&str; 10] = [
    "text",
    "gprof",
    "pprof",
    "callgrind",
    "folded",
    "svg",
    "dot",
    "json",
    "csv",
    "html",
];
const SCRIPT: &str = "</script><b>";
const FORMULA: &str = "=cmd|\"a;b\"&amp;\\N\x1b[2J";

fn hostile() -> Scratch {
    Program::new([("main", 10), (SCRIPT, 200), (FORMULA, 30)])
        .calls([(0, 1, 5), (1, 2, 7)])
        .saved()
}

fn export(scratch: &Scratch, arguments: &str, format: &str) -> String {
    scratch
        .gmonfix(&format!(
            "report {arguments} --format {format} -o out.{format}"
        ))
        .ok();
    String::from_utf8_lossy(&scratch.read(&format!("out.{format}"))).into_owned()
}

/// The sum for each innermost frame.
fn own_values(folded: &str) -> BTreeMap<&str, u64> {
    let mut sums = BTreeMap::new();
    for (stack, value) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *sums.entry(stack.rsplit(';').next().unwrap()).or_default() +=
            value.parse::<u64>().unwrap();
    }
    sums
}

#[test]
fn the_extension_picks_the_format() {
    let scratch = hostile();
    for (name, start) in [
        ("a.HTML", &b"<!doctype"[..]),
        ("a.pb.gz", b"\x1f\x8b"),
        ("callgrind.out.1", b"# callgrind"),
        ("a", b"gmon.out: 2.400 s"),
    ] {
        scratch
            .gmonfix(&format!("report {} -o {name}", Program::ARGUMENTS))
            .ok();
        assert!(scratch.read(name).starts_with(start), "{name}");
    }
    scratch
        .gmonfix(&format!("report {} -o a.png", Program::ARGUMENTS))
        .exits(2)
        .says(".svg");
}

#[test]
fn estimated_stacks_keep_each_functions_own_time() {
    let scratch = Scratch::with_sample("win32-dll");
    let report = report(&scratch, "--dll mydll.dll");
    let folded = export(&scratch, "--dll mydll.dll --metric seconds", "folded");
    assert!(
        folded.contains(
            "entry;<cycle 1>;(estimated share of ping: 0.000 s to 2.380 s);ping;checksum "
        ),
        "{folded}"
    );
    for (function, microseconds) in own_values(&folded) {
        assert_near(
            microseconds as f64,
            value(&report, function, "self", "seconds") * 1e6,
            1.0,
        );
    }
    let samples: u64 = own_values(&export(&scratch, "--dll mydll.dll", "folded"))
        .values()
        .sum();
    assert_eq!(report["total"]["samples"], samples);
    let width = format!("total_samples=\"{}\"", samples * 10_000);
    assert!(export(&scratch, "--dll mydll.dll", "svg").contains(&width));
}

#[test]
fn names_stay_text() {
    let scratch = hostile();
    for format in FORMATS.into_iter().filter(|&format| format != "pprof") {
        let text = export(&scratch, Program::ARGUMENTS, format);
        assert!(!text.contains('\x1b'), "{format}");
        assert_eq!(
            text.contains(SCRIPT),
            !matches!(format, "html" | "svg"),
            "{format}"
        );
    }
    assert_eq!(own_values(&scratch.text("out.folded")).len(), 3);
    let sheet = scratch.read("out.csv");
    let rows: Vec<_> = csv::Reader::from_reader(&sheet[..])
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!((&rows[0][0], &rows[0][5]), (SCRIPT, "200"));
    assert!(rows[1][0].starts_with("'=cmd|\"a;b\"") && rows[1][1].starts_with("'="));
    export(&scratch, Program::ARGUMENTS, "pprof");
    let again = report(&scratch, "out.pprof");
    assert_eq!(value(&again, FORMULA, "self", "samples"), 30.0);
}

#[test]
fn an_empty_profile_and_a_difference_can_be_written() {
    let scratch = hostile();
    scratch.write(
        "empty",
        Program::new([("main", 0), ("a", 0), ("b", 0)]).profile(),
    );
    for format in FORMATS {
        let run = |flags| {
            scratch.gmonfix(&format!(
                "report {flags} --nm app.nm --format {format} -o out"
            ))
        };
        run("empty --shift 0").ok().says("it has no samples");
        let difference = run("empty --shift 0 --baseline gmon.out --shift gmon.out=0");
        match format {
            "gprof" | "callgrind" => difference.exits(2).says("cannot hold a difference"),
            _ => difference.ok(),
        };
        if format == "folded" {
            assert!(scratch.text("out").contains("main;</script><b> 200 0\n"));
        }
    }
}

/// Every format stays within a few hundred bytes a function.
fn assert_bounded(program: &Program, functions: u64) {
    let scratch = program.saved();
    for format in FORMATS {
        let text = export(&scratch, &format!("{} --graph", Program::ARGUMENTS), format);
        assert!(text.len() < 60_000_000, "{format}: {}", text.len());
    }
    let folded = scratch.text("out.folded");
    assert_eq!(
        own_values(&folded)
            .into_values()
            .filter(|&own| own == 1)
            .count() as u64,
        functions
    );
    let report: Value = serde_json::from_str(&scratch.text("out.json")).unwrap();
    assert_eq!(value(&report, "f0", "total", "samples"), functions as f64);
}

#[test]
fn estimated_stacks_end_in_a_marker_where_they_get_too_deep() {
    let folded = export(&Program::chain(300).saved(), Program::ARGUMENTS, "folded");
    assert!(folded.contains("\n(callers omitted);f100;f101;"));
    assert_eq!(
        own_values(&folded).into_values().collect::<Vec<_>>(),
        [1; 300]
    );
}

#[test]
#[ignore = "second tier: takes a minute without optimization"]
fn a_chain_of_100_000_works_in_every_format() {
    assert_bounded(&Program::chain(100_000), 100_000);
}

#[test]
#[ignore = "second tier: takes a minute without optimization"]
fn a_cycle_of_100_000_works_in_every_format() {
    assert_bounded(&Program::chain(100_001).calls([(100_000, 1, 1)]), 100_001);
}

/// Profiles of calls and of stacks: the folder, the arguments and the metric of each.
fn both_kinds() -> [(Scratch, &'static str, &'static str); 3] {
    [
        (
            Scratch::with_sample("win64-exe"),
            "--dll app.exe",
            "seconds",
        ),
        (
            Scratch::with_sample("heap"),
            "gperftools.0003.heap",
            "inuse_space",
        ),
        (hostile(), Program::ARGUMENTS, "seconds"),
    ]
}

/// The names and values of the functions that cost something themselves, seconds in microseconds.
fn costly(scratch: &Scratch, arguments: &str, metric: &str) -> Vec<(String, f64)> {
    let scale = if metric == "seconds" { 1e6 } else { 1.0 };
    let report = report(scratch, arguments);
    let rows = report["functions"].as_array().unwrap().iter();
    let rows = rows.map(|row| {
        (
            row["name"].as_str().unwrap().into(),
            row["self"][metric].as_f64().unwrap() * scale,
        )
    });
    rows.filter(|row: &(String, f64)| row.1 > 0.0 && row.0 != FORMULA)
        .collect()
}

/// The first number on the line that has `name`.
#[track_caller]
fn first_number(listing: &str, name: &str) -> f64 {
    let line = listing.lines().find(|line| line.contains(name));
    let word = line
        .unwrap_or_else(|| panic!("no {name} in {listing}"))
        .split_whitespace()
        .next();
    word.unwrap()
        .replace([',', 'B', 'u', 's'], "")
        .parse()
        .unwrap()
}

#[test]
#[ignore = "second tier: needs Go's pprof"]
fn pprof_shows_the_same_own_values() {
    for (scratch, arguments, metric) in both_kinds() {
        export(&scratch, arguments, "pprof");
        let unit = if metric == "seconds" { "us" } else { "B" };
        let top = scratch
            .shell(&format!(
                "go tool pprof -top -nodefraction=0 -unit={unit} out.pprof"
            ))
            .ok();
        for (name, own) in costly(&scratch, arguments, metric) {
            assert_near(first_number(&top.stdout, &format!("  {name}")), own, 1.0);
        }
    }
}

#[test]
#[ignore = "second tier: needs callgrind_annotate"]
fn callgrind_annotate_shows_the_same_own_values() {
    for (scratch, arguments, metric) in both_kinds() {
        export(&scratch, arguments, "callgrind");
        let listing = scratch
            .shell("callgrind_annotate --auto=no --threshold=100 out.callgrind")
            .ok();
        assert_eq!(listing.stderr, "");
        let costly = costly(&scratch, arguments, metric);
        for (name, own) in &costly {
            assert_near(
                first_number(&listing.stdout, &format!(":{name} [")),
                *own,
                1.0,
            );
        }
        let totals = scratch
            .shell("callgrind_annotate --auto=no --inclusive=yes out.callgrind")
            .ok();
        let scale = if metric == "seconds" { 1e6 } else { 1.0 };
        let main = value(&report(&scratch, arguments), "main", "total", metric);
        assert_near(first_number(&totals.stdout, ":main ["), main * scale, 2.0);
    }
}

#[test]
#[ignore = "second tier: needs gprof2dot"]
fn gprof2dot_finds_the_same_shares() {
    for (scratch, arguments, metric) in both_kinds() {
        export(&scratch, arguments, "gprof");
        let graph = scratch.shell("gprof2dot -n0 -e0 out.gprof").ok();
        assert_eq!(graph.stderr, "");
        let report = report(&scratch, arguments);
        let share = |name: &str, kind| {
            100.0 * value(&report, name, kind, metric) / report["total"][metric].as_f64().unwrap()
        };
        let name = &costly(&scratch, arguments, metric)[0].0;
        graph.prints(&format!(
            "{name}\\n{:.2}%\\n({:.2}%)",
            share(name, "total"),
            share(name, "self")
        ));
    }
}

#[test]
#[ignore = "second tier: needs Graphviz and Python"]
fn graphviz_and_an_xml_parser_find_the_names_as_they_were() {
    let scratch = hostile();
    export(&scratch, Program::ARGUMENTS, "dot");
    export(&scratch, Program::ARGUMENTS, "svg");
    let texts = "python3 -c 'import sys, xml.etree.ElementTree as x; print(*x.parse(sys.stdin).getroot().itertext())'";
    let drawn = scratch.shell(&format!("dot -Tsvg out.dot | {texts}")).ok();
    drawn
        .prints(SCRIPT)
        .prints(r#"=cmd|"a;b"&amp;\N\u{1b}[2J"#)
        .prints("7×");
    let flames = scratch.shell(&format!("{texts} < out.svg")).ok();
    flames.prints("</script><b> (2,300,000 microseconds");

    let scratch = Program::chain(100_000).saved();
    export(&scratch, Program::ARGUMENTS, "dot");
    scratch
        .shell("dot -Tsvg out.dot")
        .ok()
        .prints("not shown: 99,920 functions");
}
