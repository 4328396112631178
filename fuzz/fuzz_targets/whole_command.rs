//! Any profile or dump, against the samples' binaries. The last two bytes stand for the flags.

#![no_main]

mod commands;

use std::sync::LazyLock;

use commands::SAMPLES;
use gmonfix::address::Shift;
use gmonfix::files::Input;
use gmonfix::image::{Binaries, Search};
use gmonfix::locate::{Location, Locator};

const BINARIES: [&str; 4] = [
    "win32-dll/mydll.dll",
    "win64-exe/app.exe",
    "linux-so/libwork.so",
    "heap/libstore.so",
];

/// For each binary, one that infers and one that takes any profile as static.
static LOCATORS: LazyLock<Vec<Locator>> = LazyLock::new(|| {
    let locator = |binary| {
        let mut search = Search::default();
        search.binaries.push(format!("{SAMPLES}/{binary}").into());
        search.search_dirs.push(format!("{SAMPLES}/heap").into());
        search.sysroot = Some(SAMPLES.into());
        Locator::new(Binaries::open(search).unwrap()).salvage(true)
    };
    let forced = |binary| locator(binary).at(Location::Shift(Shift::ZERO)).force(true);
    (BINARIES
        .map(locator)
        .into_iter()
        .chain(BINARIES.map(forced)))
    .collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [bytes @ .., locator, choices] = bytes
        && let Ok(file) = Input::from_bytes("fuzz", bytes)
    {
        commands::run(
            file,
            &LOCATORS[usize::from(*locator) % LOCATORS.len()],
            *choices,
        );
    }
});
