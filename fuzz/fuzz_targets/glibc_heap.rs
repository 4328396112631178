//! Changes to the chunk headers, lists and arenas of real heaps.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::Sample;

static SAMPLES: LazyLock<[Sample; 3]> = LazyLock::new(|| {
    // Sizes and addresses, and not text or code.
    let is_chosen = |offset: usize, value: u64| offset >= 4096 && (1..1 << 47).contains(&value);
    ["glibc", "i386", "aarch64"].map(|name| Sample::new(name, is_chosen))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [which, changes @ ..] = bytes {
        cores::scan(SAMPLES[usize::from(which % 3)].changed(changes));
    }
});
