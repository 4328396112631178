//! Other people's programs, beside Valgrind's verdicts and heaptrack's totals for another run.

use std::collections::BTreeMap;

use super::{by_line, leaks};
use crate::harness::Scratch;

/// Valgrind puts its heap so low that plain numbers pass for pointers, unless it is told not to.
const VALGRIND: &str = "valgrind --aspace-minaddr=0x200000000 --leak-check=full --show-leak-kinds=all \
    --log-file=log --run-libc-freeres=no --run-cxx-freeres=no --undef-value-errors=no --keep-debuginfo=yes \
    --num-callers=40";

const EXTENSION: &str = r#"#include <Python.h>
static PyObject *lose(PyObject *module, PyObject *text) {
    char *volatile copy = strdup(PyUnicode_AsUTF8(text));
    copy = NULL;
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"lose", lose, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "leaky", NULL, -1, methods};
PyObject *PyInit_leaky(void) { return PyModule_Create(&definition); }
"#;

const CYCLE: &str = "use std::sync::{Arc, Mutex};
struct Peer { other: Mutex<Option<Arc<Peer>>>, _buffer: Vec<u8> }
fn connect() {
    let peer = || Arc::new(Peer { other: Mutex::new(None), _buffer: vec![1; 300] });
    let (one, other) = (peer(), peer());
    *one.other.lock().unwrap() = Some(other.clone());
    *other.other.lock().unwrap() = Some(one);
}
fn main() { std::thread::spawn(|| (0..50).for_each(|_| connect())).join().unwrap() }
";

/// Checks that `command` loses as many blocks and bytes as under Valgrind, directly and not, and that those
/// of `file` are at the same lines. Returns the number of blocks.
#[track_caller]
fn assert_agrees_with_valgrind(
    scratch: &Scratch,
    settings: &str,
    command: &str,
    file: &str,
) -> i64 {
    scratch
        .shell(&format!("{settings} {VALGRIND} {command}"))
        .ok();
    let (log, answer) = (scratch.text("log"), leaks(scratch, settings, command));
    let mut all_blocks = 0;
    for (label, verdict) in [("definitely", "definite"), ("indirectly", "indirect")] {
        let (mut total, mut lines) = ([0; 2], BTreeMap::<String, [i64; 2]>::new());
        for record in log
            .split("== \n")
            .filter(|it| it.contains(&format!(" are {label} lost")))
        {
            // It starts with `==PID== 96 (32 direct, 64 indirect) bytes in 2 blocks`, or without the parentheses.
            let heading = record
                .lines()
                .find(|it| it.contains(" lost in loss"))
                .unwrap()
                .replace(',', "");
            let words = Vec::from_iter(heading.split([' ', '(']).filter(|it| !it.is_empty()));
            let before = |word| {
                Some(
                    words[words.iter().position(|it| *it == word)? - 1]
                        .parse::<i64>()
                        .unwrap(),
                )
            };
            let tally = [
                before("blocks"),
                before("direct").or_else(|| before("bytes")),
            ]
            .map(Option::unwrap);
            let line = record
                .split(['(', ')'])
                .find(|it| it.starts_with(&format!("{file}:")));
            for sum in [
                Some(&mut total),
                line.map(|it| lines.entry(it.to_owned()).or_default()),
            ]
            .into_iter()
            .flatten()
            {
                *sum = [sum[0] + tally[0], sum[1] + tally[1]];
            }
        }
        let ours = ["blocks", "bytes"].map(|it| answer["summary"][verdict][it].as_i64().unwrap());
        assert_eq!(ours, total, "{command}: {verdict}\n{:#}", answer["groups"]);
        let mut own_lines = by_line(&answer, verdict);
        own_lines.retain(|line, _| line.starts_with(file));
        assert_eq!(own_lines, lines, "{command}: {verdict}");
        all_blocks += total[0];
    }
    all_blocks
}

#[test]
#[ignore = "second tier: needs Valgrind, sqlite3, Perl and GNU as"]
fn the_systems_programs_lose_what_valgrind_says() {
    let scratch = Scratch::new();
    let lost = |command| assert_agrees_with_valgrind(&scratch, "", command, "none");
    assert_eq!(
        lost("sqlite3 :memory: 'create table t as select * from generate_series(1, 2000)'"),
        0
    );
    assert!(lost("perl -e 1") > 0);
    assert!(lost("as /dev/null") > 0);
}

#[test]
#[ignore = "second tier: needs Valgrind, GCC and Debian's python3 with its headers"]
fn a_python_extension_loses_at_valgrinds_line() {
    let scratch = Scratch::new();
    scratch.write("leaky.c", EXTENSION);
    scratch
        .shell("gcc -O1 -g -shared -fPIC -I/usr/include/python3.11 leaky.c -o leaky.so")
        .ok();
    let command =
        "/usr/bin/python3 -S -c 'import leaky\nfor n in range(40): leaky.lose(\"x\" * 3000)'";
    assert_eq!(
        assert_agrees_with_valgrind(&scratch, "PYTHONMALLOC=malloc", command, "leaky.c"),
        40
    );
}

#[test]
#[ignore = "second tier: needs Valgrind and rustc"]
fn a_cycle_of_arcs_is_lost_at_valgrinds_line() {
    let scratch = Scratch::new();
    scratch.write("cycle.rs", CYCLE);
    scratch.shell("rustc -g cycle.rs").ok();
    assert_eq!(
        assert_agrees_with_valgrind(&scratch, "", "./cycle", "cycle.rs"),
        200
    );
}

#[test]
#[ignore = "second tier: needs heaptrack, GCC and Lua's sources"]
fn the_totals_of_each_of_luas_stacks_are_heaptracks() {
    let scratch = Scratch::new();
    scratch.write(
        "job.lua",
        "local t = {} for n = 1, 3000 do t[n % 500] = ('%d'):format(n):rep(n % 40) end os.exit()",
    );
    let script = r#"gcc -O0 -g -w '-Dluai_makeseed(L)=0' -o lua $(ls "$GMONFIX_LUA"/l*.c | grep -v 'luac\?\.c') \
            -I"$GMONFIX_LUA" -x c - -lm <<< '#include "lauxlib.h"
            #include "lualib.h"
            int main(void) { lua_State *lua = luaL_newstate(); luaL_openlibs(lua); return luaL_dofile(lua, "job.lua"); }'
        heaptrack --raw -o theirs ./lua > /dev/null; gmonfix record --heap -o ours -- ./lua"#;
    scratch.shell(script).ok();
    for metric in ["alloc_objects", "alloc_space", "inuse_space", "peak_space"] {
        // heaptrack's own C++ library allocates too, but not under `main`.
        let [ours, theirs] = ["ours", "theirs.raw.zst"].map(|file| {
            let folded = scratch
                .gmonfix(&format!("report {file} --format folded --metric {metric}"))
                .ok()
                .stdout;
            let mut stacks = Vec::from_iter(
                folded
                    .lines()
                    .filter_map(|it| Some(it.split_once(";main;")?.1.to_owned())),
            );
            stacks.sort();
            stacks
        });
        assert!(ours.len() > 30, "{ours:?}");
        assert_eq!(ours, theirs, "{metric}");
    }
}
