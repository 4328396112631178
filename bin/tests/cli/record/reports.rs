//! Threads, wall time, and a recording beside the other kinds of profile.

use serde_json::Value;

use super::{built, calls, report, sum_of, total, warnings};
use crate::harness::named;

/// The sum of a metric over the threads with this name, and their number.
fn of_threads(report: &Value, name: &str, metric: &str) -> (f64, usize) {
    let threads = report["threads"].as_array().unwrap().iter();
    let values = threads
        .filter(|it| it["name"] == name)
        .map(|it| it["total"][metric].as_f64().unwrap());
    (values.clone().sum(), values.count())
}

#[test]
#[ignore = "second tier: needs GCC"]
fn threads_have_their_names_their_processor_time_and_their_wall_time() {
    let scratch =
        built("gcc -O2 -g stacks.c -o stacks; gmonfix record -o prof -- ./stacks threads");
    let whole = report(&scratch, "prof");
    let ((hog, _), (light, count)) = (
        of_threads(&whole, "hog", "seconds"),
        of_threads(&whole, "light", "seconds"),
    );
    assert!(
        (hog / (hog + light) - 0.75).abs() < 0.08 && count == 3,
        "{:#}",
        whole["threads"]
    );
    assert!(of_threads(&whole, "stacks", "wall").0 > 0.6 + hog * 0.9);
    assert!(whole["elapsed"].as_f64().unwrap() > 0.6 + hog * 0.9);
    scratch
        .gmonfix("report prof")
        .ok()
        .prints("light (3 threads)")
        .prints(" s of processor time in ");

    let id = &named(&whole["threads"], "hog")["id"];
    for pattern in ["hog".to_owned(), "^h".to_owned(), id.to_string()] {
        let chosen = report(&scratch, &format!("prof --thread {pattern}"));
        assert!((chosen["total"]["seconds"].as_f64().unwrap() - hog).abs() < 1e-9);
    }
    scratch
        .gmonfix("report prof --thread pig")
        .exits(1)
        .says("hog, light");
}

#[test]
#[ignore = "second tier: needs GCC"]
fn wall_shows_where_threads_wait_with_or_without_frame_pointers() {
    for flags in ["-O0", "-O2"] {
        let scratch = built(&format!(
            "gcc {flags} stacks.c -o stacks; gmonfix record --wall -o prof -- ./stacks threads"
        ));
        let report = report(&scratch, "prof");
        assert_eq!(report["metric"], "wall");
        let waited = sum_of(&report, "slow_query", "total", "wall");
        assert!((0.5..0.8).contains(&waited), "{flags}: {waited} s");
        assert!(sum_of(&report, "main", "total", "wall") > waited);
        assert!(total(&report, "slow_query") < 0.02);
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_saved_baseline_keeps_the_stacks_the_calls_and_the_threads() {
    let scratch = built(
        "gcc -O2 -g -pg stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers
        gmonfix report prof -o saved.pb.gz",
    );
    let saved = report(&scratch, "saved.pb.gz");
    assert_eq!(calls(&saved, "work"), 10_001);
    assert!(
        sum_of(&saved, "seldom", "total", "cpu") > 0.9 * saved["total"]["cpu"].as_f64().unwrap()
    );
    let unchanged = report(&scratch, "prof --baseline saved.pb.gz --fail-above 1%");
    assert_eq!(unchanged["gate"]["result"], "passed");
    assert!(total(&unchanged, "seldom").abs() < 1e-6);
    assert_eq!(sum_of(&unchanged, "work", "self", "calls"), 0.0);
    assert_eq!(warnings(&unchanged), [""; 0]);
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_recording_can_be_compared_with_and_added_to_one_that_has_no_stacks() {
    let scratch = built(
        "gcc -O2 -g -pg stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers
        cp -r prof flat; rm flat/*.pb.gz",
    );
    let unchanged = report(&scratch, "prof --baseline flat");
    assert!(unchanged["total"]["seconds"].as_f64().unwrap().abs() < 0.002);
    assert_eq!(sum_of(&unchanged, "work", "self", "calls"), 0.0);
    assert_eq!(calls(&report(&scratch, "prof flat"), "work"), 20_002);
    assert_eq!(
        calls(&report(&scratch, "prof --metric calls"), "work"),
        10_001
    );
    assert_eq!(
        calls(&report(&scratch, "prof --focus often"), "work"),
        10_000
    );
}

#[test]
#[ignore = "second tier: needs GCC and Go"]
fn pprof_reads_the_stacks_as_they_are() {
    let scratch =
        built("gcc -O2 -g stacks.c -o stacks; gmonfix record -o prof -- ./stacks callers");
    let run = scratch.shell("go tool pprof -top -cum stacks prof/gmon.*.pb.gz");
    run.ok().prints("seldom").prints("Type: cpu");
}
