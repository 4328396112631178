//! dmalloc and mtrace.

use super::*;

#[track_caller]
pub(super) fn assert_logged(report: &Value) {
    assert_eq!(report["total"]["inuse_space"], 400 + 1400 + 5000);
    assert_eq!(*own(report, "logged.c:22"), 400);
    assert_eq!(*own(report, "logged.c:26"), 5000);
    assert_eq!(*own(report, "load"), 1400);
}

#[test]
fn a_list_of_unfreed_blocks_and_a_replay_of_transactions_agree() {
    let scratch = sample();
    assert_logged(&report(&scratch, "dmalloc.log --dll logged"));
    let replayed = report(&scratch, "dmalloc-transactions.log --dll logged");
    assert_logged(&replayed);
    assert_eq!(
        replayed["total"]["alloc_space"],
        400 + 1400 + 70 + 10 + 12 + 5000
    );
}

#[test]
fn return_addresses_without_a_binary_ask_for_one() {
    assert_warns(
        &report(&sample(), "dmalloc.log"),
        "nameless-module",
        "--dll",
    );
}

#[test]
fn only_the_last_list_counts_and_unknown_blocks_are_in_it() {
    let scratch = Scratch::new();
    let heading = "1: 1: Dumping Not-Freed Pointers Changed Since Start:\n";
    let block =
        |address, size| format!("1: 1:  not freed: '{address}' ({size} bytes) from 'unknown'\n");
    scratch.write(
        "log",
        [heading, &block("0x10", 5), heading, &block("0x20", 7)].concat(),
    );
    assert_eq!(*own(&report(&scratch, "log"), "unknown"), 7);
}

#[test]
fn a_log_that_lists_less_than_dmalloc_counted_says_so() {
    let scratch = sample();
    let log = scratch.text("dmalloc.log");
    let kept = log
        .split_inclusive('\n')
        .filter(|line| !line.contains("(5000 bytes)"));
    scratch.write("short", kept.collect::<String>());
    assert_warns(
        &report(&scratch, "short"),
        "truncated",
        "5,000 bytes are missing",
    );
}

/// Enough of IBM-1047 for one message.
fn ebcdic(text: &str) -> Vec<u8> {
    let encode = |byte| match byte {
        b'a'..=b'i' => byte - b'a' + 0x81,
        b'j'..=b'r' => byte - b'j' + 0x91,
        b's'..=b'z' => byte - b's' + 0xa2,
        b'0'..=b'9' => byte - b'0' + 0xf0,
        _ => {
            b"\x40\x7a\x7d\x4d\x5d\x7e\x15"[b" :'()=\n".iter().position(|&at| at == byte).unwrap()]
        }
    };
    text.bytes().map(encode).collect()
}

#[test]
fn a_z_os_log_loses_the_addressing_mode_bit_in_either_encoding() {
    let scratch = Scratch::new();
    let log = |address| format!("1: 2:  not freed: '0x20001000' (96 bytes) from 'ra={address}'\n");
    scratch.write("ebcdic", ebcdic(&log("0x9f000110")));
    scratch.write("ascii", log("0x9f000110"));
    scratch.write(
        "app.nm",
        "00000000 T main\n00000100 T parse\n00000200 T finish\n",
    );
    for file in ["ebcdic", "ascii"] {
        let report = report(&scratch, &format!("{file} --nm app.nm --shift 1f000000"));
        assert_eq!(*own(&report, "parse"), 96);
    }
    scratch.gmonfix("ebcdic --shift 1f000000 -o out").ok();
    assert_eq!(scratch.read("out"), ebcdic(&log("0x110")));
}

#[track_caller]
pub(super) fn assert_traced(report: &Value) {
    assert_eq!(report["total"]["inuse_space"], LIVE);
    assert_eq!(*own(report, "text::intern"), INTERNED);
    assert_eq!(*own(report, "operator new"), IMAGES + NETWORK);
    assert_eq!(
        function(report, "text::format")["self"]["alloc_objects"],
        30
    );
    assert_warns(report, "unmatched-free", "1 free of");
    assert_warns(report, "unmatched-free", "main");
}

#[test]
fn mtrace_gives_the_planted_figures_and_the_free_that_has_no_allocation() {
    assert_traced(&report(&sample(), "mtrace.log"));
}

#[test]
fn mtrace_of_an_older_glibc_has_runtime_addresses() {
    let scratch = sample();
    scratch.write(
        "old",
        scratch
            .text("mtrace.log")
            .replace("app:[0x1", "app:[0x55d0c0de5"),
    );
    assert_traced(&report(&scratch, "old"));
}
