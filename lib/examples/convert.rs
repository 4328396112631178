//! Writes any profile or dump in the format that the output's extension stands for.
//!
//! `cargo run --example convert jeprof.heap heap.svg [BINARY]`

use std::env;
use std::error::Error;

use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::image::{Binaries, Search};
use gmonfix::import;
use gmonfix::locate::Locator;
use gmonfix::report::{Options, Report};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, profile, output, binaries @ ..] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give a profile and an output".into());
    };
    let mut search = Search::default();
    search.binaries.extend(binaries.iter().map(Into::into));
    let locator = Locator::new(Binaries::open(search)?);

    let format = Format::of_path(output).unwrap_or(Format::Text);
    let profiles = import::read(&[Input::open(profile)?], &locator, format.detail())?;
    let report = Report::new(profiles, Vec::new(), Options::default())?;
    for warning in export::save(&report, format, output)? {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
