//! Cores that are cut short or damaged, and files that are no cores.

use super::{address_of, assert_no_false_leak, rows, scan, unpacked};
use crate::harness::{Scratch, warning_codes};

#[test]
fn a_core_that_is_cut_anywhere_has_no_false_leak() {
    let scratch = Scratch::with_sample("cores");
    for name in ["glibc", "libumem", "i386"] {
        let (core, printed) = (
            unpacked(&scratch, name),
            scratch.text(&format!("{name}.txt")),
        );
        let mut answered = 0;
        for length in (100..core.len()).step_by(core.len() / 23) {
            scratch.write("core", &core[..length]);
            let run = scratch.gmonfix("leaks core --list --format json --sysroot .");
            if run.status == Some(1) {
                run.says("error: core: ");
                continue;
            }
            let answer = run.json();
            assert!(warning_codes(&answer).contains(&"truncated-core"));
            assert_no_false_leak(&answer, &printed);
            answered += 1;
        }
        assert!(answered > 0, "{name}");
    }
}

#[test]
fn without_the_stack_lost_blocks_are_only_possible() {
    let scratch = Scratch::with_sample("cores");
    let core = unpacked(&scratch, "glibc");
    scratch.write("core", &core[..core.len() - (64 << 10)]);
    let answer = scan(&scratch, "core");
    assert_eq!(answer["summary"]["possible"]["blocks"], 25);
    assert!(answer["coverage"]["missing"].as_u64().unwrap() > 0);
    assert!(warning_codes(&answer).contains(&"incomplete-scan"));
}

#[test]
fn a_damaged_heap_is_scanned_around_the_damage() {
    let scratch = Scratch::with_sample("cores");
    let answer = scan(&scratch, "damaged.core.zst");
    assert_no_false_leak(&answer, &scratch.text("damaged.txt"));
    assert!(answer["summary"]["definite"]["blocks"].as_u64().unwrap() >= 17);
    assert_eq!(warning_codes(&answer), ["damaged-heap"]);
}

#[test]
fn verify_names_the_damaged_blocks() {
    let scratch = Scratch::with_sample("cores");
    let run = scratch.gmonfix("allocator damaged.core.zst --verify --format json");
    let heap: serde_json::Value = serde_json::from_str(&run.exits(3).stdout).unwrap();
    let found = rows(&heap["problems"])
        .iter()
        .map(|problem| problem["address"].as_str().unwrap());
    let printed = scratch.text("damaged.txt");
    assert_eq!(
        Vec::from_iter(found),
        ["victim", "freed"].map(|name| address_of(&printed, name))
    );
}

#[test]
fn other_files_are_sent_to_their_command() {
    let scratch = Scratch::with_sample("cores");
    (scratch.gmonfix("leaks planted"))
        .exits(1)
        .says("a binary, not a core");
    (scratch.gmonfix("leaks glibc.txt"))
        .exits(1)
        .says("`gmonfix report`");
    (scratch.gmonfix("report glibc.core.zst"))
        .exits(1)
        .says("gmonfix leaks");
    scratch.gmonfix("leaks").exits(2);
}

#[test]
#[cfg(not(any(target_os = "linux", windows)))]
fn a_running_process_needs_linux_or_windows() {
    (Scratch::new().gmonfix("leaks --pid 4711"))
        .exits(1)
        .says("only on Linux");
}
