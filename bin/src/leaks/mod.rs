//! `gmonfix leaks`

#[cfg(any(target_os = "linux", windows))]
mod command;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use gmonfix::address::RuntimeAddress;
use gmonfix::export::Format;
use gmonfix::export::leaks::{LeakDocument, LeakOptions};
use gmonfix::files::{Input, Output};
use gmonfix::heap::Heap;
use gmonfix::leak::{Scan, Suppressions, Verdict};
use gmonfix::process::Process;
use gmonfix::report::Report;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::arguments::{BinaryFlags, Subject};
use crate::view::{View, ViewFlags};
use crate::{Outcome, Usage, console, wildcards};

/// Find the leaks of a command, in a core file or in a running process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmonfix leaks --fail-on definite -- ./tests the lines that leak, in each process as it ends
  gmonfix leaks core                          what leaked, and what holds the rest
  gmonfix leaks core --retained               what each variable and field keeps alive
  gmonfix leaks --pid 4711 --save core        scan a running process, and keep its core
  gmonfix leaks --pid 4711 --baseline core    what that process has gained since
  gmonfix leaks core --why 0x55dc7246ec80     what keeps one block alive
  gmonfix leaks core -o leaks.html            all of that as a page, with a flame graph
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
    /// Show what each owner keeps alive, as a tree; a flame graph or a profile is then of that tree
    #[arg(long)]
    retained: bool,
    /// Show the first bytes of a block of each group, which may be secret
    #[arg(long)]
    preview: bool,
    /// Show a chain of pointers to the block at this address, from a variable if any leads to it
    #[arg(long, value_name = "ADDRESS")]
    why: Option<RuntimeAddress>,
    /// Ignore the leaks that match the `leak:pattern` lines of this file
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Exit with 3 if a block has this verdict or a worse one, and with 1 if that cannot be told
    #[arg(long, value_enum, ignore_case = true, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// An earlier core of the same program, to show what grew
    #[arg(long, value_name = "CORE")]
    baseline: Option<PathBuf>,
    /// Compare with the baseline even if it is of another program
    #[arg(long, requires = "baseline")]
    force: bool,
    /// Write the snapshot of --pid as a core file that only you can read
    #[arg(long, value_name = "CORE", conflicts_with = "core")]
    save: Option<PathBuf>,
    /// Print the source of the functions that match, with the bytes of each line
    #[arg(long, value_name = "REGEX")]
    source: Option<String>,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    binaries: BinaryFlags,
    /// A program and its arguments. Each of its processes is scanned as it ends, with a stack for each block
    #[arg(last = true, group = "Subject", conflicts_with_all = ["why", "baseline", "save"])]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Definite,
    Possible,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let mut inputs = arguments.view.policy.clone();
    let mut view = arguments.view.open()?;
    // The scans tell whether they are of one program, and better than their groups do.
    view.options.allow_other_program = true;
    view.options.source = arguments.source;
    view.options.source_dirs = arguments.binaries.folders();
    let is_document = matches!(view.format, Format::Text | Format::Json);
    if !is_document && (arguments.list || arguments.preview || arguments.why.is_some()) {
        bail!(Usage(
            "--list, --preview and --why need text or JSON".into()
        ));
    }
    if let Some(core) = &arguments.save
        && is_same_place(core, &view.output)
    {
        bail!(Usage("--save and -o name the same file".into()));
    }
    let mut suppressions = Suppressions::default();
    for path in &arguments.suppress {
        suppressions.add(&Input::open(path)?)?;
    }
    let mut options = LeakOptions::default();
    options.list_blocks = arguments.list;
    options.reachable = arguments.reachable;
    options.preview = arguments.preview;
    options.why = arguments.why;
    options.abridge_why = view.format == Format::Text;
    options.retained = arguments.retained;
    options.fail_on = arguments.fail_on.map(|fail_on| match fail_on {
        FailOn::Definite => Verdict::Definite,
        FailOn::Possible => Verdict::Possible,
    });
    options.report = view.options.clone();
    if !arguments.command.is_empty() {
        if arguments.retained && !is_document {
            bail!(Usage(
                "with a command, --retained needs text or JSON".into()
            ));
        }
        #[cfg(not(any(target_os = "linux", windows)))]
        bail!(Usage(
            "a command can be scanned only on Linux and Windows".into()
        ));
        #[cfg(any(target_os = "linux", windows))]
        return crate::record::run_command(crate::record::command_of(&arguments.command), |it| {
            command::LeakCheck::start(it, view, options, arguments.binaries.open()?, suppressions)
        });
    }
    let binaries = arguments.binaries.open()?;

    let (mut baseline, mut held_in_baseline) = (None, None);
    if let Some(core) = &arguments.baseline {
        let process = Process::open(wildcards::one(core)?)?;
        let heap = Heap::walk(&process, &binaries)?;
        let scan = scan(&heap, &suppressions).hiding(view.options.hidden_functions());
        baseline = Some(scan.all_groups());
        // A page has the growth by owner, so its graph is of the later tree alone, as the text's is.
        let compares_trees = arguments.retained && !is_document && view.format != Format::Html;
        held_in_baseline = compares_trees.then(|| scan.held());
    }
    let process = arguments.subject.open()?;
    let heap = Heap::walk(&process, &binaries)?;
    let scan = scan(&heap, &suppressions).hiding(view.options.hidden_functions());
    let groups = match &baseline {
        Some(_) if arguments.force => scan.all_groups(),
        Some(baseline) => scan.groups_to_compare_with(baseline)?,
        None if arguments.reachable => scan.groups_with_reachable(),
        None => scan.leaks(),
    };
    if let Some(core) = &arguments.save {
        for scanned in baseline.iter().chain([&groups]) {
            inputs.extend_from_slice(scanned.profile.inputs());
        }
        save(&process, core, &inputs, &view)?;
    }

    let document = LeakDocument::new(&scan, &groups, baseline.as_ref(), options)?;
    let written = if is_document {
        write(&document, None, &view)
    } else {
        let (profile, earlier) = match &document.retained {
            Some(_) if held_in_baseline.is_some() => (scan.held(), held_in_baseline),
            Some(retained) => (retained.profile.clone(), None),
            None => (
                groups.profile.clone(),
                baseline.map(|groups| groups.profile),
            ),
        };
        let report = Report::new(vec![profile], Vec::from_iter(earlier), view.options.clone())?;
        match view.format {
            Format::Html => write(&document, Some(&report), &view),
            _ => view.write(&report),
        }
    };
    console::ignore_closed_pipe(written)?;
    Outcome::of_gate("--fail-on", document.gate.as_ref())
}

