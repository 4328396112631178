//! The recorder, on `samples/application`, whose sources fix its calls and its shares of time.

use serde_json::Value;

use crate::harness::{Scratch, WINE, named, warning_codes};

const CALLS: [(&str, u64); 6] = [
    ("worker", 4),
    ("codec_encode", 40_000),
    ("codec_step", 80_000),
    ("codec_flush", 2000),
    ("alpha_work", 1500),
    ("beta_work", 500),
];

/// Each function's share of the planted time.
const SHARES: [(&str, f64); 4] = [
    ("plain_compress", 8.0 / 16.0),
    ("codec_flush", 4.0 / 16.0),
    ("alpha_work", 3.0 / 16.0),
    ("beta_work", 1.0 / 16.0),
];

#[track_caller]
fn report(scratch: &Scratch, files: &str) -> Value {
    scratch
        .gmonfix(&format!("report {files} --graph --format json"))
        .json()
}

#[track_caller]
fn own(report: &Value, function: &str, metric: &str) -> f64 {
    named(&report["functions"], function)["self"][metric]
        .as_f64()
        .unwrap()
}

/// The calls of a function that may be absent.
fn calls(report: &Value, function: &str) -> u64 {
    let rows = report["functions"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["name"] == function);
    rows.filter_map(|row| row["self"]["calls"].as_u64()).sum()
}

/// Builds and runs the application with `script`, and checks its profile against what was planted.
#[track_caller]
pub(crate) fn assert_profile_is_as_planted(script: &str) -> (Scratch, Value) {
    let scratch = Scratch::with_sample("application");
    let printed = scratch.shell(script).ok().stdout;
    let addresses: Vec<&str> = printed.lines().collect();
    // qemu never hands out an address twice.
    assert!(
        addresses.windows(2).any(|pair| pair[0] == pair[1]) || script.contains("qemu"),
        "the plugins have two addresses"
    );

    let report = report(&scratch, "gmon.*.out");
    for (function, planted) in CALLS {
        assert_eq!(calls(&report, function), planted, "{function}");
    }
    let all: f64 = SHARES
        .iter()
        .map(|(function, _)| own(&report, function, "samples"))
        .sum();
    for (function, planted) in SHARES {
        let share = own(&report, function, "samples") / all;
        let deviation = (planted * (1.0 - planted) / all).sqrt();
        assert!(
            (share - planted).abs() < 4.0 * deviation + 0.02,
            "{function}: {share} of {all}"
        );
    }
    assert!(
        all > 0.8 * report["total"]["samples"].as_f64().unwrap(),
        "waiting was charged"
    );
    (scratch, report)
}

#[test]
#[ignore = "second tier: needs GCC and Clang"]
fn a_linux_process_is_profiled_whole_whatever_built_it() {
    for compiler in [
        "gcc",
        "gcc -mfentry",
        "clang -fuse-ld=lld -Qunused-arguments",
    ] {
        let script = format!("./build {compiler}; gmonfix record -- ./host; test ! -e gmon.out");
        let (_, report) = assert_profile_is_as_planted(&script);
        assert_eq!(warning_codes(&report), [""; 0], "{compiler}");
    }
}

#[test]
#[ignore = "second tier: needs GCC, GNU time and gprof"]
fn times_are_true_at_a_low_rate_and_gprof_reads_one_module() {
    let script =
        "./build gcc; /usr/bin/time -o used -f '%U %S' gmonfix record --rate 100 -- ./host";
    let (scratch, report) = assert_profile_is_as_planted(script);
    let used = scratch.text("used");
    let used: f64 = used
        .split_whitespace()
        .map(|part| part.parse::<f64>().unwrap())
        .sum();
    let seconds = report["total"]["seconds"].as_f64().unwrap();
    assert!(
        (seconds / used - 1.0).abs() < 0.15,
        "{seconds} s of {used} s"
    );
    let script =
        "gmonfix gmon.*.out --dll libcodec.so -o codec.out; gprof -b -p libcodec.so codec.out";
    let listing = scratch.shell(script).ok().stdout;
    let row = listing
        .lines()
        .find(|line| line.ends_with("codec_step"))
        .unwrap();
    assert!(row.contains(" 80000 "), "{listing}");
}

