//! `gmonfix leaks`

mod answer;
pub(crate) mod columns;
pub(crate) mod subject;
mod text;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use answer::{Answer, Blocks, Row};
use gmonfix::address::RuntimeAddress;
use gmonfix::files::{Input, Output};
use gmonfix::heap::Heap;
use gmonfix::image::Binaries;
use gmonfix::leak::{Groups, Scan, Suppressions, Verdict};
use gmonfix::process::Process;
use indicatif::{ProgressBar, ProgressFinish};
use subject::{Heading, Subject};

use crate::Outcome;
use crate::arguments::BinaryFlags;
use crate::console::{self, Plain};

/// Find the leaks in a core file or a running process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmonfix leaks core                          what leaked, and what holds the rest
  gmonfix leaks --pid 4711 --baseline core    what a running process has gained since
  gmonfix leaks core --why 0x55dc7246ec80     what keeps one block alive
  gmonfix leaks core --suppress known.txt --fail-on definite")]
pub(crate) struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// List every block that is not reachable
    #[arg(long)]
    list: bool,
    /// Group the reachable blocks too
    #[arg(long)]
    reachable: bool,
    /// Show the first bytes of a block of each group, which may be secret
    #[arg(long)]
    preview: bool,
    /// Show the shortest chain of pointers to the block at this address
    #[arg(long, value_name = "ADDRESS")]
    why: Option<RuntimeAddress>,
    /// Ignore the leaks that match the `leak:pattern` lines of this file
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Exit with 3 if a block has this verdict or a worse one
    #[arg(long, value_enum, ignore_case = true, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// An earlier core of the same program, to show what grew
    #[arg(long, value_name = "CORE")]
    baseline: Option<PathBuf>,
    #[arg(long, default_value_t = 30)]
    top: usize,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Plain,
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    binaries: BinaryFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Definite,
    Possible,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let mut suppressions = Suppressions::default();
    for path in &arguments.suppress {
        suppressions.add(&Input::open(path)?)?;
    }
    let binaries = arguments.binaries.clone().open()?;
    let baseline = arguments.baseline.as_ref();
    let baseline = baseline
        .map(|core| earlier(&Process::open(core)?, &binaries, &suppressions))
        .transpose()?;

    let process = arguments.subject.open()?;
    let heap = Heap::walk(&process, &binaries)?;
    let scan = scan(&heap, &suppressions);
    let groups = if arguments.reachable || baseline.is_some() {
        scan.all_groups()
    } else {
        scan.leaks()
    };
    let shown = groups
        .list
        .iter()
        .filter(|group| arguments.reachable || group.verdict != Verdict::Reachable);
    let answer = Answer {
        heading: Heading::new(&process, &heap),
        summary: Verdict::ALL
            .map(|verdict| (verdict, scan.total(verdict)))
            .into(),
        suppressed: scan.suppressed(),
        coverage: scan.coverage(),
        groups: shown
            .map(|group| Row::new(group, arguments.preview.then_some(&scan)))
            .collect(),
        roots: scan.holders(),
        growth: baseline
            .as_ref()
            .map(|baseline| groups.growth_since(baseline)),
        why: arguments.why.map(|address| scan.why(address)).transpose()?,
        blocks: arguments.list.then_some(Blocks(&scan)),
    };
    let warnings = groups.profile.warnings();
    Output::new(&arguments.output, groups.profile.inputs())?.write(|out| {
        match arguments.format {
            Plain::Json => console::json(out, &answer, warnings),
            Plain::Text => text::write(out, &answer, arguments.top),
        }
    })?;
    console::warnings(warnings);

    let mildest = arguments.fail_on.map(|fail_on| match fail_on {
        FailOn::Definite => Verdict::Definite,
        FailOn::Possible => Verdict::Possible,
    });
    let fails = |verdict| {
        mildest.is_some_and(|mildest| verdict >= mildest) && scan.total(verdict).blocks > 0
    };
    Ok(if Verdict::ALL.into_iter().any(fails) {
        Outcome::Found
    } else {
        Outcome::Done
    })
}

fn earlier(
    process: &Process,
    binaries: &Binaries,
    suppressions: &Suppressions,
) -> gmonfix::Result<Groups> {
    Ok(scan(&Heap::walk(process, binaries)?, suppressions).all_groups())
}

/// With a progress bar on a terminal, once the scan has gone on for a while.
fn scan<'a>(heap: &'a Heap<'a>, suppressions: &Suppressions) -> Scan<'a> {
    const STEPS: f64 = 1000.0;
    let style = indicatif::ProgressStyle::with_template("scanning {wide_bar} {percent:>3}%");
    let bar = ProgressBar::new(STEPS as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    let shown_from = Instant::now() + Duration::from_millis(500);
    Scan::with(heap, suppressions, |done| {
        if Instant::now() > shown_from {
            bar.set_position((done * STEPS) as u64);
        }
    })
}
