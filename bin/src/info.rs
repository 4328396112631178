//! `gmonfix info`

use std::path::PathBuf;

use gmonfix::files::Input;
use gmonfix::import::Description;
use gmonfix::text::printable;

use crate::advice::ADVISOR;
use crate::arguments::{BinaryFlags, LocationFlags};
use crate::console::{self, Plain};
use crate::{Outcome, wildcards};

/// Say what a file is and holds, and why a report of it would be empty
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gmonfix info gmon.out --dll app.exe")]
pub(crate) struct Arguments {
    /// A profile or a dump
    #[arg(default_value = "gmon.out")]
    file: PathBuf,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Plain,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let file = Input::open(wildcards::one(&arguments.file)?)?;
    let description = Description::new(
        &file,
        &arguments.location.locator(arguments.binaries.open()?),
    )?;
    console::print(|out| match arguments.format {
        Plain::Json => console::json(out, &description, description.warnings()),
        // Here the warnings are the answer.
        Plain::Text => {
            writeln!(
                out,
                "{}",
                ADVISOR.complete(&description.to_string(), description.hint())
            )?;
            description.warnings().iter().try_for_each(|warning| {
                writeln!(
                    out,
                    "warning: {}",
                    printable(&warning.advised(ADVISOR).message)
                )
            })
        }
    })?;
    Ok(Outcome::Done)
}
