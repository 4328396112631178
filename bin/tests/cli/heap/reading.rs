//! gperftools and jemalloc.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;

#[test]
fn gperftools_gives_the_planted_figures_in_every_metric() {
    let report = report(&sample(), GPERFTOOLS);
    assert_planted(&report);
    assert_eq!(report["total"]["inuse_space"], LIVE);
    assert_eq!(report["total"]["inuse_objects"], 80);
    let freed = &function(&report, "text::format")["self"];
    assert_eq!(
        (&freed["alloc_space"], &freed["alloc_objects"]),
        (&7680.into(), &30.into())
    );
}

#[test]
fn jemalloc_gives_the_planted_figures_without_its_own_frames() {
    let report = report(&sample(), "jemalloc.heap");
    assert_planted(&report);
    assert!(!report["functions"].to_string().contains("libjemalloc"));
    assert!(!warning(&report, "nameless-module").contains("libjemalloc"));
}

#[test]
fn sampled_rows_are_scaled_by_their_chance_of_being_seen() {
    let scratch = Scratch::new();
    // Blocks of half the interval are seen with the probability 1 - exp(-1/2) = 0.3935.
    scratch.write("a", "heap_v2/4096\nt*: 10: 20480 [0: 0]\n@ 0x10\nt*: 10: 20480 [0: 0]\n@ 0x20\nt*: 0: 0 [0: 0]\n");
    scratch.write(
        "b",
        "heap profile: 10: 20480 [10: 20480] @ heap_v2/4096\n10: 20480 [10: 20480] @ 0x10\n",
    );
    for (dump, bytes) in [("a", 52_050), ("b", 52_049)] {
        let expected = serde_json::json!({"inuse_space": bytes, "inuse_objects": 25});
        assert_eq!(report(&scratch, dump)["total"], expected);
    }
}

#[test]
fn a_metric_that_was_not_recorded_is_refused_and_not_zero() {
    let run = sample().gmonfix("report jemalloc-sampled.heap --metric alloc_space");
    run.exits(1).says("inuse_space");
}

#[test]
fn a_cpu_profile_keeps_a_caller_that_every_sample_shares() {
    let report = report(&sample(), "gperftools.cpu");
    let samples = &report["total"]["samples"];
    assert!(samples.as_u64().unwrap() > 5);
    assert_eq!(
        function(&report, "store::checksum")["self"]["samples"],
        *samples
    );
    assert_eq!(
        function(&report, "net::verify")["total"]["samples"],
        *samples
    );
    let seconds = report["total"]["seconds"].as_f64().unwrap();
    assert!((seconds - samples.as_f64().unwrap() / 100.0).abs() < 1e-9);
}

#[test]
fn a_signal_handlers_frame_and_a_repeated_leaf_are_dropped() {
    let scratch = Scratch::new();
    let words = [
        0u32, 3, 0, 1000, 0, 5, 4, 0x10, 0x99, 0x10, 0x31, 2, 3, 0x20, 0x99, 0x41, 0, 1, 0,
    ];
    scratch.write("cpu", words.map(u32::to_be_bytes).concat());
    let run = scratch.gmonfix("report cpu --format folded").ok();
    let depths: Vec<_> = run
        .stdout
        .lines()
        .map(|line| line.split(';').count())
        .collect();
    assert_eq!(depths, [2, 2], "{}", run.stdout);
}

#[test]
fn a_dump_that_lacks_rows_says_how_many_bytes_are_missing() {
    let scratch = sample();
    let dump = scratch.text(GPERFTOOLS);
    let kept = dump
        .split_inclusive('\n')
        .filter(|row| !row.contains(" 10240 "));
    scratch.write("short", kept.collect::<String>());
    assert_warns(
        &report(&scratch, "short"),
        "truncated",
        "10,240 bytes are missing",
    );

    let dump = scratch.text("jemalloc.heap");
    scratch.write("cut", &dump[..dump.find("\n@").unwrap() + 20]);
    assert_warns(&report(&scratch, "cut"), "truncated", "bytes are missing");

    for whole in [GPERFTOOLS, "jemalloc.heap", "jemalloc-sampled.heap"] {
        assert_eq!(warning(&report(&scratch, whole), "truncated"), "");
    }
}

#[test]
fn a_jemalloc_dump_that_was_cut_before_its_mappings_loses_the_frames_that_all_stacks_share() {
    let scratch = Scratch::new();
    let row = |caller| format!("@ 0x11 0x21 {caller} 0x91\nt*: 1: 64 [0: 0]\n");
    let rows = row("0x31") + &row("0x41");
    scratch.write("cut", format!("heap_v2/1\nt*: 2: 128 [0: 0]\n{rows}"));
    let run = scratch.gmonfix("report cut --format folded").ok();
    assert_eq!(run.stdout, "0x90;0x30 64\n0x90;0x40 64\n");
}

#[test]
fn dumps_read_the_same_gzipped_or_saved_on_windows() {
    let scratch = sample();
    for name in [GPERFTOOLS, "jemalloc.heap", "mtrace.log", "dmalloc.log"] {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&scratch.read(name)).unwrap();
        let windows = format!("\u{feff}{}", scratch.text(name).replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let expected = report(&scratch, name);
        for bytes in [gzip.finish().unwrap(), utf16] {
            scratch.write("saved", bytes);
            assert_eq!(
                report(&scratch, "saved")["functions"],
                expected["functions"],
                "{name}"
            );
        }
    }
}

#[test]
fn a_bad_row_is_named_by_file_and_line() {
    let scratch = sample();
    scratch.write(
        "bad",
        scratch.text(GPERFTOOLS).replacen("10240 [", "1O240 [", 1),
    );
    scratch
        .gmonfix("report bad")
        .exits(1)
        .says("bad: line 3: expected");
}

#[test]
fn info_names_each_format() {
    let scratch = sample();
    for (file, format) in [
        (GPERFTOOLS, "gperftools-heap"),
        ("gperftools.cpu", "gperftools-cpu"),
        ("jemalloc.heap", "jemalloc"),
        ("dmalloc.log", "dmalloc"),
        ("mtrace.log", "mtrace"),
    ] {
        assert_eq!(
            scratch
                .gmonfix(&format!("info {file} --format json"))
                .json()["format"],
            format
        );
    }
}

#[test]
fn a_baseline_leaves_what_grew() {
    let report = report(
        &sample(),
        "gperftools.0003.heap --baseline gperftools.0001.heap --policy components.policy",
    );
    assert_eq!(report["total"]["inuse_space"], LIVE - 11 * 8192);
    assert_eq!(*group(&report, "images"), 9 * 8192);
}
