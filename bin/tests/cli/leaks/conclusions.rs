//! What an answer concludes and advises, and whether the advice works. See `conclusions.c`.

use serde_json::{Value, json};

use super::fresh::{JEMALLOC, Running};
use super::parts::{other_bytes, resident_bytes};
use super::{rows, scan};
use crate::harness::{Scratch, warning_codes};

const TCMALLOC: &str = "LD_PRELOAD=libtcmalloc.so.4";
const MIB: u64 = 1 << 20;

fn built(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("conclusions.c", include_str!("conclusions.c"));
    let command = format!("gcc -O0 -D_GNU_SOURCE {flags} conclusions.c -o app -ldl -pthread");
    scratch.shell(&command).ok();
    scratch
}

#[track_caller]
fn assert_concludes(answer: &Value, words: &str) {
    let conclusion = answer["conclusion"].as_str().unwrap();
    assert!(conclusion.contains(words), "{conclusion}");
}

#[test]
#[ignore = "second tier: needs gcc, libjemalloc2 and libgoogle-perftools4"]
fn each_allocators_call_returns_what_was_predicted() {
    let scratch = built("");
    let jemalloc = format!("{JEMALLOC} MALLOC_CONF=dirty_decay_ms:-1");
    for (preload, mode, advice) in [
        (
            "",
            "sparse",
            "this is fragmentation. A call of malloc_trim(0) would return 3",
        ),
        ("", "dense", "A call of malloc_trim(0) would return"),
        ("", "fastbins", "A call of malloc_trim(0) would return 3"),
        (
            &jemalloc,
            "sparse",
            "A call of mallctl(\"arena.4096.purge\") would return",
        ),
        (
            TCMALLOC,
            "sparse",
            "keeps for reuse. A call of MallocExtension_ReleaseFreeMemory()",
        ),
    ] {
        let mut running = Running::start(&scratch, &format!("{preload} ./app {mode}"));
        let answer = running.scan(&scratch);
        assert_concludes(&answer, advice);
        let before = resident_bytes(&running);
        running.ask();
        let returned = before - resident_bytes(&running);
        let predicted = answer["memory"]["returnable"].as_u64().unwrap();
        assert!(
            returned > 8 * MIB && predicted.abs_diff(returned) < returned / 10,
            "{preload} {mode}: {predicted} for {returned}"
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc"]
fn free_memory_that_cannot_be_returned_has_its_blocks_and_its_thread_named() {
    let scratch = built("");
    let running = Running::start(&scratch, "./app pinned");
    let answer = running.scan(&scratch);
    assert!(answer["memory"]["returnable"].as_u64().unwrap() < MIB / 4);
    assert_concludes(&answer, " of the group 40-byte blocks;");
    assert_concludes(
        &answer,
        &format!("used by thread {}.", running.printed.trim()),
    );
}

#[test]
#[ignore = "second tier: needs gcc"]
fn stacks_and_mappings_that_are_lost_lead_the_conclusion() {
    let scratch = built("");
    let running = Running::start(&scratch, "./app unjoined");
    let tasks = format!(
        "until [ $(ls /proc/{}/task | wc -l) = 1 ]; do sleep 0.05; done",
        running.pid()
    );
    scratch.shell(&tasks).ok();
    let unjoined = running.scan(&scratch);
    assert_concludes(
        &unjoined,
        "in the stacks of 500 threads that ended and were never joined",
    );
    let lost = Running::start(&scratch, "./app lost-mappings").scan(&scratch);
    assert_concludes(&lost, " MiB in mappings that nothing points to. ");
    // A piece may fill a hole above memory that is in use, and then counts as a part of that.
    let pieces = other_bytes(&lost, "mappings that nothing points to") / 102_400;
    assert!((290..300).contains(&pieces), "{pieces}");
    for answer in [unjoined, lost] {
        assert!(
            answer["conclusion"]
                .as_str()
                .unwrap()
                .ends_with("No block from malloc is lost.")
        );
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn only_free_memory_that_live_blocks_pin_is_fragmentation() {
    let scratch = built("");
    for (mode, words) in [
        (
            "sparse",
            "Nothing is lost. Most of the memory is free pages that jemalloc keeps",
        ),
        ("dense", "Nothing is lost; this is fragmentation."),
    ] {
        let command = format!("{JEMALLOC} MALLOC_CONF=dirty_decay_ms:-1 ./app {mode}");
        assert_concludes(&Running::start(&scratch, &command).scan(&scratch), words);
    }
}

#[test]
#[ignore = "second tier: needs gcc and libjemalloc2"]
fn memory_that_is_not_plain_live_blocks_is_explained() {
    let scratch = built("");
    let profiled = format!("{JEMALLOC} MALLOC_CONF=prof:true,lg_prof_sample:0 ./app small");
    for (command, words) in [
        (
            &*profiled,
            "jemalloc's overhead, which recording stacks adds to",
        ),
        ("./app untouched", "KiB live (of 64 MiB allocated)"),
        ("./app inside", "in 1 block) still has a pointer into it."),
        (
            "./app mapped",
            "16 MiB in the program's own mappings; that is not from malloc, and a leak inside that is not seen.",
        ),
    ] {
        assert_concludes(&Running::start(&scratch, command).scan(&scratch), words);
    }
}

#[test]
#[ignore = "second tier: needs gcc and gdb"]
fn untouched_pages_that_a_core_stores_get_no_warning() {
    let scratch = built("");
    Running::start(&scratch, "./app reserved").dump(&scratch);
    scratch.shell("cp --sparse=never core whole").ok();
    assert_eq!(warning_codes(&scan(&scratch, "whole")), [""; 0]);
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_pointer_on_the_stack_does_not_hide_the_variable_and_its_field() {
    let scratch = built("-g");
    let running = Running::start(&scratch, "./app serve");
    let subject = format!("--pid {}", running.pid());
    let why = &scan(&scratch, &format!("{subject} --why {}", running.printed))["why"];
    assert_eq!(why["root"], "server");
    let fields = rows(&why["links"]).iter().map(|link| link["field"].clone());
    assert_eq!(Value::from_iter(fields), json!(["cache", "next", "body"]));

    let top = &scan(&scratch, &format!("{subject} --retained"))["retained"][0];
    let name = top["name"].as_str().unwrap();
    assert!(name.starts_with("server, shared with stack"), "{name}");
    assert_eq!(top["children"][0]["name"], "cache");
}

#[test]
#[ignore = "second tier: needs gcc and binutils"]
fn the_advice_on_a_stripped_owner_gives_it_a_name() {
    let scratch = built("-g");
    scratch
        .shell("objcopy --only-keep-debug app symbols && strip app")
        .ok();
    let mut running = Running::start(&scratch, "./app serve");
    let subject = format!("--pid {}", running.pid());
    scratch
        .gmonfix(&format!("leaks {subject} --save before"))
        .ok()
        .prints("name was stripped; give its debug file to --debug-file");
    let advice = scan(&scratch, "before")["owner_advice"].take();
    assert!(advice.as_str().unwrap().contains("--debug-file"));
    running.grow();
    let compared = format!("{subject} --baseline before");
    let answer = scan(&scratch, &format!("{compared} --debug-file symbols"));
    assert_eq!(answer["owner_advice"], Value::Null);
    assert_concludes(
        &answer,
        "have grown by 2.0 MiB, and 23 KiB more is lost. Of the owners, server has grown most",
    );
}

#[test]
#[ignore = "second tier: needs gcc and libgoogle-perftools4"]
fn tcmalloc_gives_stacks_after_the_16_mib_that_the_advice_warns_of() {
    let scratch = built("-g");
    // The advice for a shared library is the heap hook.
    let link = "gcc -g -D_GNU_SOURCE conclusions.c -o app -l:libtcmalloc.a -l:libunwind.so.8 -lstdc++ -lm -pthread";
    scratch.shell(link).ok();
    let mut running = Running::start(&scratch, "TCMALLOC_SAMPLE_PARAMETER=1 ./app serve");
    let leaks = format!("leaks --pid {}", running.pid());
    scratch.gmonfix(&leaks).ok().prints("the first 16 MiB");
    for _ in 0..8 {
        running.grow();
    }
    let run = scratch
        .gmonfix(&leaks)
        .ok()
        .prints("at serve (conclusions.c:");
    assert!(!run.stdout.contains("_start"), "{}", run.stdout);
}

#[test]
fn a_warning_that_both_scans_share_is_given_once() {
    let scratch = Scratch::with_sample("cores");
    scratch.write("earlier.core", super::unpacked(&scratch, "jemalloc"));
    let answer = scan(&scratch, "jemalloc.core.zst --baseline earlier.core");
    let mut codes = warning_codes(&answer);
    codes.retain(|&code| code == "some-stacks");
    assert_eq!(codes.len(), 1);
}
