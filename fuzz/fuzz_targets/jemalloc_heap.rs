//! Changes to the tree, extents, caches and stacks of a real heap.

#![no_main]

mod cores;

use std::sync::LazyLock;

use cores::{Part, Sample};

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::new("jemalloc", Part::Data));

libfuzzer_sys::fuzz_target!(|changes: &[u8]| cores::scan(SAMPLE.changed(changes)));
