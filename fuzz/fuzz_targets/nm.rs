//! Reads an `nm` listing, and looks up its first symbols by name and by address.

#![no_main]

use gmonfix::files::Input;
use gmonfix::image::Image;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(image) = Input::from_bytes("fuzz", bytes).and_then(Image::parse_listing) else {
        return;
    };
    for symbol in image.symbols().take(8) {
        let _ = image.find(&symbol.demangled());
        if let Some(found) = symbol.address().and_then(|at| image.symbol_at(at)) {
            assert!(found.address() <= symbol.address());
        }
    }
});
