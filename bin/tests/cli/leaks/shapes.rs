//! Healthy programs that hold their blocks as servers and runtimes do. See `shapes.c`.

use serde_json::Value;

use super::fresh::{JEMALLOC, Running, gcore};
use super::{blocks_under, rows, scan};
use crate::harness::{Scratch, named, warning_codes};

pub(super) const KEPT: u64 = 50;
pub(super) const LOST: u64 = 7;

pub(super) fn built(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("shapes.c", include_str!("shapes.c"));
    scratch.write("lib.c", "void *in_library = &in_library;\n");
    let script =
        format!("gcc -O0 -pthread {flags} shapes.c -o shapes; gcc -shared lib.c -o lib0.so");
    scratch.shell(&script).ok();
    scratch
}

/// The program in one of its shapes, and the process that has that shape, which may be its child.
pub(super) struct Shape<'a> {
    scratch: &'a Scratch,
    pub(super) pid: u32,
    _running: Running,
}

impl<'a> Shape<'a> {
    pub(super) fn start(scratch: &'a Scratch, name: &str) -> Self {
        Self::start_with(scratch, &format!("./shapes {name}"))
    }

    pub(super) fn start_with(scratch: &'a Scratch, command: &str) -> Self {
        eprintln!("{command}");
        let running = Running::start(scratch, command);
        Self {
            scratch,
            pid: running.printed.trim().parse().unwrap(),
            _running: running,
        }
    }

    pub(super) fn scan_alive(&self) -> Value {
        scan(self.scratch, &format!("--pid {} --reachable", self.pid))
    }

    pub(super) fn scan_core(&self) -> Value {
        gcore(self.scratch, self.pid);
        scan(self.scratch, "core --reachable")
    }
}

pub(super) fn blocks(answer: &Value, verdict: &str) -> u64 {
    answer["summary"][verdict]["blocks"].as_u64().unwrap()
}

/// The kept blocks all have `verdict`, just the lost ones are definite, and there is no warning.
#[track_caller]
pub(super) fn assert_kept_as(answer: &Value, verdict: &str) {
    let kept = named(&answer["groups"], "312-byte blocks");
    assert_eq!(
        (&kept["verdict"], &kept["blocks"]),
        (&verdict.into(), &KEPT.into())
    );
    assert_eq!(
        (blocks(answer, "definite"), blocks(answer, "indirect")),
        (LOST, 0)
    );
    assert_eq!(warning_codes(answer), [""; 0]);
}

