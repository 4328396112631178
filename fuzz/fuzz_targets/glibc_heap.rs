//! Changes to the chunk headers, lists and arenas of real heaps.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::{Part, Sample};

static SAMPLES: LazyLock<[Sample; 3]> =
    LazyLock::new(|| ["glibc", "i386", "aarch64"].map(|name| Sample::new(name, Part::Data)));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [which, changes @ ..] = bytes {
        cores::scan(SAMPLES[usize::from(which % 3)].changed(changes));
    }
});
