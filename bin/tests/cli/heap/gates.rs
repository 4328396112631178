//! The three results of `--fail-above`, and what decides which files are one run.

use super::*;
use crate::harness::Run;

/// Runs a gate, and checks that its JSON agrees with its status.
#[track_caller]
fn gate(scratch: &Scratch, arguments: &str, status: i32) -> Run {
    let run = scratch.gmonfix(&format!("report {arguments} --format json"));
    let run = run.exits(status);
    let document: Value = serde_json::from_str(&run.stdout).unwrap();
    let result = ["passed", "undecided", "", "failed"][status as usize];
    assert_eq!(document["gate"]["result"], result, "{arguments}");
    scratch
        .gmonfix(&format!("report {arguments}"))
        .exits(status)
}

/// Valgrind's log of one block for each of `leaks`: its bytes, how it is lost, and who asked the
/// standard library for it.
fn valgrind_log(leaks: &[(u64, &str, &str)]) -> String {
    let mut log = "==7== Memcheck, a memory error detector\n==7== HEAP SUMMARY:\n".to_owned();
    for (number, (bytes, kind, caller)) in (1..).zip(leaks) {
        log += &format!(
            "==7== {bytes} bytes in 1 blocks are {kind} lost in loss record {number} of 9\n\
             ==7==    at 0x4841F2F: operator new(unsigned long) (vg_replace_malloc.c:422)\n\
             ==7==    by 0x109818: std::__new_allocator<char>::allocate() (new_allocator.h:137)\n\
             ==7==    by 0x1092{number}0: {caller}\n\
             ==7==    by 0x109299: main (svc.cpp:8)\n==7== \n"
        );
    }
    log += "==7== LEAK SUMMARY:\n";
    for kind in ["definitely", "possibly"] {
        let sizes = leaks.iter().filter(|leak| leak.1 == kind).map(|it| it.0);
        let (bytes, blocks) = (sizes.clone().sum::<u64>(), sizes.count());
        log += &format!("==7==    {kind} lost: {bytes} bytes in {blocks} blocks\n");
    }
    log
}

const FONTS: (u64, &str, &str) = (4000, "definitely", "load_fonts() (svc.cpp:4)");

#[test]
fn a_mended_leak_does_not_hide_a_new_one() {
    let scratch = Scratch::new();
    scratch.write("old", valgrind_log(&[FONTS]));
    let request = (3000, "definitely", "handle_request() (svc.cpp:5)");
    scratch.write("new", valgrind_log(&[request]));
    gate(&scratch, "new --baseline old --fail-above 0", 3).says(": svc.cpp:5 handle_request()\n");
}

#[test]
fn a_log_that_is_cut_decides_nothing_on_either_side_nor_through_an_export() {
    let scratch = Scratch::with_sample("tools");
    scratch.write("mtrace.log", sample().read("mtrace.log"));
    for (log, end) in [
        ("valgrind.log", "LEAK SUMMARY"),
        ("lsan.log", "Direct leak"),
        ("mtrace.log", "000\n@"),
    ] {
        let whole = scratch.text(log);
        scratch.write("cut", &whole[..whole.find(end).unwrap()]);
        scratch.gmonfix("report cut -o cut.pb.gz").ok();
        for cut in ["cut", "cut.pb.gz"] {
            gate(
                &scratch,
                &format!("{cut} --baseline {log} --fail-above 0"),
                1,
            )
            .says("cannot decide");
            gate(
                &scratch,
                &format!("{log} --baseline {cut} --fail-above 0"),
                1,
            );
        }
        gate(
            &scratch,
            &format!("{log} --baseline {log} --fail-above 0"),
            0,
        );
    }
}

