//! The targets for dumps, and for the files that go with them: perf maps and policies.

use std::sync::LazyLock;

use gmonfix::export;
use gmonfix::files::Input;
use gmonfix::format::Format;
use gmonfix::format::cpu::CpuProfile;
use gmonfix::format::heap::Dump;
use gmonfix::image::{Binaries, Search};
use gmonfix::import::{self, Detail, Symbolizer};
use gmonfix::locate::Locator;
use gmonfix::policy::Policy;
use gmonfix::profile::Profile;
use gmonfix::report::{Options, Report};
use gmonfix::rewrite::Rewritten;

use crate::files::{input, sample, scratch, search_in, write_scratch};

/// One that only searches, and one that is given the binary of the samples' logs.
static LOCATORS: LazyLock<[Locator; 2]> = LazyLock::new(|| {
    [None, Some(sample("heap/logged"))].map(|binary| {
        let mut search = search_in("heap");
        search.search_dirs.push(sample("tools"));
        search.binaries.extend(binary);
        Locator::new(Binaries::open(search).unwrap())
    })
});

/// Imports and rewrites `bytes` if they are of `format`. A rewrite must keep the totals.
pub fn read(format: Format, bytes: &[u8]) {
    if Format::detect(bytes) != Some(format) {
        return;
    }
    let Some(file) = input(bytes) else { return };
    round_trip(&file);
    // The length stands for the flags, so that a seed is a plain file.
    let locator = &LOCATORS[bytes.len() % 2];
    if bytes.len().is_multiple_of(3) {
        let symbolizer = Symbolizer::new(locator, Detail::Lines);
        _ = symbolizer.over_time(true).read(&file);
        return;
    }

    let files = [file];
    let Ok(before) = import::read(&files, locator, Detail::Functions) else {
        return;
    };
    if let Ok(rewritten) = Rewritten::new(&files, locator, None) {
        let mut written = Vec::new();
        rewritten.write(&mut written).unwrap();
        let after = import::read(&[input(&written).unwrap()], &LOCATORS[0], Detail::Functions);
        let after = after.expect("a rewritten dump can be read");
        assert_eq!(before[0].totals(), after[0].totals());
    }
}

/// Whatever reads as a heap dump or a CPU profile must be written back with the same rows.
fn round_trip(file: &Input) {
    let mut written = Vec::new();
    if let Ok(dump) = Dump::parse(file) {
        dump.write(&mut written).unwrap();
        let copy = Dump::parse(&input(&written).unwrap()).unwrap();
        assert!(copy.rows().eq(dump.rows()) && copy.totals() == dump.totals());
    } else if let Ok(profile) = CpuProfile::parse(file) {
        profile.write(&mut written).unwrap();
        let copy = CpuProfile::parse(&input(&written).unwrap()).unwrap();
        assert!(copy.rows().eq(profile.rows()));
    }
}

/// The input is the files of one run of dmprof, with a form feed between each two.
pub fn dmprof(bytes: &[u8]) {
    const FILES: [&str; 6] = [
        "a.1.0001.heap",
        "a.1.0001.buckets",
        "a.1.symmap/maps",
        "a.1.symmap/files.json",
        "a.1.symmap/nm",
        "a.1.symmap/readelf",
    ];
    if Format::detect(bytes) != Some(Format::Dmprof) {
        return;
    }
    std::fs::create_dir_all(scratch("a.1.symmap")).unwrap();
    let mut parts = bytes.split(|&byte| byte == b'\x0c');
    for name in FILES {
        write_scratch(name, parts.next().unwrap_or_default());
    }
    let dump = Input::open(scratch(FILES[0])).unwrap();
    _ = import::read(&[dump], &LOCATORS[0], Detail::Functions);
}

/// Names generated code by a perf map. Whatever the names are, the total stays.
pub fn perf_map(bytes: &[u8]) {
    const DUMP: &str = "heap_v2/0\n t*: 1: 8 [0: 0]\n@ 0x1010 0x1120 0x2000\n t*: 1: 8 [0: 0]\n\
                        MAPPED_LIBRARIES:\n1000-3000 rwxp 00000000 00:00 0\n";
    let read = |search| {
        let locator = Locator::new(Binaries::open(search)?);
        import::read(&[input(DUMP.as_bytes()).unwrap()], &locator, Detail::Lines)
    };
    let mut search = Search::default();
    search.perf_maps.push(write_scratch("perf.map", bytes));
    if let Ok(named) = read(search) {
        let unnamed = read(Search::default()).unwrap();
        assert_eq!(named[0].totals(), unnamed[0].totals());
    }
}

/// Reads a policy, and applies it to a sample dump.
pub fn policy(bytes: &[u8]) {
    static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
        let dumps = [Input::open(sample("heap/gperftools.0003.heap")).unwrap()];
        import::read(&dumps, &LOCATORS[0], Detail::Lines).unwrap()
    });
    let Some(Ok(policy)) = input(bytes).as_ref().map(Policy::parse) else {
        return;
    };
    let mut options = Options::default();
    options.policies.push(policy);
    if let Ok(report) = Report::new(PROFILES.clone(), Vec::new(), options) {
        export::write(&report, export::Format::Text, std::io::sink()).unwrap();
    }
}
