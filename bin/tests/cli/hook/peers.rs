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

/// Runs `command` under Valgrind, with the variables of `settings`, and returns the log.
#[track_caller]
fn valgrind(scratch: &Scratch, settings: &str, command: &str) -> String {
    scratch
        .shell(&format!("{settings} {VALGRIND} {command}"))
        .ok();
    scratch.text("log")
}

/// The blocks and the bytes that Valgrind's `log` says are lost in this `way`, by the innermost line in
/// `file` of their stacks. Those that have none are under an empty name.
fn lost_in(log: &str, way: &str, file: &str) -> BTreeMap<String, [i64; 2]> {
    let mut sums = BTreeMap::<String, [i64; 2]>::new();
    let label = format!(" are {way} lost in loss record");
    for (heading, stack) in log.split("== \n").filter_map(|it| it.split_once(&label)) {
        // It reads `==PID== 96 (32 direct, 64 indirect) bytes in 2 blocks`, or has no parentheses.
        let heading = heading.replace(',', "");
        let words = Vec::from_iter(heading.split([' ', '(']));
        let before = |word| words.windows(2).find(|it| it[1] == word).map(|it| it[0]);
        let number = |text: Option<&str>| text.unwrap().parse::<i64>().unwrap();
        let line = stack.split(['(', ')']).find(|it| it.starts_with(file));
        let sum = sums.entry(line.unwrap_or_default().to_owned()).or_default();
        sum[0] += number(before("blocks"));
        sum[1] += number(before("direct").or_else(|| before("bytes")));
    }
    sums
}

/// Checks that `command` loses as many blocks and bytes as under Valgrind, directly and not, and that those
/// of `file` are at the same lines. Returns the number of blocks.
#[track_caller]
fn assert_agrees_with_valgrind(scratch: &Scratch, command: &str, file: &str) -> i64 {
    let (log, answer) = (valgrind(scratch, "", command), leaks(scratch, "", command));
    let mut all_blocks = 0;
    for (way, verdict) in [("definitely", "definite"), ("indirectly", "indirect")] {
        let mut ours = BTreeMap::<String, [i64; 2]>::new();
        for (line, [blocks, bytes]) in by_line(&answer, verdict) {
            let line = if line.starts_with(file) {
                line
            } else {
                String::new()
            };
            let sum = ours.entry(line).or_default();
            *sum = [sum[0] + blocks, sum[1] + bytes];
            all_blocks += blocks;
        }
        assert_eq!(ours, lost_in(&log, way, file), "{command}: {verdict}");
    }
    all_blocks
}

#[test]
#[ignore = "second tier: needs Valgrind, sqlite3, Perl and GNU as"]
fn the_systems_programs_lose_what_valgrind_says() {
    let scratch = Scratch::new();
    let lost = |command| assert_agrees_with_valgrind(&scratch, command, "none.c");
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
    let settings = "PYTHONMALLOC=malloc";
    let theirs = lost_in(
        &valgrind(&scratch, settings, command),
        "definitely",
        "leaky.c",
    );
    assert_eq!(theirs, [("leaky.c:3".to_owned(), [40, 120_040])].into());
    let answer = leaks(&scratch, settings, command);
    let definite = by_line(&answer, "definite");
    assert!(definite.keys().eq(theirs.keys()), "{definite:?}");
    // glibc reuses addresses that old pointers still hold. Valgrind's allocator does not.
    assert!(
        (36..=40).contains(&definite["leaky.c:3"][0]),
        "{definite:?}"
    );
}

#[test]
#[ignore = "second tier: needs Valgrind and rustc"]
fn a_cycle_of_arcs_is_lost_at_valgrinds_line() {
    let scratch = Scratch::new();
    scratch.write("cycle.rs", CYCLE);
    scratch.shell("rustc -g cycle.rs").ok();
    assert_eq!(
        assert_agrees_with_valgrind(&scratch, "./cycle", "cycle.rs"),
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
            // heaptrack starts a thread, and stdio then makes other calls.
            stacks.retain(|stack| !stack.contains("_IO_"));
            stacks.sort();
            stacks
        });
        assert!(ours.len() > 30, "{ours:?}");
        assert_eq!(ours, theirs, "{metric}");
    }
}
