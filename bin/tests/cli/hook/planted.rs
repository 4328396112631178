//! Programs whose sources say what they lose, and where.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{built, by_line, leaks, line_of, sum_by_line};
use crate::harness::{named, warning_codes};

const ALLOCATORS: [&str; 4] = [
    "libc.so.6",
    "libjemalloc.so.2",
    "libtcmalloc.so.4",
    "libmimalloc.so.2",
];

const OPERATORS: &str = "#include <new>
#include <string>
#include <vector>
struct alignas(128) Wide { char bytes[128]; };
struct Node { Node *next; };
void *volatile last;
extern \"C\" void run() {
    last = new int[25]; /* array */
    last = new Wide; /* aligned */
    last = new (std::nothrow) char[33]; /* nothrow */
    last = new Node{new Node{}}; /* list */
    delete new std::vector<std::string>(100, std::string(100, 'x'));
    last = nullptr;
}
int main() { run(); }
";

#[test]
#[ignore = "second tier: needs GCC, jemalloc, tcmalloc and mimalloc"]
fn every_way_to_allocate_is_put_down_to_its_line_under_every_allocator() {
    let scratch = built("");
    scratch.write("new.cpp", OPERATORS);
    scratch
        .shell("g++ -O2 -g new.cpp -o new; g++ -O2 -g -shared -fPIC new.cpp -o new.so")
        .ok();
    let planted = |file: &str, sizes: &[(&str, i64)]| {
        BTreeMap::from_iter(
            sizes
                .iter()
                .map(|&(mark, size)| (line_of(&scratch, file, mark), [1, size])),
        )
    };
    let family = planted(
        "leaky.c",
        &[
            ("calloc", 21),
            ("realloc", 100_000),
            ("reallocarray", 33),
            ("memalign", 44),
            ("aligned_alloc", 512),
            ("valloc", 66),
            ("strdup", 11),
            ("posix_memalign", 77),
            ("held", 88),
        ],
    );
    let operators = planted(
        "new.cpp",
        &[
            ("array", 100),
            ("aligned", 128),
            ("nothrow", 33),
            ("list", 8),
        ],
    );
    for allocator in ALLOCATORS {
        let settings = format!("LD_PRELOAD={allocator}");
        let answer = leaks(&scratch, &settings, "./leaky family");
        assert_eq!(by_line(&answer, "definite"), family, "{allocator}");
        assert_eq!(warning_codes(&answer), [""; 0], "{allocator}");
        let answer = leaks(&scratch, &settings, "./new");
        assert_eq!(by_line(&answer, "definite"), operators, "{allocator}");
        assert_eq!(
            by_line(&answer, "indirect"),
            planted("new.cpp", &[("list", 8)]),
            "{allocator}"
        );
    }
    let hidden =
        scratch.gmonfix("leaks --hide new.so --format json -o - -- ./leaky plugins ./new.so");
    let groups = &hidden.json()["groups"];
    let is_in_host = |group: &Value| group["site"].as_str().unwrap().contains("leaky.c:");
    assert!(
        groups[0].is_object() && groups.as_array().unwrap().iter().all(is_in_host),
        "{groups:#}"
    );
    // Here the C++ library comes only with the plugin.
    assert_eq!(
        by_line(&leaks(&scratch, "", "./leaky plugins ./new.so"), "definite"),
        operators
    );
}

#[test]
#[ignore = "second tier: needs GCC"]
fn the_status_is_the_commands_and_then_the_gates_and_the_streams_are_the_commands() {
    let scratch = built("echo leak:family > known.txt");
    let gate = |rest: &str| scratch.gmonfix(&format!("leaks --fail-on definite {rest}"));
    let run = gate("-- ./leaky healthy").ok().says("Nothing is lost");
    assert_eq!(run.stdout, "all is well\n");
    gate("-- ./leaky family")
        .exits(3)
        .says("at family (leaky.c:");
    gate("-- ./leaky unknown").exits(9);
    gate("-- ./absent").exits(1).says("no such program");
    // The pattern matches nothing in the first process, which is no reason for a warning.
    let run = gate("--suppress known.txt -- ./leaky spawns ./leaky family").ok();
    assert!(!run.says("suppressed").stderr.contains("warning"));
    gate("--source family -o - -- ./leaky family")
        .exits(3)
        .prints("calloc(3, 7)");
    gate("--hide lose -o - -- ./leaky odd-stacks")
        .exits(3)
        .prints("realigned");
    gate("--focus realigned -- ./leaky odd-stacks")
        .exits(3)
        .says("the filter leaves out");
    scratch.write("all.policy", "all malloc .*\n");
    gate("--policy all.policy -o leaks.dot -- ./leaky family")
        .exits(3)
        .says("no place for the policy's groups");
    gate("-o page.html -- ./leaky family").exits(3);
    assert!(scratch.text("page.html").contains("family (leaky.c:"));
}

