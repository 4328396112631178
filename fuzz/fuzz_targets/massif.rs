#![no_main]

mod dump;

use gmonfix::format::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| dump::read(Format::Massif, bytes));
