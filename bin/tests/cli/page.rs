//! The HTML pages in Chromium and Firefox. The scripts in `tests/browser/` do the clicking.

use std::fs::File;

use gmonfix::export::{self, Format};
use gmonfix::profile::{Metric, ProfileBuilder, Unit};
use gmonfix::report::{Options, Report};

use crate::harness::{Scratch, repository};

/// Each page, and the command that writes it and the JSON to hold it against.
#[rustfmt::skip]
const PAGES: [(&str, &str); 15] = [
    ("calls", "report --dll app.exe --lines --source parse"),
    ("heap", "report gperftools.0003.heap --source put"),
    ("against", "report gperftools.000?.heap --series --baseline gperftools.0001.heap --ignore net::"),
    ("tall", "report tall.folded --sort name"),
    ("taller", "report taller.folded --baseline tall.folded"),
    ("series", "report gperftools.000?.heap --policy components.policy"),
    ("change", "report gperftools.0001.heap --baseline gperftools.0003.heap"),
    ("inlined", "report inlined.*.heap"),
    ("sizes", "leaks glibc.core.zst"),
    ("names", "report names.folded"),
    ("brackets", "report run1.folded run2.folded --series --policy kernel.policy"),
    ("wide", "report wide.folded"),
    ("leaks", "leaks libumem.core.zst --suppress cycle.txt"),
    ("grown", "leaks later.core.zst --baseline glibc.core.zst --retained"),
    ("clean", "leaks libumem.core.zst --suppress all.txt"),
];

/// A program that allocates 12 MiB in an inlined function, and 6 MiB and 2 KiB in others.
const INLINED: &str = "#include <stdlib.h>
void *volatile kept;
static inline __attribute__((always_inline)) void reserve(void) { kept = malloc(12 << 20); }
void load(void) { reserve(); }
void cache(void) { kept = malloc(6 << 20); }
int main(void) { load(); cache(); kept = malloc(2048); }
";

/// A program with more frames in its stacks than a page has room for, and one large block that it frees.
/// `STACKS` is to be replaced by their number.
const DEEP: &str = "#include <stdlib.h>
void *volatile kept;
void a(int, unsigned), b(int, unsigned);
#define F(name) void name(int d, unsigned r) { if (!d) kept = malloc(16); else (r & 1 ? a : b)(d - 1, r >> 1); }
F(a) F(b)
void load_index(void) { kept = malloc(224 << 20); free(kept); }
void unwanted(void) { kept = malloc(4096); }
int main(void) { for (unsigned i = 0; i < STACKS; i++) a(110, i * 2654435761u); load_index(); unwanted(); }
";

/// A program with a thread that works and one that waits.
const THREADS: &str = r#"#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
void *work(void *none) { prctl(PR_SET_NAME, "busy"); while (clock() < CLOCKS_PER_SEC / 2) for (volatile int i = 0; i < 9999; i++); return none; }
void *rest(void *none) { prctl(PR_SET_NAME, "idle"); pause(); return none; }
int main(void) { pthread_t one, other; pthread_create(&other, 0, rest, 0); pthread_create(&one, 0, work, 0); pthread_join(one, 0); }
"#;

/// Massif's snapshots at 1, 3.5 and 5 seconds. The first is from before `late_work` allocated.
const TIMED: &str = "desc: (none)
cmd: ./a
time_unit: ms
snapshot=0
time=1000
mem_heap_B=8
mem_heap_extra_B=0
mem_stacks_B=0
heap_tree=detailed
n1: 8 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n0: 8 0x10: early (a.c:1)
snapshot=1
time=3500
mem_heap_B=15
mem_heap_extra_B=0
mem_stacks_B=0
heap_tree=detailed
n2: 15 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n0: 8 0x10: early (a.c:1)
 n0: 7 0x20: late_work (a.c:2)
snapshot=2
time=5000
mem_heap_B=17
mem_heap_extra_B=0
mem_stacks_B=0
heap_tree=detailed
n2: 17 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n0: 8 0x10: early (a.c:1)
 n0: 9 0x20: late_work (a.c:2)
";

