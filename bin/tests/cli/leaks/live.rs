//! What is particular to a process that runs.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::fresh::{Running, built};
use super::{assert_no_false_leak, blocks_under, scan};
use crate::harness::{GMONFIX, Scratch, named, repository};

#[test]
#[ignore = "second tier: needs g++ and gdb"]
fn a_process_goes_on_and_is_compared_with_its_own_core() {
    let scratch = built("g++");
    let mut running = Running::start(&scratch, "./planted wait");
    running.dump(&scratch);
    assert!(running.scan(&scratch)["pause_seconds"].as_f64().unwrap() > 0.0);
    running.grow();
    let answer = scan(
        &scratch,
        &format!("--pid {} --baseline core", running.pid()),
    );
    assert_eq!(named(&answer["growth"], "424-byte blocks")["blocks"], 1000);
}

#[test]
#[ignore = "second tier: needs g++"]
fn a_process_goes_on_after_an_error_or_the_death_of_the_scan() {
    let scratch = built("g++");
    let mut running = Running::start(&scratch, "./planted wait threads heaps");
    let pid = running.pid().to_string();
    let no_room = format!("trap '' XFSZ; ulimit -f 8; gmonfix leaks --pid {pid}");
    scratch.shell(&no_room).exits(1).says("TMPDIR");
    running.grow();
    for delay in 0..40 {
        let mut command = Command::new(GMONFIX);
        let mut scan = (command
            .args(["leaks", "--pid", &pid])
            .stdout(Stdio::null())
            .spawn())
        .unwrap();
        std::thread::sleep(Duration::from_millis(2 * delay));
        scan.kill().unwrap();
        scan.wait().unwrap();
        running.grow();
    }
}

#[test]
#[ignore = "second tier: needs g++"]
fn threads_that_are_inside_malloc_cause_no_false_leak() {
    let scratch = built("g++");
    let running = Running::start(&scratch, "./planted wait churn");
    for _ in 0..30 {
        assert_no_false_leak(&running.scan(&scratch), &running.printed);
    }
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_large_tree_and_a_long_list_lose_one_block_in_a_hundred() {
    let scratch = Scratch::new();
    let source = repository("bench/large_heap.c");
    scratch
        .shell(&format!("gcc -O1 '{}' -o large", source.display()))
        .ok();
    for shape in ["tree", "list"] {
        let answer = Running::start(&scratch, &format!("./large {shape} 400000")).scan(&scratch);
        assert_eq!(answer["summary"]["definite"]["blocks"], 4000);
        assert_eq!(answer["owners"][0]["roots"][0], "root");
        assert_eq!(blocks_under(&answer, "root"), 400_000);
    }
}

#[test]
fn a_process_that_does_not_exist_is_an_error() {
    // Above the most that the kernel allows.
    let run = Scratch::new().gmonfix("leaks --pid 5000000");
    run.exits(1)
        .says("process 5000000: there is no such process");
}

#[test]
fn one_file_for_the_core_and_the_answer_is_refused_before_the_process_is_touched() {
    let run = Scratch::new().gmonfix("leaks --pid 5000000 --save new -o ./new");
    run.exits(2).says("--save and -o name the same file");
}
