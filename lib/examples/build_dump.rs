//! Writes a heap dump in the formats of jemalloc and gperftools, and a CPU profile in that of
//! gperftools, from figures of your own. jeprof and pprof read them, as this crate does.
//!
//! `cargo run --example build_dump -- libfoo.so 0x1121 0x1150`
//!
//! The addresses are one stack in the library, innermost first. Each is the static address, in hex,
//! of the instruction after a call, as `objdump -d` shows it.

use gmonfix::address::{Endian, RuntimeAddress, Shift, StaticAddress, Width, Word};
use gmonfix::format::cpu::CpuProfile;
use gmonfix::format::heap::{Amount, Counts, Dump, Producer};
use gmonfix::format::maps::Mapping;

/// Where the process had the library.
const BASE: u64 = 0x7f00_0000_0000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [library, addresses @ ..] = &arguments[..] else {
        return Err("usage: build_dump LIBRARY ADDRESS...".into());
    };
    let shift = Shift::between(RuntimeAddress(BASE), StaticAddress(0));
    let mut stack = Vec::new();
    for address in addresses {
        let address: StaticAddress = address.parse()?;
        stack.push(shift.to_runtime(address, Width::Bits64));
    }
    let size = std::fs::metadata(library)?.len();
    let range = RuntimeAddress(BASE)..RuntimeAddress(BASE + size);
    let mapping = Mapping::new(range, "r-xp", 0, library);

    // The stack has allocated five blocks of 1 KiB, and three of those are live.
    let blocks = |objects| Amount {
        objects,
        bytes: objects * 1024,
    };
    let (live, allocated) = (blocks(3), blocks(5));
    for (producer, path) in [
        (Producer::Jemalloc, "jemalloc.heap"),
        (Producer::Gperftools, "gperftools.heap"),
    ] {
        // Every block is counted, so there is no sample interval.
        let mut dump = Dump::new(producer, None);
        dump.add_row(&stack, Counts { live, allocated })?;
        dump.add_mapping(mapping.clone())?;
        dump.save(path)?;
    }

    // It was running in 25 samples, which were taken every 10 milliseconds.
    let word = Word {
        width: Width::Bits64,
        endian: Endian::Little,
    };
    let mut profile = CpuProfile::new(word, 10_000);
    profile.add_row(&stack, 25)?;
    profile.add_mapping(mapping)?;
    profile.save("gperftools.cpu")?;
    Ok(())
}
