//! The exit statuses of `--fail-on` and `--verify`, when the core or the reader stops short.

use std::process::{Command, Stdio};

use serde_json::Value;

use super::{rows, unpacked};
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
        .says("--fail-on cannot decide: core: ")
        .says("could hold pointers are missing");
    scratch.gmonfix("leaks core --fail-on possible").exits(3);
    // Only the stack is missing, and the heap can be checked without it.
    scratch.gmonfix("allocator core --verify").ok();
}

#[test]
fn json_has_the_result_of_the_gate() {
    let scratch = Scratch::with_sample("cores");
    let core = unpacked(&scratch, "glibc");
    scratch.write("cut", &core[..core.len() - (64 << 10)]);
    scratch.write("all.txt", "leak:*\n");
    for (arguments, status, result) in [
        ("libumem.core.zst --suppress all.txt", 0, "passed"),
        ("glibc.core.zst", 3, "failed"),
        ("cut", 1, "undecided"),
    ] {
        let run = scratch.gmonfix(&format!(
            "leaks {arguments} --fail-on definite --format json"
        ));
        assert_eq!(run.status, Some(status), "{}", run.stderr);
        let answer: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(answer["gate"]["result"], result);
    }
}

/// What `--verify` answers for a core that may be cut short.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verification {
    HeadersAreCut,
    NoHeapIsLeft,
    CannotDecide,
    Healthy,
}

fn verify(scratch: &Scratch) -> Verification {
    let run = scratch.gmonfix("allocator core --verify --sysroot .");
    let says = |text| run.stderr.contains(text);
    match run.status {
        Some(0) if run.stdout.ends_with("no damage found\n") => Verification::Healthy,
        Some(1) if says("ends inside its table of segments") => Verification::HeadersAreCut,
        Some(1) if says("no heap that can be walked") => Verification::NoHeapIsLeft,
        Some(1) if says("cannot decide whether the heap is damaged") => Verification::CannotDecide,
        status => panic!("{status:?}\n{}{}", run.stdout, run.stderr),
    }
}

/// The names of the pools of the heap in `core`, each with the bytes that it takes up.
fn pools(scratch: &Scratch) -> Vec<[Value; 2]> {
    let answer = scratch
        .gmonfix("allocator core --sysroot . --format json")
        .json();
    let pools = rows(&answer["pools"]).iter();
    pools
        .map(|pool| [pool["name"].clone(), pool["reserved"].clone()])
        .collect()
}

#[test]
fn a_healthy_heap_that_is_cut_is_never_called_damaged_and_passes_only_with_all_its_pools() {
    use Verification::*;
    let scratch = Scratch::with_sample("cores");
    for name in ["glibc", "libumem", "i386"] {
        let core = unpacked(&scratch, name);
        scratch.write("core", &core);
        let all_pools = pools(&scratch);
        let mut answers = Vec::new();
        for length in (100..core.len()).step_by(core.len() / 37) {
            scratch.write("core", &core[..length]);
            let answer = verify(&scratch);
            if answer == Healthy {
                assert_eq!(pools(&scratch), all_pools, "{name} at {length}");
            }
            answers.push(answer);
        }
        // The last cuts take no part of the heap, and that can be checked without the stacks.
        answers.dedup();
        let expected = [HeadersAreCut, NoHeapIsLeft, CannotDecide, Healthy];
        assert_eq!(answers, expected, "{name}");
    }
}
