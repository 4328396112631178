//! Whatever reads as a gmon.out must be written back unchanged.

#![no_main]

use gmonfix::format::gmon::Gmon;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(gmon) = Gmon::parse(bytes, None) {
        let mut written = Vec::new();
        gmon.write(&mut written).unwrap();
        assert!(written == bytes);
    }
});
