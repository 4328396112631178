#![no_main]

use gmonfix::files::Input;
use gmonfix::policy::Policy;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Input::from_bytes("fuzz", bytes).and_then(|input| Policy::parse(&input));
});
