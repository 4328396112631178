//! The HTML pages in Chromium and Firefox. The scripts in `tests/browser/` do the clicking.

use std::fs::File;

use gmonfix::export::{self, Format};
use gmonfix::profile::{Metric, ProfileBuilder, Unit};
use gmonfix::report::{Options, Report};

use crate::harness::{Scratch, repository};

/// Each page, and the command that writes it and the JSON to hold it against.
#[rustfmt::skip]
const PAGES: [(&str, &str); 13] = [
    ("calls", "report --dll app.exe --lines"),
    ("heap", "report gperftools.0003.heap --source put"),
    ("first", "report gperftools.0001.heap"),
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

#[test]
#[ignore = "second tier: needs Chromium, Firefox, Node.js, gcc and jemalloc"]
fn the_pages_work_in_browsers() {
    let scratch = Scratch::with_sample("win64-exe");
    for folder in ["heap", "policies", "cores"] {
        scratch.copy_from(&repository("samples").join(folder), "");
    }
    let string = "std::basic_string<char, std::char_traits<char>, some::very::long::allocator<char>, and_more>";
    let names = format!(
        "main;</script><b> 5\nmain;<!--<script><img src=x onerror=alert(1)> 2\nmain;{string}::append({string} const&) 1\n"
    );
    scratch.write("names.folded", names);
    let wide: String = (0..100_000)
        .map(|number| format!("main;f{number} 1\n"))
        .collect();
    scratch.write("wide.folded", wide);
    scratch.write(
        "run1.folded",
        "main;(anonymous namespace)::parse(int) 5\nmain;<T as Drop>::drop 3\nmain;[vdso] 1\n",
    );
    scratch.write("run2.folded", "main;work 4\nmain;[kernel] 2\n");
    scratch.write("kernel.policy", "kernel malloc .*kernel.*\n");
    scratch.write("cycle.txt", "leak:lose_cycle\n");
    scratch.write("all.txt", "leak:*\n");
    scratch.write("inlined.c", INLINED);
    let profiler = "LD_PRELOAD=libjemalloc.so.2 \
        MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:inlined";
    scratch
        .shell(&format!(
            "gcc -g inlined.c -o inlined && {profiler} ./inlined"
        ))
        .ok();
    for (page, command) in PAGES {
        for extension in ["html", "json"] {
            scratch
                .gmonfix(&format!("{command} -o {page}.{extension}"))
                .ok();
        }
    }
    write_slower_page(&scratch);
    let tests = repository("bin/tests/browser");
    let script = format!(
        "node --test --test-concurrency=1 '{}'/*.test.mjs",
        tests.display()
    );
    scratch.shell(&script).ok();
}
