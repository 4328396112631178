//! `gmonfix.exe leaks -- COMMAND` and `record --heap`, under Wine. The sources mark each line that leaks.

use std::collections::BTreeMap;

use serde_json::Value;

use super::sum_by_line;
use crate::harness::{Scratch, named, warning_codes};
use crate::windows::{shell, with_executable};

const TARGETS: [&str; 2] = ["i686-w64-mingw32", "x86_64-w64-mingw32"];

/// The number of blocks and of bytes at each `file:line`.
type Lines = BTreeMap<String, [i64; 2]>;

/// A copy of `samples/recorded` with gmonfix.exe, in which `windows_heap.c` is built for each target.
fn with_programs() -> Scratch {
    let scratch = with_executable("recorded");
    for target in TARGETS {
        let build = format!("{target}-gcc -O2 -g -w windows_heap.c -o {target}.exe");
        scratch.shell(&build).ok();
    }
    scratch
}

/// The answer for `command`, whose gate ends with `status`.
#[track_caller]
fn scan(scratch: &Scratch, command: &str, status: i32) -> Value {
    let script = format!(
        "rm -f answer.json; exe leaks --fail-on definite --format json -o answer.json -- {command}"
    );
    shell(scratch, &script).exits(status);
    serde_json::from_str(&scratch.text("answer.json")).unwrap()
}

/// What the comments `/* loses BLOCKS BYTES */` of `source` say.
fn planted(scratch: &Scratch, source: &str) -> Lines {
    let text = scratch.text(source);
    let marks = (1..).zip(text.lines()).filter_map(|(line, text)| {
        let mut numbers = text.split_once("/* loses ")?.1.split(' ');
        let mut next = || numbers.next().unwrap().parse().unwrap();
        Some((format!("{source}:{line}"), [next(), next()]))
    });
    marks.collect()
}

/// So many `blocks` of `size` bytes, at the line of `source` that has `mark`.
fn at_line(scratch: &Scratch, source: &str, mark: &str, blocks: i64, size: i64) -> Lines {
    let position = scratch
        .text(source)
        .lines()
        .position(|it| it.contains(mark));
    let line = format!("{source}:{}", position.unwrap() + 1);
    Lines::from([(line, [blocks, blocks * size])])
}

/// What so many `calls` of `lose_one` lose.
fn of_lose_one(scratch: &Scratch, calls: i64) -> Lines {
    at_line(scratch, "windows_heap.c", "malloc(77)", calls, 77)
}

fn lost(groups: &Value) -> Lines {
    sum_by_line(groups, "definite")
}

#[track_caller]
fn assert_loses_one(scratch: &Scratch, answer: &Value) {
    assert_eq!(lost(&answer["groups"]), of_lose_one(scratch, 1));
    let stack = &answer["groups"][0]["stack"];
    assert!(
        stack.to_string().contains("BaseThreadInitThunk"),
        "{stack:#}"
    );
}

#[track_caller]
fn assert_is_healthy(answer: &Value) {
    assert_eq!(answer["groups"], serde_json::json!([]));
    assert_eq!(warning_codes(answer), [""; 0], "{:#}", answer["warnings"]);
}

