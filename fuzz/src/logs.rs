//! The target for logs whose frames are to be named.

use std::sync::LazyLock;

use gmonfix::image::Binaries;
use gmonfix::locate::Locator;
use gmonfix::logs::LogSymbolizer;

use crate::files::{sample, search_in};

static LOCATOR: LazyLock<Locator> = LazyLock::new(|| {
    let mut search = search_in("plugins");
    search.search_dirs.push(sample("plugins/plugins"));
    Locator::new(Binaries::open(search).unwrap())
});

/// No line may be lost, and a log with no frame to name stays as it is.
pub fn symbolize(log: &[u8]) {
    let mut symbolizer = LogSymbolizer::new(&LOCATOR, "fuzz").unwrap();
    let named = symbolizer.symbolize(log);
    let lines = |text: &[u8]| text.iter().filter(|&&byte| byte == b'\n').count();
    assert!(lines(&named) >= lines(log));
    let summary = symbolizer.summary();
    if summary.modules.is_empty() && summary.named == 0 {
        assert_eq!(named, log);
    }
}
