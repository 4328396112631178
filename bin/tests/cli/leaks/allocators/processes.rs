//! Each allocator in several releases and builds, in processes that run now.

use serde_json::Value;

use super::{assert_finds_the_lost, share_found};
use crate::harness::{Scratch, repository, warning_codes};
use crate::leaks::fresh::{JEMALLOC, Running, built, tool};
use crate::leaks::{assert_exact, rows, scan};

const TCMALLOC: &str = "LD_PRELOAD=libtcmalloc_minimal.so.4";
/// The allocators count a few small blocks of their own in another way than we do.
const OWN_BYTES: u64 = 256;

/// Builds the program `workload`. `flags` follow its source.
pub(super) fn workload(compiler: &str, flags: &str) -> Scratch {
    let (scratch, source) = (Scratch::new(), repository("samples/cores/workload.c"));
    let command = format!(
        "{compiler} -O1 -g -pthread '{}' {flags} -o workload",
        source.display()
    );
    scratch.shell(&command).ok();
    scratch
}

/// The setting that loads the library of a package that `.ci/install` has fetched.
fn preload(package: &str) -> String {
    let library = if package.contains("jemalloc") {
        "libjemalloc.so.2"
    } else {
        "libtcmalloc_minimal.so"
    };
    format!(
        "LD_PRELOAD={}/{package}/lib/{library}",
        tool("GMONFIX_ALLOCATORS")
    )
}

fn live_bytes(answer: &Value) -> u64 {
    let tallies = answer["summary"].as_object().unwrap().values();
    tallies.map(|tally| tally["bytes"].as_u64().unwrap()).sum()
}

/// Scans the workload under `settings`, and compares the answer with what it lost and with its
/// allocator's own count. Returns it, still running.
#[track_caller]
fn assert_right(scratch: &Scratch, allocator: &str, settings: &str) -> Running {
    eprintln!("{settings}");
    let mut running = Running::start(scratch, &format!("{settings} ./workload"));
    let answer = running.scan(scratch);
    assert_eq!(answer["allocator"], allocator);
    assert_eq!(warning_codes(&answer), [""; 0]);
    assert_finds_the_lost(&answer, &running.printed);
    let (ours, own_count) = (live_bytes(&answer), running.ask().trim().parse().unwrap());
    assert!(
        ours.abs_diff(own_count) <= OWN_BYTES,
        "{ours} bytes are not {own_count}"
    );
    running
}

#[track_caller]
fn assert_right_in_a_core_too(scratch: &Scratch, allocator: &str, settings: &str) {
    let running = assert_right(scratch, allocator, settings);
    running.dump(scratch);
    assert_finds_the_lost(&scan(scratch, "core"), &running.printed);
    scratch.gmonfix("allocator core --verify").ok();
}

