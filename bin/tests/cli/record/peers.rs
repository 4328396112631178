//! Programs that others built, against perf.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{report, sampled, total};
use crate::harness::Scratch;

/// Records `command` with gmonfix and with perf, and asserts that each function has the same shares in both.
/// The shell command `client` runs beside it each time.
#[track_caller]
fn assert_agrees_with_perf(scratch: &Scratch, command: &str, client: &str) {
    // Without its frames, the kernel's time goes to the function that made the system call.
    let script = format!(
        "({client}) >/dev/null 2>&1 &
        gmonfix record -o prof -- {command} >/dev/null
        wait
        ({client}) >/dev/null 2>&1 &
        perf record -q -e cpu-clock -F 1000 --call-graph dwarf,65528 -o perf.data {command} >/dev/null
        perf script -i perf.data --no-inline --no-demangle | grep -v kernel.kallsyms > perf.txt"
    );
    scratch.shell(&script).ok();
    let (ours, theirs) = (report(scratch, "prof"), report(scratch, "perf.txt"));
    assert!(total(&ours, "(unknown callers)") < 0.01 * sampled(&ours));

    let samples = [&ours, &theirs].map(|it| it["total"]["samples"].as_f64().unwrap());
    let names = |report: &Value| {
        let rows = report["functions"].as_array().unwrap().iter();
        // Stripped code has a row for each function in a recording, and for each address in perf's.
        let names = rows.map(|row| row["name"].as_str().unwrap().to_owned());
        BTreeSet::from_iter(names.filter(|name| !name.contains("+0x")))
    };
    let mut compared = 0;
    for name in names(&ours).intersection(&names(&theirs)) {
        for column in ["self", "total"] {
            let [one, other] =
                [&ours, &theirs].map(|it| super::sum_of(it, name, column, "seconds") / sampled(it));
            let mean = f64::midpoint(one, other).min(1.0);
            let deviation = (mean * (1.0 - mean) * (1.0 / samples[0] + 1.0 / samples[1])).sqrt();
            assert!(
                (one - other).abs() < 4.0 * deviation + 0.05,
                "{column} of {name}: {one}, but perf has {other}"
            );
            compared += usize::from(mean > 0.1);
        }
    }
    assert!(compared >= 3, "only {compared} large shares");
}

#[test]
#[ignore = "second tier: needs perf and sqlite3"]
fn the_shares_of_sqlite3_are_those_of_perf() {
    let scratch = Scratch::new();
    scratch.write(
        "job.sql",
        "with recursive numbers(n) as (values(1) union all select n + 1 from numbers where n < 2500000)
        select count(distinct printf('%x', n * 7919 % 10007)) from numbers;",
    );
    assert_agrees_with_perf(&scratch, "sqlite3 :memory: '.read job.sql'", ":");
}

#[test]
#[ignore = "second tier: needs perf and Debian's python3"]
fn the_shares_of_python3_are_those_of_perf() {
    let scratch = Scratch::new();
    scratch.write(
        "job.py",
        "import json, re\nfor n in range(200000): re.findall(r'\\d+', json.dumps({'n': [n, n * n]}))",
    );
    assert_agrees_with_perf(&scratch, "/usr/bin/python3 job.py", ":");
}

#[test]
#[ignore = "second tier: needs perf and Redis"]
fn the_shares_of_redis_are_those_of_perf() {
    let client = "until redis-cli -s socket ping; do sleep 0.05; done
        redis-benchmark -s socket -n 250000 -P 64 -r 100000 -t set,lpush,zadd -q
        redis-cli -s socket shutdown nosave";
    let server = "redis-server --port 0 --unixsocket socket --save ''";
    assert_agrees_with_perf(&Scratch::new(), server, client);
}

/// In the toolchains that rustup installs, BOLT has moved the headers of its largest library.
#[test]
#[ignore = "second tier: needs perf and rustfmt"]
fn the_shares_of_rustfmt_are_those_of_perf() {
    let scratch = Scratch::new();
    let function = |n| format!("fn f{n}(a:u8)->u8{{match a{{{n}=>g(a,[1,2]).h(|b|b+1),_=>0}}}}\n");
    scratch.write("job.rs", String::from_iter((0..10_000).map(function)));
    let command = "$(rustc --print sysroot)/bin/rustfmt --emit stdout job.rs";
    assert_agrees_with_perf(&scratch, command, ":");
}
