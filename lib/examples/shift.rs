//! Shifts a gmon.out by a known number and saves it, with no binary.
//!
//! `cargo run --example shift -- gmon.out 0x50000000 gmon2.out`

use gmonfix::files::Input;
use gmonfix::format::gmon::Gmon;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [profile, shift, output] = &arguments[..] else {
        return Err("usage: shift PROFILE SHIFT OUTPUT".into());
    };

    let input = Input::open(profile)?;
    let gmon = Gmon::parse(input.bytes(), None)?;
    gmon.shifted(shift.parse()?).save(output)?;
    Ok(())
}
