//! `gmonfix.exe record`, under Wine.

use super::calls::{assert_is_as_planted, assert_replaced_plugin_is_not_believed};
use super::{assert_dominates, assert_share, own, report, sampled, total};
use crate::harness::{Scratch, named};
use crate::windows::{shell, with_executable};

const COMPILERS: [&str; 2] = ["i686-w64-mingw32-gcc", "x86_64-w64-mingw32-gcc"];

/// A copy of `samples/recorded` with gmonfix.exe, in which `windows.c` is built as `app.exe`.
fn with_app(compiler: &str) -> Scratch {
    let scratch = with_executable("recorded");
    scratch
        .shell(&format!("{compiler} -O2 -g windows.c -o app.exe"))
        .ok();
    scratch
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_process_is_profiled_whole_in_32_and_64_bits() {
    for compiler in COMPILERS {
        let scratch = with_executable("application");
        let run = shell(
            &scratch,
            &format!("./build {compiler}; exe record -- host.exe | cat"),
        );
        assert_is_as_planted(&scratch, &run.ok().stdout);
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW, Lua's sources and Rust for Windows"]
fn the_callers_of_lua_and_zlib_are_blamed_in_32_and_64_bits() {
    for target in ["i686-w64-mingw32", "x86_64-w64-mingw32"] {
        let scratch = with_executable("recorded");
        let script = format!(
            r#"{target}-gcc -O1 -s -shared -static-libgcc -DLUA_BUILD_AS_DLL "$GMONFIX_LUA"/*.c -o lua.dll
            cp /usr/{target}/lib/zlib1.dll .
            {target}-gcc -O2 -g -I "$GMONFIX_LUA" scripting.c lua.dll zlib1.dll -o app.exe
            exe record -o prof -- app.exe"#
        );
        shell(&scratch, &script).ok();
        let report = report(&scratch, "prof");
        assert_dominates(&report, "main");
        assert_share(&report, "plan_route", &["plan_route", "check_rules"], 0.75);
        assert_share(&report, "save_map", &["save_map", "save_settings"], 0.75);
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn time_in_the_kernel_counts_and_waiting_does_not() {
    let scratch = with_app(COMPILERS[1]);
    shell(
        &scratch,
        "exe record -o kernel -- app.exe kernel; exe record -o gui -- app.exe gui",
    )
    .ok();
    let kernel = report(&scratch, "kernel");
    assert_dominates(&kernel, "read_much");
    assert!(own(&kernel, "read_much") < 0.2 * sampled(&kernel));
    let gui = report(&scratch, "gui");
    assert!(
        own(&gui, "work") > 0.8 * sampled(&gui),
        "{:#}",
        gui["functions"]
    );
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_child_of_the_other_width_is_recorded_though_it_is_terminated() {
    let scratch = with_app(COMPILERS[1]);
    let script = format!(
        "{} -O2 -g windows.c -o child.exe
        exe record -o prof -- app parent 'child.exe terminated'
        exe record -o own -- child.exe terminated || echo status $?",
        COMPILERS[0]
    );
    shell(&scratch, &script).ok().prints("status 77");
    let report = report(&scratch, "prof");
    assert!(total(&report, "before_the_crash") > 0.7 * sampled(&report));
    named(&report["threads"], "child.exe");
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn an_executable_with_the_recorded_time_stamp_fits_whatever_its_date() {
    let scratch = with_app(COMPILERS[1]);
    let script = "exe record -o prof -- app terminated || test $? = 77; touch -d tomorrow app.exe";
    shell(&scratch, script).ok();
    let report = report(&scratch, "prof --dll app.exe");
    assert!(total(&report, "before_the_crash") > 0.7 * sampled(&report));
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_process_ends_with_its_last_thread() {
    let run = shell(
        &with_app(COMPILERS[1]),
        "exe record -o prof -- app.exe exit-thread | cat",
    );
    run.ok().prints("the last thread is done");
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_running_process_is_watched_and_a_command_outlives_gmonfix() {
    let scratch = with_app(COMPILERS[1]);
    let script = r#"
        started() { until [ -s "$1" ]; do sleep 0.05; done; }
        timeout -k 1 60 wine app.exe forever > watched & started watched
        exe record -o prof --pid "$(tr -d '\r' < watched)" --for 1.5
        wine gmonfix.exe record -o killed -- app.exe forever > launched 2>/dev/null & started launched
        kill -KILL $!; touch stop
        until [ "$(cat watched launched | grep -c stopped)" = 2 ]; do sleep 0.05; done"#;
    shell(&scratch, script).ok();
    assert_dominates(&report(&scratch, "prof"), "work");
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn the_counter_changes_nothing_and_says_so_if_nothing_records_it() {
    let scratch = with_executable("application");
    for compiler in COMPILERS {
        let script = format!(
            r#"status() {{ "$@" || echo "status $?"; }}
            gmonfix runtime rt; {compiler} -O2 -shared rt/*.c -o gmonfix_rt.dll
            {compiler} -O2 undisturbed.c -o plain.exe
            {compiler} -O2 -pg -c undisturbed.c; {compiler} undisturbed.o gmonfix_rt.dll -o hooked.exe
            status wine plain.exe 'a b' | cat > expected; grep 'status 42' expected
            status exe record -- hooked.exe 'a b' 2>/dev/null | diff expected -
            status wine hooked.exe 'a b' | diff expected -"#
        );
        shell(&scratch, &script)
            .ok()
            .says("nothing is recorded; start the program with `gmonfix record");
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_dll_that_is_replaced_during_the_run_gives_no_wrong_name() {
    let scratch = with_executable("recorded");
    let build = "cc=x86_64-w64-mingw32-gcc; gmonfix runtime rt; $cc -O2 -shared rt/*.c -o gmonfix_rt.dll
        $cc -pg -c $@ plugin.c; $cc -shared plugin.o gmonfix_rt.dll -o plugin.dll; $cc host.c -o host.exe";
    assert_replaced_plugin_is_not_believed(&scratch, build, |it| {
        shell(&scratch, &format!("exe {it}"))
    });
}
