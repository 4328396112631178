//! `gmonfix leaks` and `gmonfix allocator`, against the facts that `samples/cores/planted.cpp` prints.

mod allocators;
mod answers;
#[cfg(target_os = "linux")]
mod conclusions;
mod damage;
#[cfg(target_os = "linux")]
mod fresh;
mod gates;
#[cfg(target_os = "linux")]
mod growth;
#[cfg(target_os = "linux")]
mod hidden;
#[cfg(target_os = "linux")]
mod live;
mod odd_cores;
mod owners;
#[cfg(target_os = "linux")]
mod page;
#[cfg(target_os = "linux")]
mod parts;
#[cfg(target_os = "linux")]
mod shapes;
#[cfg(target_os = "linux")]
mod valgrind;

use std::collections::HashMap;

use gmonfix::files::Input;
use serde_json::Value;

use crate::harness::Scratch;

/// One line of what the program printed.
#[derive(Debug)]
struct Planted {
    name: String,
    address: String,
    size: u64,
    verdict: String,
}

fn planted(printed: &str) -> Vec<Planted> {
    let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, address, size, verdict] => Planted {
            name: name.into(),
            address: address.into(),
            size: size.parse().unwrap(),
            verdict: verdict.into(),
        },
        _ => panic!("not a planted block: {line}"),
    };
    printed.lines().map(parse).collect()
}

#[track_caller]
fn address_of(printed: &str, name: &str) -> String {
    let block = planted(printed)
        .into_iter()
        .find(|block| block.name == name);
    block.unwrap().address
}

fn rows(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// The blocks of an answer with `--list`, by their address.
fn listed(answer: &Value) -> HashMap<&str, &Value> {
    let blocks = rows(&answer["blocks"]).iter();
    blocks
        .map(|block| (block["address"].as_str().unwrap(), block))
        .collect()
}

/// The number of blocks that `root` leads to, alone or with other roots.
#[cfg(target_os = "linux")]
fn blocks_under(answer: &Value, root: &str) -> u64 {
    let owners = rows(&answer["owners"]).iter();
    owners
        .filter(|owner| rows(&owner["roots"]).contains(&root.into()))
        .map(|owner| owner["blocks"].as_u64().unwrap())
        .sum()
}

/// Every planted block has its verdict, and no other block is anything but reachable.
#[track_caller]
fn assert_exact(answer: &Value, printed: &str) {
    let (mut listed, mut cycle) = (listed(answer), Vec::new());
    for block in planted(printed) {
        let found = listed.remove(&*block.address);
        let verdict = found.map_or("reachable", |found| found["verdict"].as_str().unwrap());
        match &*block.verdict {
            "cycle" => cycle.push(verdict),
            expected => assert_eq!(verdict, expected, "{block:?}"),
        }
        match found.map(|found| found["size"].as_u64().unwrap()) {
            Some(size) if answer["sizes"] == "requested" => assert_eq!(size, block.size),
            Some(size) => assert!(size >= block.size, "{block:?}"),
            None => {}
        }
    }
    cycle.sort_unstable();
    assert_eq!(cycle, ["definite", "indirect"]);
    assert!(listed.is_empty(), "not planted: {listed:?}");
}

/// No block is called lost that was not planted so.
#[track_caller]
fn assert_no_false_leak(answer: &Value, printed: &str) {
    let mut listed = listed(answer);
    for block in planted(printed) {
        if matches!(&*block.verdict, "definite" | "indirect" | "cycle") {
            listed.remove(&*block.address);
        }
    }
    listed.retain(|_, block| block["verdict"] != "possible");
    assert!(listed.is_empty(), "wrongly called lost: {listed:?}");
}

fn unpacked(scratch: &Scratch, name: &str) -> Vec<u8> {
    let input = Input::open(scratch.path(format!("{name}.core.zst")));
    input.unwrap().bytes().to_vec()
}

fn scan(scratch: &Scratch, arguments: &str) -> Value {
    let command = format!("leaks --list --format json {arguments}");
    scratch.gmonfix(&command).json()
}
