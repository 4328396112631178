//! Recordings that lack something, and the causes that are given for it.

use super::builder::{Bins, GmonBuilder, address};
use super::*;
use crate::harness::{WINE, warning_codes};

/// The message of the one warning with `code`.
#[track_caller]
pub(super) fn message<'a>(document: &'a Value, code: &str) -> &'a str {
    let warnings = document["warnings"].as_array().unwrap().iter();
    let found: Vec<_> = warnings.filter(|warning| warning["code"] == code).collect();
    assert_eq!(found.len(), 1, "{code} in {:#}", document["warnings"]);
    found[0]["message"].as_str().unwrap()
}

/// Asserts that `report`, `info` and the rewrite all give the warning `code`, with `text` in it.
#[track_caller]
fn assert_all_commands_warn(scratch: &Scratch, arguments: &str, code: &str, text: &str) {
    for command in ["report", "info", ""] {
        let document = scratch
            .gmonfix(&format!("{command} {arguments} --format json"))
            .json();
        let message = message(&document, code);
        assert!(message.contains(text), "{command}: {message}");
    }
}

#[test]
fn healthy_profiles_get_no_warning() {
    for sample in ["win32-dll", "win64-exe", "linux-so"] {
        let binary = facts(sample, "gmon.out").binary;
        let report = report(&Scratch::with_sample(sample), &format!("--dll {binary}"));
        assert_eq!(warning_codes(&report), [""; 0], "{sample}");
    }
}

#[test]
fn a_full_table_of_arcs_is_noticed_with_or_without_the_binary() {
    let scratch = Scratch::with_sample("producers");
    assert_all_commands_warn(&scratch, "full.out --dll full.exe", "arcs-full", "too low");
    message(
        &scratch.gmonfix("info full.out --format json").json(),
        "arcs-full",
    );

    let profile = scratch.read("full.out");
    scratch.write("one-less.out", &profile[..profile.len() - 24]);
    let report = report(&scratch, "one-less.out --dll full.exe");
    assert!(!warning_codes(&report).contains(&"arcs-full"));
}

#[test]
fn a_program_that_starts_threads_is_said_to_lose_calls() {
    let scratch = Scratch::with_sample("producers");
    assert_all_commands_warn(
        &scratch,
        "threads.out --dll threads",
        "threads",
        "pthread_create",
    );
}

#[test]
#[ignore = "second tier: needs GNAT"]
fn adas_tasks_are_threads() {
    let scratch = Scratch::new();
    scratch.write(
        "tasks.adb",
        "procedure Tasks is task Other; task body Other is begin null; end; begin null; end;",
    );
    scratch.shell("gnatmake -q -pg tasks.adb; ./tasks").ok();
    assert_all_commands_warn(&scratch, "gmon.out --dll tasks", "threads", "Ada tasks");
}

#[test]
#[ignore = "second tier: needs Wine and MinGW"]
fn on_windows_only_the_programs_own_use_of_threads_counts() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <process.h>
        #include <pthread.h>
        #include <windows.h>
        void leaf(void) {}
        unsigned long WINAPI routine(void *unused) { leaf(); return 0; }
        int main(void) { leaf(); START; return 0; }",
    );
    let (win32, win64) = ("i686-w64-mingw32-gcc", "x86_64-w64-mingw32-gcc");
    let create = "CreateThread(0, 0, routine, 0, 0, 0)";
    let begin = "_beginthreadex(0, 0, (_beginthreadex_proc_type)routine, 0, 0, 0)";
    for (compiler, start, has_threads) in [
        (win32, "", false),
        (win32, create, true),
        (win64, begin, true),
        (win64, "QueueUserWorkItem(routine, 0, 0)", true),
        // This links `pthread_create` in, as MinGW's C++ library does.
        (win64, "pthread_self()", false),
        (
            win64,
            "pthread_t t; pthread_create(&t, 0, (void *)routine, 0)",
            true,
        ),
    ] {
        let script = format!(
            r#"{WINE}
            {compiler} -pg -static '-DSTART={start}' a.c "${{await_threads[@]}}" -lpthread; run a.exe"#
        );
        scratch.shell(&script).ok();
        let report = report(&scratch, "--dll a.exe");
        let warns = warning_codes(&report).contains(&"threads");
        assert_eq!(warns, has_threads, "{compiler}: {start}");
    }
}

#[test]
fn the_files_of_forked_children_are_told_from_those_of_separate_runs() {
    let scratch = Scratch::with_sample("producers");
    let info = scratch.gmonfix("info forked.?.out --dll forked --format json");
    assert!(message(&info.json(), "forked").contains("several times"));
    let rewrite = scratch.gmonfix("forked.?.out --dll forked");
    rewrite.exits(1).says("give gprof each file alone");
    for files in ["forked.1.out unforked.out", "forked.2.out"] {
        let run = scratch.gmonfix(&format!("report {files} --dll forked"));
        assert!(!run.ok().stderr.contains("fork "), "{files}");
    }
}