/// Writes a comparison in which one function grows by a second, and one shrinks by next to nothing.
fn write_slower_page(scratch: &Scratch) {
    let profile = |grew: f64, same: f64| {
        let mut builder =
            ProfileBuilder::new("run", vec![Metric::new("seconds", Unit::Seconds)]).unwrap();
        for (name, seconds) in [("grew", grew), ("same", same)] {
            let frame = builder.frame(name);
            builder.sample(&[frame], &[seconds]).unwrap();
        }
        vec![builder.finish()]
    };
    let report = Report::new(profile(2.0, 1.0), profile(1.0, 1.0001), Options::default()).unwrap();
    let page = File::create(scratch.path("slower.html")).unwrap();
    export::write(&report, Format::Html, page).unwrap();
}

/// A folder with the samples that the pages are made of.
fn samples() -> Scratch {
    let scratch = Scratch::with_sample("win64-exe");
    for folder in ["heap", "policies", "cores", "tools"] {
        scratch.copy_from(&repository("samples").join(folder), "");
    }
    scratch
}

/// Builds `source` as the program `name`, and has jemalloc dump its heap at exit.
fn dump_heap(scratch: &Scratch, name: &str, source: &str) {
    scratch.write(&format!("{name}.c"), source);
    let profiler = "LD_PRELOAD=libjemalloc.so.2 \
        MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0,prof_accum:true";
    let script = format!("gcc -g {name}.c -o {name} && {profiler},prof_prefix:{name} ./{name}");
    scratch.shell(&script).ok();
}

/// Runs the scripts of `tests/browser/` whose names match the shell's `pattern`.
fn run_scripts(scratch: &Scratch, pattern: &str) {
    let tests = repository("bin/tests/browser");
    let script = format!(
        "node --test --test-concurrency=1 '{}'/{pattern}.test.mjs",
        tests.display()
    );
    scratch.shell(&script).ok();
}

#[test]
#[ignore = "second tier: needs Chromium, Firefox, Node.js, gcc and jemalloc"]
fn the_figures_on_a_page_are_those_of_the_json() {
    let scratch = samples();
    dump_heap(&scratch, "less", &DEEP.replace("STACKS", "4000"));
    dump_heap(&scratch, "deep", &DEEP.replace("STACKS", "18000"));
    scratch.write(
        "index.policy",
        "index malloc load_index.*\ntree malloc .*\n",
    );
    scratch.write("timed.out", TIMED);
    scratch.write("time.policy", "second optional optional\nall malloc .*\n");
    scratch.write("threads.c", THREADS);
    let record =
        "gcc -g -pthread threads.c -o threads && gmonfix record -o threads.recorded -- ./threads";
    scratch.shell(record).ok();
    run_scripts(&scratch, "figures");
}

#[test]
#[ignore = "second tier: needs Chromium, Firefox, Node.js, gcc and jemalloc"]
fn the_pages_work_in_browsers() {
    let scratch = samples();
    let string = "std::basic_string<char, std::char_traits<char>, some::very::long::allocator<char>, and_more>";
    let names = format!(
        "main;</script><b> 10\nmain;<!--<script><img src=x onerror=alert(1)> 5\nmain;{string}::append({string} const&) 1\n"
    );
    scratch.write("names.folded", names);
    let wide: String = (0..100_000)
        .map(|number| format!("main;f{number} 1\n"))
        .collect();
    scratch.write("wide.folded", wide);
    let tall = Vec::from_iter((0..400).map(|number| format!("f{number}")));
    scratch.write("tall.folded", tall.join(";") + " 1\n");
    let taller = tall.join(";") + " 901\nf0;f210;leaf 19000\n";
    scratch.write("taller.folded", taller);
    scratch.write(
        "run1.folded",
        "main;(anonymous namespace)::parse(int) 5\nmain;<T as Drop>::drop 3\nmain;[vdso] 1\n",
    );
    scratch.write("run2.folded", "main;work 4\nmain;[kernel] 2\n");
    scratch.write("kernel.policy", "kernel malloc .*kernel.*\n");
    scratch.write("cycle.txt", "leak:lose_cycle\n");
    scratch.write("all.txt", "leak:*\n");
    dump_heap(&scratch, "inlined", INLINED);
    for (page, command) in PAGES {
        for extension in ["html", "json"] {
            scratch
                .gmonfix(&format!("{command} -o {page}.{extension}"))
                .ok();
        }
    }
    write_slower_page(&scratch);
    run_scripts(&scratch, "{groups,looks,profile}");
}
