//! The headers and notes of a core: the input itself if it starts as one does, or else changes.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::{Part, Sample};

static SAMPLES: LazyLock<[Sample; 3]> =
    LazyLock::new(|| ["glibc", "i386", "aarch64"].map(|name| Sample::new(name, Part::Headers)));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match bytes {
    [] | [0x7f, ..] => cores::scan(bytes.to_vec()),
    [which, changes @ ..] => cores::scan(SAMPLES[usize::from(which % 3)].changed(changes)),
});
