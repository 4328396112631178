//! Lists the ten largest live blocks in a core file: `live_blocks CORE`

use std::cmp::Reverse;

use gmonfix::heap::Heap;
use gmonfix::image::Binaries;
use gmonfix::process::Process;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let core = std::env::args_os()
        .nth(1)
        .ok_or("usage: live_blocks CORE")?;
    let (process, binaries) = (Process::open(core)?, Binaries::default());
    let heap = Heap::walk(&process, &binaries)?;

    let mut blocks: Vec<_> = heap.blocks().collect();
    println!("{} has {} live blocks", heap.allocator(), blocks.len());
    blocks.sort_by_key(|block| Reverse(block.size));
    for block in blocks.iter().take(10) {
        println!("{}: {} bytes", block.address, block.size);
    }
    Ok(())
}
