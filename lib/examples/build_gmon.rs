//! Writes a gmon.out from figures of your own, such as those of an emulator or a tracer.
//!
//! `cargo run --example build_gmon -- gmon.out`

use gmonfix::address::{Endian, RuntimeAddress, Width, Word};
use gmonfix::format::gmon::Gmon;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output = std::env::args().nth(1).ok_or("usage: build_gmon OUTPUT")?;

    // The program has `main` at 0x1000 and `work` at 0x1010, with 16 bytes of code each.
    let (main, work) = (RuntimeAddress(0x1000), RuntimeAddress(0x1010));
    let mut gmon = Gmon::new(Word {
        width: Width::Bits32,
        endian: Endian::Little,
    });
    // Each bin covers 4 bytes, and 100 samples make a second.
    gmon.add_histogram(main, 4, 100, &[0, 25, 0, 0, 0, 50, 25, 0])?;
    // `main` called `work` 1,000 times, from a call that returns to 0x1008.
    gmon.add_arc(RuntimeAddress(0x1008), work, 1000)?;
    gmon.save(&output)?;

    println!("wrote {} samples to {output}", gmon.samples());
    Ok(())
}
