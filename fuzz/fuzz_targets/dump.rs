//! What the targets for dumps share. `samples/heap` and `samples/tools` make a good first corpus.

use std::sync::LazyLock;

use gmonfix::files::Input;
use gmonfix::format::Format;
use gmonfix::image::{Binaries, Search};
use gmonfix::import::{self, Detail, Symbolizer};
use gmonfix::locate::Locator;
use gmonfix::rewrite::Rewritten;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/heap");

/// With and without a named binary. The sysroot keeps a dump's paths away from the system's files.
static LOCATORS: LazyLock<[Locator; 2]> = LazyLock::new(|| {
    [None, Some(format!("{SAMPLES}/logged").into())].map(|binary| {
        let mut search = Search::default();
        search.binaries.extend(binary);
        search.search_dirs.push(SAMPLES.into());
        search.sysroot = Some(SAMPLES.into());
        Locator::new(Binaries::open(search).unwrap())
    })
});

/// Imports and rewrites `bytes` if they are of `format`. A rewrite must keep the totals.
pub fn read(format: Format, bytes: &[u8]) {
    if Format::detect(bytes) != Some(format) {
        return;
    }
    let totals = |bytes: &[u8], locator| {
        let input = Input::from_bytes("fuzz", bytes)?;
        import::read(&[input], locator, Detail::Functions).map(|profiles| profiles[0].totals())
    };
    let Ok(inputs) = Input::from_bytes("fuzz", bytes).map(|input| [input]) else {
        return;
    };
    let _ = Symbolizer::new(&LOCATORS[0], Detail::Functions)
        .over_time(true)
        .read(&inputs[0]);
    for locator in &*LOCATORS {
        let before = totals(bytes, locator);
        let Ok(rewritten) = Rewritten::new(&inputs, locator, None) else {
            continue;
        };
        let mut written = Vec::new();
        rewritten.write(&mut written).unwrap();
        if let Ok(before) = before {
            let after = totals(&written, &LOCATORS[0]).expect("a rewritten dump can be read");
            assert_eq!(before, after);
        }
    }
}
