//! `gmonfix stacks`

use std::path::PathBuf;

use anyhow::bail;
use gmonfix::process::Process;
use gmonfix::stacks::Backtraces;

use crate::arguments::BinaryFlags;
use crate::console::{self, AnswerFormat};
use crate::wildcards::expanded;
use crate::{Outcome, Usage};

/// Show where a process crashed, and the backtrace of every thread
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmonfix stacks core                           where it crashed, and what the other threads did
  gmonfix stacks crash.dmp --search-dir build   the same for a Windows program
  gmonfix stacks --pid 4711                     where a running process is stuck")]
pub(crate) struct Arguments {
    /// A core file or a minidump, plain or compressed; a binary beside it is a --dll
    #[arg(value_name = "CORE|MINIDUMP", required_unless_present = "pid")]
    files: Vec<PathBuf>,
    /// A running process, which is stopped while its memory is copied (Linux)
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Outcome> {
    let dumps = arguments.binaries.take_binaries(expanded(&arguments.files));
    let binaries = arguments.binaries.open()?;
    let backtraces = match (&dumps[..], arguments.pid) {
        ([dump], None) => Backtraces::open(dump, &binaries)?,
        ([], Some(pid)) => Backtraces::of_process(&Process::attach(pid)?, &binaries)?,
        _ => bail!(Usage("name one core or minidump, or give --pid".into())),
    };
    if arguments.format == AnswerFormat::Json {
        console::print(|out| console::json(out, &backtraces, &backtraces.warnings))?;
    } else {
        console::warnings(&backtraces.warnings);
        console::print(|out| backtraces.write_text(out))?;
    }
    Ok(Outcome::Done)
}
