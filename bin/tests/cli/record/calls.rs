//! Call counts, mostly on `samples/application`, whose sources fix its calls and its shares of time.

use serde_json::Value;

use super::{assert_share, built, calls, own, report, sampled, warnings};
use crate::harness::{Run, Scratch, named};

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

/// Builds and runs the application with `script`, and checks its profile against what was planted.
#[track_caller]
pub(crate) fn assert_profile_is_as_planted(script: &str) -> (Scratch, Value) {
    let scratch = Scratch::with_sample("application");
    let report = assert_is_as_planted(&scratch, &scratch.shell(script).ok().stdout);
    (scratch, report)
}

/// Checks the profile of the application, which has `printed` its plugins' addresses, and returns its report.
#[track_caller]
pub(super) fn assert_is_as_planted(scratch: &Scratch, printed: &str) -> Value {
    let addresses: Vec<&str> = printed.lines().collect();
    assert!(
        addresses.windows(2).any(|pair| pair[0] == pair[1]),
        "the plugins have two addresses"
    );

    let report = report(scratch, "gmon.*.out");
    for (function, planted) in CALLS {
        assert_eq!(calls(&report, function), planted, "{function}");
    }
    let functions = SHARES.map(|(function, _)| function);
    for (function, planted) in SHARES {
        assert_share(&report, function, &functions, planted);
    }
    let all: f64 = functions
        .iter()
        .map(|function| own(&report, function))
        .sum();
    assert!(all > 0.8 * sampled(&report), "waiting was charged");
    report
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
        assert_eq!(warnings(&report), [""; 0], "{compiler}");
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
#[ignore = "second tier: needs GCC"]
fn every_way_to_end_leaves_a_profile_and_the_same_status() {
    let scratch = Scratch::with_sample("application");
    scratch.shell("gcc -O2 -pg endings.c -o endings").ok();
    // The way to end, the exit status, the number of profiles that have calls, and the calls of `after` in them.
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
        // The sampler stays until the daemon has ended too.
        let script = format!(
            "ulimit -c 0; status=0; gmonfix record -o {how} -- ./endings {how} | cat || status=$?
            while pgrep -f '^gmonfix record -o {how} -- ./endings' >/dev/null; do sleep 0.02; done; exit $status"
        );
        scratch.shell(&script).exits(status);
        let listing = scratch.shell(&format!("ls {how}/gmon.*.out")).ok().stdout;
        // A sample just before an `exec` makes a profile of its own.
        let has_calls = |file: &&str| {
            ["before", "after"]
                .iter()
                .any(|it| calls(&report(&scratch, file), it) > 0)
        };
        assert_eq!(listing.lines().filter(has_calls).count(), files, "{how}");
        let report = report(&scratch, &format!("{how}/gmon.*.out"));
        assert_eq!(
            [calls(&report, "before"), calls(&report, "after")],
            [100, after],
            "{how}"
        );
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn the_program_behaves_as_it_does_without_the_recorder() {
    let scratch = Scratch::with_sample("application");
    let script = r#"
        status() { "$@" || echo "status $?"; }
        gcc -O2 undisturbed.c -o plain; status ./plain 'a b' > expected; grep 'status 42' expected
        for hook in -mno-fentry -mfentry; do
            gcc -O2 -pg $hook undisturbed.c -o hooked
            status gmonfix record -o "prof $hook" -- ./hooked 'a b' | diff expected -
        done"#;
    scratch.shell(script).ok();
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
    assert!(own(&report, "worker") > 0.3 * sampled(&report));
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

/// Has `host` call a plugin's `work` and then replace that by a build which has `other` in its place.
/// `record` runs the host. Asserts that only the build which ran names the call.
pub(super) fn assert_replaced_plugin_is_not_believed(
    scratch: &Scratch,
    build: &str,
    record: impl Fn(&str) -> Run,
) {
    scratch.write("plugin.c", "void work(void) {}");
    scratch.write("host.c", REPLACING_HOST);
    let script = format!(
        "build() {{ {build}; }}; rm -rf prof kept; mkdir kept
        SOURCE_DATE_EPOCH=2000 build -Dwork=other; mv plugin.dll rebuilt.dll
        SOURCE_DATE_EPOCH=1000 build; cp plugin.dll kept; touch -d '1 hour ago' plugin.dll"
    );
    scratch.shell(&script).ok();
    record("record -o prof -- ./host.exe").ok();
    let doubted = report(scratch, "prof");
    assert_eq!(calls(&doubted, "other"), 0, "{build}");
    assert_ne!(warnings(&doubted), [""; 0], "{build}");
    assert_eq!(
        calls(&report(scratch, "prof --dll kept/plugin.dll"), "work"),
        1,
        "{build}"
    );
}

const REPLACING_HOST: &str = r#"#include <stdio.h>
    #include <unistd.h>
    #ifdef _WIN32
    #include <windows.h>
    #define dlopen(name, flags) LoadLibraryA(name)
    #define dlsym GetProcAddress
    #define dlclose FreeLibrary
    #else
    #include <dlfcn.h>
    #endif
    int main(void) {
        void *plugin = dlopen("./plugin.dll", RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "work"))();
        dlclose(plugin);
        /* The times of files are only as fine as the kernel's tick. */
        usleep(20000);
        remove("plugin.dll"), rename("rebuilt.dll", "plugin.dll");
    }"#;

#[test]
#[ignore = "second tier: needs GCC"]
fn a_binary_that_is_replaced_during_the_run_gives_no_wrong_name() {
    let scratch = Scratch::new();
    for build_id in ["sha1", "none"] {
        let build = format!(
            "gcc -pg -shared -fPIC -Wl,--build-id={build_id} $@ plugin.c -o plugin.dll; gcc host.c -o host.exe"
        );
        assert_replaced_plugin_is_not_believed(&scratch, &build, |it| scratch.gmonfix(it));
    }
}

/// qemu has no ptrace, so the samples are of qemu itself, and only the calls are the program's.
#[test]
#[ignore = "second tier: needs qemu and a compiler for AArch64"]
fn the_calls_of_an_aarch64_process_are_counted() {
    let scratch = Scratch::with_sample("application");
    let script = "./build aarch64-linux-gnu-gcc -mbranch-protection=standard
        gmonfix runtime rt; aarch64-linux-gnu-gcc -O2 -shared -fPIC rt/*.c -o libgmonfix_rt.so
        gmonfix record -- qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu -E LD_PRELOAD=./libgmonfix_rt.so ./host";
    scratch.shell(script).ok();
    let report = report(&scratch, "gmon.*.out");
    for (function, planted) in CALLS {
        assert_eq!(calls(&report, function), planted, "{function}");
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn nested_functions_fork_handlers_and_short_children_are_counted_exactly() {
    for hook in ["-mno-fentry", "-mfentry"] {
        let scratch = built(&format!(
            "gcc -O1 -pg {hook} calls.c -o calls; gmonfix record -o prof -- ./calls"
        ));
        let report = report(&scratch, "prof");
        assert_eq!(calls(&report, "in_child"), 200);
        let functions = &report["functions"];
        let edges = report["edges"].as_array().unwrap();
        let nested = edges
            .iter()
            .find(|edge| edge["total"]["calls"] == 1000)
            .unwrap();
        let caller = &functions[nested["caller"].as_u64().unwrap() as usize];
        assert_eq!(caller, named(functions, "enclosing"), "{hook}");
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_child_that_runs_no_fork_handlers_counts_its_own_calls() {
    let scratch = super::built("gcc -O2 -pg bare_fork.c -o bare");
    let run = scratch.shell("gmonfix record -o prof -- sh -c './bare | cat'");
    run.ok().prints("finished");
    assert_eq!(super::calls(&super::report(&scratch, "prof"), "step"), 1110);
}
