//! `gmonfix` with no command.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::CommandFactory;
use gmonfix::files::Output;
use gmonfix::format::Format;
use gmonfix::format::gmon::Dialect;
use gmonfix::rewrite::{Rewritten, Source};
use serde::Serialize;

use crate::arguments::{BinaryFlags, LocationFlags, open_all};
use crate::console::{self, Plain, quoted};
use crate::{Outcome, Usage};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The profiles to rewrite; several gmon.out files merge into one
    #[arg(value_name = "PROFILE", default_value = "gmon.out")]
    profiles: Vec<PathBuf>,
    /// Where to write, or - for standard output [default for gmon.out: gmon2.out]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Convert a gmon.out to this dialect
    #[arg(long, value_enum, ignore_case = true, value_name = "DIALECT")]
    to: Option<DialectName>,
    /// How to say what was done
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Plain,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DialectName {
    Gnu,
    Bsd44,
    Bsd,
}

#[derive(Serialize)]
struct Done<'a> {
    inputs: &'a [Source],
    output: &'a str,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        profiles,
        output,
        to,
        format,
        binaries,
        location,
    } = arguments;
    if format == Plain::Json && output.as_deref() == Some(Path::new("-")) {
        bail!(Usage(
            "standard output cannot take both the profile and JSON; give -o a file".to_owned()
        ));
    }
    check_first(&profiles[0])?;
    let dialect = to.map(|name| match name {
        DialectName::Gnu => Dialect::Gnu,
        DialectName::Bsd44 => Dialect::Bsd44,
        DialectName::Bsd => Dialect::Bsd,
    });
    let is_named = output.is_some();
    let output = output.unwrap_or_else(|| "gmon2.out".into());
    let mut destination = Output::new(&output, &profiles)?;
    let profiles = open_all(&profiles)?;
    if let ([only], None) = (&profiles[..], dialect)
        && Format::detect(only.bytes()) == Some(Format::Gmon)
    {
        destination = destination.repeating(only);
    }
    let has_binary = !binaries.dll.is_empty();
    let locator = location.locator(binaries.open()?);
    let rewritten = Rewritten::new(&profiles, &locator, dialect)?;
    if !is_named && rewritten.format() != Format::Gmon {
        bail!(Usage(format!(
            "say with -o OUT where to write {}, or read it with `gmonfix report`",
            rewritten.format()
        )));
    }
    rewritten.save_to(destination)?;

    let output = output.display().to_string();
    if format == Plain::Json {
        let done = Done {
            inputs: rewritten.sources(),
            output: &output,
        };
        console::print(|out| console::json(out, &done, rewritten.warnings()))?;
        return Ok(Outcome::Done);
    }
    for source in rewritten.sources() {
        console::note(&format!("{}: {}", source.path, source.summary));
        for module in &source.modules {
            console::note(&format!("shift {}: {}", module.shift, module.evidence));
        }
    }
    console::warnings(rewritten.warnings());
    if output != "-" {
        console::note(&format!(
            "wrote {output}; next: {}",
            next_step(&rewritten, has_binary, &quoted(&output))
        ));
    }
    Ok(Outcome::Done)
}

/// With no command, any first word is taken for a profile. One that is no file may be something else.
fn check_first(profile: &Path) -> Result<(), Usage> {
    if profile.exists() {
        return Ok(());
    }
    if std::env::args_os().len() == 1 {
        let hint = "there is no gmon.out here; `gmonfix --help` shows what gmonfix reads";
        return Err(Usage(hint.into()));
    }
    let (word, cli) = (profile.to_string_lossy(), crate::Cli::command());
    let mut commands = cli.get_subcommands().map(clap::Command::get_name);
    match commands.find(|command| strsim::osa_distance(command, &word) <= 1) {
        Some(command) => Err(Usage(format!(
            "{word}: there is no such file; for the command, start with `gmonfix {command}`"
        ))),
        None => Ok(()),
    }
}

fn next_step(rewritten: &Rewritten<'_>, has_binary: bool, output: &str) -> String {
    let binary = rewritten
        .sources()
        .iter()
        .flat_map(|source| &source.modules)
        .find_map(|module| module.path.as_deref());
    let binary = binary
        .filter(|_| has_binary)
        .map_or_else(|| "BINARY".to_owned(), quoted);
    match rewritten.format() {
        Format::Gmon => format!("gprof {binary} {output}"),
        Format::Dmalloc => format!("gmonfix report {output} --dll {binary} --shift 0"),
        _ => format!("gmonfix report {output}"),
    }
}
