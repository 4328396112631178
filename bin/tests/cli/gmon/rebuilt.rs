//! Binaries that are not the build that ran, and commands for gprof that give right counts.

use super::{report, value};
use crate::harness::{Scratch, warning_codes};

/// With `SWAP` the two functions change places, and every return address still follows a call.
const SWAPPED: &str = "#include <stdlib.h>
    #define F(name) void *name(long size) { return malloc(size); }
    #ifndef SWAP
    F(alpha) F(omega)
    #else
    F(omega) F(alpha)
    #endif
    void *volatile kept;
    int main(void) { kept = alpha(1000000); for (int i = 0; i < 2; i++) kept = omega(1000); }";

const PROFILER: &str =
    "LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0";

#[test]
#[ignore = "second tier: needs GCC"]
fn a_rebuild_with_the_same_layout_is_refused_by_where_its_calls_lead() {
    let scratch = Scratch::new();
    scratch.write("app.c", SWAPPED);
    scratch
        .shell("gcc -pg app.c -o app; ./app; gcc -pg app.c -o again; gcc -pg -DSWAP app.c -o app")
        .ok();
    assert_eq!(
        value(&report(&scratch, "--dll again"), "omega", "self", "calls"),
        2.0
    );
    for command in [
        "report --dll app",
        "--dll app",
        "report --dll app --shift 0",
    ] {
        scratch.gmonfix(command).exits(1).says("call at");
    }
    let forced = report(&scratch, "--dll app --force");
    assert!(warning_codes(&forced).contains(&"doubtful-binary"));
}

#[test]
#[ignore = "second tier: needs GCC and jemalloc"]
fn a_dump_refuses_such_a_rebuild_and_takes_one_with_the_same_code() {
    let scratch = Scratch::new();
    scratch.write("app.c", SWAPPED);
    scratch
        .shell(&format!(
            "gcc app.c -o app; {PROFILER} ./app; mv jeprof.*.heap dump; gcc app.c -o app"
        ))
        .ok();
    assert_eq!(
        value(&report(&scratch, "dump"), "omega", "self", "inuse_objects"),
        2.0
    );
    scratch.shell("gcc -DSWAP app.c -o app").ok();
    assert!(
        !report(&scratch, "dump")["functions"]
            .to_string()
            .contains("omega")
    );
    scratch
        .gmonfix("report dump --dll app")
        .exits(1)
        .says("lead to other functions");
    scratch.gmonfix("report dump --dll app --force").ok();
}

#[test]
#[ignore = "second tier: needs GCC and jemalloc"]
fn plugins_that_had_one_address_in_turn_keep_their_own_names() {
    let scratch = Scratch::new();
    scratch.write(
        "plugin.c",
        "#include <stdlib.h>
        void *volatile kept;
        static void inner(void) { PADDING; kept = malloc(SIZE); kept = 0; }
        void run(void) { PADDING; inner(); }",
    );
    scratch.write(
        "host.c",
        r#"#include <dlfcn.h>
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                void *plugin = dlopen(paths[i], RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "run"))();
                if (i + 1 < count) dlclose(plugin);
            }
        }"#,
    );
    let script = format!(
        "gcc -shared -fPIC -Dinner=earlier -DPADDING='kept = 0' -DSIZE=4096 plugin.c -o first.so
        gcc -shared -fPIC -DPADDING= -DSIZE=8192 plugin.c -o second.so; gcc host.c -o host
        {PROFILER} ./host $PWD/first.so $PWD/second.so; mv jeprof.*.heap dump
        export LSAN_OPTIONS=fast_unwind_on_malloc=0:use_stacks=0:use_registers=0:exitcode=0
        LD_PRELOAD=liblsan.so.0 ./host $PWD/first.so $PWD/second.so 2>log; mkdir old; mv first.so old"
    );
    scratch.shell(&script).ok();
    for arguments in ["dump", "dump --dll second.so"] {
        let report = report(&scratch, arguments);
        assert_eq!(value(&report, "inner", "self", "inuse_space"), 8192.0);
        assert!(!warning_codes(&report).contains(&"doubtful-binary"));
    }
    let leaks = report(&scratch, "log --dll old/first.so --dll second.so");
    assert_eq!(value(&leaks, "inner", "self", "inuse_space"), 8192.0);
    assert_eq!(value(&leaks, "earlier", "self", "inuse_space"), 4096.0);
}

#[test]
#[ignore = "second tier: needs gprof"]
fn the_suggested_gprof_command_gives_the_right_counts() {
    for (sample, arguments, function, calls) in [
        ("win32-dll", "--dll mydll.dll", "checksum", "3550"),
        ("win64-exe", "--dll app.exe", "tokenize", "3000"),
        ("producers", "lto.out --dll lto", "outer", "1000"),
    ] {
        let scratch = Scratch::with_sample(sample);
        let said = scratch.gmonfix(arguments).ok().stderr;
        let command = said.split_once("next: ").unwrap().1.trim();
        let flat = scratch.shell(&format!("{command} -b -p")).ok().stdout;
        let row = flat.lines().find(|row| row.ends_with(function));
        assert_eq!(
            row.and_then(|it| it.split_whitespace().nth(3)),
            Some(calls),
            "{flat}"
        );
    }
}

#[test]
fn a_binary_whose_name_starts_with_a_dash_is_no_option_of_gprof() {
    let scratch = Scratch::with_sample("win32-dll");
    scratch.write("-x.dll", scratch.read("mydll.dll"));
    scratch
        .gmonfix("--dll=-x.dll")
        .ok()
        .says(" ./-x.dll gmon2.out");
}

#[test]
fn a_wrong_base_does_not_make_a_binary_another_build() {
    let scratch = Scratch::with_sample("heap");
    let run = scratch.gmonfix("report jemalloc.heap --dll libstore.so --runtime-base 0x10000");
    assert!(
        !run.exits(1)
            .says("leave the location out")
            .stderr
            .contains("rebuilt")
    );
}

#[test]
fn renamed_dumps_are_a_series_if_their_libraries_were_at_one_random_place() {
    let scratch = Scratch::with_sample("heap");
    scratch.write("late", scratch.read("gperftools.0003.heap"));
    scratch.write("early", scratch.read("gperftools.0001.heap"));
    let both = report(&scratch, "late early");
    assert_eq!(both["total"], report(&scratch, "late")["total"]);

    let dump = scratch.text("late");
    let libc = dump.lines().find(|line| line.contains("/libc.so")).unwrap();
    scratch.write("gperftools.0004.heap", dump.replace(&libc[..5], "7e001"));
    let stale = scratch.gmonfix("report gperftools.000?.heap");
    stale.exits(1).says("another process wrote it");
}

#[test]
fn the_times_of_a_very_short_run_are_in_milliseconds() {
    let program = super::planted::Program::new([("main", 900), ("study", 100)]).calls([(0, 1, 1)]);
    let (scratch, mut profile) = (program.saved(), program.profile());
    let rate = profile.windows(7).position(|it| it == b"seconds").unwrap() - 4;
    profile[rate..][..4].copy_from_slice(&1_000_000_u32.to_le_bytes());
    scratch.write("gmon.out", profile);
    let run = scratch.gmonfix(&format!("report {}", super::planted::Program::ARGUMENTS));
    run.ok().prints("0.100 ms  10.0%");
}
