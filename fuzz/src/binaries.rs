//! The targets for what gives a binary its names: listings and debug files.

use gmonfix::image::{Binaries, Image, Search};
use gmonfix::info::SymbolList;

use crate::files::{input, sample, scratch, write_scratch};

/// Reads an `nm` listing, and looks up its first symbols by name and by address.
pub fn listing(bytes: &[u8]) {
    let Some(Ok(image)) = input(bytes).map(Image::parse_listing) else {
        return;
    };
    for symbol in image.symbols().take(4) {
        _ = image.find(&symbol.demangled());
        if let Some(found) = symbol.address().and_then(|at| image.symbol_at(at)) {
            assert!(found.address() <= symbol.address());
        }
    }
}

/// Lists the symbols and lines of a copy of the sample `binary`, with `bytes` beside it as `name`.
pub fn debug_file(binary: &str, name: &str, bytes: &[u8]) {
    let copy = scratch(binary);
    if !copy.exists() {
        std::fs::copy(sample("names/built").join(binary), &copy).unwrap();
    }
    write_scratch(name, bytes);

    let mut search = Search::default();
    search.binaries.push(copy);
    search.sysroot = Some(scratch(""));
    let binaries = Binaries::open(search).expect("a bad debug file is only a warning");
    list_symbols(&binaries.given()[0]);
}

/// Does what `gmonfix symbols --lines` does.
pub fn list_symbols(image: &Image) {
    let mut list = SymbolList::all(image);
    list.add_lines(image);
    list.write(&mut std::io::sink(), true).unwrap();
}
