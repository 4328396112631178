//! The samples' profiles, against any binary. The samples' own make a good first corpus.

#![no_main]

mod commands;

use std::sync::LazyLock;

use commands::SAMPLES;
use gmonfix::files::Input;
use gmonfix::image::{Binaries, Search};
use gmonfix::locate::Locator;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    const WITH_LINES: u8 = 1 << 3;
    let mut search = Search::default();
    search.binaries.push(FOLDER.path().join("libstore.so"));
    search.sysroot = Some(FOLDER.path().into());
    std::fs::write(&search.binaries[0], bytes).unwrap();
    let Ok(locator) = Binaries::open(search).map(Locator::new) else {
        return;
    };
    for profile in [
        "linux-so/gmon.out",
        "win64-cpp-dll/gmon.out",
        "heap/jemalloc.heap",
    ] {
        let file = Input::open(format!("{SAMPLES}/{profile}")).unwrap();
        commands::run(file, &locator, WITH_LINES);
    }
});
