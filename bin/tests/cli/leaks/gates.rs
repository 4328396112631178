//! The exit statuses of `--fail-on` and `--verify`, when the core or the reader stops short.

use std::process::{Command, Stdio};

use super::unpacked;
use crate::harness::{GMONFIX, Scratch};

/// The exit status of a command whose standard output has no reader from the start.
fn status_with_closed_pipe(scratch: &Scratch, arguments: &str) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(GMONFIX);
    command
        .args(arguments.split(' '))
        .stdout(writer)
        .stderr(Stdio::null());
    scratch.run(&mut command).status
}

#[test]
fn a_closed_pipe_does_not_change_the_outcome_of_a_check() {
    let scratch = Scratch::with_sample("cores");
    for (arguments, status) in [
        ("leaks glibc.core.zst --fail-on definite", 3),
        ("leaks glibc.core.zst --fail-on definite --format json", 3),
        ("leaks glibc.core.zst --fail-on definite --format csv", 3),
        ("leaks glibc.core.zst", 0),
        ("allocator damaged.core.zst --verify", 3),
        ("allocator glibc.core.zst --verify", 0),
    ] {
        assert_eq!(
            status_with_closed_pipe(&scratch, arguments),
            Some(status),
            "{arguments}"
        );
    }
}

#[test]
fn a_gate_that_cannot_decide_is_an_error() {
    let scratch = Scratch::with_sample("cores");
    let core = unpacked(&scratch, "glibc");
    scratch.write("core", &core[..core.len() - (64 << 10)]);
    scratch.gmonfix("leaks core").ok();
    let run = scratch.gmonfix("leaks core --fail-on definite");
    run.exits(1)
        .prints("possible")
        .says("cannot decide whether there are definite leaks");
    scratch.gmonfix("leaks core --fail-on possible").exits(3);
    // Only the stack is missing, and the heap can be checked without it.
    scratch.gmonfix("allocator core --verify").ok();
}

#[test]
fn what_is_cut_off_a_healthy_heap_is_never_called_damage() {
    let scratch = Scratch::with_sample("cores");
    for name in ["glibc", "libumem", "i386"] {
        let core = unpacked(&scratch, name);
        let mut undecided = 0;
        for length in (100..core.len()).step_by(core.len() / 37) {
            scratch.write("core", &core[..length]);
            let run = scratch.gmonfix("allocator core --verify --sysroot .");
            assert!(
                matches!(run.status, Some(0 | 1)),
                "{name} at {length}: {}",
                run.stdout
            );
            undecided += usize::from(run.stderr.contains("cannot decide"));
        }
        assert!(undecided > 0 || name != "glibc");
    }
}
