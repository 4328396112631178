//! `gmonfix symbolize`

use std::path::{Path, PathBuf};

use gmonfix::logs::LogSymbolizer;
use gmonfix::text::{counted, grouped};

use crate::arguments::{BinaryFlags, LocationFlags};
use crate::console::{self, AnswerFormat};
use crate::wildcards::expanded;
use crate::{Outcome, Usage};

/// Copy a text log, and give its nameless frames their functions and lines
#[derive(clap::Args)]
#[command(
    mut_arg("salvage", |flag| flag.hide(true)),
    mut_arg("target", |flag| flag.hide(true))
)]
#[command(after_help = "\
It finds a module and an offset, or a bare address, in a log of any layout.

Examples:
  gmonfix symbolize crash.log --search-dir build          name the frames of a crash
  gmonfix symbolize lsan.log --search-dir plugins         name the frames of unloaded plugins
  ./host 2>&1 | gmonfix symbolize --search-dir plugins    the same, as the log arrives
  gmonfix symbolize app.log --maps app.maps               name addresses that are in no stack")]
pub(crate) struct Arguments {
    /// The log, or - for standard input; a binary beside it is a --dll
    #[arg(value_name = "LOG", default_value = "-")]
    files: Vec<PathBuf>,
    /// Where to write the log [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How to say which module was where; JSON takes the log's place on standard output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

/// Moves the binaries among `files` to `binaries`, and returns the log.
fn log_among(files: Vec<PathBuf>, binaries: &mut BinaryFlags) -> Result<PathBuf, Usage> {
    // A binary by itself was meant as the log, and is refused as one.
    if let [only] = &files[..]
        && binaries.dll.is_empty()
    {
        return Ok(only.clone());
    }
    match &binaries.take_binaries(files)[..] {
        [] => Ok("-".into()),
        [only] => Ok(only.clone()),
        [first, second, ..] => Err(Usage(format!(
            "{} and {} would both be the log; name one, or join them with `cat`",
            first.display(),
            second.display()
        ))),
    }
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Outcome> {
    let log = log_among(expanded(&arguments.files), &mut arguments.binaries)?;
    let locator = arguments.location.locator(arguments.binaries.open()?);
    let mut symbolizer = LogSymbolizer::new(&locator, log)?;
    let standard_output = Path::new("-");
    let output = arguments.output.as_deref().unwrap_or(standard_output);
    if arguments.format == AnswerFormat::Json {
        symbolizer.save(Some(output).filter(|&output| output != standard_output))?;
        let summary = symbolizer.summary();
        console::print(|out| console::json(out, &summary, &summary.warnings))?;
        return Ok(Outcome::Done);
    }
    symbolizer.save(Some(output))?;
    let summary = symbolizer.summary();
    for module in &summary.modules {
        console::note(&module.evidence);
    }
    console::warnings(&summary.warnings);
    let (named, left) = (counted(summary.named, "frame"), grouped(summary.unnamed));
    console::note(&format!("named {named}, and left {left} without a name"));
    Ok(Outcome::Done)
}
