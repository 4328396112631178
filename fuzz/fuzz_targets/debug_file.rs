//! What the targets for debug files share. `samples/names/built` makes a first corpus.

use std::path::Path;

use gmonfix::image::{Binaries, Search, SymbolList};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/names/built");

/// Lists the symbols and lines of a copy of the sample `binary`, with `bytes` beside it as `name`.
pub fn read(binary: &str, name: &str, bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(binary);
    std::fs::copy(Path::new(SAMPLES).join(binary), &copy).unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();

    let mut search = Search::default();
    search.binaries.push(copy);
    let binaries = Binaries::open(search).expect("a bad debug file is only a warning");
    let image = &binaries.given()[0];
    let mut list = SymbolList::all(image);
    list.add_lines(image);
    list.write(&mut std::io::sink(), true).unwrap();
}