#[test]
fn a_log_that_leaves_leaks_out_decides_nothing() {
    let scratch = Scratch::with_sample("tools");
    let too_many =
        "Too many leaks! Only the first 5000 leaks encountered will be reported.\nDirect";
    scratch.write(
        "many",
        scratch.text("lsan.log").replacen("Direct", too_many, 1),
    );
    assert_warns(&report(&scratch, "many"), "partial-list", "too many leaks");
    gate(&scratch, "many --baseline lsan.log --fail-above 10", 1).says("too many leaks");

    let whole = valgrind_log(&[FONTS]);
    scratch.write("old", &whole);
    scratch.write(
        "unlisted",
        whole.replace("possibly lost: 0", "possibly lost: 1"),
    );
    gate(&scratch, "unlisted --baseline old --fail-above 10", 1).says("have no record");
    gate(
        &scratch,
        "unlisted --baseline old --fail-above 0 --verdict definite",
        0,
    );

    scratch.write(
        "killed",
        whole + "==8== Memcheck, a memory error detector\n",
    );
    gate(&scratch, "killed --baseline old --fail-above 10", 1).says("no whole leak summary");
}

#[test]
fn a_clean_leak_check_passes_and_is_a_baseline() {
    let scratch = Scratch::new();
    scratch.write("leaky", valgrind_log(&[FONTS]));
    scratch.write("clean", valgrind_log(&[]));
    scratch.gmonfix("report clean -o clean.pb.gz").ok();
    gate(&scratch, "clean --baseline leaky --fail-above 0", 0);
    gate(&scratch, "clean --baseline clean.pb.gz --fail-above 0", 0);
    gate(&scratch, "leaky --baseline clean.pb.gz --fail-above 0", 3);
}

#[test]
fn a_filter_that_leaves_nothing_to_measure_decides_nothing() {
    let scratch = sample();
    let sides = format!("{GPERFTOOLS} --baseline gperftools.0001.heap --fail-above 10");
    gate(&scratch, &format!("{sides} --focus stor::put"), 1).says("matches nothing on either side");
    gate(&scratch, &format!("{sides} --ignore main"), 1).says("leaves no `inuse_space`");
    gate(&scratch, &format!("{sides} --focus store::put"), 3);
}

#[test]
fn a_run_with_no_samples_or_no_calls_decides_nothing_about_those() {
    let scratch = Scratch::with_sample("producers");
    let sides = "no_timer.out --baseline no_timer.out --dll no_timer --fail-above 10";
    gate(&scratch, sides, 1).says("recorded no `seconds`");
    gate(&scratch, &format!("{sides} --metric calls"), 0);

    let sides = "alone.out --baseline alone.out --dll alone --fail-above 10";
    gate(&scratch, &format!("{sides} --metric calls"), 1).says("recorded no `calls`");
}

#[test]
fn a_build_can_fail_on_its_own_definite_leaks_alone() {
    let scratch = sample();
    let cache = (100, "possibly", "cache (own.c:4)");
    let plugin = (23, "definitely", "start (in /opt/libplug.so.1)");
    scratch.write("old", valgrind_log(&[FONTS]));
    scratch.write("new", valgrind_log(&[FONTS, cache, plugin]));
    scratch.write("known.txt", "# not ours\nleak:libplug.so\n");
    for (flags, status) in [
        ("--verdict definite", 3),
        ("--suppress known.txt", 3),
        ("--verdict definite --suppress known.txt", 0),
        ("--verdict definite,possible --suppress known.txt", 3),
        (r"--verdict definite --ignore libplug\.so", 0),
        ("--verdict definite --ignore libplug", 0),
        (r"--verdict definite --ignore /opt/libplug\.so\.1", 0),
        ("--verdict indirect", 0),
    ] {
        gate(
            &scratch,
            &format!("new --baseline old --fail-above 0 {flags}"),
            status,
        );
    }
    let focused = report(&scratch, "new --focus libplug.so.1");
    assert_eq!(focused["total"]["inuse_space"], 23);
    scratch
        .gmonfix("report new --suppress known.txt -o known.txt")
        .says("known.txt");
    assert!(scratch.text("known.txt").starts_with("# not ours"));
    let no_verdicts = format!("report {GPERFTOOLS} --verdict definite");
    scratch.gmonfix(&no_verdicts).exits(2).says("no verdicts");
}

