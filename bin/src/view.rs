//! The flags that shape a report and say where it goes.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::bail;
use gmonfix::Warning;
use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::import::Detail;
use gmonfix::policy::Policy;
use gmonfix::report::{Options, Report, Sort};

use crate::answer::Answer;
use crate::arguments::one_of;
use crate::{Usage, console};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct ViewFlags {
    /// Where to write, or - for standard output; its extension picks the format
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The output format [default: by the extension of -o, or text]
    #[arg(long, value_parser = one_of(Format::NAMED), ignore_case = true)]
    format: Option<Format>,
    /// What to measure, such as inuse_space, inuse_objects, alloc_space, alloc_objects, samples or calls
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// How many rows to show, or 0 for all [default: 20 in text, 80 in DOT, all in CSV]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The order of the rows
    #[arg(long, value_parser = one_of(SORTS), ignore_case = true, default_value = "self")]
    sort: Sort,
    /// Add each function's callers and callees, and the cycles
    #[arg(long, visible_alias = "call-graph")]
    graph: bool,
    /// Add source lines and inlined functions; needs a build with -g
    #[arg(long)]
    lines: bool,
    /// Keep only what happened in or under a function or a module that matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<String>,
    /// Keep only the threads with this ID, or whose names match
    #[arg(long, value_name = "REGEX")]
    thread: Option<String>,
    /// Drop what happened in or under a function or a module that matches
    #[arg(long, value_name = "REGEX")]
    ignore: Option<String>,
    /// Give the cost of functions that match, such as wrappers of malloc, or of a module such as libz.so, to their callers
    #[arg(long, value_name = "REGEX")]
    hide: Vec<String>,
    /// Group stacks into components by the rules in this file; two policies make a cross table
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Show the largest stacks of a group, and the rule that caught each
    #[arg(long, value_name = "GROUP", requires = "policy")]
    explain: Option<String>,
}

const SORTS: &[(&str, Sort)] = &[
    ("self", Sort::Own),
    ("total", Sort::Total),
    ("calls", Sort::Calls),
    ("name", Sort::Name),
];
/// People expect these of `-o`, and would get text under such a name.
const UNWRITABLE_EXTENSIONS: [&str; 5] = ["png", "pdf", "jpg", "xlsx", "gz"];

/// The flags, checked and with their files read.
pub(crate) struct View {
    pub output: PathBuf,
    /// Whether the user has named `output`.
    #[cfg_attr(not(any(target_os = "linux", windows)), expect(dead_code))]
    pub is_output_given: bool,
    pub format: Format,
    pub options: Options,
}

impl ViewFlags {
    pub(crate) fn open(self) -> anyhow::Result<View> {
        let output = self.output.clone().unwrap_or_else(|| "-".into());
        let format = self.format(&output)?;
        let is_terminal = output == Path::new("-") && io::stdout().is_terminal();
        if format == Format::Pprof && is_terminal {
            bail!(Usage(
                "pprof's format is binary; write it with -o profile.pb.gz".into()
            ));
        }
        let mut options = Options::default();
        options.metric = self.metric;
        options.advisor = crate::advice::ADVISOR;
        options.top = self.top;
        options.sort = self.sort;
        options.graph = self.graph;
        options.lines = self.lines;
        options.width = console::width().filter(|_| is_terminal);
        options.focus = self.focus;
        options.thread = self.thread;
        options.ignore = self.ignore;
        options.hide = self.hide;
        options.explain = self.explain;
        for path in &self.policy {
            options.policies.push(Policy::parse(&Input::open(path)?)?);
        }
        Ok(View {
            output,
            is_output_given: self.output.is_some(),
            format,
            options,
        })
    }

    fn format(&self, output: &Path) -> Result<Format, Usage> {
        self.format.or_else(|| format_of(output)).ok_or_else(|| {
            let output = output.display();
            Usage(format!(
                "{output}: no format has this extension; use .html, .svg, .csv, .json, .dot or .pb.gz, or give --format"
            ))
        })
    }
}

/// The format that the name of `output` asks for, which is text unless its extension promises another.
pub(crate) fn format_of(output: &Path) -> Option<Format> {
    let extension = output.extension().unwrap_or_default();
    let is_unwritable = UNWRITABLE_EXTENSIONS
        .iter()
        .any(|unwritable| extension.eq_ignore_ascii_case(unwritable));
    Format::of_path(output).or((!is_unwritable).then_some(Format::Text))
}

impl View {
    /// What the profiles must be read with.
    pub(crate) fn detail(&self) -> Detail {
        self.options.detail().max(self.format.detail())
    }

    /// An answer in this view that comes with `notes` and `warnings`.
    pub(crate) fn answer<'a>(&'a self, notes: &'a [String], warnings: &'a [Warning]) -> Answer<'a> {
        Answer {
            output: &self.output,
            format: self.format,
            notes,
            warnings,
        }
    }

    /// Writes `report` after its notes and warnings.
    pub(crate) fn write(&self, report: &Report) -> gmonfix::Result<()> {
        let warnings = self.format.warnings(report)?;
        self.answer(report.notes(), &warnings)
            .give(|| export::save(report, self.format, &self.output).map(drop))
    }
}
