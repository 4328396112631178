//! A file that is cut short is known to be, wherever its format shows it.

use super::{report, report_of_text};
use crate::harness::{Scratch, warning_codes};

#[track_caller]
fn is_truncated(text: &str) -> bool {
    warning_codes(&report_of_text(text)).contains(&"truncated")
}

/// `text` up to the end of the last `marker` in it.
fn up_to<'a>(text: &'a str, marker: &str) -> &'a str {
    &text[..text.rfind(marker).unwrap() + marker.len()]
}

#[test]
fn heaptrack_ends_with_its_counts_or_its_resident_size() {
    let interpreted = "v 10400 3\ns 1 f\ni 10 0 1\nt 1 0\na 8 1\n+ 0\n";
    assert!(is_truncated(interpreted));
    assert!(is_truncated(&format!("{interpreted}R 10\n")));
    assert!(!is_truncated(&format!(
        "{interpreted}R 10\n\n# strings: 1\n# ips: 1\n"
    )));
    let raw = "v 10400 3\nx 4 /app\nt 1010 0\n+ 8 1 a0\n";
    assert!(is_truncated(raw));
    assert!(!is_truncated(&format!("{raw}c 5\nR 10\n")));
}

#[test]
fn massif_ends_with_a_whole_snapshot() {
    let whole = Scratch::with_sample("tools").text("massif.out");
    for marker in ["\n#-", "\nsnapshot=", "\nmem_heap_B=", ": mai"] {
        assert!(is_truncated(up_to(&whole, marker)), "{marker}");
    }
    assert!(!is_truncated(whole.trim_end()));
}

#[test]
fn perf_ends_with_a_whole_call_chain() {
    let sample = "app 4 5.1: cycles:\n\t1200 parse (/opt/app)\n\t1100 main (/opt/app)\n\n";
    let whole = sample.repeat(2);
    assert!(is_truncated(up_to(&whole, "parse (/opt/app)\n")));
    assert!(is_truncated(up_to(&whole, "cycles:\n")));
    assert!(!is_truncated(whole.trim_end()));
}

#[test]
fn a_leak_report_ends_with_a_whole_stack_and_a_whole_summary() {
    let whole = Scratch::with_sample("tools").text("valgrind.log");
    assert!(is_truncated(up_to(
        &whole,
        "definitely lost: 1,000 bytes in 10 blocks\n"
    )));
    let quiet = "==7== 8 bytes in 1 blocks are definitely lost in loss record 1 of 1\n\
                 ==7==    at 0x4841848: malloc (vg_replace_malloc.c:431)\n\
                 ==7==    by 0x109180: fill (table.c:9)\n";
    assert!(is_truncated(quiet));
    assert!(!is_truncated(&format!("{quiet}==7== \n")));
    assert!(is_truncated(up_to(
        include_str!("drmemory.txt"),
        "FINAL SUMMARY:\n"
    )));
}

#[test]
fn a_dump_ends_with_all_its_mappings() {
    let scratch = Scratch::with_sample("heap");
    let whole = scratch.text("jemalloc.heap");
    let (rows, mappings) = whole.split_once("MAPPED_LIBRARIES:\n").unwrap();
    let first = String::from_iter(mappings.split_inclusive('\n').take(3));
    scratch.write("cut", format!("{rows}MAPPED_LIBRARIES:\n{first}"));
    assert!(warning_codes(&report(&scratch, "cut")).contains(&"truncated"));
}
