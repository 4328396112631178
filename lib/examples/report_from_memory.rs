//! Reports on a profile and a binary that are in memory, as a server has them after an upload.
//!
//! `cargo run --example report_from_memory gmon.out mydll.dll`

use std::error::Error;
use std::{env, fs, io};

use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::image::{Binaries, Image};
use gmonfix::import::{self, Detail};
use gmonfix::locate::Locator;
use gmonfix::report::{Options, Report};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, profile, binary] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give a profile and its binary".into());
    };
    let profile = Input::from_bytes("uploaded profile", fs::read(profile)?)?;
    let binary = Input::from_bytes("uploaded binary", fs::read(binary)?)?;

    let locator = Locator::new(Binaries::default().with(Image::parse(binary)?)?);
    let profiles = import::read(&[profile], &locator, Detail::Functions)?;
    let report = Report::new(profiles, Vec::new(), Options::default())?;
    for warning in export::write(&report, Format::Text, io::stdout())? {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
