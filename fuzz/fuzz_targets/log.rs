//! Names the frames of a log. No line may be lost, and a log with no frame to name stays as it is.

#![no_main]

use std::sync::LazyLock;

use gmonfix::image::{Binaries, Search};
use gmonfix::locate::Locator;
use gmonfix::logs::LogSymbolizer;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/plugins");

/// The sysroot keeps a log's paths away from the system's files.
static LOCATOR: LazyLock<Locator> = LazyLock::new(|| {
    let mut search = Search::default();
    search.search_dirs = vec![format!("{SAMPLES}/plugins").into(), SAMPLES.into()];
    search.sysroot = Some(SAMPLES.into());
    Locator::new(Binaries::open(search).unwrap())
});

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut symbolizer = LogSymbolizer::new(&LOCATOR, "fuzz").unwrap();
    let named = symbolizer.symbolize(log);
    let lines = |text: &[u8]| text.iter().filter(|&&byte| byte == b'\n').count();
    assert!(lines(&named) >= lines(log));
    if symbolizer.summary().modules.is_empty() && symbolizer.summary().named == 0 {
        assert_eq!(named, log);
    }
});