#[test]
fn what_forked_children_inherited_counts_once_where_their_files_show_it() {
    let scratch = Scratch::with_sample("producers");
    let alone = Vec::from_iter(
        (1..=4).map(|file| report(&scratch, &format!("forked.{file}.out --dll forked"))),
    );
    let all = report(&scratch, "forked.?.out --dll forked");
    assert_eq!(value(&all, "setup", "self", "calls"), 2000.0);
    assert_eq!(value(&all, "work", "self", "calls"), 600.0);
    assert_eq!(all["total"]["samples"], alone[0]["total"]["samples"]);
    assert!(message(&all, "forked").contains("takes no samples"));
    let compared = report(
        &scratch,
        "unforked.out --baseline forked.?.out --dll forked",
    );
    assert_eq!(value(&compared, "setup", "self", "calls"), 0.0);

    // Without the parent's file, either child may have inherited some of its calls of `work`.
    let has_work = |file: &usize| {
        alone[file - 1]["functions"]
            .to_string()
            .contains("\"work\"")
    };
    let children = Vec::from_iter(
        (1..=4)
            .filter(has_work)
            .map(|file| format!("forked.{file}.out")),
    );
    for files in [
        &children.join(" "),
        "forked.?.out unforked.out",
        "unforked.out forked.?.out",
    ] {
        let run = scratch.gmonfix(&format!("report {files} --dll forked"));
        run.exits(1).says("report each file alone");
    }
}

#[test]
fn functions_below_the_histogram_are_named() {
    let scratch = Scratch::with_sample("producers");
    assert_all_commands_warn(
        &scratch,
        "below.out --dll below",
        "outside-histogram",
        "main, rare",
    );
    let report = report(&scratch, "below.out --dll below");
    assert!(!warning_codes(&report).contains(&"foreign-arcs"));
    assert!(!report["notes"].to_string().contains("exactly"));
}

#[test]
fn a_full_bin_is_noticed_unless_another_histogram_continues_it() {
    let scratch = Scratch::with_sample("producers");
    let hot = address(&scratch, "arm.elf", "alpha") + 40;
    let full = || Bins::single(hot, u16::MAX);
    scratch.write("gmon.out", GmonBuilder::new(4).gnu(&[full()], &[]));
    assert_all_commands_warn(&scratch, "--dll arm.elf", "bins-full", "65,535");

    scratch.write(
        "gmon.out",
        GmonBuilder::new(4).gnu(&[full(), Bins::single(hot, 5)], &[]),
    );
    let report = report(&scratch, "--dll arm.elf");
    assert_eq!(value(&report, "alpha", "self", "samples"), 65_540.0);
    assert!(!warning_codes(&report).contains(&"bins-full"));
}

#[test]
fn bins_that_are_wider_than_functions_come_with_the_remedy() {
    let scratch = Scratch::with_sample("producers");
    let alpha = address(&scratch, "arm.elf", "alpha");
    let bins = Bins::over(alpha, alpha + (32 << 20), 256, &[(alpha, 800)]);
    scratch.write("gmon.out", GmonBuilder::new(4).gnu(&[bins], &[]));
    assert_all_commands_warn(&scratch, "--dll arm.elf", "wide-bins", "256 KiB apart");

    let inside_one_function = Bins::over(alpha, alpha + 512, 64, &[(alpha, 800)]);
    scratch.write(
        "gmon.out",
        GmonBuilder::new(4).gnu(&[inside_one_function], &[]),
    );
    assert!(!warning_codes(&report(&scratch, "--dll arm.elf")).contains(&"wide-bins"));
}

#[test]
fn a_binary_that_no_file_covers_is_named() {
    let scratch = Scratch::with_sample("producers");
    let binaries = "--dll twin --dll no_timer";
    let arguments = format!("twin.out {binaries}");
    assert_all_commands_warn(&scratch, &arguments, "unused-binary", "no_timer is not in");
    let both = report(&scratch, &format!("twin.out no_timer.out {binaries}"));
    assert!(!warning_codes(&both).contains(&"unused-binary"));
}

#[test]
fn the_binary_settles_why_there_are_no_arcs() {
    let scratch = Scratch::with_sample("producers");
    let report = report(&scratch, "alone.out --dll alone");
    let cause = message(&report, "no-calls");
    assert!(
        cause.contains("no profiled function called another"),
        "{cause}"
    );
    assert!(!cause.contains("not compiled"), "{cause}");
    let info = scratch.gmonfix("info alone.out --format json").json();
    assert!(message(&info, "no-calls").contains("either"));
}

#[test]
#[ignore = "second tier: needs GCC, Wine and MinGW"]
fn code_that_was_only_linked_with_pg_is_told_so() {
    let scratch = Scratch::with_sample("producers");
    for (compiler, run) in [
        ("gcc", "./a.exe"),
        ("gcc -static", "./a.exe"),
        ("x86_64-w64-mingw32-gcc", "run a.exe"),
    ] {
        let script = format!("{WINE}\n{compiler} -c twin.c; {compiler} -pg twin.o -o a.exe; {run}");
        scratch.shell(&script).ok();
        let report = report(&scratch, "--dll a.exe");
        let cause = message(&report, "no-calls");
        assert!(cause.ends_with("counts: the code was linked with -pg but not compiled with it"));
    }
}

#[test]
fn a_page_of_calls_keeps_the_warnings_of_its_time() {
    let scratch = Scratch::with_sample("producers");
    let run = scratch.gmonfix("report no_timer.out --dll no_timer --metric calls --format html");
    let run = run.ok().prints("timer never fired");
    assert!(!run.stderr.contains("never fired"), "{}", run.stderr);
}

#[test]
fn millions_of_calls_with_no_sample_mean_that_the_timer_never_fired() {
    let scratch = Scratch::with_sample("producers");
    let long = report(&scratch, "no_timer.out --dll no_timer");
    let cause = message(&long, "no-samples");
    assert!(
        cause.contains("timer never fired") && !cause.contains("shorter"),
        "{cause}"
    );
    // The second has a few calls, and Win64's garbage beside them.
    for arguments in ["twin.out --dll twin", "full.out"] {
        let short = scratch
            .gmonfix(&format!("info {arguments} --format json"))
            .json();
        assert!(message(&short, "no-samples").contains("shorter than one tick"));
    }
}
