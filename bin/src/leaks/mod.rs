//! `gmonfix leaks`

mod answer;
pub(crate) mod columns;
pub(crate) mod subject;
mod text;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use answer::Answer;
use anyhow::bail;
use gmonfix::address::RuntimeAddress;
use gmonfix::export::Format;
use gmonfix::files::{Input, Output};
use gmonfix::heap::Heap;
use gmonfix::image::Binaries;
use gmonfix::leak::{Groups, Scan, Suppressions, Verdict};
use gmonfix::process::Process;
use indicatif::{ProgressBar, ProgressFinish};
use subject::{Heading, Subject};

use crate::arguments::BinaryFlags;
use crate::view::ViewFlags;
use crate::{Outcome, Usage};

/// Find the leaks in a core file or a running process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmonfix leaks core                          what leaked, and what holds the rest
  gmonfix leaks --pid 4711 --baseline core    what a running process has gained since
  gmonfix leaks core --why 0x55dc7246ec80     what keeps one block alive
  gmonfix leaks core -o leaks.html            a page with a flame graph
  gmonfix leaks core --suppress known.txt --fail-on definite")]
pub(crate) struct Arguments {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    extras: Extras,
    /// Ignore the leaks that match the `leak:pattern` lines of this file
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Exit with 3 if a block has this verdict or a worse one
    #[arg(long, value_enum, ignore_case = true, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// An earlier core of the same program, to show what grew
    #[arg(long, value_name = "CORE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    binaries: BinaryFlags,
}

/// What an answer has only on request.
#[derive(clap::Args)]
struct Extras {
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
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Definite,
    Possible,
}

impl FailOn {
    fn is_met_by(self, scan: &Scan<'_>) -> bool {
        let mildest = match self {
            Self::Definite => Verdict::Definite,
            Self::Possible => Verdict::Possible,
        };
        let mut failing = Verdict::ALL
            .into_iter()
            .filter(|&verdict| verdict >= mildest);
        failing.any(|verdict| scan.total(verdict).blocks > 0)
    }
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        subject,
        extras,
        suppress,
        fail_on,
        baseline,
        view,
        binaries,
    } = arguments;
    let view = view.open()?;
    let is_export = !matches!(view.format, Format::Text | Format::Json);
    if is_export && (extras.list || extras.preview || extras.why.is_some()) {
        bail!(Usage(
            "--list, --preview and --why need text or JSON".into()
        ));
    }
    let mut suppressions = Suppressions::default();
    for path in &suppress {
        suppressions.add(&Input::open(path)?)?;
    }
    let binaries = binaries.open()?;
    let earlier = (baseline.as_ref())
        .map(|core| earlier(core, &binaries, &suppressions))
        .transpose()?;

    let process = subject.open()?;
    let heap = Heap::walk(&process, &binaries)?;
    let scan = scan(&heap, &suppressions);
    let groups = if extras.reachable || earlier.is_some() {
        scan.all_groups()
    } else {
        scan.leaks()
    };
    let policies = view.options.policies.iter().map(|policy| policy.path());
    let inputs = binaries.inputs();
    let inputs = [&inputs, &suppress, groups.profile.inputs()]
        .into_iter()
        .flatten();
    let inputs = inputs
        .chain(&baseline)
        .map(PathBuf::as_path)
        .chain(policies);
    let output = Output::new(&view.output, inputs)?;
    if is_export {
        let baselines = Vec::from_iter(earlier.map(|earlier| earlier.profile));
        view.show(vec![groups.profile], baselines)?;
    } else {
        let heading = Heading::new(&process, &heap);
        let answer = Answer::new(heading, &scan, &groups, earlier.as_ref(), &extras, &view)?;
        answer.write(output, &view)?;
    }
    Ok(match fail_on {
        Some(fail_on) if fail_on.is_met_by(&scan) => Outcome::Found,
        _ => Outcome::Done,
    })
}

fn earlier(
    core: &Path,
    binaries: &Binaries,
    suppressions: &Suppressions,
) -> gmonfix::Result<Groups> {
    let process = Process::open(core)?;
    let heap = Heap::walk(&process, binaries)?;
    Ok(scan(&heap, suppressions).all_groups())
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