#[test]
fn weights_that_are_periods_have_the_noise_of_their_samples() {
    let scratch = Scratch::new();
    let write = |name, parse: u64, emit: u64| {
        let [parse, emit] = [parse, emit].map(|samples| samples * 10_101_010);
        scratch.write(name, format!("main;parse {parse}\nmain;emit {emit}\n"));
    };
    write("old", 52, 48);
    write("same", 60, 41);
    write("slow", 120, 47);
    gate(&scratch, "same --baseline old --fail-above 5", 0).prints("could have shown");
    assert_eq!(warning(&report(&scratch, "old"), "few-samples"), "");
    gate(&scratch, "slow --baseline old --fail-above 5", 3).says("parse");

    // The period of a hardware counter varies.
    for (name, step) in [("one", 7), ("other", 11)] {
        let weight = |stack: u64| (1 + stack * step % 3) * (750_001 + stack * step);
        let lines = (0..50).map(|stack| format!("main;f{stack} {}\n", weight(stack)));
        scratch.write(name, String::from_iter(lines));
    }
    gate(&scratch, "other --baseline one --fail-above 0", 0);
}

#[test]
fn growth_in_a_handful_of_samples_decides_nothing() {
    let scratch = Scratch::new();
    scratch.write("old", "main;parse 2\n");
    scratch.write("new", "main;parse 7\n");
    gate(&scratch, "new --baseline old --fail-above 10", 1).says("too few samples");
}

#[test]
fn massifs_peak_counts_though_it_has_no_stacks() {
    let scratch = Scratch::new();
    let write = |name, detailed: u64, peak: u64| {
        let text = format!(
            "desc: (none)\ncmd: ./app\ntime_unit: i\n\
             snapshot=0\ntime=0\nmem_heap_B={detailed}\nheap_tree=detailed\n\
             n1: {detailed} (heap)\n n0: {detailed} 0x10: main (pk.c:2)\n\
             snapshot=1\ntime=1\nmem_heap_B={peak}\nheap_tree=empty\n"
        );
        scratch.write(name, text);
    };
    write("old", 19_000, 20_010);
    write("large", 19_000, 50_020_000);
    write("early", 10_000, 20_010);
    let run = gate(&scratch, "large --baseline old --fail-above 10", 3);
    run.prints("from 20,010 B to 47.7 MiB");
    gate(&scratch, "early --baseline old --fail-above 0", 0);
    gate(&scratch, "old --baseline early --fail-above 0", 0);
}

#[test]
fn nameless_code_that_a_rebuild_moved_has_not_grown() {
    let scratch = Scratch::new();
    let mappings = "1000-2000 r-xp 00000000 00:00 1 /nowhere/stripped\n";
    for (name, bytes, stack) in [
        ("old", 900, "0x1130"),
        ("new", 900, "0x1150"),
        ("more", 1800, "0x1150"),
    ] {
        scratch.write(name, jemalloc_dump(1, &[(1, bytes, stack)], mappings));
    }
    gate(&scratch, "new --baseline old --fail-above 10", 0);
    gate(&scratch, "more --baseline old --fail-above 10", 3).says("stripped (no symbols)");
}

#[test]
fn the_processes_of_a_recording_are_one_run() {
    let scratch = Scratch::with_sample("recordings");
    let gate = |new, status| {
        let flags = "--baseline two --dll forks --metric calls --fail-above 40";
        gate(&scratch, &format!("{new} {flags}"), status)
    };
    gate("eight", 3).prints("from 2,001 to 8,001");
    gate("one", 0).prints("from 2,001 to 2,001");
    gate("one two", 0).prints("from 4,002 to 4,002");
    gate("stacks", 3).prints("from 2,001 to 60,000,001");
}

