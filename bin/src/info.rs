//! `gmonfix info`

use std::path::PathBuf;

use gmonfix::image::is_binary_file;
use gmonfix::info::Descriptions;

use crate::Outcome;
use crate::advice::ADVISOR;
use crate::arguments::{BinaryFlags, LocationFlags};
use crate::console::{self, AnswerFormat};
use crate::profiles::profiles_among;
use crate::wildcards::expanded;

/// Say what a file is and holds, and why a report of it would be empty
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gmonfix info gmon.out --dll app.exe")]
pub(crate) struct Arguments {
    /// Profiles, dumps, logs, cores or binaries
    #[arg(value_name = "FILE", default_value = "gmon.out")]
    files: Vec<PathBuf>,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Outcome> {
    let mut files = expanded(&arguments.files);
    // Binaries with no profile beside them are themselves what is asked about.
    if !files.iter().all(is_binary_file) {
        files = profiles_among(files, &mut arguments.binaries)?;
    }
    let locator = arguments.location.locator(arguments.binaries.open()?);
    let descriptions = Descriptions::new(&files, &locator)?;
    console::print(|out| match arguments.format {
        AnswerFormat::Json => {
            console::json(out, &descriptions.body(ADVISOR), descriptions.warnings())
        }
        AnswerFormat::Text => descriptions.write_text(out, ADVISOR),
    })?;
    Ok(Outcome::Done)
}
