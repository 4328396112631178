//! The sample cores of jemalloc and tcmalloc.

use super::{assert_finds_the_lost, share_found};
use crate::harness::{Scratch, warning_codes};
use crate::leaks::{rows, scan, unpacked};

const ALLOCATORS: [&str; 2] = ["jemalloc", "tcmalloc"];
/// The workload's seven threads keep 20 blocks each.
const KEPT_BLOCKS: u64 = 140;

#[test]
fn the_lost_blocks_are_found_without_any_binary() {
    let scratch = Scratch::with_sample("cores");
    for name in ALLOCATORS {
        let answer = scan(&scratch, &format!("{name}.core.zst --sysroot ."));
        assert_eq!(answer["allocator"], name);
        assert_eq!(answer["allocators"], serde_json::json!([name]));
        assert_finds_the_lost(&answer, &scratch.text(&format!("{name}.txt")));
        assert!(answer["summary"]["reachable"]["blocks"].as_u64().unwrap() >= KEPT_BLOCKS);
    }
}

#[test]
fn a_healthy_heap_has_no_damage_and_its_pools_add_up_to_its_blocks() {
    let scratch = Scratch::with_sample("cores");
    for name in ALLOCATORS {
        let command = format!("allocator {name}.core.zst --verify --format json --sysroot .");
        let answer = scratch.gmonfix(&command).json();
        assert_eq!(warning_codes(&answer), [""; 0]);
        for unit in ["blocks", "bytes"] {
            let classes = rows(&answer["histogram"]).iter();
            let total: u64 = classes.map(|class| class[unit].as_u64().unwrap()).sum();
            assert_eq!(answer["used"][unit], total);
        }
    }
}

#[test]
fn sampled_stacks_are_not_presented_as_the_whole() {
    let scratch = Scratch::with_sample("cores");
    let answer = scan(&scratch, "jemalloc.core.zst --sysroot .");
    assert!(warning_codes(&answer).contains(&"some-stacks"));
    let groups = rows(&answer["groups"]).iter();
    let (sampled, others): (Vec<_>, Vec<_>) =
        groups.partition(|group| group["stack"][0].is_string());
    assert!(!sampled.is_empty() && !others.is_empty());
    for group in sampled {
        assert!(
            group["name"].as_str().unwrap().starts_with("workload+0x"),
            "{group}"
        );
    }
}

#[test]
fn an_answer_without_stacks_says_how_to_get_them() {
    let scratch = Scratch::with_sample("cores");
    for name in ["glibc", "tcmalloc"] {
        let run = scratch.gmonfix(&format!("leaks {name}.core.zst")).ok();
        run.prints("run the program with `gmonfix leaks -- COMMAND`");
    }
    let with_stacks = scratch.gmonfix("leaks libumem.core.zst").ok();
    assert!(!with_stacks.stdout.contains("run the program with"));
}

#[test]
fn a_core_that_is_cut_is_refused_or_has_no_false_leak() {
    let scratch = Scratch::with_sample("cores");
    for name in ALLOCATORS {
        let (core, printed) = (
            unpacked(&scratch, name),
            scratch.text(&format!("{name}.txt")),
        );
        let mut answered = 0;
        for missing in (14..24)
            .map(|bits| 1 << bits)
            .filter(|&size| size < core.len())
        {
            scratch.write("core", &core[..core.len() - missing]);
            let run = scratch.gmonfix("leaks core --list --format json --sysroot .");
            if run.status == Some(1) {
                run.says(&format!("uses {name}"));
                continue;
            }
            share_found(&run.json(), &printed);
            answered += 1;
        }
        assert!(answered > 0, "{name}");
    }
}

#[test]
fn a_free_run_of_pages_with_a_damaged_length_is_reported_and_causes_no_false_leak() {
    let scratch = Scratch::with_sample("cores");
    // Where each sample has the length of its last free extent or span, and that length.
    for (name, offset, length) in [("jemalloc", 0x8c_7890, 0x1000), ("tcmalloc", 0xa9c8, 0x2e)] {
        let mut core = unpacked(&scratch, name);
        let field = &mut core[offset..][..size_of::<u64>()];
        assert_eq!(field, u64::to_le_bytes(length));
        field.copy_from_slice(&u64::to_le_bytes(length | (0xff << 40)));
        scratch.write("core", &core);
        let answer = scratch
            .gmonfix("leaks core --list --format json --sysroot .")
            .json();
        assert_finds_the_lost(&answer, &scratch.text(&format!("{name}.txt")));
        assert!(warning_codes(&answer).contains(&"damaged-heap"), "{name}");
    }
}

#[test]
fn a_span_that_is_longer_than_its_class_allows_is_not_divided_into_blocks() {
    const PAGE_SHIFT: u32 = 13;
    let scratch = Scratch::with_sample("cores");
    let (mut core, printed) = (unpacked(&scratch, "tcmalloc"), scratch.text("tcmalloc.txt"));
    let first_lost = printed.lines().next().unwrap().trim_start_matches("0x");
    let page = u64::from_str_radix(first_lost, 16).unwrap() >> PAGE_SHIFT;
    // A span's record starts with its first page and its number of pages.
    let fields = [page, 1].map(u64::to_le_bytes);
    let (words, _) = core.as_chunks_mut();
    let record = words.windows(2).position(|pair| pair == fields).unwrap();
    words[record + 1] = u64::to_le_bytes(64);
    scratch.write("core", &core);

    let run = scratch.gmonfix("allocator core --verify --format json --sysroot .");
    let heap: serde_json::Value = serde_json::from_str(&run.exits(3).stdout).unwrap();
    let start = page << PAGE_SHIFT;
    let expected = format!("the span at {start:#x} has a size class that does not fit it");
    assert_eq!(heap["problems"][0]["message"], expected);
    share_found(&scan(&scratch, "core --sysroot ."), &printed);
}
