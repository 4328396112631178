//! What the one who starts `gmonfix record` sees: arguments, streams, signals, the status and the files.

use super::{report, sampled};
use crate::harness::Scratch;

/// A shell command that keeps a processor busy for about a tenth of a second.
const BUSY: &str = "for ((n = 0; n < 50000; n++)); do :; done";

#[test]
fn record_needs_no_compiler_and_exits_as_its_command_did() {
    let scratch = Scratch::new();
    let script = format!(
        "echo in | gmonfix record -o 'a b:c' -- bash -c '{BUSY}; echo $0 $(cat); exit 7' 'a b'"
    );
    assert_eq!(scratch.shell(&script).exits(7).stdout, "a b in\n");
    let report = scratch.shell("gmonfix report 'a b:c' --format json").json();
    let functions = report["functions"].as_array().unwrap();
    assert!(
        functions
            .iter()
            .any(|function| function["module"] == "bash")
    );
    scratch
        .shell("gmonfix record -o 'a b:c' -- true")
        .ok()
        .says("an earlier run");
    scratch
        .gmonfix("record -- ./absent")
        .exits(1)
        .says("no such program");
}

#[test]
fn the_command_has_its_own_environment_descriptors_and_signal_settings() {
    let scratch = Scratch::new();
    let script = r#"
        show='env | grep -v "^_="; ls /proc/$$/fd; ulimit -n; exec grep "^Sig[BI]" /proc/self/status'
        trap '' USR1 PIPE; exec 7</dev/null; export LD_PRELOAD=libm.so.6
        sh -c "$show" > alone; gmonfix record --no-calls -- sh -c "$show" > recorded; diff alone recorded
        gmonfix record -- printenv LD_PRELOAD"#;
    let preloaded = scratch.shell(script).ok().stdout;
    let counter = preloaded.strip_prefix("libm.so.6:").unwrap();
    let folder = counter
        .strip_suffix("/$PLATFORM/libgmonfix_rt.so\n")
        .unwrap();
    assert!(!std::path::Path::new(folder).exists(), "{folder} is left");
}

#[test]
fn a_signal_for_gmonfix_reaches_the_command_and_its_death_is_the_command_s() {
    let scratch = Scratch::new();
    let script = "mkfifo ready
        gmonfix record -- bash -c 'trap \"echo reloaded; kill -TERM $$\" HUP; echo > ready; while :; do :; done' &
        read < ready; kill -HUP $!; wait $! || echo status $?";
    let script = script.replace("$$", r"\$\$");
    assert_eq!(scratch.shell(&script).ok().stdout, "reloaded\nstatus 143\n");
}

#[test]
fn a_signal_for_the_whole_group_reaches_the_command_once() {
    let scratch = Scratch::new();
    // Real-time signals are queued, so none can hide behind another. The shell's job has a group of its own.
    let script = r#"mkfifo ready; set -m
        gmonfix record -- bash -c 'trap "echo got" RTMIN; trap exit RTMAX; echo > ready; while :; do :; done' &
        read < ready; sleep 0.3; kill -RTMIN -- -$!; sleep 0.3; kill -RTMAX $!; wait"#;
    scratch.write("group.sh", script);
    assert_eq!(scratch.shell("bash group.sh").ok().stdout, "got\n");
}

#[test]
fn a_recording_that_lacks_a_process_or_its_end_passes_no_gate() {
    let scratch = Scratch::new();
    let script = format!(
        "mkfifo ready go
        gmonfix record -o whole -- bash -c '({BUSY}); {BUSY}; true'
        gmonfix record -o prof -- bash -c '({BUSY}; echo > ready; read < go) >/dev/null 2>&1 & read < ready'
        cp -r prof early; echo > go"
    );
    scratch.shell(&script).ok();
    let gate = "report early --baseline whole --fail-above 1000%";
    scratch.gmonfix(gate).exits(1).says("still running");
    let script = "rm $(ls whole/*.out | tail -1); gmonfix report whole";
    scratch.shell(script).exits(1).says("lacks a process");
}

#[test]
fn the_short_children_of_a_running_process_are_accounted_for() {
    let scratch = Scratch::new();
    let script = r#"mkfifo go
        bash -c '(read < go; for _ in {1..600}; do /bin/true; done; LC_ALL=C times > times; sleep 0.2) &
            (sleep 0.5; echo > go) & exec gmonfix record -o prof --pid $(jobs -p | head -1)'
        tr ms '  ' < times | awk '{ sum += $2 + $4 } END { print sum }'"#;
    let used: f64 = scratch.shell(script).ok().stdout.trim().parse().unwrap();
    let seconds = report(&scratch, "prof")["total"]["seconds"]
        .as_f64()
        .unwrap();
    assert!((seconds - used).abs() < 0.05, "{seconds} s of {used} s");
}

