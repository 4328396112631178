//! The pages of `leaks` and `stacks` in Chromium and Firefox. `tests/browser/process/` holds them against the JSON.

use super::fresh::Running;
use crate::harness::{Scratch, repository};
use std::collections::BTreeSet;

/// Each page that needs no running process, and the command that writes it.
#[rustfmt::skip]
const PAGES: [(&str, &str); 9] = [
    ("leaks", "leaks libumem.core.zst --suppress cycle.txt"),
    ("focused", "leaks libumem.core.zst --focus lose_list"),
    ("sizes", "leaks glibc.core.zst"),
    ("clean", "leaks libumem.core.zst --suppress all.txt --fail-on definite"),
    ("changed", "leaks later.core.zst --baseline glibc.core.zst"),
    ("guessed", "stacks glibc.core.zst --sysroot ."),
    ("minidump", "stacks crash.dmp"),
    ("assertion", "stacks <b>&.core"),
    ("overflow", "stacks overflow.core"),
];

/// Writes the page `name`, and the JSON of the same `command`.
fn write_page(scratch: &Scratch, name: &str, command: &str) {
    for extension in ["html", "json"] {
        let command = format!("{command} -o {name}.{extension}");
        scratch.gmonfix(&command).ok();
    }
}

/// Scans a server twice as it runs, and compares the scans.
fn write_page_of_growth(scratch: &Scratch) {
    let mut server = Running::start(scratch, "./server");
    let scan = format!("leaks --pid {}", server.pid());
    server.wait_until_asleep();
    scratch.gmonfix(&format!("{scan} --save earlier")).ok();
    server.grow();
    server.wait_until_asleep();
    let comparison = format!("{scan} --baseline earlier --retained");
    write_page(scratch, "grown", &comparison);
    // Folded stacks have the old and the new bytes of each path. Only the server's variable has changed.
    let folded = scratch
        .gmonfix(&format!("{comparison} --format folded"))
        .ok()
        .stdout;
    let changed = folded.lines().filter(|line| {
        let mut counts = line.rsplit(' ');
        counts.next() != counts.next()
    });
    let roots = BTreeSet::from_iter(changed.filter_map(|line| line.split(';').next()));
    assert_eq!(Vec::from_iter(roots), ["g_server"], "{folded}");
}

#[test]
#[ignore = "second tier: needs Chromium, Firefox, Node.js and g++"]
fn the_pages_of_a_process_have_the_figures_of_the_json() {
    let scratch = Scratch::with_sample("cores");
    for folder in ["minidump", "recorded"] {
        scratch.copy_from(&repository("samples").join(folder), "");
    }
    scratch.write("server.cpp", include_str!("server.cpp"));
    scratch.write("crashing.cpp", include_str!("../crashing.cpp"));
    scratch.write("cycle.txt", "leak:lose_cycle\n");
    scratch.write("all.txt", "leak:*\n");
    let preparation = "g++ -O1 -g -pthread server.cpp -o server
        g++ -O2 -g -w -pthread crashing.cpp -o crashing
        gcc -O2 -g -w -pthread leaky.c -o leaky
        (ulimit -c unlimited -s 256
            ./crashing assert || mv core '<b>&.core'
            ./crashing overflow || mv core overflow.core)
        for extension in html json; do gmonfix leaks -o command.$extension -- ./leaky spawns ./leaky family; done";
    scratch.shell(preparation).ok();
    for (name, command) in PAGES {
        write_page(&scratch, name, command);
    }
    write_page_of_growth(&scratch);
    let tests = repository("bin/tests/browser/process");
    let script = format!("node --test '{}'/pages.test.mjs", tests.display());
    scratch.shell(&script).ok();
}
