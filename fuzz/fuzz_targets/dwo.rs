#![no_main]

mod debug_file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| debug_file::read("split", "split.dwo", bytes));
