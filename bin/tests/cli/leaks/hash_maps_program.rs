//! A healthy Rust program that holds its memory in hash tables of many sizes.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

static CACHE: LazyLock<Mutex<HashMap<u64, Vec<u8>>>> = LazyLock::new(Default::default);
static NESTED: Mutex<Vec<HashMap<u8, u8>>> = Mutex::new(Vec::new());

fn main() {
    for key in 0..20_000 {
        CACHE.lock().unwrap().insert(key, vec![7; 1000]);
    }
    for length in 1..=200 {
        NESTED.lock().unwrap().push((0..length).map(|key| (key, key)).collect());
    }
    // This allocates a buffer, which must be done before the scan can start.
    let input = std::io::stdin();
    println!("ready");
    input.read_line(&mut String::new()).unwrap();
}
