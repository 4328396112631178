//! Our reading of heaptrack, massif and perf, held against their own readers on programs that are
//! not ours.

use std::collections::HashMap;

use serde_json::Value;

use super::report;
use crate::harness::{Scratch, repository};

const SQLITE: &str = "sqlite3 :memory: 'create table t as with recursive c(x) as (select 1 union all \
    select x + 1 from c where x < 5000) select x, hex(randomblob(20)) y from c; create index i on t(y)'";
const PYTHON: &str =
    "/usr/bin/python3.11d -S -c 'import json; json.dumps([str(n) for n in range(200000)])'";

/// What each function has itself of `metric`, by name.
fn own_costs(report: &Value, metric: &str) -> HashMap<String, u64> {
    let mut costs = HashMap::new();
    for row in report["functions"].as_array().unwrap() {
        let name = row["name"].as_str().unwrap().to_owned();
        *costs.entry(name).or_default() += row["self"][metric].as_u64().unwrap();
    }
    costs
}

/// The number that follows `label` in `text`.
fn number_after(text: &str, label: &str) -> u64 {
    let word = text.split_once(label).unwrap().1.split_whitespace().next();
    word.unwrap().replace(',', "").parse().unwrap()
}

#[test]
#[ignore = "second tier: needs heaptrack, SQLite and Python's debug build"]
fn totals_and_top_functions_are_those_of_heaptrack_print() {
    for program in [SQLITE, PYTHON] {
        let scratch = Scratch::new();
        let script = format!(
            "heaptrack --raw -o run {program} >/dev/null
            zstd -dc run.raw.zst | /usr/lib/heaptrack/libexec/heaptrack_interpret > run
            for cost in allocations temporary leaked peak; do
                heaptrack_print run --flamegraph-cost-type $cost -F $cost > printed
            done"
        );
        scratch.shell(&script).ok();
        let (ours, raw) = (
            report(&scratch, "run"),
            report(&scratch, "run.raw.zst --lines"),
        );
        assert_eq!(raw["total"], ours["total"]);
        let printed = scratch.text("printed");
        let calls = number_after(&printed, "\ncalls to allocation functions:");
        assert_eq!(ours["total"]["alloc_objects"], calls);

        for (cost, metric) in [
            ("allocations", "alloc_objects"),
            ("temporary", "temporary_objects"),
            ("leaked", "inuse_space"),
            ("peak", "peak_space"),
        ] {
            let mut theirs = HashMap::<String, u64>::new();
            for line in scratch.text(cost).lines() {
                let (stack, count) = line.rsplit_once(' ').unwrap();
                let innermost = stack.trim_end_matches(';').rsplit(';').next().unwrap();
                let name = innermost.split(" (").next().unwrap();
                *theirs.entry(name.to_owned()).or_default() += count.parse::<u64>().unwrap();
            }
            assert_eq!(
                ours["total"][metric],
                theirs.values().sum::<u64>(),
                "{cost}"
            );
            // heaptrack_print's stacks end in the function that others were inlined into.
            theirs.retain(|name, count| !name.starts_with("0x") && *count > 0);
            let outer = own_costs(&report(&scratch, "run.raw.zst"), metric);
            let inner = own_costs(&ours, metric);
            if let Some((name, count)) = theirs.iter().max_by_key(|&(_, count)| count) {
                assert!(
                    [inner.get(name), outer.get(name)].contains(&Some(count)),
                    "{cost}: {name}"
                );
            }
        }
    }
}

#[test]
#[ignore = "second tier: needs Valgrind and SQLite"]
fn the_largest_snapshot_and_its_functions_are_those_of_ms_print() {
    let scratch = Scratch::new();
    let script =
        format!("valgrind -q --tool=massif --depth=8 --massif-out-file=out {SQLITE}; ms_print out");
    let printed = scratch.shell(&script).ok().stdout;
    let trees = printed.split("% (").skip(1);
    // Each entry reads `BYTES B) DESCRIPTION`, and those of a tree follow its root.
    let entries: Vec<(u64, &str)> = trees
        .filter_map(|entry| entry.lines().next()?.split_once("B) "))
        .map(|(bytes, description)| (number_after(bytes, ""), description))
        .collect();
    let roots = (0..entries.len()).filter(|&it| entries[it].1.starts_with("(heap"));
    let root = roots.max_by_key(|&it| entries[it].0).unwrap();
    let ours = report(&scratch, "out");
    assert_eq!(ours["total"]["inuse_space"], entries[root].0);
    let largest_own = own_costs(&ours, "inuse_space").into_values().max();
    assert_eq!(largest_own, Some(entries[root + 1].0));
}

#[test]
#[ignore = "second tier: needs Valgrind"]
fn an_execution_tree_gives_the_bytes_that_valgrind_says_are_in_use() {
    let scratch = Scratch::with_sample("tools");
    let script = "valgrind --xtree-memory=full --xtree-memory-file=tree.ms ./server";
    let log = scratch.shell(script).ok().stderr;
    let ours = report(&scratch, "tree.ms");
    assert_eq!(
        ours["total"]["inuse_space"],
        number_after(&log, "in use at exit: ")
    );
}

