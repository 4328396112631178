//! jemalloc and tcmalloc, against the lost blocks that `samples/cores/workload.c` prints.

#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod redis;
mod samples;
#[cfg(target_os = "linux")]
mod stacks;

use std::collections::HashSet;

use serde_json::Value;

use super::listed;

/// Asserts that no block is called lost but those in `printed`. Returns the share of them that is.
#[track_caller]
fn share_found(answer: &Value, printed: &str) -> f64 {
    let lost: HashSet<&str> = printed.lines().collect();
    let mut called_lost = listed(answer);
    called_lost.retain(|_, block| block["verdict"] != "possible");
    let found = called_lost.len();
    called_lost.retain(|address, _| !lost.contains(address));
    assert!(
        called_lost.is_empty(),
        "wrongly called lost: {called_lost:?}"
    );
    found as f64 / lost.len() as f64
}

/// Asserts that nearly all the blocks in `printed` are called lost, and no others. A stale word can
/// happen to point at a lost block.
#[track_caller]
fn assert_finds_the_lost(answer: &Value, printed: &str) {
    let share = share_found(answer, printed);
    assert!(share >= 0.98, "only {share} of the lost blocks were found");
}
