//! Dumps written back with their modules moved.

use super::*;

/// The lines of a dump's mappings that name `module`.
fn mappings(dump: &str, module: &str) -> Vec<String> {
    dump.lines()
        .filter(|line| line.ends_with(module))
        .map(String::from)
        .collect()
}

#[test]
fn a_rewritten_dump_reports_the_same_from_any_folder() {
    let (scratch, elsewhere) = (sample(), Scratch::new());
    for dump in [
        GPERFTOOLS,
        "jemalloc.heap",
        "jemalloc-sampled.heap",
        "gperftools.cpu",
    ] {
        scratch
            .gmonfix(&format!("{dump} --dll libstore.so -o out"))
            .ok();
        elsewhere.write("out", scratch.read("out"));
        let rows = |report: Value| {
            let rows = report["functions"].as_array().unwrap().iter();
            rows.map(|row| ["name", "self", "total"].map(|key| row[key].clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            rows(report(&elsewhere, "out")),
            rows(report(&scratch, dump)),
            "{dump}"
        );
    }
}

#[test]
fn the_named_module_is_static_and_the_others_line_up_across_runs() {
    let scratch = sample();
    let result = scratch
        .gmonfix(&format!(
            "{GPERFTOOLS} --dll libstore.so -o one --format json"
        ))
        .json();
    assert_eq!(result["inputs"][0]["modules"][0]["method"], "maps");
    scratch
        .gmonfix("jemalloc.heap --dll libstore.so -o other")
        .ok();
    let (one, other) = (scratch.text("one"), scratch.text("other"));
    assert!(mappings(&one, "libstore.so")[0].starts_with("00000000-00001000 r--p"));
    assert_eq!(mappings(&one, "app").len(), 5);
    assert_eq!(mappings(&one, "app"), mappings(&other, "app"));

    let (_, stack) = one.lines().nth(1).unwrap().split_once("@ ").unwrap();
    assert!(other.contains(stack), "{stack} is not in\n{other}");
    let innermost = stack.split(' ').next().unwrap();
    scratch
        .gmonfix(&format!("symbols libstore.so {innermost}"))
        .ok()
        .prints("put");
}

#[test]
fn rewriting_twice_changes_nothing() {
    let scratch = sample();
    scratch.gmonfix("jemalloc.heap --dll app -o once").ok();
    scratch.gmonfix("once --dll app -o twice").ok();
    assert_eq!(scratch.text("once"), scratch.text("twice"));
}

#[test]
fn a_dmalloc_log_changes_only_in_its_return_addresses() {
    let scratch = sample();
    scratch.gmonfix("dmalloc.log --dll logged -o out").ok();
    let (before, after) = (scratch.text("dmalloc.log"), scratch.text("out"));
    for (before, after) in before.lines().zip(after.lines()) {
        assert_eq!(before == after, !before.contains("ra="), "{after}");
    }
    logs::assert_logged(&report(&scratch, "out --dll logged --shift 0"));
}

#[test]
fn formats_that_are_only_read_point_to_report() {
    sample()
        .gmonfix("mtrace.log --dll app -o out")
        .exits(1)
        .says("gmonfix report");
}
