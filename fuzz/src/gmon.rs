//! The targets for gmon.out, and for the maps file that locates one.

use std::sync::LazyLock;

use gmonfix::files::Input;
use gmonfix::format::gmon::Gmon;
use gmonfix::image::{Binaries, Search};
use gmonfix::locate::{Location, Locator};
use gmonfix::rewrite::Rewritten;

use crate::files::{sample, write_scratch};

/// Whatever reads as a gmon.out must be written back unchanged.
pub fn round_trip(bytes: &[u8]) {
    if let Ok(gmon) = Gmon::parse(bytes, None) {
        let mut written = Vec::new();
        gmon.write(&mut written).unwrap();
        assert!(written == bytes);
    }
}

/// Locates a sample by a maps file. Whatever that says, a wrong shift must come with a warning.
pub fn maps(bytes: &[u8]) {
    static PROFILE: LazyLock<[Input; 1]> =
        LazyLock::new(|| [Input::open(sample("linux-so/gmon.out")).unwrap()]);
    static BINARIES: LazyLock<Binaries> = LazyLock::new(|| {
        let mut search = Search::default();
        search.binaries.push(sample("linux-so/libwork.so"));
        search.sysroot = Some(sample("linux-so"));
        Binaries::open(search).unwrap()
    });
    /// From `samples/linux-so/expected.json`.
    const TRUE_SHIFT: i64 = 0x7fa4_7b51_5000;

    let location = Location::Maps(write_scratch("maps", bytes));
    let locator = Locator::new(BINARIES.clone()).at(location);
    if let Ok(rewritten) = Rewritten::new(&*PROFILE, &locator, None)
        && rewritten.warnings().is_empty()
    {
        assert_eq!(rewritten.sources()[0].modules[0].shift.0, TRUE_SHIFT);
    }
}
