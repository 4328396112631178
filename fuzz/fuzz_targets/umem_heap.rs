//! Changes to the caches, slabs, magazines and arenas of a real heap.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::Sample;

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    // Counts and addresses, and not text, code or the free pattern.
    let is_chosen = |offset: usize, value: u64| offset >= 4096 && (1..1 << 47).contains(&value);
    Sample::new("libumem", is_chosen)
});

libfuzzer_sys::fuzz_target!(|changes: &[u8]| cores::scan(SAMPLE.changed(changes)));
