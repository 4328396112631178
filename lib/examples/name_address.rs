//! Names an address that a process printed: `name_address BINARY RUNTIME_BASE ADDRESS`.

use gmonfix::image::{Binaries, Search};
use gmonfix::import::{Detail, Symbolizer};
use gmonfix::locate::{Location, Locator};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [binary, base, address] = &arguments[..] else {
        return Err("usage: name_address BINARY RUNTIME_BASE ADDRESS".into());
    };
    let mut search = Search::default();
    search.binaries.push(binary.into());
    let locator = Locator::new(Binaries::open(search)?).at(Location::RuntimeBase(base.parse()?));

    for frame in Symbolizer::new(&locator, Detail::Lines).name(address.parse()?)? {
        match frame.file.zip(frame.line) {
            Some((file, line)) => println!("{} at {file}:{line}", frame.function),
            None => println!("{}", frame.function),
        }
    }
    Ok(())
}
