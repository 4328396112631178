//! The input is a run's files, with a form feed between each two.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use gmonfix::files::Input;
use gmonfix::image::{Binaries, Search};
use gmonfix::import::{self, Detail};
use gmonfix::locate::Locator;

const FILES: [&str; 7] = [
    "a.1.0001.heap",
    "a.1.0001.buckets",
    "a.1.symmap/maps",
    "a.1.symmap/files.json",
    "a.1.symmap/nm",
    "a.1.symmap/readelf",
    "perf.map",
];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = env::temp_dir().join(format!("gmonfix-fuzz-{}", process::id()));
    fs::create_dir_all(folder.join("a.1.symmap")).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.split(|&byte| byte == b'\x0c');
    for name in FILES {
        fs::write(FOLDER.join(name), parts.next().unwrap_or_default()).unwrap();
    }
    let mut search = Search::default();
    search.sysroot = Some(FOLDER.clone());
    search.perf_maps.push(FOLDER.join("perf.map"));
    let locator = Locator::new(Binaries::open(search).unwrap());
    if let Ok(dump) = Input::open(FOLDER.join(FILES[0])) {
        _ = import::read(&[dump], &locator, Detail::Functions);
    }
});