#[test]
#[ignore = "second tier: needs gcc, and root"]
fn shared_pages_that_a_forked_child_has_not_touched_are_roots() {
    let scratch = built("");
    for kind in ["", "_read_only", "_system_v", "_file", "_sparse"] {
        assert_kept_as(
            &Shape::start(&scratch, &format!("shared{kind}")).scan_alive(),
            "reachable",
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn shared_memory_that_a_core_leaves_out_is_missing() {
    let scratch = built("");
    assert_kept_as(&Shape::start(&scratch, "shared").scan_core(), "reachable");
    let table = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    for name in ["shared_not_dumped", "shared_named"] {
        let command = format!("TABLE={} ./shapes {name}", table.path().display());
        let answer = Shape::start_with(&scratch, &command).scan_core();
        assert_eq!(
            (blocks(&answer, "definite"), blocks(&answer, "possible")),
            (0, KEPT + LOST)
        );
        assert_eq!(
            warning_codes(&answer),
            ["mappings-left-out", "incomplete-scan"]
        );
        scratch.gmonfix("leaks core --fail-on definite").exits(1);
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn a_gate_passes_if_the_roots_that_there_are_lead_to_every_block() {
    let scratch = built("-DLOST=0");
    let answer = Shape::start(&scratch, "unused_shared_not_dumped").scan_core();
    assert_eq!(answer["coverage"]["missing"], 4096);
    assert_eq!(warning_codes(&answer), [""; 0]);
    scratch.gmonfix("leaks core --fail-on definite").ok();
}

#[test]
#[ignore = "second tier: needs gcc"]
fn the_stacks_that_a_child_inherits_from_other_threads_are_roots() {
    let scratch = built("");
    assert_kept_as(
        &Shape::start(&scratch, "forked_from_threads").scan_alive(),
        "reachable",
    );
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn tagged_and_unaligned_pointers_and_operands_of_generated_code_make_a_block_possible() {
    let scratch = built("-no-pie");
    for (name, disguise) in [
        ("tagged", "tagged"),
        ("boxed", "tagged"),
        ("packed", "unaligned"),
        ("jit", "in-code"),
        ("jit_short", "in-code"),
        ("jit_sealed", "in-code"),
        ("jit_in_block", "in-code"),
    ] {
        let shape = Shape::start(&scratch, name);
        assert_kept_as(&shape.scan_alive(), "possible");
        let answer = shape.scan_core();
        assert_kept_as(&answer, "possible");
        let example = named(&answer["groups"], "312-byte blocks")["example"]
            .as_str()
            .unwrap();
        let chain = scan(&scratch, &format!("core --why {example}"))["why"].take();
        assert!(chain["root"].is_string());
        assert_eq!(rows(&chain["links"]).last().unwrap()["disguise"], disguise);
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn guard_regions_cause_no_false_leak() {
    let scratch = built("");
    for name in ["guarded_stack", "guarded_cached_stack"] {
        let shape = Shape::start(&scratch, name);
        assert_kept_as(&shape.scan_alive(), "reachable");
        // Whether the stack is blank depends on the kernel and on gdb.
        let answer = shape.scan_core();
        if warning_codes(&answer).contains(&"blank-stacks") {
            assert_eq!(blocks(&answer, "definite"), 0);
        } else {
            assert_kept_as(&answer, "reachable");
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn a_heap_is_found_in_a_core_without_the_headers_of_its_binaries() {
    let scratch = built("");
    let answer = Shape::start(&scratch, "no_headers").scan_core();
    assert_kept_as(&answer, "reachable");
    assert_eq!(answer["owners"][0]["roots"][0], "words");
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_table_that_looks_like_a_large_block_is_a_root() {
    let scratch = built("");
    assert_kept_as(
        &Shape::start(&scratch, "lookalike").scan_alive(),
        "reachable",
    );
}

#[test]
#[ignore = "second tier: needs gcc"]
fn reserved_address_space_takes_no_room_in_a_snapshot() {
    let scratch = built("");
    let shape = Shape::start(&scratch, "reserved");
    // The limit is in kilobytes, and a file's holes count towards it.
    let script = format!(
        "ulimit -f 65536; gmonfix leaks --pid {} --reachable --format json",
        shape.pid
    );
    assert_kept_as(&scratch.shell(&script).json(), "reachable");
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_mapping_after_a_library_is_not_among_its_variables() {
    let scratch = built("");
    let answer = Shape::start(&scratch, "after_library").scan_alive();
    let root = answer["owners"][0]["roots"][0].as_str().unwrap();
    assert!(root.starts_with("mapping at"), "{root}");
    assert_eq!(blocks_under(&answer, root), KEPT);
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn more_modules_than_descriptors_are_all_read() {
    let scratch = built("");
    for number in 1..1100 {
        scratch.write(&format!("lib{number}.so"), scratch.read("lib0.so"));
    }
    let shape = Shape::start(&scratch, "many_libraries");
    gcore(&scratch, shape.pid);
    for subject in ["core".to_owned(), format!("--pid {}", shape.pid)] {
        let script = format!("ulimit -n 1024; gmonfix leaks {subject} --format json");
        let answer = scratch.shell(&script).json();
        assert_eq!(blocks_under(&answer, "in_library"), 1100);
    }
}

#[test]
#[ignore = "second tier: needs gcc, and root"]
fn the_binaries_of_a_process_are_found_when_their_paths_lead_elsewhere() {
    let scratch = built("");
    let owner = |shape: &Shape<'_>| shape.scan_alive()["owners"][0]["roots"][0].take();
    scratch.shell("mkdir inside; cp shapes gone").ok();

    let mount = "mount -t tmpfs none inside; cp shapes inside/server; exec inside/server plain";
    let in_container = Shape::start_with(&scratch, &format!("unshare --mount sh -ec '{mount}'"));
    assert_eq!(owner(&in_container), "words");

    let outlived = Shape::start_with(&scratch, "./gone plain");
    scratch.shell("rm gone").ok();
    assert_eq!(owner(&outlived), "words");
    scratch.shell("cp lib0.so gone").ok();
    assert_eq!(owner(&outlived), "words");
}

/// The thread's argument is a block just above its stack. Added to the low address of its function,
/// that gives a number which looks like the top of the stack.
const THREAD_WITH_ARGUMENT: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
void *kept[100];
void *work(void *buffer) { puts("ready"), fflush(stdout), pause(); return buffer; }
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 0; i < 100; i++) kept[i] = malloc(100);
    pthread_t thread;
    pthread_create(&thread, NULL, work, malloc(4 << 20));
    return pthread_join(thread, NULL);
}
"#;

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn a_threads_function_and_argument_are_not_taken_for_the_bounds_of_its_stack() {
    let scratch = Scratch::new();
    scratch.write("app.c", THREAD_WITH_ARGUMENT);
    scratch.shell("gcc -no-pie -pthread app.c -o app").ok();
    let running = Running::start(&scratch, "./app");
    running.dump(&scratch);
    for answer in [running.scan(&scratch), scan(&scratch, "core")] {
        assert_eq!(blocks(&answer, "definite"), 0);
        assert_eq!(blocks_under(&answer, "kept"), 100);
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn the_caller_of_a_coroutine_in_a_local_array_is_a_root() {
    let scratch = built("");
    for name in ["local_coroutine", "local_coroutine_in_block"] {
        let shape = Shape::start(&scratch, name);
        for answer in [shape.scan_alive(), shape.scan_core()] {
            let kept = named(&answer["groups"], "312-byte blocks");
            assert_eq!(
                (&kept["verdict"], &kept["blocks"]),
                (&"reachable".into(), &KEPT.into())
            );
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn jemalloc_is_read_after_it_has_unmapped_its_lowest_extents() {
    let scratch = built("");
    let command = format!("{JEMALLOC} MALLOC_CONF=retain:false ./shapes unmapped_extents");
    let answer = Shape::start_with(&scratch, &command).scan_alive();
    let kept = named(&answer["groups"], "320-byte blocks");
    assert_eq!(
        (&kept["verdict"], &kept["blocks"]),
        (&"reachable".into(), &KEPT.into())
    );
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn jemallocs_cache_hides_no_leak_of_a_thread_whose_stack_is_a_block() {
    let scratch = built("-DLOST=50");
    let command = format!("{JEMALLOC} ./shapes stack_from_malloc");
    let answer = Shape::start_with(&scratch, &command).scan_alive();
    // Each thread loses 50. Old pointers may keep a few.
    assert!(
        (95..=100).contains(&blocks(&answer, "definite")),
        "{}",
        answer["summary"]
    );
}

#[test]
#[ignore = "second tier: needs gcc"]
fn free_pages_of_zeros_are_resident_in_a_saved_core_too() {
    let scratch = built("");
    let shape = Shape::start(&scratch, "freed_zeros");
    let alive = scan(&scratch, &format!("--pid {} --save saved", shape.pid));
    let free = |answer: &Value| answer["memory"]["free"].as_u64().unwrap();
    assert!(free(&alive) > 199 * 100_000);
    assert_eq!(free(&scan(&scratch, "saved")), free(&alive));
}
