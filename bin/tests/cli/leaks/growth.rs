//! Which owner has grown between two scans, and what local variables and containers are called.

use serde_json::{Value, json};

use super::fresh::Running;
use super::{rows, scan};
use crate::harness::Scratch;

fn built(name: &str, source: &str, command: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, source);
    scratch.shell(&format!("{command} {name} -o app")).ok();
    scratch
}

fn scan_of(scratch: &Scratch, running: &Running, flags: &str) -> Value {
    running.wait_until_asleep();
    scan(scratch, &format!("--pid {} {flags}", running.pid()))
}

#[test]
#[ignore = "second tier: needs gcc"]
fn only_the_owner_that_grew_changes_whatever_threads_registers_and_cursors_point_at() {
    let scratch = built(
        "growth.c",
        include_str!("growth.c"),
        "gcc -O0 -g -std=gnu2x -static -pthread",
    );
    for seed in 0..12 {
        let grown = seed % 6;
        let earlier = Running::start(&scratch, &format!("./app {seed} {} 9", 100 + seed));
        scan_of(&scratch, &earlier, "--save earlier");
        let later = Running::start(&scratch, &format!("./app {seed} {} {grown}", 200 + seed));
        let answer = scan_of(&scratch, &later, "--baseline earlier");
        let [only] = rows(&answer["owner_growth"]) else {
            panic!("seed {seed}: {}", answer["owner_growth"]);
        };
        assert_eq!(
            (&only["blocks"], &only["bytes"]),
            (&json!(100), &json!(20_000)),
            "seed {seed}"
        );
        let list = json!(format!("list{grown}"));
        match grown {
            ..4 => assert_eq!(only["roots"][0], list, "seed {seed}"),
            _ => assert_eq!(
                (&only["roots"][0], &only["path"][0]),
                (&json!("server"), &list),
                "seed {seed}"
            ),
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_list_that_a_local_variable_hands_to_a_global_one_is_no_growth() {
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        void **cache, **queue;
        void push(void ***list, int count) { while (count--) { void **it = calloc(1, 200); *it = *list; *list = it; } }
        int main(void) {
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
            void **local = 0;
            push(&local, 5000), puts("ready"), fflush(stdout), getchar();
            cache = local, local = 0, push(&queue, 100), puts("alive"), fflush(stdout), getchar();
        }"#;
    for (flags, owner) in [("-g", "main's local"), ("", "stack frame of main")] {
        let scratch = built("handover.c", source, &format!("gcc -O0 {flags}"));
        let mut running = Running::start(&scratch, "./app");
        assert_eq!(
            scan_of(&scratch, &running, "--save earlier")["owners"][0]["roots"],
            json!([owner])
        );
        running.grow();
        let answer = scan_of(&scratch, &running, "--baseline earlier");
        assert_eq!(
            answer["owner_growth"],
            json!([{"roots": ["queue"], "blocks": 100, "bytes": 20_000}])
        );
    }
}

#[test]
#[ignore = "second tier: needs Debian's python3"]
fn growth_that_hundreds_of_roots_share_is_followed_to_its_container() {
    let scratch = Scratch::new();
    scratch.write(
        "grow.py",
        "import ctypes, decimal, gc, json, sqlite3, ssl, sys
keep = []
gc.collect()
print('ready', flush=True), sys.stdin.readline()
for _ in range(5000): keep.append([None] * 500)
# The address of a list's items follows its count of references, its type and its length.
print(hex(ctypes.c_void_p.from_address(id(keep) + 24).value), 'alive', flush=True), sys.stdin.readline()",
    );
    let mut running = Running::start(&scratch, "PYTHONMALLOC=malloc /usr/bin/python3 grow.py");
    scan_of(&scratch, &running, "--save earlier");
    let items = running.ask();
    let answer = scan_of(&scratch, &running, "--baseline earlier");
    let [most, others @ ..] = rows(&answer["owner_growth"]) else {
        panic!("{answer}");
    };
    // Python has a few lists to spare.
    assert_eq!(most["container"]["address"], items.trim(), "{most}");
    assert!(
        (9900..10_100).contains(&most["blocks"].as_i64().unwrap()),
        "{most}"
    );
    assert!(
        others
            .iter()
            .all(|it| it["blocks"].as_i64().unwrap().abs() < 100),
        "{others:?}"
    );
    let conclusion = answer["conclusion"].as_str().unwrap();
    let words = format!("roots share the largest growth, of 19 MiB, in the container at {items}");
    assert!(conclusion.contains(&words), "{conclusion}");
}

/// Asserts that each of `containers`, which is what the path of some rows starts with, has 100 bodies.
#[track_caller]
fn assert_names_bodies(scratch: &Scratch, containers: &[&str]) {
    let running = Running::start(scratch, "./app");
    running.wait_until_asleep();
    let command = format!(
        "leaks --pid {} --retained --format folded --metric inuse_objects",
        running.pid()
    );
    let folded = scratch.gmonfix(&command).ok().stdout;
    for container in containers {
        let lines = folded.lines().filter(|it| it.starts_with(container));
        let bodies = lines.filter_map(|line| {
            let (path, count) = line.rsplit_once(' ')?;
            let is_body = ["Entry::body;", "Entry;body;"]
                .iter()
                .any(|it| path.contains(it));
            count.parse::<u64>().ok().filter(|_| is_body)
        });
        assert_eq!(bodies.sum::<u64>(), 100, "{container} in\n{folded}");
    }
}

#[test]
#[ignore = "second tier: needs g++, clang and libc++"]
fn the_elements_of_cpps_containers_have_their_types() {
    for compiler in ["g++ -O0", "g++ -O2", "clang++ -O1 -stdlib=libc++"] {
        let scratch = built(
            "containers.cpp",
            include_str!("containers.cpp"),
            &format!("{compiler} -g"),
        );
        let containers = [
            "main's stores;hashed;unordered_map<int, Entry>;",
            "main's stores;sorted;map<string, Entry>;",
            "main's stores;linked;list<Entry>;",
            "main's stores;packed;",
            "main's stores;queued;",
            "main's stores;owned;",
            "main's stores;counted;unordered_map<int, shared_ptr<Entry>>;",
        ];
        assert_names_bodies(&scratch, &containers);
    }
}

#[test]
#[ignore = "second tier: needs rustc"]
fn the_elements_of_rusts_containers_have_their_types() {
    for level in ["0", "3"] {
        let command = format!("rustc --edition 2021 -g -C opt-level={level}");
        let scratch = built("app.rs", include_str!("containers_program.rs"), &command);
        let containers = [
            "main's hashed;HashMap<String, Entry>;",
            "main's sorted;BTreeMap<u64, Entry>;",
            "main's packed;",
            "main's queued;",
            "main's counted;",
        ];
        assert_names_bodies(&scratch, &containers);
    }
}

#[test]
#[ignore = "second tier: needs rustc"]
fn what_the_closures_of_worker_threads_have_captured_is_named() {
    let source = r#"use std::{collections::HashMap, sync::{Arc, Mutex}, thread};
        struct Entry { body: String }
        fn main() {
            let cache = Arc::new(Mutex::new(HashMap::new()));
            let workers = Vec::from_iter((0..4).map(|number| {
                let cache = Arc::clone(&cache);
                thread::spawn(move || loop {
                    let mut entries = cache.lock().unwrap();
                    entries.extend((0..25).map(|key| (25 * number + key, Entry { body: "x".repeat(900) })));
                    if entries.values().map(|it| it.body.len()).sum::<usize>() == 90_000 { println!("ready") }
                    drop(entries);
                    thread::park();
                })
            }));
            drop(cache);
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        }"#;
    let scratch = built("app.rs", source, "rustc --edition 2021 -g -O");
    assert_names_bodies(&scratch, &["main's"]);
}