#[test]
#[ignore = "second tier: needs Wine and MinGW"]
fn a_windows_process_is_profiled_whole_in_32_and_64_bits() {
    for processor in ["i686", "x86_64"] {
        assert_profile_is_as_planted(&format!(
            "{WINE}\n./build {processor}-w64-mingw32-gcc; run host.exe"
        ));
    }
}

#[test]
#[ignore = "second tier: needs qemu and a compiler for AArch64"]
fn an_aarch64_process_is_profiled_whole() {
    assert_profile_is_as_planted(
        "./build aarch64-linux-gnu-gcc -mbranch-protection=standard
        gmonfix runtime rt; aarch64-linux-gnu-gcc -O2 -shared -fPIC rt/*.c -o libgmonfix_rt.so
        qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu -E LD_PRELOAD=./libgmonfix_rt.so ./host",
    );
}

#[test]
#[ignore = "second tier: needs GCC"]
fn every_way_to_end_leaves_a_profile_and_the_same_status() {
    let scratch = Scratch::with_sample("application");
    scratch.shell("gcc -O2 -pg endings.c -o endings").ok();
    // The way to end, the exit status, the number of profiles, and the calls of `after` in them.
    for (how, status, files, after) in [
        ("exit", 5, 1, 0),
        ("_exit", 6, 1, 0),
        ("abort", 134, 1, 0),
        ("interrupt", 130, 1, 0),
        ("terminate", 143, 1, 0),
        ("handler", 143, 1, 0),
        ("exec", 0, 2, 7),
        ("fork", 0, 2, 7),
        ("vfork", 0, 2, 7),
        ("daemon", 0, 2, 7),
        ("pause", 0, 1, 7),
    ] {
        // The pipe stays open until the daemon has ended too.
        let script = format!("ulimit -c 0; gmonfix record -o {how} -- ./endings {how} | cat");
        scratch.shell(&script).exits(status);
        let listing = scratch.shell(&format!("ls {how}/gmon.*.out")).ok().stdout;
        assert_eq!(listing.lines().count(), files, "{how}");
        let report = report(&scratch, &format!("{how}/gmon.*.out"));
        assert_eq!(
            [calls(&report, "before"), calls(&report, "after")],
            [100, after],
            "{how}"
        );
    }
}

#[test]
#[ignore = "second tier: needs GCC, Wine and MinGW"]
fn the_program_behaves_as_it_does_without_the_recorder() {
    let scratch = Scratch::with_sample("application");
    let script = r#"
        status() { "$@" || echo "status $?"; }
        gcc -O2 undisturbed.c -o plain; status ./plain 'a b' > expected; grep 'status 42' expected
        for hook in -mno-fentry -mfentry; do
            gcc -O2 -pg $hook undisturbed.c -o hooked
            status gmonfix record -o "prof $hook" -- ./hooked 'a b' | diff expected -
        done
        gmonfix runtime rt
        for cc in {i686,x86_64}-w64-mingw32-gcc; do
            $cc -O2 -shared rt/*.c -o gmonfix_rt.dll
            $cc -O2 undisturbed.c -o plain.exe
            $cc -O2 -pg -c undisturbed.c && \
                $cc undisturbed.o "${await_threads[@]}" gmonfix_rt.dll -o hooked.exe
            { status run plain.exe 'a b'; cat log; } > expected; grep 'status 42' expected
            { status run hooked.exe 'a b'; cat log; } | diff expected -
        done"#;
    scratch.shell(&format!("{WINE}\n{script}")).ok();
}

#[test]
#[ignore = "second tier: needs GCC"]
fn short_threads_that_block_signals_and_race_to_load_plugins_lose_nothing() {
    let scratch = Scratch::with_sample("application");
    scratch
        .shell("./build gcc; gcc -O2 -pg crowd.c -o crowd; gmonfix record -- ./crowd")
        .ok();
    let report = report(&scratch, "gmon.*.out");
    let counted = ["leaf", "alpha_work", "beta_work"].map(|function| calls(&report, function));
    assert_eq!(counted, [1_200_000, 300, 100]);
    assert!(own(&report, "worker", "seconds") > 0.3 * report["total"]["seconds"].as_f64().unwrap());
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_program_that_cannot_be_recorded_is_refused_with_the_reason() {
    let scratch = Scratch::with_sample("application");
    let script = "gcc -static undisturbed.c -o static; i686-linux-gnu-gcc undisturbed.c -o narrow
        gcc undisturbed.c -o setgid; chgrp $(id -G | awk '{ print $NF == 0 ? 1 : $NF }') setgid; chmod g+s setgid";
    scratch.shell(script).ok();
    for (program, reason) in [
        ("./static", "linked statically"),
        ("./narrow", "another processor or word size"),
        ("./setgid", "setuid or setgid"),
        ("./absent", "no such program"),
    ] {
        scratch
            .gmonfix(&format!("record -- {program}"))
            .exits(1)
            .says(reason);
    }
}

#[test]
fn record_needs_no_compiler_and_exits_as_its_command_did() {
    let scratch = Scratch::new();
    let script = "gmonfix record -o prof -- bash -c 'for ((n = 0; n < 200000; n++)); do :; done; echo $0; exit 7' 'a b'";
    assert_eq!(scratch.shell(script).exits(7).stdout, "a b\n");
    let report = report(&scratch, "prof/gmon.*.out");
    let functions = report["functions"].as_array().unwrap();
    assert!(
        functions
            .iter()
            .any(|function| function["module"] == "bash")
    );
    scratch
        .gmonfix("record -o prof -- true")
        .ok()
        .says("an earlier run");
}

#[test]
fn runtime_replaces_only_its_own_files() {
    let scratch = Scratch::new();
    scratch.gmonfix("runtime rt").ok();
    scratch.gmonfix("runtime rt").ok();
    scratch.write("table.c", "the user's own");
    scratch
        .gmonfix("runtime .")
        .exits(1)
        .says("table.c: it would be replaced");
    assert_eq!(scratch.text("table.c"), "the user's own");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn modules_keep_their_names_after_the_main_thread_has_ended() {
    let scratch = Scratch::new();
    scratch.write("plugin.c", "void in_plugin(void) {}");
    scratch.write(
        "host.c",
        r#"#include <dlfcn.h>
        #include <pthread.h>
        #include <unistd.h>
        static pthread_t main_thread;
        void in_host(void) {}
        void *worker(void *unused) {
            pthread_join(main_thread, 0);
            /* The kernel takes the thread's maps away a little after it wakes the joiner. */
            usleep(100000);
            void *plugin = dlopen("./plugin.so", RTLD_NOW);
            ((void (*)(void))dlsym(plugin, "in_plugin"))();
            dlclose(plugin);
            in_host(), in_host();
            return 0;
        }
        int main(void) {
            pthread_t thread;
            main_thread = pthread_self();
            pthread_create(&thread, 0, worker, 0);
            pthread_exit(0);
        }"#,
    );
    let script = "gcc -pg -shared -fPIC plugin.c -o plugin.so; gcc -pg host.c -o host
        gmonfix record -- ./host";
    scratch.shell(script).ok();
    let report = report(&scratch, "gmon.*.out");
    let counted = ["in_plugin", "in_host"].map(|function| calls(&report, function));
    assert_eq!(counted, [1, 2]);
}

