//! `gmonfix report`

use std::path::PathBuf;

use gmonfix::export::Format;
use gmonfix::import::Symbolizer;
use gmonfix::report::Report;

use crate::Outcome;
use crate::arguments::{BinaryFlags, LocationFlags};
use crate::console::ignore_closed_pipe;
use crate::profiles::{profiles_among, with_heap_series, with_recordings};
use crate::view::ViewFlags;
use crate::wildcards::expanded;

/// Say where the time or the memory went, or convert a profile for another tool
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gmonfix report gmon.out --dll app.exe                     the hottest functions
  gmonfix report gmon.out --dll app.exe -o report.html      a page with a flame graph
  gmonfix report new.heap --baseline old.heap               what grew
  gmonfix report new.out --baseline old.out --fail-above 10%
  gmonfix report app.*.heap --series                        each site over time
  gmonfix report app.*.heap --policy components.policy      each group over time")]
pub(crate) struct Arguments {
    /// Profiles or heap dumps. Several are added up. The binary may be listed here too
    #[arg(value_name = "FILE", default_value = "gmon.out")]
    files: Vec<PathBuf>,
    /// An earlier profile to subtract; repeat it for several runs
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// The baseline's binary, if it has been rebuilt since
    #[arg(long, value_name = "FILE", requires = "baseline")]
    baseline_dll: Vec<PathBuf>,
    /// Exit with 3 if the total, a function or a site grew by more than this share of the baseline's total, and with 1 if a side is empty or incomplete
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = share)]
    fail_above: Option<f64>,
    /// Take the files as one process over time, and show what grew
    #[arg(long)]
    series: bool,
    #[command(flatten)]
    view: ViewFlags,
    /// Keep only the leaks with these verdicts, in the report of a leak checker
    #[arg(long, value_delimiter = ',', value_parser = ["definite", "indirect", "possible", "reachable"])]
    verdict: Vec<String>,
    /// Drop the stacks that match the `leak:pattern` lines of this file
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Print the source of the functions that match, with the cost of each line
    #[arg(long, value_name = "REGEX")]
    source: Option<String>,
    /// Abridge long names to fit this many columns, or never for 0 [default: a terminal's width]
    #[arg(long, value_name = "COLUMNS")]
    width: Option<usize>,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

/// Parses `10%` or `10` as 0.1.
fn share(text: &str) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse::<f64>() {
        Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent / 100.0),
        _ => Err("expected a percentage, such as 10%"),
    }
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        files,
        baseline,
        baseline_dll,
        mut binaries,
        ..
    } = arguments;
    let mut view = arguments.view.open()?;
    let options = &mut view.options;
    options.tolerated_growth = arguments.fail_above;
    options.allow_other_program = arguments.location.force;
    options.verdicts = arguments.verdict;
    options.suppression_files = arguments.suppress;
    options.series = arguments.series;
    options.series_stacks = view.format == Format::Html;
    options.source = arguments.source;
    options.source_dirs = binaries.folders();
    options.width = arguments.width.or(options.width).filter(|&width| width > 0);

    let mut files = expanded(&files);
    if arguments.series {
        files = with_heap_series(files)?;
    }
    let files = profiles_among(files, &mut binaries)?;
    let (baseline, baseline_dll) = (
        with_recordings(expanded(&baseline))?,
        expanded(&baseline_dll),
    );
    let (location, old_location) = arguments.location.split(&baseline, &baseline_dll);
    let binaries = binaries.open()?;
    let old_binaries = if baseline_dll.is_empty() {
        binaries.clone()
    } else {
        binaries.rebuilt_as(baseline_dll)?
    };
    let (locator, old_locator) = (
        location.locator(binaries),
        old_location.locator(old_binaries),
    );
    let report = Report::from_runs(
        Symbolizer::new(&locator, view.detail())
            .over_time(arguments.series)
            .read_each(&files)?,
        Symbolizer::new(&old_locator, view.detail()).read_each(&baseline)?,
        view.options.clone(),
    )?;
    ignore_closed_pipe(view.write(&report))?;

    let gate = report.gate().cloned();
    // Freeing a large report piece by piece takes longer than the exit does.
    std::mem::forget((report, locator, old_locator));
    Outcome::of_gate("--fail-above", gate.as_ref())
}
