//! The lines that allocated lost blocks, from the stacks that the allocators keep.

use serde_json::Value;

use super::processes::workload;
use super::share_found;
use crate::harness::{Scratch, warning_codes};
use crate::leaks::fresh::{JEMALLOC, Running};
use crate::leaks::{rows, scan};

pub(super) const EVERY_STACK: &str = "MALLOC_CONF=prof:true,lg_prof_sample:0";

/// It grows on line 8, and loses a cycle of three blocks on line 9.
const CPP_SERVICE: &str = r#"#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <unistd.h>
struct Session { std::function<void()> callback; std::string user; };
__attribute__((noinline)) void handle(std::unordered_map<int, std::string> &cache, int i) {
    cache[i] = std::string(300 + i % 700, 'x');
    if (i % 10 == 0) { auto s = std::make_shared<Session>(); s->user = std::string(100, 'u'); s->callback = [s] {}; }
}
int main() {
    std::unordered_map<int, std::string> cache;
    for (int i = 0; i < 1000; i++) handle(cache, i);
    return write(1, "ready\n", 6) + pause();
}
"#;

/// It grows on line 4, and leaks on line 5.
const RUST_SERVICE: &str = r#"use std::{collections::HashMap, sync::{LazyLock, Mutex}};
static CACHE: LazyLock<Mutex<HashMap<u64, Vec<u8>>>> = LazyLock::new(Default::default);
#[inline(never)] fn handle(i: u64) {
    CACHE.lock().unwrap().insert(i, vec![7; 1000]);
    if i % 10 == 0 { std::mem::forget(std::hint::black_box(format!("session {i:040}"))); }
}
fn main() {
    (0..1000).for_each(handle);
    println!("ready");
    std::thread::park();
}
"#;

/// The groups of definitely lost blocks.
pub(super) fn definite_groups(answer: &Value) -> Vec<&Value> {
    let groups = rows(&answer["groups"]).iter();
    groups
        .filter(|group| group["verdict"] == "definite")
        .collect()
}

#[test]
#[ignore = "second tier: needs g++, rustc and libjemalloc-dev"]
fn leaks_through_a_standard_library_are_put_down_to_the_users_line() {
    let cpp_site = "(service.cpp:9)";
    for (name, source, build, preload, site) in [
        (
            "service.cpp",
            CPP_SERVICE,
            "g++ -g -O2 service.cpp",
            JEMALLOC,
            cpp_site,
        ),
        (
            "service.cpp",
            CPP_SERVICE,
            "g++ -g service.cpp -l:libjemalloc_pic.a",
            "",
            cpp_site,
        ),
        (
            "service.rs",
            RUST_SERVICE,
            "rustc --edition 2021 -g -O service.rs",
            JEMALLOC,
            "(service.rs:5)",
        ),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, source);
        scratch.shell(&format!("{build} -o service")).ok();
        let answer =
            Running::start(&scratch, &format!("{preload} {EVERY_STACK} ./service")).scan(&scratch);
        let [group] = definite_groups(&answer)[..] else {
            panic!("not one group: {}", answer["groups"]);
        };
        assert!(
            group["name"].as_str().unwrap().contains("handle"),
            "{group}"
        );
        assert!(group["site"].as_str().unwrap().ends_with(site), "{group}");
        // A stale word may point at a few of the hundred.
        assert!(
            (95..=100).contains(&group["blocks"].as_u64().unwrap()),
            "{group}"
        );
        assert!(!warning_codes(&answer).contains(&"some-stacks"));
    }
}

