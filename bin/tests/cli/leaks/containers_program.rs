//! Keeps 100 entries in each kind of container, all of which are local variables. It prints `ready`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::sync::{Arc, Mutex};

struct Entry {
    _hits: u64,
    body: String,
}

fn entries() -> impl Iterator<Item = (u64, Entry)> {
    (0..100).map(|key| {
        let body = "x".repeat(900);
        (key, Entry { _hits: key, body })
    })
}

fn main() {
    let hashed: HashMap<String, Entry> = entries().map(|(key, it)| (key.to_string(), it)).collect();
    let mut sorted = BTreeMap::new();
    sorted.extend(entries());
    let packed: Vec<Entry> = entries().map(|(_, it)| it).collect();
    let queued: VecDeque<Box<Entry>> = entries().map(|(_, it)| Box::new(it)).collect();
    let counted: Arc<Mutex<HashMap<u64, Arc<Entry>>>> = Arc::default();
    (counted.lock().unwrap()).extend(entries().map(|(key, it)| (key, Arc::new(it))));
    black_box((&hashed, &sorted, &packed[0].body, &queued, &counted));
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    black_box((&hashed, &sorted, &packed, &queued, &counted));
}
