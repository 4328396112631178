//! Processes that are built and run now, scanned both alive and from a core.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{address_of, assert_exact, rows, scan};
use crate::harness::{Scratch, repository, warning_codes};

const THREADS: &str = "threads alternate-stack coroutine ended-thread vector";
const HEAPS: &str = "heaps aligned sbrk";
pub(super) const JEMALLOC: &str = "LD_PRELOAD=libjemalloc.so.2";
pub(super) const I386: &str = "i686-linux-gnu-g++ -msse2 -static-libstdc++ -static-libgcc";

/// A child that has planted its blocks and waits.
pub(super) struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    pub printed: String,
}

impl Running {
    /// `command` is run by the shell, and prints `ready`.
    pub(super) fn start(scratch: &Scratch, command: &str) -> Self {
        // gcore writes out all 64 MiB that each arena has reserved.
        let script = format!("exec env MALLOC_ARENA_MAX=3 {command}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).current_dir(scratch.path(""));
        let mut child = (shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self {
            child,
            output,
            printed: String::new(),
        };
        running.printed = running.read_until("ready\n");
        running
    }

    fn read_until(&mut self, last: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(last) {
            assert!(
                self.output.read_line(&mut text).unwrap() > 0,
                "it ended: {text}"
            );
        }
        text.replace(last, "")
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until every thread is blocked. One that still runs may seem to be inside the allocator.
    pub(super) fn wait_until_asleep(&self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap() {
            let status = thread.unwrap().path().join("status");
            while !fs::read_to_string(&status).unwrap().contains("State:\tS") {
                assert!(Instant::now() < deadline, "{status:?} never slept");
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Has it lose 1,000 blocks, which shows that it still runs.
    pub(super) fn grow(&mut self) {
        self.ask();
    }

    /// Sends it a line, and returns what it prints before `alive`.
    pub(super) fn ask(&mut self) -> String {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.read_until("alive\n")
    }

    pub(super) fn scan(&self, scratch: &Scratch) -> Value {
        scan(scratch, &format!("--pid {}", self.pid()))
    }

    /// Writes the file `core`.
    pub(super) fn dump(&self, scratch: &Scratch) {
        gcore(scratch, self.pid());
    }
}

/// Has gdb write the file `core`.
pub(super) fn gcore(scratch: &Scratch, pid: u32) {
    let script = format!("gdb -nx -batch --readnever -p {pid} -ex 'gcore core'");
    scratch.shell(&script).ok();
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = fs::read(repository("samples/cores/planted.cpp"));
    scratch.write("planted.cpp", source.unwrap());
    // Lazy binding saves the vector registers on the stack, with whatever pointers the allocator left in them.
    scratch
        .shell(&format!(
            "{compiler} -O0 -g -pthread -Wl,-z,now planted.cpp -o planted"
        ))
        .ok();
    scratch
}

/// A path that `.ci/environment` gives.
pub(super) fn tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/install"))
}

#[track_caller]
fn assert_exact_both_ways(scratch: &Scratch, command: &str) -> Value {
    eprintln!("{command}");
    let running = Running::start(scratch, command);
    assert_exact(&running.scan(scratch), &running.printed);
    running.dump(scratch);
    let answer = scan(scratch, "core");
    assert_exact(&answer, &running.printed);
    scratch.gmonfix("allocator core --verify").ok();
    answer
}

fn assert_glibc_is_exact(compiler: &str) {
    let scratch = built(compiler);
    for cases in [THREADS, HEAPS, "no-brk"] {
        let answer = assert_exact_both_ways(&scratch, &format!("./planted wait {cases}"));
        assert_eq!(warning_codes(&answer), [""; 0]);
    }
}

#[test]
#[ignore = "second tier: needs g++ and gdb"]
fn glibc_on_x86_64() {
    assert_glibc_is_exact("g++");
}

#[test]
#[ignore = "second tier: needs g++ and gdb"]
fn glibc_in_a_stripped_static_binary() {
    assert_glibc_is_exact("g++ -static -s");
}

#[test]
#[ignore = "second tier: needs g++-i686-linux-gnu, libc6:i386 and gdb"]
fn glibc_on_i386() {
    assert_glibc_is_exact(I386);
}

#[test]
#[ignore = "second tier: needs g++, gdb and GMONFIX_GLIBCS"]
fn older_and_newer_glibcs() {
    let root = tool("GMONFIX_GLIBCS");
    let scratch = built("g++ -c");
    let sysroot = |version| format!("{root}/{version}/x86_64-conda-linux-gnu/sysroot");
    let (oldest, runtime) = (sysroot("2.17"), format!("{root}/runtime/lib"));
    let libraries = format!("{runtime}/libstdc++.so.6 {runtime}/libgcc_s.so.1 -pthread");
    let paths = format!("--sysroot {oldest} -B{oldest}/usr/lib64 -L{oldest}/lib64");
    scratch
        .shell(&format!("gcc {paths} planted {libraries} -o portable"))
        .ok();
    for version in ["2.17", "2.28", "2.34", "2.39"] {
        let folder = format!("{}/lib64", sysroot(version));
        let loader = format!("{folder}/ld-linux-x86-64.so.2 --library-path {folder}:{runtime}");
        assert_exact_both_ways(
            &scratch,
            &format!("{loader} ./portable wait {THREADS} aligned"),
        );
    }
}

#[test]
#[ignore = "second tier: needs g++, g++-i686-linux-gnu, libc6:i386, gdb and GMONFIX_LIBUMEM"]
fn libumem_with_and_without_debugging() {
    let wide = tool("GMONFIX_LIBUMEM");
    let narrow = wide.replace("libumem.so", "i386/libumem.so");
    for (compiler, library) in [("g++", wide), (I386, narrow)] {
        let scratch = built(compiler);
        for setting in ["", "UMEM_DEBUG=default", "UMEM_OPTIONS=backend=mmap"] {
            let command =
                format!("LD_PRELOAD={library} {setting} ./planted wait {THREADS} {HEAPS}");
            let answer = assert_exact_both_ways(&scratch, &command);
            assert_eq!(answer["allocator"], "libumem");
            let has_stack = !rows(&answer["groups"][0]["stack"]).is_empty();
            assert_eq!(has_stack, setting == "UMEM_DEBUG=default");
        }
    }
}

#[test]
#[ignore = "second tier: needs g++ and GMONFIX_LIBUMEM"]
fn a_port_of_libumem_with_another_layout_is_refused() {
    let scratch = built("g++");
    let port = tool("GMONFIX_LIBUMEM").replace("libumem.so", "reordered/libumem.so");
    scratch
        .shell(&format!(
            "cp '{port}' described.so; strip -g '{port}' -o bare.so"
        ))
        .ok();
    for (library, cause) in [
        ("described.so", "it has moved `cc_rounds`"),
        ("bare.so", "unknown way"),
    ] {
        let running = Running::start(&scratch, &format!("LD_PRELOAD=./{library} ./planted wait"));
        let run = scratch.gmonfix(&format!("leaks --pid {}", running.pid()));
        run.exits(1).says(cause);
    }
}

#[test]
#[ignore = "second tier: needs g++ and GMONFIX_LIBUMEM"]
fn verify_checks_libumems_redzones_and_free_patterns() {
    let (scratch, library) = (built("g++"), tool("GMONFIX_LIBUMEM"));
    let command = format!("LD_PRELOAD={library} UMEM_DEBUG=default ./planted wait");
    let running = Running::start(&scratch, &format!("{command} overflow write-after-free"));
    let overflowed = address_of(&running.printed, "overflowed");
    (scratch
        .gmonfix(&format!("allocator --verify --pid {}", running.pid()))
        .exits(3))
    .prints("2 problems")
    .prints(&format!("{overflowed}  it was written past its end"))
    .prints("it was written after free");
}