/// Whether two paths have the same name in the same folder. The files need not exist yet.
fn is_same_place(one: &Path, other: &Path) -> bool {
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    one.as_os_str() != "-" && place(one).is_some_and(|one| Some(one) == place(other))
}

/// Saves the snapshot of `process` as the file `core`, which must not be one of the `inputs`.
fn save(process: &Process, core: &Path, inputs: &[PathBuf], view: &View) -> anyhow::Result<()> {
    // The library's hint for such a clash would name -o.
    let output = Output::new(core, inputs)
        .map_err(|error| anyhow!("{error}; choose another with --save"))?;
    process.save(output)?;
    console::note(&format!("wrote {}", core.display()));
    // The answer must not replace what was just saved, through a link either.
    Output::new(&view.output, [core])?;
    Ok(())
}

/// Writes `document` where `view` says, after its notes and warnings. If there is a report for a `page`,
/// it is written as HTML with that report.
fn write(document: &LeakDocument<'_>, page: Option<&Report>, view: &View) -> gmonfix::Result<()> {
    let output = Output::new(&view.output, &document.inputs)?;
    let notes = page.or(document.report.as_ref()).map(Report::notes);
    let warnings = match page {
        Some(report) => &document.page_warnings(report),
        None => &document.warnings,
    };
    view.answer(notes.unwrap_or_default(), warnings).give(|| {
        output.write(|out| match page {
            Some(report) => document.write_html(report, out),
            None if view.format == Format::Json => document.write_json(out),
            None => document.write_text(out),
        })
    })
}

/// Scans with a progress bar on a terminal, once the scan has gone on for a while.
fn scan<'a>(heap: &'a Heap<'a>, suppressions: &Suppressions) -> Scan<'a> {
    const STEPS: f64 = 1000.0;
    let style = ProgressStyle::with_template("scanning {wide_bar} {percent:>3}%");
    let bar = ProgressBar::new(STEPS as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    let shown_from = Instant::now() + Duration::from_millis(500);
    Scan::with(heap, suppressions, |done| {
        if Instant::now() > shown_from {
            bar.set_position((done * STEPS) as u64);
        }
    })
}
