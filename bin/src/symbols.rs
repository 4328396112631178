//! `gmonfix symbols`

use std::path::PathBuf;

use anyhow::bail;
use gmonfix::info::SymbolList;

use crate::arguments::BinaryFlags;
use crate::console::{self, AnswerFormat};
use crate::{Outcome, Usage};

/// List a binary's symbols as `nm` does, or look up names and addresses
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gmonfix symbols mydll.dll\n  gmonfix symbols mydll.dll entry work.c:tokenize 0x1f000010"
)]
pub(crate) struct Arguments {
    /// A PE, ELF, Mach-O or XCOFF file, unless --dll or --nm gives one
    #[arg(value_name = "BINARY", required_unless_present_any = ["dll", "nm"])]
    first: Option<PathBuf>,
    /// What to look up; a name wins over hex, and 0x forces an address
    #[arg(value_name = "NAME|ADDRESS")]
    queries: Vec<String>,
    /// List names as the source code has them
    #[arg(short = 'C', long)]
    demangle: bool,
    /// Add the source file, the line and the inlined functions of each
    #[arg(long)]
    lines: bool,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
}

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<Outcome> {
    if arguments.binaries.dll.is_empty() && arguments.binaries.nm.is_empty() {
        arguments.binaries.dll.extend(arguments.first);
    } else if let Some(query) = arguments.first {
        arguments.queries.insert(0, query.display().to_string());
    }
    let binaries = arguments.binaries.open()?;
    let [image] = binaries.given() else {
        bail!(Usage("`symbols` reads one binary at a time".to_owned()))
    };
    let (mut list, mut failures) = match &arguments.queries[..] {
        [] => (SymbolList::all(image), Vec::new()),
        queries => SymbolList::look_up(image, queries),
    };
    if list.symbols.is_empty() && failures.is_empty() && arguments.format == AnswerFormat::Text {
        let path = image.path().display();
        console::note(&format!("{path} has no symbols and no exports"));
    }
    let mut warnings = image.warnings().to_vec();
    if list.symbols.is_empty() && !failures.is_empty() {
        // A debug file that was passed over is the likely reason.
        console::warnings(&warnings);
    } else {
        if arguments.lines {
            warnings.extend(list.add_lines(image));
        }
        match arguments.format {
            AnswerFormat::Json => console::print(|out| console::json(out, &list, &warnings))?,
            AnswerFormat::Text => {
                console::warnings(&warnings);
                console::print(|out| list.write(out, arguments.demangle))?;
            }
        }
    }
    // Freeing a long list and its debug info piece by piece takes longer than the exit does.
    std::mem::forget(list);
    std::mem::forget(binaries);
    // The last failure is printed as the command's own, which sets the exit status.
    let Some(last) = failures.pop() else {
        return Ok(Outcome::Done);
    };
    for failure in failures {
        crate::fail(&failure.into());
    }
    Err(last.into())
}