#[test]
#[ignore = "second tier: needs GCC"]
fn children_that_are_forked_while_threads_allocate_count_only_their_own_blocks() {
    let scratch = built("");
    let answer = leaks(&scratch, "", "./leaky forks 30");
    let lose = line_of(&scratch, "leaky.c", "lose");
    assert_eq!(by_line(&answer, "definite"), [(lose, [31, 1300])].into());
    assert_eq!(answer["processes"].as_array().unwrap().len(), 31);
    assert_eq!(answer["summary"]["definite"]["bytes"], 1300);
    assert_eq!(answer["processes"][0]["sizes"], "requested");

    scratch
        .gmonfix("record --heap -o prof -- ./leaky forks 100")
        .ok();
    let report = scratch.gmonfix("report prof --format json").json();
    assert_eq!(
        named(&report["functions"], "lose")["self"]["inuse_space"],
        2000
    );
}

#[test]
#[ignore = "second tier: needs GCC"]
fn plugins_that_had_one_address_in_turn_keep_their_names() {
    let scratch = built(
        r#"for plugin in one:11 two:22; do
            echo "void *malloc(unsigned long), *volatile last;
                void run(void) { last = malloc(${plugin#*:}); last = 0; }" > ${plugin%:*}.c
            gcc -O2 -g -shared -fPIC ${plugin%:*}.c -o ${plugin%:*}.so
        done"#,
    );
    let command = "./leaky plugins ./one.so ./two.so ./one.so";
    let planted = [
        ("one.c:2".to_owned(), [2, 22]),
        ("two.c:2".to_owned(), [1, 22]),
    ];
    assert_eq!(
        by_line(&leaks(&scratch, "", command), "definite"),
        planted.into()
    );
    scratch
        .gmonfix(&format!("record --heap -o prof -- {command}"))
        .ok();
    scratch
        .gmonfix("report prof")
        .ok()
        .prints("one.c:2 run")
        .prints("two.c:2 run");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn stacks_go_through_signal_handlers_and_realigned_frames_and_fit_on_a_coroutines() {
    let scratch = built("");
    scratch
        .gmonfix("record --heap -o prof -- ./leaky odd-stacks")
        .ok();
    let folded = scratch.gmonfix("report prof --format folded").ok().stdout;
    let has = |parts: &[&str], end: &str| {
        let found = folded
            .lines()
            .any(|line| parts.iter().all(|it| line.contains(it)) && line.ends_with(end));
        assert!(found, "no {parts:?} in {folded}");
    };
    has(&["_start;", ";main;odd_stacks;"], ";on_signal;lose 10");
    has(&["_start;"], ";main;odd_stacks;realigned;lose 20");
    has(&[], ";in_coroutine;lose 30");
    assert!(!folded.contains("(unknown callers)"), "{folded}");
}

#[test]
#[ignore = "second tier: needs GCC, for i386 too, and musl"]
fn a_process_that_had_no_scan_never_passes() {
    let scratch = built(
        "echo 'int main(void) { return 0; }' > ok.c
        gcc -static ok.c -o static; musl-gcc ok.c -o musl; i686-linux-gnu-gcc ok.c -o narrow
        gcc -fsanitize=address ok.c -o asan",
    );
    let gate = |command: &str| scratch.gmonfix(&format!("leaks --fail-on definite -- {command}"));
    for command in [
        "./static",
        "./musl",
        "./narrow",
        "./asan",
        "/usr/bin/env -i ./leaky healthy",
    ] {
        gate(command).exits(1).says("went unchecked").says("static");
        gate(&format!("./leaky spawns {command}"))
            .exits(1)
            .says("cannot decide")
            .says("went unchecked");
    }
    gate("./leaky spawns ./leaky peak")
        .exits(1)
        .says("signal 9 ended it");
    scratch.gmonfix("leaks -- ./static").exits(1);
    scratch
        .gmonfix("record --heap -o prof -- ./static")
        .exits(1)
        .says("went unchecked");
    let script = "echo 'int main(void) { return usleep(500000); }' | gcc -w -static -xc - -o slow
        gmonfix record --heap -o wrapped -- env ./slow";
    scratch.shell(script).says("went unchecked").says("slow");
}

#[test]
#[ignore = "second tier: needs GCC and libjemalloc-dev"]
fn a_forked_worker_is_scanned_though_the_hook_does_not_see_its_allocator() {
    let scratch = built("gcc -O2 -g -w -pthread leaky.c -l:libjemalloc_pic.a -lm -o linked");
    let answer = leaks(&scratch, "", "./linked worker");
    let lost = answer["summary"]["definite"]["blocks"].as_u64().unwrap();
    // With no hook to clear them, old pointers may keep a block or two.
    assert!((98..=100).contains(&lost), "{answer:#}");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn the_suppression_that_is_shown_for_a_program_leaves_out_only_that() {
    let scratch = built("cp leaky tool");
    let command = "--fail-on definite -- ./leaky spawns ./tool family";
    let run = scratch.gmonfix(&format!("leaks {command}")).exits(3);
    let lines = run.stderr.lines().filter(|it| it.starts_with("leak:"));
    assert_eq!(Vec::from_iter(lines), ["leak:/tool$"]);
    scratch.write("known.txt", "leak:/tool$");
    let suppressed = "leaks --suppress known.txt --fail-on definite -- ./leaky spawns";
    scratch.gmonfix(&format!("{suppressed} ./tool family")).ok();
    scratch
        .gmonfix(&format!("{suppressed} ./leaky family"))
        .exits(3);
}

#[test]
#[ignore = "second tier: needs GCC"]
fn threads_that_only_free_do_not_move_the_peak() {
    let scratch = built("gmonfix record --heap -o prof -- ./leaky hands-over");
    let report = scratch.gmonfix("report prof --format json").json();
    let peak = &named(&report["functions"], "hands_over")["self"]["peak_space"];
    assert_eq!(peak, 1_000_000);
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_process_that_is_killed_leaves_its_live_peak_and_allocated_bytes() {
    let scratch = built("");
    scratch
        .shell("gmonfix record --heap -o prof -- ./leaky peak || exit $?")
        .exits(137);
    let report = scratch.gmonfix("report prof --format json").json();
    let total = |metric: &str| report["total"][metric].as_u64().unwrap();
    assert_eq!(
        ["inuse_space", "peak_space", "alloc_space"].map(total),
        [1_001_000, 3_000_000, 4_001_000]
    );
    assert_eq!(
        ["inuse_objects", "peak_objects", "alloc_objects"].map(total),
        [1001, 1001, 1004]
    );
    assert_eq!(warning_codes(&report), [""; 0]);
    let passes = line_of(&scratch, "leaky.c", "passes");
    let run = scratch.gmonfix("report prof --metric peak_space").ok();
    run.prints(&format!("2,000,000 B  66.7%  {passes} peak"));
}

#[test]
#[ignore = "second tier: needs GCC and gdb"]
fn a_running_server_shows_the_lines_of_what_is_lost_and_of_what_grows() {
    let scratch = built("");
    let script = r#"coproc { exec gmonfix record --heap -o prof -- ./leaky serves; }
        request() { echo >&"${COPROC[1]}"; read -r pid <&"${COPROC[0]}"; }
        request; gmonfix leaks --pid $pid --save first.core > /dev/null
        until ls prof/*.0001.* > /dev/null 2>&1; do sleep 0.05; done
        request; request; gmonfix leaks --pid $COPROC_PID --baseline first.core -o live.json
        gmonfix stacks --pid $COPROC_PID -o stacks.txt
        gcore -o gdb $pid > /dev/null 2>&1; gmonfix leaks gdb.$pid -o core.json
        recorder=$COPROC_PID; exec {COPROC[1]}>&-; wait $recorder"#;
    scratch.shell(script).ok();
    assert!(scratch.text("stacks.txt").contains("leaky.c:"));
    let [live, core] = ["live.json", "core.json"]
        .map(|it| serde_json::from_slice::<Value>(&scratch.read(it)).unwrap());
    let [lose, cache] = ["lose", "cache"].map(|mark| line_of(&scratch, "leaky.c", mark));
    assert_eq!(
        sum_by_line(&live["growth"], "reachable")[&cache],
        [200, 12_800]
    );
    // The stack may still have a pointer to the last block that was lost.
    for (groups, planted) in [
        (&live["growth"], 20),
        (&live["groups"], 30),
        (&core["groups"], 30),
    ] {
        let [blocks, _] = sum_by_line(groups, "definite")[&lose];
        assert!((planted - 1..=planted).contains(&blocks), "{groups:#}");
    }
    assert_eq!([warning_codes(&live), warning_codes(&core)], [[""; 0]; 2]);

    let report = scratch.gmonfix("report prof --series --format json").json();
    let track = &report["series"]["groups"][0];
    assert!(track["name"].as_str().unwrap().contains(&cache), "{track}");
    let values = track["values"].as_array().unwrap();
    assert_eq!([&values[0], values.last().unwrap()], [6400, 19_200]);
}
