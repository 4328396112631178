//! `gmonfix report`

use std::path::PathBuf;

use gmonfix::import;

use crate::arguments::{BinaryFlags, LocationFlags, open_all};
use crate::view::ViewFlags;
use crate::wildcards::expanded;
use crate::{Outcome, habits};

/// Say where the time or the memory went, or convert a profile for another tool
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gmonfix report gmon.out --dll app.exe                     the hottest functions
  gmonfix report gmon.out --dll app.exe -o report.html      a page with a flame graph
  gmonfix report new.heap --baseline old.heap               what grew
  gmonfix report app.*.heap --policy components.policy      each group over time")]
pub(crate) struct Arguments {
    /// Profiles or heap dumps; several are added up, and a binary among them is a --dll
    #[arg(value_name = "FILE", default_value = "gmon.out")]
    files: Vec<PathBuf>,
    /// An earlier profile to subtract; repeat it for several runs
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// The baseline's binary, if it has been rebuilt since
    #[arg(long, value_name = "FILE", requires = "baseline")]
    baseline_dll: Vec<PathBuf>,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        files,
        baseline,
        baseline_dll,
        view,
        mut binaries,
        location,
    } = arguments;
    let view = view.open()?;
    let files = habits::profiles_among(&files, &mut binaries)?;
    let (location, old_location) = location.split(&baseline, &baseline_dll);
    let binaries = binaries.open()?;
    let old_binaries = if baseline_dll.is_empty() {
        binaries.clone()
    } else {
        binaries.rebuilt_as(expanded(&baseline_dll))?
    };
    let profiles = import::read(
        &open_all(&files)?,
        &location.locator(binaries),
        view.detail(),
    )?;
    let old_locator = old_location.locator(old_binaries);
    let baselines = import::read(&open_all(&baseline)?, &old_locator, view.detail())?;
    view.show(profiles, baselines)?;
    Ok(Outcome::Done)
}
