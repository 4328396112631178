//! Who is blamed for the time, in code of every kind.

use super::{
    AS_USER, assert_dominates, assert_share, built, own, report, sampled, total, warnings,
};
use crate::harness::named;

#[test]
#[ignore = "second tier: needs GCC, for i386 too, and root"]
fn time_in_the_c_library_goes_to_its_callers_for_an_ordinary_user() {
    let scratch = built("");
    for compiler in [
        "gcc",
        "gcc -pg",
        "gcc -static",
        "i686-linux-gnu-gcc -static",
    ] {
        let script = format!(
            "{AS_USER}; rm -rf prof; {compiler} -O2 -g stacks.c -o stacks
            as_user ./gmonfix record -o prof -- ./stacks library"
        );
        let printed = scratch.shell(&script).ok().stdout;
        let time = |line: &str| line.split(' ').nth(1).unwrap().parse::<f64>().unwrap();
        let truth = Vec::from_iter(printed.lines().map(time));
        let report = report(&scratch, "prof");
        assert_dominates(&report, "main");
        assert_share(
            &report,
            "snapshot",
            &["snapshot", "rank"],
            truth[0] / (truth[0] + truth[1]),
        );
        assert!(
            own(&report, "(unknown callers)") + total(&report, "(unknown callers)") < 0.02,
            "{compiler}"
        );
        assert!(named(&report["sites"], "copy_all")["total"]["seconds"].as_f64() > Some(0.1));
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_callee_s_time_goes_to_the_caller_that_took_it_and_not_to_the_one_that_called_most() {
    let scratch =
        built("gcc -O2 -g -pg stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers");
    let whole = report(&scratch, "prof");
    assert_dominates(&whole, "seldom");
    assert_eq!(super::calls(&whole, "work"), 10_001);
    assert!(named(&whole["functions"], "seldom")["bounds"].is_null());
    assert_eq!(warnings(&whole), [""; 0]);
    let hidden = report(&scratch, "prof --hide ^work$");
    assert!(own(&hidden, "seldom") > 0.9 * sampled(&hidden));
}

#[test]
#[ignore = "second tier: needs GCC"]
fn an_inlined_caller_has_the_time_of_its_callees() {
    let scratch =
        built("gcc -O2 -g -pg stacks.c -o stacks; gmonfix record -o prof -- ./stacks inlined");
    assert_share(
        &report(&scratch, "prof --lines"),
        "save_phase",
        &["load_phase", "save_phase"],
        0.5,
    );
    assert!(total(&report(&scratch, "prof --focus save_phase"), "work") > 0.05);
}

#[test]
#[ignore = "second tier: needs GCC, for i386 too, and musl"]
fn a_stack_passes_through_a_signal_handler_on_a_stack_of_its_own() {
    let scratch = built("");
    for compiler in [
        "gcc",
        "i686-linux-gnu-gcc -static",
        "musl-gcc",
        "musl-gcc -static",
    ] {
        let script = format!(
            "rm -rf prof; {compiler} -O2 stacks.c -o stacks; gmonfix record -o prof -- ./stacks signal"
        );
        scratch.shell(&script).ok();
        let report = report(&scratch, "prof");
        assert_dominates(&report, "interrupted");
        assert_dominates(&report, "main");
        assert_share(&report, "handler", &["interrupted"], 0.8);
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_stack_of_a_megabyte_is_whole() {
    let scratch = built("gcc -O1 stacks.c -o stacks; gmonfix record -o prof -- ./stacks deep");
    assert_dominates(&report(&scratch, "prof"), "_start");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_stack_that_cannot_be_finished_says_so_and_has_no_root() {
    let scratch = built("gcc -O2 stacks.c -o stacks; gmonfix record -o prof -- ./stacks lost");
    let report = report(&scratch, "prof");
    assert_dominates(&report, "(generated code)");
    assert_dominates(&report, "(unknown callers)");
    assert!(total(&report, "main") < 0.05 * sampled(&report));
}

#[test]
#[ignore = "second tier: needs Go"]
fn a_go_program_is_recorded_and_gets_no_signal() {
    let scratch =
        built("CGO_ENABLED=0 go build -o hot hot.go; go build -ldflags=-w -o no_tables hot.go");
    for program in ["hot", "no_tables"] {
        scratch
            .gmonfix(&format!("record -o {program}.prof -- ./{program}"))
            .ok()
            .prints("0 signals");
        let report = report(&scratch, &format!("{program}.prof"));
        assert_dominates(&report, "main.main");
        assert_share(&report, "main.large", &["main.large", "main.small"], 0.75);
    }
}

#[test]
#[ignore = "second tier: needs GCC and GNU time"]
fn the_time_of_short_processes_is_all_there() {
    let scratch = built(
        "gcc -O2 stacks.c -o stacks
        gmonfix record -o prof -- /usr/bin/time -o used -f '%U %S' bash -c 'for _ in {1..300}; do ./stacks short; done'",
    );
    let used: f64 = scratch
        .text("used")
        .split_whitespace()
        .map(|it| it.parse::<f64>().unwrap())
        .sum();
    let report = report(&scratch, "prof");
    let seconds = report["total"]["seconds"].as_f64().unwrap();
    assert!((seconds - used).abs() < 0.04, "{seconds} s of {used} s");
    assert!(own(&report, "work") + own(&report, "(not sampled)") > 0.6 * seconds);
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_crash_or_sigkill_leaves_the_stacks_and_the_calls() {
    let scratch = built("gcc -O2 -pg stacks.c -o stacks");
    for signal in [9, 11] {
        let script =
            format!("ulimit -c 0; gmonfix record -o {signal} -- ./stacks killed {signal} | cat");
        scratch.shell(&script).exits(128 + signal);
        let report = report(&scratch, &signal.to_string());
        assert_dominates(&report, "seldom");
        assert_eq!(super::calls(&report, "seldom"), 1);
    }
    let gate = |new| scratch.gmonfix(&format!("report {new} --baseline 9 --fail-above 900%"));
    gate(9).ok();
    gate(11)
        .exits(1)
        .says("the command crashed")
        .says("SIGSEGV");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_recording_with_no_sample_says_so_and_passes_no_gate() {
    let scratch = built("gcc -O2 stacks.c -o stacks; gmonfix record -o old -- ./stacks callers");
    // Its only round of samples comes a second after it has ended.
    scratch.shell("gmonfix record --rate 1 -o new -- true").ok();
    scratch.gmonfix("report new").ok().says("it has no samples");
    let gate = scratch.gmonfix("report new --baseline old --fail-above 10%");
    gate.exits(1).says("recorded no `samples`");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_binary_that_was_rebuilt_is_refused_by_its_build_id() {
    let scratch = built(
        "gcc -O2 stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers
        mkdir kept; mv stacks kept; gcc -O2 -Dseldom=rarely -Wl,--build-id=0x0123456789 stacks.c -o stacks",
    );
    scratch
        .gmonfix("report prof --dll stacks")
        .exits(1)
        .says("build ID");
    assert_eq!(total(&report(&scratch, "prof"), "rarely"), 0.0);
    assert_dominates(&report(&scratch, "prof --dll kept/stacks"), "seldom");
}

#[test]
#[ignore = "second tier: needs Wine and MinGW"]
fn a_windows_program_under_wine_is_recorded_from_linux() {
    let scratch = built(
        "x86_64-w64-mingw32-gcc -O2 -g windows.c -o app.exe
        export WINEDEBUG=-all; wineserver -p60 >/dev/null 2>&1 || true; wine cmd /c exit >/dev/null 2>&1
        gmonfix record -o prof -- timeout -k 1 60 wine app.exe terminated >log 2>&1 || test $? = 77",
    );
    let report = report(&scratch, "prof");
    assert!(own(&report, "work") > 0.5 * sampled(&report));
    assert_eq!(total(&report, "before_the_crash"), own(&report, "work"));
}

#[test]
#[ignore = "second tier: needs GCC"]
fn system_calls_get_no_more_than_their_share_on_a_busy_machine() {
    let scratch = built("gcc -O2 talk.c -o talk");
    let script = "for _ in $(seq $(nproc)); do timeout 60 sh -c 'while :; do :; done' & busy=\"${busy:-} $!\"; done
        gmonfix record -o prof -- ./talk; kill $busy";
    let planted = scratch.shell(script).ok().stdout.trim().parse().unwrap();
    assert_share(&report(&scratch, "prof"), "think", &["talk"], planted);
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_stripped_function_has_one_row() {
    let scratch =
        built("gcc -O2 -s stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers");
    let report = report(&scratch, "prof");
    let hottest = report["functions"][0]["self"]["seconds"].as_f64().unwrap();
    assert!(
        hottest > 0.9 * super::sampled(&report),
        "{:#}",
        report["functions"]
    );
}