#[test]
fn the_figures_of_the_dumps_of_one_process_are_those_of_the_last() {
    let scratch = sample();
    for files in [
        "gperftools.000?.heap",
        "gperftools.0003.heap gperftools.0001.heap",
    ] {
        let report = report(&scratch, files);
        assert_eq!(report["total"]["inuse_space"], LIVE);
        assert_eq!(warning(&report, "dumps-added"), "");
    }
    let arguments = format!("{GPERFTOOLS} --baseline gperftools.000?.heap");
    assert_eq!(report(&scratch, &arguments)["change"]["old"], LIVE);

    for (name, bytes) in [
        ("7.9.i9", 1),
        ("7.10.f", 20),
        ("8.0.u0", 300),
        ("8.1.f", 4000),
    ] {
        let dump = jemalloc_dump(1, &[(1, bytes, "0x1010")], "");
        scratch.write(&format!("j.{name}.heap"), dump);
    }
    assert_eq!(report(&scratch, "j.*.heap")["total"]["inuse_space"], 4020);
    let apart = scratch.gmonfix("report j.7.9.i9.heap j.8.1.f.heap j.7.10.f.heap");
    apart.exits(2).says("given earlier");
}

#[test]
fn a_baseline_of_another_program_is_refused() {
    let scratch = sample();
    scratch.copy_from(&repository("samples/plugins"), "plugins");
    let arguments = format!("report {GPERFTOOLS} --baseline plugins/jemalloc.heap");
    scratch.gmonfix(&arguments).exits(1).says("another program");
    scratch.gmonfix(&format!("{arguments} --force")).ok();
}

#[test]
fn periods_in_nanoseconds_keep_their_noise_against_a_baseline_in_seconds() {
    use gmonfix::profile::{Metric, ProfileBuilder, Unit};
    use gmonfix::report::{Options, Report};

    let profile = |metric: Metric, costs: [f64; 2]| {
        let mut builder = ProfileBuilder::new("run", vec![metric]).unwrap();
        for (name, cost) in ["grew", "same"].into_iter().zip(costs) {
            let frame = builder.frame(name);
            builder.sample(&[frame], &[cost]).unwrap();
        }
        vec![builder.finish()]
    };
    // 3,001 and 1,000 samples of 10 milliseconds.
    let new = profile(Metric::new("cpu", Unit::Nanoseconds), [3001e7, 1000e7]);
    let old = profile(Metric::new("seconds", Unit::Seconds), [10.0, 10.0]);
    let mut options = Options::default();
    options.tolerated_growth = Some(0.1);
    let report = Report::new(new, old, options).unwrap();
    assert!(!report.regressions().is_empty(), "{:?}", report.gate());
}

#[test]
fn the_export_of_a_comparison_with_an_incomplete_baseline_is_incomplete() {
    let scratch = Scratch::new();
    let whole = valgrind_log(&[FONTS]);
    let killed = valgrind_log(&[(100, FONTS.1, FONTS.2)]);
    scratch.write("new", whole);
    scratch.write("old", killed + "==8== Memcheck, a memory error detector\n");
    scratch
        .gmonfix("report new --baseline old -o both.pb.gz")
        .ok();
    scratch
        .gmonfix("report both.pb.gz")
        .ok()
        .says("is incomplete");
}

#[test]
fn a_function_that_grew_with_its_library_calls_is_named_once() {
    let scratch = Scratch::new();
    for (file, samples) in [("old", 1001), ("new", 3001)] {
        let stacks = format!("main;parse {samples}\nmain;parse;std::sort {samples}\nmain 7\n");
        scratch.write(file, stacks);
    }
    let run = gate(&scratch, "new --baseline old --fail-above 10", 3);
    assert_eq!(run.stderr.matches("parse").count(), 1, "{}", run.stderr);
}
