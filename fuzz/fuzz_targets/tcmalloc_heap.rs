//! Changes to the size classes, page map, spans and free lists of a real heap.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::{Part, Sample};

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::new("tcmalloc", Part::Data));

libfuzzer_sys::fuzz_target!(|changes: &[u8]| cores::scan(SAMPLE.changed(changes)));
