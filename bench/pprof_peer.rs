//! Converts a jemalloc dump to pprof with the crate `pprof_util`: `pprof_peer DUMP OUT`.

use std::fs::{self, File};
use std::io::BufReader;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let profile = pprof_util::parse_jeheap(BufReader::new(File::open(&arguments[1])?), None)?;
    let packed = profile.to_pprof(("inuse_space", "bytes"), ("space", "bytes"), None);
    Ok(fs::write(&arguments[2], packed)?)
}