#[test]
fn the_command_goes_on_if_gmonfix_is_killed() {
    let scratch = Scratch::new();
    for victims in ["$!", "$! $sampler"] {
        let script = format!(
            "rm -f ready done; mkfifo ready done
            gmonfix record --no-calls -- bash -c 'echo $PPID > ready; {BUSY}; {BUSY}; echo finished > done' &
            read sampler < ready; kill -KILL {victims}; cat done"
        );
        scratch.shell(&script).ok().prints("finished");
    }
}

#[test]
fn a_daemon_is_recorded_after_its_command_has_returned() {
    let scratch = Scratch::new();
    let script = format!(
        "mkfifo go
        sampler=$(gmonfix record -o prof -- bash -c 'echo $PPID; (read < go; {BUSY}) >/dev/null 2>&1 &')
        echo > go
        while grep -qs 'State:.[RSD]' /proc/$sampler/status; do sleep 0.02; done"
    );
    scratch
        .shell(&script)
        .ok()
        .says("has left processes running");
    assert!(sampled(&report(&scratch, "prof")) > 0.02);
}

#[test]
fn a_running_process_is_watched_for_a_while_and_left_running() {
    let scratch = Scratch::new();
    // Under Yama only an ancestor may trace, so the shell that has started the process becomes gmonfix.
    let script =
        "bash -c 'bash -c \"while :; do :; done\" >/dev/null 2>&1 & echo $! > busy; sleep 0.5
            exec gmonfix record -o prof --pid $! --for 0.5'
        grep 'State:.R' /proc/$(cat busy)/status; kill $(cat busy)";
    scratch.shell(script).ok();
    let report = report(&scratch, "prof");
    let (seconds, elapsed) = (
        report["total"]["seconds"].as_f64().unwrap(),
        report["elapsed"].as_f64().unwrap(),
    );
    assert!(
        sampled(&report) > 0.0 && seconds < elapsed + 0.01,
        "{seconds} s in {elapsed} s"
    );
    scratch
        .gmonfix("record --pid 4194304")
        .exits(1)
        .says("no such process");
    scratch.gmonfix("record --for 1 -- true").exits(2);
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_command_starts() {
    let scratch = Scratch::new();
    scratch.write("taken", "");
    let run = scratch
        .gmonfix("record -o taken/prof -- echo started")
        .exits(1);
    assert_eq!(run.says("cannot make the folder").stdout, "");
}

#[test]
fn a_profile_that_cannot_be_written_is_an_error_and_does_not_end_the_command() {
    let scratch = Scratch::new();
    let record = "gmonfix record -o prof -- bash -c 'rm -r prof; echo finished; exit $0'";
    scratch
        .shell(&format!("{record} 7"))
        .exits(7)
        .prints("finished")
        .says("cannot write it");
    scratch.shell(&format!("{record} 0")).exits(1);
}

#[test]
fn a_recording_is_named_by_its_folder_or_by_all_its_files_and_needs_its_maps() {
    let scratch = Scratch::new();
    scratch
        .shell(&format!(
            "gmonfix record -o prof -- bash -c '({BUSY}); {BUSY}; true'"
        ))
        .ok();
    let expected = report(&scratch, "prof/gmon.*.out");
    assert_eq!(report(&scratch, "prof"), expected);
    assert_eq!(report(&scratch, "prof/*"), expected);
    let unchanged = report(&scratch, "prof --baseline prof");
    assert_eq!(unchanged["total"]["samples"].as_f64(), Some(0.0));
    scratch
        .shell("rm prof/*.maps; gmonfix report prof")
        .exits(1)
        .says(".maps is not there");
}

#[test]
fn runtime_replaces_only_its_own_files() {
    let scratch = Scratch::new();
    scratch.gmonfix("runtime rt").ok();
    scratch.gmonfix("runtime rt").ok();
    scratch.write("tables.c", "the user's own");
    scratch
        .gmonfix("runtime .")
        .exits(1)
        .says("tables.c: it would be replaced");
    assert_eq!(scratch.text("tables.c"), "the user's own");
}
