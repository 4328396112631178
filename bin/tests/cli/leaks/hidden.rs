//! Pointers and heaps that a scan could overlook. A block is `definite` only if it is lost, and a gate
//! passes only if the whole heap was seen. The programs are those of `shapes.c`.

use serde_json::Value;

use super::fresh::{JEMALLOC, Running, tool};
use super::shapes::{KEPT, LOST, Shape, assert_kept_as, blocks, built};
use super::{blocks_under, rows, scan};
use crate::harness::{Scratch, named, warning_codes};

/// No block is definite, and the gate on `subject` gives `reason` for not deciding.
#[track_caller]
fn assert_undecided(scratch: &Scratch, subject: &str, reason: &str) {
    assert_eq!(blocks(&scan(scratch, subject), "definite"), 0);
    let run = scratch.gmonfix(&format!("leaks {subject} --fail-on definite"));
    run.exits(1).says("--fail-on cannot decide").says(reason);
}

/// Scans `shape` alive, and then from the core `saved` that this writes.
fn scan_and_save(scratch: &Scratch, shape: &Shape<'_>) -> [Value; 2] {
    let alive = format!("--pid {} --save saved", shape.pid);
    [&*alive, "saved"].map(|subject| scan(scratch, &format!("{subject} --reachable")))
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn pointers_that_the_kernel_holds_are_roots_and_are_saved() {
    let scratch = built("");
    for (name, root) in [
        ("in_epoll", "the kernel's epoll sets"),
        ("in_timers", "the kernel's timers"),
        ("in_signals", "the kernel's queued signals"),
        ("in_pipe", "the kernel's pipes"),
        ("in_eventfd", "the kernel's eventfd counters"),
        ("in_ring_buffers", "the kernel's io_uring requests"),
    ] {
        let shape = Shape::start(&scratch, name);
        // A later scan shows that an earlier one has taken nothing from the process.
        let [alive, saved] = scan_and_save(&scratch, &shape);
        for answer in [alive, saved, shape.scan_alive()] {
            assert_kept_as(&answer, "reachable");
            assert_eq!(blocks_under(&answer, root), KEPT);
        }
    }
    let backtrace = scratch.shell("gdb -nx -batch shapes saved -ex bt");
    backtrace.ok().prints("wait_for_scan");
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn requests_that_the_kernel_does_not_show_leave_no_block_definite() {
    let scratch = built("");
    for (name, reason) in [
        ("in_ring_requests", "io_uring requests"),
        ("in_aio", "aio requests"),
    ] {
        let shape = Shape::start(&scratch, name);
        scan_and_save(&scratch, &shape);
        shape.scan_core();
        for subject in [&format!("--pid {}", shape.pid), "saved", "core"] {
            assert_undecided(&scratch, subject, reason);
        }
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn a_mapping_that_a_core_leaves_out_leaves_no_block_definite() {
    let scratch = built("");
    for name in ["not_dumped", "shared_file"] {
        let shape = Shape::start(&scratch, name);
        for answer in scan_and_save(&scratch, &shape) {
            assert_kept_as(&answer, "reachable");
        }
        let answer = shape.scan_core();
        assert_eq!(
            warning_codes(&answer),
            ["mappings-left-out", "incomplete-scan"]
        );
        assert_undecided(&scratch, "core", "could hold pointers are missing");
    }
}

#[test]
#[ignore = "second tier: needs gcc and gcc-i686-linux-gnu"]
fn a_chain_of_unaligned_pointers_is_followed_to_its_end() {
    let scratch = built("");
    scratch
        .shell("i686-linux-gnu-gcc -O0 -pthread shapes.c -o narrow")
        .ok();
    for program in ["shapes", "narrow"] {
        let shape = Shape::start_with(&scratch, &format!("./{program} packed_list"));
        let answer = scan(&scratch, &format!("--pid {} --retained", shape.pid));
        assert_eq!(blocks(&answer, "definite"), LOST);
        assert_eq!(blocks(&answer, "possible"), KEPT - 1);
        assert_eq!(blocks_under(&answer, "words"), KEPT);
        assert_eq!(answer["retained"][0]["blocks"], KEPT);
    }
}

#[test]
#[ignore = "second tier: needs gcc, libjemalloc2, libtcmalloc-minimal4 and GMONFIX_ALLOCATORS"]
fn the_cache_of_a_thread_that_a_fork_has_left_behind_is_not_lost() {
    let scratch = built("-DLOST=0");
    let older = format!(
        "LD_PRELOAD={}/libjemalloc-5.2.1/lib/libjemalloc.so.2",
        tool("GMONFIX_ALLOCATORS")
    );
    for allocator in ["", JEMALLOC, &older, "LD_PRELOAD=libtcmalloc_minimal.so.4"] {
        let shape = Shape::start_with(&scratch, &format!("{allocator} ./shapes thread_after_fork"));
        scratch
            .gmonfix(&format!("leaks --pid {} --fail-on definite", shape.pid))
            .ok();
    }
}

#[test]
#[ignore = "second tier: needs gcc and libgoogle-perftools4"]
fn the_table_of_tcmallocs_profiler_hides_no_leak() {
    let scratch = built("-DLOST=1000");
    for setting in ["HEAPPROFILE=heap", "HEAPCHECK=normal"] {
        let command = format!("LD_PRELOAD=libtcmalloc.so.4 {setting} ./shapes plain");
        let answer = Shape::start_with(&scratch, &command).scan_alive();
        let is_lost = |group: &&Value| group["verdict"] == "definite";
        let lost = Vec::from_iter(rows(&answer["groups"]).iter().filter(is_lost));
        assert_eq!(lost.len(), 1, "{lost:?}");
        // Old pointers may keep a few.
        assert!(
            (990..=1000).contains(&blocks(&answer, "definite")),
            "{lost:?}"
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc"]
fn an_address_and_a_length_are_not_taken_for_a_coroutines_stack() {
    let scratch = built("");
    let answer = Shape::start(&scratch, "stack_lookalike").scan_alive();
    assert_eq!(blocks(&answer, "definite"), LOST + 1);
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_heap_that_is_mostly_not_mallocs_does_not_pass() {
    let scratch = built("-DLOST=0");
    let shape = Shape::start(&scratch, "own_heap");
    let subject = format!("--pid {}", shape.pid);
    assert_undecided(&scratch, &subject, "most of the heap is not from malloc");
    let page = scratch.gmonfix(&format!("leaks {subject} --format html"));
    page.ok().prints(r#""may_hide_leaks":true"#);
}

#[test]
#[ignore = "second tier: needs gcc"]
fn generated_code_is_no_heap_of_the_programs_own() {
    let scratch = built("-DLOST=0");
    let shape = Shape::start(&scratch, "much_code");
    let answer = scan(&scratch, &format!("--pid {} --fail-on definite", shape.pid));
    assert_eq!(named(&answer["other"], "generated code")["bytes"], 4 << 20);
    assert_eq!(answer["gate"]["result"], "passed");
}

/// The address of the lost block stays in a vector register, as one does after `memmove`.
#[cfg(target_arch = "x86_64")]
const OLD_VECTOR_REGISTER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
unsigned long hidden;
void lose(void) { hidden = ~(unsigned long)calloc(1, 200); }
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    lose(), puts("ready"), fflush(stdout);
    asm volatile("mov %0, %%rax; not %%rax; movq %%rax, %%xmm7; xor %%eax, %%eax" ::"m"(hidden) : "rax", "xmm7");
    pause();
}
"#;

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "second tier: needs gcc"]
fn the_vector_registers_of_a_thread_that_waits_in_glibc_hide_no_leak() {
    let scratch = Scratch::new();
    scratch.write("app.c", OLD_VECTOR_REGISTER);
    scratch.shell("gcc -Wl,-z,now app.c -o app").ok();
    let running = Running::start(&scratch, "./app");
    running.wait_until_asleep();
    assert_eq!(blocks(&running.scan(&scratch), "definite"), 1);
}

const LOSES_A_HUNDRED: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 0; i < 100; i++) memset(malloc(300), 1, 300);
    puts("ready"), fflush(stdout), pause();
}
"#;

fn built_with(command: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app.c", LOSES_A_HUNDRED);
    scratch.shell(command).ok();
    scratch
}

#[test]
#[ignore = "second tier: needs gcc, gdb, libmimalloc-dev, libjemalloc2 and GMONFIX_ALLOCATORS"]
fn an_allocator_that_cannot_be_walked_is_refused_only_if_it_is_used() {
    let scratch = built_with("gcc app.c -o app -Wl,--no-as-needed -lmimalloc");
    let running = Running::start(&scratch, "./app");
    let run = scratch.gmonfix(&format!("leaks --pid {}", running.pid()));
    run.exits(1).says("the process uses mimalloc");
    let old = format!(
        "{}/jemalloc-4.5.0/lib/libjemalloc.so.2",
        tool("GMONFIX_ALLOCATORS")
    );
    for first in ["libc.so.6", "libjemalloc.so.2", &format!("libc.so.6:{old}")] {
        let running = Running::start(&scratch, &format!("LD_PRELOAD={first} ./app"));
        running.dump(&scratch);
        for answer in [running.scan(&scratch), scan(&scratch, "core")] {
            assert!(
                (98..=100).contains(&blocks(&answer, "definite")),
                "{answer}"
            );
        }
    }
}

#[test]
#[ignore = "second tier: needs musl-tools"]
fn musl_is_named() {
    for flags in ["", "-static"] {
        let scratch = built_with(&format!("musl-gcc {flags} app.c -o app"));
        let running = Running::start(&scratch, "./app");
        let run = scratch.gmonfix(&format!("leaks --pid {}", running.pid()));
        run.exits(1).says("the process uses musl's malloc");
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn a_stripped_library_with_next_to_no_memory_gets_no_warning() {
    let scratch = built_with(
        "echo 'void *malloc(unsigned long), *kept; \
         __attribute__((constructor)) static void start(void) { kept = malloc(8); }' > small.c; \
         gcc -s -shared -fPIC small.c -o libsmall.so; gcc -g app.c -o app",
    );
    let command =
        "LD_PRELOAD=libjemalloc.so.2:./libsmall.so MALLOC_CONF=prof:true,lg_prof_sample:0 ./app";
    let running = Running::start(&scratch, command);
    let answer = scan(&scratch, &format!("--pid {} --reachable", running.pid()));
    assert_eq!(named(&answer["groups"], "main")["verdict"], "definite");
    assert_eq!(warning_codes(&answer), [""; 0]);
}
