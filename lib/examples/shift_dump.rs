//! Lists the heaviest stacks of a heap dump from gperftools or jemalloc, with one module moved to
//! address 0, and saves the dump like that. For a shared library, those are static return addresses:
//! `addr2line` gives the line of a call for one byte less. The counts are the file's own, so those of a
//! sampled dump are not scaled up. It needs no binary.
//!
//! `cargo run --example shift_dump -- jeprof.heap libfoo.so shifted.heap`

use std::cmp::Reverse;
use std::path::Path;

use gmonfix::address::{Shift, StaticAddress};
use gmonfix::files::Input;
use gmonfix::format::heap::Dump;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, module, output] = &arguments[..] else {
        return Err("usage: shift_dump DUMP MODULE OUTPUT".into());
    };

    let mut dump = Dump::parse(&Input::open(path)?)?;
    let mappings = dump.mappings().ok_or("the dump is cut short")?;
    let first = (mappings.iter())
        .find(|mapping| Path::new(&mapping.path).ends_with(module))
        .ok_or("the process had no such module")?;
    let shift = Shift::between(first.range.start, StaticAddress(0));
    dump.shift_module(module, shift)?;
    dump.save(output)?;

    let mut rows = Vec::from_iter(dump.rows());
    rows.sort_by_key(|row| Reverse(row.counts.live.bytes));
    for row in rows.iter().take(10) {
        println!("{} bytes from {:?}", row.counts.live.bytes, row.stack);
    }
    Ok(())
}
