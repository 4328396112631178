//! Other people's programs, as they exit, beside Valgrind's verdict on another run.

use super::scan;
use crate::harness::Scratch;

/// Valgrind puts its heap so low that plain numbers pass for pointers, unless it is told not to.
const VALGRIND: &str = "valgrind --aspace-minaddr=0x200000000 --leak-check=full --log-file=log \
                        --run-libc-freeres=no --run-cxx-freeres=no --undef-value-errors=no";
const GDB: &str =
    "gdb -nx -batch --readnever -ex 'catch syscall exit_group' -ex run -ex 'gcore core'";

/// The numbers of definitely and of indirectly lost blocks: Valgrind's, and then ours.
fn lost(scratch: &Scratch, command: &str) -> [[u64; 2]; 2] {
    scratch
        .shell(&format!(
            "{VALGRIND} {command} || true; {GDB} --args {command}"
        ))
        .ok();
    let (log, answer) = (scratch.text("log"), scan(scratch, "core"));
    let theirs = |label: &str| {
        let line = log.lines().find(|line| line.contains(label)).unwrap();
        let blocks = line.rsplit(' ').nth(1).unwrap();
        blocks.replace(',', "").parse().unwrap()
    };
    let ours = |verdict: &str| answer["summary"][verdict]["blocks"].as_u64().unwrap();
    assert!(ours("reachable") > 20);
    [
        ["definitely lost:", "indirectly lost:"].map(theirs),
        ["definite", "indirect"].map(ours),
    ]
}

#[test]
#[ignore = "second tier: needs valgrind, gdb and sqlite3"]
fn sqlite_leaks_nothing_with_its_database_open() {
    let table = "create table t as select hex(randomblob(20)) a from generate_series(1, 2000)";
    let command = format!("sqlite3 :memory: '{table}; create index i on t(a)' '.exit 1'");
    assert_eq!(lost(&Scratch::new(), &command), [[0, 0]; 2]);
}

#[test]
#[ignore = "second tier: needs valgrind, gdb and Debian's python3"]
fn python_leaks_only_what_a_script_drops() {
    let scratch = Scratch::new();
    let script = "import ctypes, decimal, json, os, sqlite3, sys
calloc = ctypes.CDLL(None).calloc
calloc.restype = None
for _ in range(int(sys.argv[1])): calloc(1, 200)
calloc(-1, -1)  # This fails, and leaves no pointer behind in ctypes.
os._exit(0)";
    scratch.write("script.py", script);
    assert_eq!(lost(&scratch, "/usr/bin/python3 script.py 0"), [[0, 0]; 2]);
    let [theirs, [definite, indirect]] = lost(&scratch, "/usr/bin/python3 script.py 1000");
    assert_eq!((theirs, indirect), ([1000, 0], 0));
    // glibc reuses addresses that old pointers still hold. Valgrind's allocator does not.
    assert!((950..=1000).contains(&definite), "{definite}");
}
