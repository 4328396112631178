//! Locates a sample by a maps file. Whatever that says, only the true shift may be accepted.

#![no_main]

use std::sync::LazyLock;

use gmonfix::locate::Location;
use tempfile::TempDir;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/linux-so");

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
static SHIFT: LazyLock<i64> = LazyLock::new(|| shift(None).unwrap());

fn shift(location: Option<Location>) -> gmonfix::Result<i64> {
    let [profile, binary] = ["gmon.out", "libwork.so"].map(|name| format!("{SAMPLE}/{name}"));
    gmonfix::fix(profile, binary, location, "/dev/null").map(|fixed| fixed.placement.shift.0)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let maps = FOLDER.path().join("maps");
    std::fs::write(&maps, bytes).unwrap();
    if let Ok(found) = shift(Some(Location::Maps(maps))) {
        assert_eq!(found, *SHIFT);
    }
});
