//! The targets that do what `gmonfix`, `gmonfix info` and `gmonfix report` do with a file.

use std::io::sink;
use std::sync::LazyLock;

use gmonfix::address::Shift;
use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::format::gmon::Dialect;
use gmonfix::image::{Binaries, Image};
use gmonfix::import::{self, Detail};
use gmonfix::info::Description;
use gmonfix::locate::{Location, Locator};
use gmonfix::report::{Options, Report};
use gmonfix::rewrite::Rewritten;

use crate::binaries::list_symbols;
use crate::files::{input, sample, search_in};

/// Any binary, with the samples' profiles.
pub fn any_binary(bytes: &[u8]) {
    static PROFILES: LazyLock<[Input; 4]> = LazyLock::new(|| {
        let names = [
            "linux-so/gmon.out",
            "producers/gold.out",
            "producers/full.out",
            "heap/jemalloc.heap",
        ];
        names.map(|name| Input::open(sample(name)).unwrap())
    });
    let Ok(image) = Input::from_bytes("libstore.so", bytes).and_then(Image::parse) else {
        return;
    };
    let nowhere = Binaries::open(search_in("policies")).unwrap();
    let Ok(binaries) = nowhere.with(image) else {
        return;
    };
    list_symbols(&binaries.given()[0]);
    let locator = Locator::new(binaries);
    for profile in PROFILES.chunks(1) {
        _ = import::read(profile, &locator, Detail::Lines);
    }
}

/// Any profile or dump, with the samples' binaries. The last three bytes stand for the command line.
pub fn any_profile(bytes: &[u8]) {
    const BINARIES: [&str; 5] = [
        "linux-so/libwork.so",
        "heap/libstore.so",
        "producers/gold",
        "producers/full.exe",
        "win32-dll/mydll.dll",
    ];
    /// For each binary, one that infers and one that takes any profile as static.
    static LOCATORS: LazyLock<Vec<Locator>> = LazyLock::new(|| {
        let mut locators = Vec::new();
        for binary in BINARIES {
            let mut search = search_in("heap");
            search.binaries.push(sample(binary));
            let binaries = Binaries::open(search).unwrap();
            let forced = Locator::new(binaries.clone()).at(Location::Shift(Shift::ZERO));
            locators.extend([Locator::new(binaries).salvage(true), forced.force(true)]);
        }
        locators
    });
    if let [bytes @ .., locator, format, flags] = bytes
        && let Some(file) = input(bytes)
    {
        let locator = &LOCATORS[usize::from(*locator) % LOCATORS.len()];
        let (_, format) = Format::NAMED[usize::from(*format) % Format::NAMED.len()];
        run_commands(file, locator, format, *flags);
    }
}

/// Each bit of `flags` stands for a flag.
fn run_commands(file: Input, locator: &Locator, format: Format, flags: u8) {
    let [merge, convert, to_gnu, lines, focus, ignore, compare, info] =
        std::array::from_fn(|bit| flags >> bit & 1 == 1);
    if info {
        if let Ok(description) = Description::new(&file, locator) {
            assert!(!description.to_string().is_empty());
        }
        return;
    }
    let files = vec![file; 1 + usize::from(merge)];
    let dialect = if to_gnu { Dialect::Gnu } else { Dialect::Bsd44 };
    if let Ok(rewritten) = Rewritten::new(&files, locator, convert.then_some(dialect)) {
        rewritten.write(&mut sink()).unwrap();
    }

    let mut options = Options::default();
    options.graph = true;
    options.lines = lines;
    options.focus = focus.then(|| "^p|put".into());
    options.ignore = ignore.then(|| "ong|net".into());
    let Ok(profiles) = import::read(&files, locator, options.detail()) else {
        return;
    };
    let baselines = profiles[..usize::from(compare)].to_vec();
    if let Ok(report) = Report::new(profiles, baselines, options)
        && let Err(error) = export::write(&report, format, sink())
    {
        assert_eq!(error.kind(), gmonfix::ErrorKind::Usage, "{error}");
    }
}