#[test]
#[ignore = "second tier: needs gcc, gdb, libjemalloc2 and GMONFIX_ALLOCATORS"]
fn jemalloc_5_0_to_5_3() {
    let scratch = workload("gcc", "");
    assert_right_in_a_core_too(&scratch, "jemalloc", JEMALLOC);
    for package in ["jemalloc-5.0.1", "libjemalloc-5.2.1", "libjemalloc-5.3.1"] {
        assert_right(&scratch, "jemalloc", &preload(package));
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn jemalloc_under_settings_that_change_its_records() {
    let scratch = workload("gcc", "");
    for options in [
        "tcache:false",
        "san_guard_small:3,san_guard_large:3",
        "tcache_max:256",
        "tcache_max:1048576,retain:false,narenas:1",
        // A background thread that happened to be purging would be reported as busy.
        "background_thread:true,dirty_decay_ms:-1,bin_shards:8-512:4,dss:primary",
    ] {
        assert_right(
            &scratch,
            "jemalloc",
            &format!("{JEMALLOC} MALLOC_CONF={options}"),
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc, gdb, libtcmalloc-minimal4 and GMONFIX_ALLOCATORS"]
fn tcmalloc_2_7_to_2_18() {
    let scratch = workload("gcc", "");
    assert_right_in_a_core_too(&scratch, "tcmalloc", TCMALLOC);
    assert_right(
        &scratch,
        "tcmalloc",
        &format!("{TCMALLOC} TCMALLOC_SKIP_SBRK=1"),
    );
    for package in ["gperftools-2.7", "gperftools-2.18.1"] {
        assert_right(&scratch, "tcmalloc", &preload(package));
    }
}

#[test]
#[ignore = "second tier: needs gcc-i686-linux-gnu, gdb, libjemalloc2:i386 and libtcmalloc-minimal4:i386"]
fn both_on_i386() {
    let scratch = workload("i686-linux-gnu-gcc", "");
    assert_right_in_a_core_too(&scratch, "jemalloc", JEMALLOC);
    assert_right_in_a_core_too(&scratch, "tcmalloc", TCMALLOC);
}

#[test]
#[ignore = "second tier: needs g++, libjemalloc-dev and libgoogle-perftools-dev"]
fn both_linked_into_a_stripped_program() {
    for (allocator, archive) in [
        ("jemalloc", "jemalloc_pic"),
        ("tcmalloc", "tcmalloc_minimal"),
    ] {
        let flags =
            format!("-s -Wl,--whole-archive -l:lib{archive}.a -Wl,--no-whole-archive -lstdc++ -lm");
        assert_right(&workload("gcc", &flags), allocator, "");
    }
}

/// Its first blocks are like the one that tcmalloc loses itself: each is a pointer into the binary.
const POINTERS_TO_A_VARIABLE: &str = r#"
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
long variable = 1;
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 0; i < 20; i++) *(long **)malloc(sizeof(long *)) = &variable;
    return write(1, "ready\n", 6) + pause();
}
"#;

#[test]
#[ignore = "second tier: needs g++ and libgoogle-perftools-dev"]
fn the_first_small_blocks_of_a_program_are_not_taken_for_tcmallocs_own() {
    let scratch = Scratch::new();
    scratch.write("app.c", POINTERS_TO_A_VARIABLE);
    let build = "gcc app.c -l:libtcmalloc_minimal.a -lstdc++ -lm -pthread -o app";
    scratch.shell(build).ok();
    let running = Running::start(&scratch, "./app");
    let answer = scan(&scratch, &format!("--pid {} --reachable", running.pid()));
    let groups = rows(&answer["groups"]).iter();
    let smallest = groups.filter(|group| group["name"] == "8-byte blocks");
    let blocks: u64 = smallest.map(|it| it["blocks"].as_u64().unwrap()).sum();
    assert_eq!(blocks, 20, "{}", answer["groups"]);
}

#[test]
#[ignore = "second tier: needs g++, libjemalloc2 and libtcmalloc-minimal4"]
fn every_kind_of_root_and_pointer_keeps_its_block_alive() {
    let scratch = built("g++");
    for settings in [JEMALLOC, TCMALLOC] {
        let cases = "threads alternate-stack coroutine ended-thread";
        // The number of arenas decides which blocks are neighbours, and otherwise varies with the machine.
        let command = format!("{settings} MALLOC_CONF=narenas:8 ./planted wait {cases}");
        let running = Running::start(&scratch, &command);
        running.wait_until_asleep();
        let answer = running.scan(&scratch);
        assert_exact(&answer, &running.printed);
        assert_eq!(warning_codes(&answer), [""; 0]);
    }
}

#[test]
#[ignore = "second tier: needs gcc, libjemalloc2 and libtcmalloc-minimal4"]
fn a_heap_beside_glibcs_is_scanned_with_it() {
    let scratch = workload("gcc", "");
    for (allocator, settings) in [("jemalloc", JEMALLOC), ("tcmalloc", TCMALLOC)] {
        let running = Running::start(&scratch, &format!("{settings} ./workload beside-glibc"));
        let answer = running.scan(&scratch);
        assert_eq!(rows(&answer["allocators"]), [allocator, "glibc"]);
        assert_finds_the_lost(&answer, &running.printed);
    }
}

fn assert_no_false_leak_while_busy(settings: &str) {
    let scratch = workload("gcc", "");
    let running = Running::start(&scratch, &format!("{settings} ./workload churn"));
    for _ in 0..50 {
        let answer = running.scan(&scratch);
        assert!(share_found(&answer, &running.printed) > 0.5);
        assert!(
            !warning_codes(&answer).contains(&"damaged-heap"),
            "{}",
            answer["warnings"]
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn threads_that_are_inside_jemalloc_cause_no_false_leak() {
    assert_no_false_leak_while_busy(JEMALLOC);
}

#[test]
#[ignore = "second tier: needs gcc and libtcmalloc-minimal4"]
fn threads_that_are_inside_tcmalloc_cause_no_false_leak() {
    assert_no_false_leak_while_busy(TCMALLOC);
}

#[test]
#[ignore = "second tier: needs gcc, libjemalloc2 and libtcmalloc-minimal4"]
fn verify_names_a_block_that_was_freed_twice() {
    let scratch = workload("gcc", "");
    for settings in [JEMALLOC, TCMALLOC] {
        let running = Running::start(&scratch, &format!("{settings} ./workload double-free"));
        let block = running.printed.lines().last().unwrap();
        let run = scratch.gmonfix(&format!("allocator --verify --pid {}", running.pid()));
        run.exits(3)
            .prints("1 problem")
            .prints(block)
            .prints("freed twice");
        share_found(&running.scan(&scratch), &running.printed);
    }
}

#[test]
#[ignore = "second tier: needs gcc, libgoogle-perftools-dev and GMONFIX_ALLOCATORS"]
fn a_build_with_another_layout_is_refused_by_name() {
    let scratch = workload("gcc", "");
    for (settings, name) in [
        (preload("jemalloc-4.5.0"), "uses jemalloc"),
        (
            "LD_PRELOAD=libtcmalloc_minimal_debug.so.4".to_owned(),
            "uses the debugging tcmalloc",
        ),
    ] {
        let running = Running::start(&scratch, &format!("{settings} ./workload"));
        let run = scratch.gmonfix(&format!("leaks --pid {}", running.pid()));
        run.exits(1).says(name);
    }
}