#[test]
#[ignore = "second tier: needs GCC, Wine and MinGW"]
fn a_binary_that_is_replaced_during_the_run_is_doubted() {
    let scratch = Scratch::new();
    scratch.write("plugin.c", "void work(void) {}");
    scratch.write(
        "host.c",
        r#"#include <stdio.h>
        #ifdef _WIN32
        #include <windows.h>
        #define dlopen(name, flags) LoadLibraryA(name)
        #define dlsym GetProcAddress
        #define dlclose FreeLibrary
        #else
        #include <dlfcn.h>
        #endif
        int main(int count, char **arguments) {
            void *plugin = dlopen("./plugin.dll", RTLD_NOW);
            ((void (*)(void))dlsym(plugin, "work"))();
            if (*arguments[1] == 'u') dlclose(plugin);
            remove("plugin.dll"), rename("rebuilt.dll", "plugin.dll");
        }"#,
    );
    let linux = "gcc -pg -shared -fPIC plugin.c -o plugin.dll; gcc host.c -o host";
    let windows = "gmonfix runtime rt; cc=x86_64-w64-mingw32-gcc; $cc -O2 -shared rt/*.c -o gmonfix_rt.dll
        $cc -pg -c plugin.c; $cc -shared plugin.o gmonfix_rt.dll -o plugin.dll; $cc host.c -o host.exe";
    for (build, start) in [
        (linux, "gmonfix record -- ./host keep"),
        (linux, "gmonfix record -- ./host unload"),
        (windows, "run host.exe unload"),
    ] {
        let script = format!(
            "{WINE}\nrm -f gmon.*; {build}; cp plugin.dll ran.dll; cp plugin.dll rebuilt.dll
            touch -d '1 hour ago' plugin.dll; {start}; gmonfix report ."
        );
        scratch
            .shell(&script)
            .ok()
            .says("plugin.dll may be another build")
            .says("replaced while the process ran");
        let script = "mkdir -p kept; mv ran.dll kept/plugin.dll";
        scratch.shell(script).ok();
        let report = report(&scratch, ". --dll kept/plugin.dll");
        assert!(!warning_codes(&report).contains(&"doubtful-binary"));
    }
}

