//! `gmonfix stacks`

use std::path::PathBuf;

use anyhow::bail;
use gmonfix::export::Format;
use gmonfix::files::Output;
use gmonfix::stacks::Backtraces;

use crate::advice::ADVISOR;
use crate::answer::Answer;
use crate::arguments::{BinaryFlags, attach, one_of};
use crate::view::format_of;
use crate::wildcards::expanded;
use crate::{Outcome, Usage, console};

const FORMATS: &[(&str, Format)] = &[
    ("text", Format::Text),
    ("json", Format::Json),
    ("html", Format::Html),
];

/// Show where a process crashed, and the backtrace of every thread
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmonfix stacks core                           where it crashed, and what the other threads did
  gmonfix stacks crash.dmp --search-dir build   the same for a Windows program
  gmonfix stacks core -o crash.html             the same as a page that can be searched
  gmonfix stacks --pid 4711                     where a running process is stuck")]
pub(crate) struct Arguments {
    /// A core file or a minidump, plain or compressed; a binary beside it is a --dll
    #[arg(value_name = "CORE|MINIDUMP", required_unless_present = "pid")]
    files: Vec<PathBuf>,
    /// A running process, which is stopped while its memory is copied
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
    /// Where to write, or - for standard output; its extension picks the format
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The output format [default: by the extension of -o, or text]
    #[arg(long, value_parser = one_of(FORMATS), ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    binaries: BinaryFlags,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Outcome> {
    let path = arguments.output.unwrap_or_else(|| "-".into());
    let format = arguments.format.or_else(|| format_of(&path));
    let Some(format) = format.filter(|it| FORMATS.iter().any(|(_, known)| known == it)) else {
        bail!(Usage(format!(
            "{}: stacks cannot be written in this format; use .html, .json or .txt, or give --format",
            path.display()
        )));
    };
    let dumps = arguments.binaries.take_binaries(expanded(&arguments.files));
    let binaries = arguments.binaries.open()?;
    let backtraces = match (&dumps[..], arguments.pid) {
        ([dump], None) => Backtraces::open(dump, &binaries)?,
        ([], Some(pid)) => Backtraces::of_process(&attach(pid)?, &binaries)?,
        _ => bail!(Usage("name one core or minidump, or give --pid".into())),
    };
    let output = Output::new(&path, &backtraces.inputs)?;
    let answer = Answer {
        output: &path,
        format,
        notes: &[],
        warnings: &backtraces.warnings,
    };
    answer.give(|| {
        output.write(|out| match format {
            Format::Json => console::json(out, &backtraces, &backtraces.warnings),
            Format::Html => backtraces.write_html(out, ADVISOR),
            _ => backtraces.write_text(out),
        })
    })?;
    Ok(Outcome::Done)
}