#[test]
#[ignore = "second tier: needs Wine, MinGW, Lua's sources and Rust for Windows"]
fn a_leak_in_one_dll_among_lua_and_zlib_is_put_down_to_its_line() {
    for target in TARGETS {
        let scratch = with_executable("recorded");
        let build = format!(
            r#"{target}-gcc -shared -static-libgcc -DLUA_BUILD_AS_DLL "$GMONFIX_LUA"/*.c -o lua.dll
            cp /usr/{target}/lib/zlib1.dll .
            {target}-gcc -O2 -g -shared windows_plugin.c -o plugin.dll
            game() {{ {target}-gcc -O2 -g -I "$GMONFIX_LUA" windows_game.c lua.dll zlib1.dll "$@"; }}
            game -o loading.exe; game -DLINKED plugin.dll -o linked.exe"#
        );
        scratch.shell(&build).ok();
        for command in ["linked.exe", "loading.exe plugin.dll"] {
            let answer = scan(&scratch, command, 3);
            let source = "windows_plugin.c";
            assert_eq!(lost(&answer["groups"]), planted(&scratch, source));
            let stack = &named(&answer["groups"], "handle_request")["stack"];
            assert!(
                stack[1].as_str().unwrap().starts_with("main ("),
                "{stack:#}"
            );
            // Lua gives out a pointer into the middle of its state.
            assert!(answer["summary"]["possible"]["blocks"].as_u64() > Some(300));
            assert_eq!(warning_codes(&answer), [""; 0], "{:#}", answer["warnings"]);
        }
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn every_way_to_allocate_is_seen_and_every_root_keeps_its_block() {
    let scratch = with_programs();
    for target in TARGETS {
        let (answer, source) = (
            scan(&scratch, &format!("{target} lose"), 3),
            "windows_heap.c",
        );
        assert_eq!(lost(&answer["groups"]), planted(&scratch, source));
        let owners = &answer["processes"][0]["owners"];
        assert_eq!(
            owners[0]["roots"],
            serde_json::json!(["kept"]),
            "{owners:#}"
        );
        for how in ["hello", "keep", "window", "busy"] {
            assert_is_healthy(&scan(&scratch, &format!("{target} {how}"), 0));
        }
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn the_cpp_library_and_ucrt_lose_nothing_themselves() {
    let scratch = with_executable("recorded");
    let build = r#"cc=x86_64-w64-mingw32
        $cc-g++ -g windows_hello.cpp -o hello.exe
        cp "$($cc-g++ -print-file-name=libstdc++-6.dll)" "$($cc-g++ -print-file-name=libgcc_s_seh-1.dll)" .
        $cc-gcc -dumpspecs | sed s/-lmsvcrt/-lucrt/ > specs
        $cc-gcc -specs=specs -D_UCRT -g -w windows_heap.c -o ucrt.exe"#;
    scratch.shell(build).ok();
    assert_is_healthy(&scan(&scratch, "hello.exe", 0));
    let (answer, source) = (scan(&scratch, "hello.exe lose", 3), "windows_hello.cpp");
    let expected = at_line(&scratch, source, "loses one", 1, 32);
    assert_eq!(lost(&answer["groups"]), expected);

    assert_is_healthy(&scan(&scratch, "ucrt.exe keep", 0));
    let (answer, source) = (scan(&scratch, "ucrt.exe lose", 3), "windows_heap.c");
    assert_eq!(lost(&answer["groups"]), planted(&scratch, source));
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_process_is_scanned_however_it_ends_or_does_not_pass() {
    let scratch = with_programs();
    for target in TARGETS {
        for how in ["exit", "exit-process", "exit-thread"] {
            assert_loses_one(&scratch, &scan(&scratch, &format!("{target} {how}"), 3));
        }
    }
    let [small, large] = TARGETS;
    let alone = shell(&scratch, &format!("exe leaks -- {small} terminate"));
    alone.exits(1).says("went unchecked");
    for command in [
        format!("{large} parent '{small} terminate'"),
        format!("{large} win-exec '{large} return'"),
    ] {
        assert_eq!(scan(&scratch, &command, 1)["gate"]["result"], "undecided");
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn children_are_scanned_across_widths_and_through_a_shell() {
    let scratch = with_programs();
    let [small, large] = TARGETS;
    for command in [
        format!("{small} parent '{large} return'"),
        format!("{large} system '{small} return'"),
    ] {
        let answer = scan(&scratch, &command, 3);
        assert_loses_one(&scratch, &answer);
        assert_eq!(warning_codes(&answer), [""; 0], "{:#}", answer["warnings"]);
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_host_behaves_as_it_does_alone() {
    let scratch = with_programs();
    for target in TARGETS {
        let script = format!(
            r#"status() {{ "$@" 2>/dev/null || echo "status $?"; }}
            host=({target}.exe parent '{target}.exe state')
            status timeout -k 1 60 wine "${{host[@]}}" | sort > expected; grep '1234 56' expected
            status exe leaks -- "${{host[@]}}" | sort | diff expected -
            status exe record --heap -o prof -- {target}.exe state | grep 'status 42'"#
        );
        shell(&scratch, &script).ok();
    }
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn a_recorded_server_is_scanned_while_it_runs_and_outlives_gmonfix() {
    let scratch = with_programs();
    for (target, kills_gmonfix) in TARGETS.into_iter().zip([true, false]) {
        let script = format!(
            r#"rm -rf stop id prof; trap 'touch stop' EXIT
            wine gmonfix.exe record --heap -o prof -- {target}.exe serve > id 2>/dev/null &
            more() {{ touch more; while [ -e more ]; do sleep 0.05; done; }}
            more; id=$(head -1 id | tr -d '\r')
            exe leaks --pid $id --save core > /dev/null; more
            exe leaks --pid $id --baseline core --format json -o answer.json
            if {kills_gmonfix}; then kill -KILL $!; fi
            touch stop; wait; until grep -q stopped id; do sleep 0.05; done"#
        );
        shell(&scratch, &script).ok();
        let answer: Value = serde_json::from_str(&scratch.text("answer.json")).unwrap();
        assert_eq!(lost(&answer["groups"]), of_lose_one(&scratch, 200));
        assert_eq!(lost(&answer["growth"]), of_lose_one(&scratch, 100));
    }
    let report = shell(&scratch, "exe report prof --format json").json();
    let own = &named(&report["functions"], "lose_one")["self"];
    assert_eq!(own["inuse_space"], 200 * 77, "{own:#}");
}