#[test]
#[ignore = "second tier: needs gcc, Valgrind and glibc's debug symbols"]
fn what_the_c_library_allocates_is_put_down_to_its_caller() {
    let scratch = Scratch::new();
    let source = r#"#include <dirent.h>
        #include <stdio.h>
        #include <stdlib.h>
        void *volatile lost;
        void list(void) { lost = opendir("/"); }
        void resolve(void) { lost = realpath("/", NULL); }
        void print(void) { asprintf((char **)&lost, "%d", 5); }
        void scrub(void) { char area[16384] = {0}; lost = NULL; }
        int main(void) { list(), resolve(), print(), scrub(); }"#;
    scratch.write("app.c", source);
    for run in [
        "-o app && valgrind --leak-check=full --log-file=log ./app",
        "-fsanitize=address -o app && ! ASAN_OPTIONS=fast_unwind_on_malloc=0 ./app 2> log",
    ] {
        scratch
            .shell(&format!("gcc -g -D_GNU_SOURCE app.c {run}"))
            .ok();
        let report = report(&scratch, "log");
        let sites = report["sites"].as_array().unwrap().iter();
        let mut names = Vec::from_iter(sites.map(|site| site["name"].as_str().unwrap()));
        names.sort_unstable();
        assert_eq!(names, ["list", "print", "resolve"], "{run}");
    }
}

#[test]
#[ignore = "second tier: needs gcc and perf"]
fn the_advice_on_the_lines_of_perf_gives_them() {
    let scratch = Scratch::new();
    let source =
        "volatile long sum;\nint main(void) {\n for (long i = 0; i < 100000000; i++) sum += i;\n}";
    scratch.write("spin.c", source);
    let script = "gcc -g spin.c -o spin && perf record -q -e cpu-clock:u -g -o data ./spin
        perf script -i data > named";
    scratch.shell(script).ok();
    let fields = "-F comm,tid,time,period,event,ip,dso";
    let run = scratch.gmonfix("report named --lines").ok();
    assert!((run.stdout + &run.stderr).contains(fields));
    scratch
        .shell(&format!("perf script -i data {fields} > nameless"))
        .ok();
    assert_eq!(report(&scratch, "nameless --lines")["sites"][0]["line"], 3);
}

#[test]
#[ignore = "second tier: needs perf and Python's debug build"]
fn samples_and_top_functions_are_those_of_perf_report() {
    for call_graph in ["", "-g"] {
        let scratch = Scratch::new();
        let script = format!(
            "perf record -q -e cpu-clock:u {call_graph} -o data {PYTHON}; perf script -i data > text
            perf report -i data --stdio --no-children -g none -F sample,sym -q"
        );
        let printed = scratch.shell(&script).ok().stdout;
        let rows = printed
            .lines()
            .filter_map(|row| row.split_once("[.]").or(row.split_once("[k]")));
        let theirs: Vec<(u64, &str)> = rows
            .map(|(count, name)| (number_after(count, ""), name.trim()))
            .collect();
        let ours = report(&scratch, "text");
        assert_eq!(
            ours["total"]["samples"],
            theirs.iter().map(|row| row.0).sum::<u64>()
        );
        let costs = own_costs(&ours, "samples");
        for (_, name) in theirs.iter().filter(|row| !row.1.starts_with("0x")).take(5) {
            let namesakes = theirs.iter().filter(|row| row.1 == *name);
            assert_eq!(
                costs[*name],
                namesakes.map(|row| row.0).sum::<u64>(),
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc, heaptrack, Valgrind, perf and Go"]
fn fresh_files_of_each_tool_have_the_planted_figures() {
    let scratch = Scratch::new();
    let rebuild = repository("samples/tools/rebuild");
    let script = format!(
        "'{}' .
        valgrind -q --leak-check=full --show-leak-kinds=all ./server 2> all.log
        valgrind -q --tool=dhat --dhat-out-file=dhat ./server
        valgrind -q --tool=callgrind --callgrind-out-file=callgrind ./server
        perf record -q -o perf.data true",
        rebuild.display()
    );
    scratch.shell(&script).ok();
    for file in [
        "heaptrack.zst",
        "heaptrack.raw.zst",
        "massif.out",
        "lsan.log",
        "all.log",
    ] {
        assert_eq!(
            own_costs(&report(&scratch, file), "inuse_space")["add_name"],
            300,
            "{file}"
        );
    }
    for (file, name) in [
        ("dhat", "DHAT"),
        ("callgrind", "callgrind or"),
        ("perf.data", "perf script"),
    ] {
        scratch
            .gmonfix(&format!("report {file}"))
            .exits(1)
            .says(name);
    }
}