#[test]
#[ignore = "second tier: needs gcc, gcc-i686-linux-gnu, libjemalloc2, libjemalloc2:i386 and libgoogle-perftools4"]
fn the_profilers_own_records_are_no_leaks_and_every_stack_is_the_planters() {
    let sampling = format!("{JEMALLOC} MALLOC_CONF=prof:true,prof_accum:true,lg_prof_sample:12");
    for (compiler, settings) in [
        ("gcc", &*sampling),
        ("i686-linux-gnu-gcc", &*sampling),
        (
            "gcc",
            "LD_PRELOAD=libtcmalloc.so.4 TCMALLOC_SAMPLE_PARAMETER=4096",
        ),
    ] {
        let scratch = workload(compiler, "");
        let running = Running::start(&scratch, &format!("{settings} ./workload"));
        let answer = running.scan(&scratch);
        assert!(share_found(&answer, &running.printed) > 0.9);
        assert!(warning_codes(&answer).contains(&"some-stacks"));
        let mut groups = definite_groups(&answer);
        groups.retain(|group| group["stack"][0].is_string());
        assert!(!groups.is_empty(), "{settings}");
        for group in groups {
            assert_eq!(group["name"], "allocate", "{settings}: {group}");
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc, gdb and libjemalloc2"]
fn the_stacks_of_a_core_get_the_names_of_unloaded_plugins() {
    let scratch = Scratch::with_sample("plugins");
    let waits = r#"puts("ready"); fflush(stdout); return getchar();"#;
    scratch.write(
        "waiting.c",
        scratch.text("host.c").replace("return 0;", waits),
    );
    scratch.shell("gcc -g waiting.c -o waiting").ok();
    let command = format!("{JEMALLOC} {EVERY_STACK} ./waiting plugins/lexer.so plugins/painter.so");
    Running::start(&scratch, &command).dump(&scratch);
    let answer = scan(&scratch, "core --search-dir plugins");
    let sites = Vec::from_iter(definite_groups(&answer).iter().map(|group| &group["site"]));
    assert_eq!(
        sites,
        ["new_canvas (painter.c:4)", "copy_token (lexer.c:5)"]
    );
}

/// It loses 100 blocks on line 5, through a function that has the name of CPython's allocator.
const WRAPPED_LEAK: &str = r#"#include <stdlib.h>
#include <unistd.h>
void *PyObject_Malloc(size_t size) { return malloc(size); }
void make_list(void) {
    for (int i = 0; i < 100; i++) PyObject_Malloc(4096);
}
int main(void) { make_list(); return write(1, "ready\n", 6) + pause(); }
"#;

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn a_scan_and_a_report_give_one_stack_the_same_site() {
    let scratch = Scratch::new();
    scratch.write("list.c", WRAPPED_LEAK);
    scratch.shell("gcc -g list.c -o list").ok();
    let running = Running::start(&scratch, &format!("{JEMALLOC} {EVERY_STACK} ./list"));
    let answer = running.scan(&scratch);
    assert_eq!(definite_groups(&answer)[0]["site"], "make_list (list.c:5)");
    let export = format!("leaks --pid {} --lines -o lost.pb.gz", running.pid());
    scratch.gmonfix(&export).ok();
    let report = scratch.gmonfix("report lost.pb.gz").ok();
    report.prints("100.0%  list.c:5 make_list");
}

#[test]
#[ignore = "second tier: needs gcc, gdb and libjemalloc2"]
fn a_scan_says_what_is_wrong_with_a_binary_or_its_debug_file() {
    let scratch = Scratch::new();
    scratch.write("list.c", WRAPPED_LEAK);
    let script = "gcc -g -Wl,--build-id=none list.c -o list
        objcopy --only-keep-debug list list.debug
        objcopy --strip-debug --add-gnu-debuglink=list.debug list";
    scratch.shell(script).ok();
    Running::start(&scratch, &format!("{JEMALLOC} {EVERY_STACK} ./list")).dump(&scratch);
    assert_eq!(warning_codes(&scan(&scratch, "core")), [""; 0]);
    for (damage, code) in [
        ("echo >> list.debug", "stale-debug-file"),
        ("echo text > list.debug", "bad-debug-file"),
        ("touch -d tomorrow list", "doubtful-binary"),
    ] {
        scratch.shell(damage).ok();
        let answer = scan(&scratch, "core");
        assert!(
            warning_codes(&answer).contains(&code),
            "{}",
            answer["warnings"]
        );
    }
}