#[test]
#[ignore = "second tier: needs Wine and MinGW"]
fn a_windows_program_that_exits_while_it_is_sampled_does_not_hang() {
    let scratch = Scratch::new();
    scratch.write("short.c", "int main(void) { return 0; }");
    let script = r#"
        gmonfix runtime rt; cc=i686-w64-mingw32-gcc; $cc -O1 -shared rt/*.c -o gmonfix_rt.dll
        $cc -pg -c short.c; $cc short.o "${await_threads[@]}" gmonfix_rt.dll -o short.exe
        for _ in {1..200}; do run short.exe; test -s gmon.*.out; done"#;
    scratch.shell(&format!("{WINE}\n{script}")).ok();
}

#[test]
fn a_profile_that_cannot_be_written_does_not_end_the_program() {
    let scratch = Scratch::new();
    let record = "gmonfix record -- bash -c";
    scratch
        .shell(&format!("{record} 'ulimit -f 0; exit 7'"))
        .exits(7)
        .says("limit of open files or of file size");
    // The complaint then goes to a pipe that nobody reads.
    scratch
        .shell(&format!(
            "{record} 'exec 2> >(:); wait $!; ulimit -f 0; exit 7'"
        ))
        .exits(7);
}

#[test]
fn a_recording_inside_another_has_one_recorder_and_keeps_other_preloads() {
    let scratch = Scratch::new();
    let script = "LD_PRELOAD=libm.so.6 gmonfix record -o outer -- \\
        gmonfix record -o inner -- printenv LD_PRELOAD";
    scratch
        .shell(script)
        .ok()
        .prints("inner/.gmonfix-recorder/libgmonfix_rt.so:libm.so.6\n");
    assert_eq!(scratch.shell("ls inner/*.out | wc -l").ok().stdout, "1\n");
}

#[test]
fn a_recording_is_named_by_its_folder_or_by_all_its_files_and_needs_its_maps() {
    let scratch = Scratch::new();
    let script =
        "gmonfix record -o prof -- bash -c '(:); for ((n = 0; n < 50000; n++)); do :; done'";
    scratch.shell(script).ok();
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
