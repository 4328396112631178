//! `gmonfix` with no command.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::CommandFactory;
use gmonfix::files::Input;
use gmonfix::format::Format;
use gmonfix::format::gmon::Dialect;
use gmonfix::rewrite::Rewritten;
use gmonfix::text::counted;

use crate::arguments::{BinaryFlags, LocationFlags, one_of};
use crate::console::{self, AnswerFormat, quoted};
use crate::profiles::profiles_among;
use crate::wildcards::expanded;
use crate::{Outcome, Usage};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The profiles to rewrite. Several gmon.out files are merged. The binary may be listed here too
    #[arg(value_name = "PROFILE", default_value = "gmon.out")]
    profiles: Vec<PathBuf>,
    /// Where to write, or - for standard output [default for gmon.out: gmon2.out]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Convert a gmon.out to this dialect
    #[arg(long, value_parser = one_of(DIALECTS), ignore_case = true, value_name = "DIALECT")]
    to: Option<Dialect>,
    /// Copy a heap dump with its function names in it, for someone who lacks the binaries
    #[arg(long, conflicts_with = "to")]
    with_names: bool,
    /// The format of the summary that is printed
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
    #[command(flatten)]
    location: LocationFlags,
}

const DIALECTS: &[(&str, Dialect)] = &[
    ("gnu", Dialect::Gnu),
    ("bsd44", Dialect::Bsd44),
    ("bsd", Dialect::Bsd),
];

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        profiles,
        output,
        to,
        with_names,
        format,
        mut binaries,
        location,
    } = arguments;
    if format == AnswerFormat::Json && output.as_deref() == Some(Path::new("-")) {
        bail!(Usage(
            "standard output cannot take both the profile and JSON; give -o a file".to_owned()
        ));
    }
    let profiles = profiles_among(expanded(&profiles), &mut binaries)?;
    refuse_mistyped_command(&profiles[0])?;
    let is_output_given = output.is_some();
    let output = output.unwrap_or_else(|| "gmon2.out".into());
    let profiles = profiles.iter().map(Input::open);
    let profiles = profiles.collect::<Result<Vec<_>, _>>()?;
    let has_only_listing = binaries.dll.is_empty() && !binaries.nm.is_empty();
    let locator = location.locator(binaries.open()?);
    let rewritten = match &profiles[..] {
        [dump] if with_names => Rewritten::with_names(dump, &locator)?,
        _ if with_names => bail!(Usage("--with-names takes one dump at a time".to_owned())),
        _ => Rewritten::new(&profiles, &locator, to)?,
    };
    if !is_output_given && rewritten.format() != Format::Gmon {
        bail!(Usage(format!(
            "say with -o OUT where to write {}, or read it with `gmonfix report`",
            rewritten.format()
        )));
    }
    rewritten.save(&output)?;

    let summary = rewritten.summary(&output);
    if format == AnswerFormat::Json {
        console::print(|out| console::json(out, &summary, rewritten.warnings()))?;
        return Ok(Outcome::Done);
    }
    summary.to_string().lines().for_each(console::note);
    console::warnings(rewritten.warnings());
    if summary.output != "-" {
        let mut names = output.clone().into_os_string();
        names.push(".names");
        // A device or a pipe has no place beside it.
        let has_names = output.is_file() && rewritten.save_names_for_gprof(&names)?;
        let names = has_names.then(|| quoted(&names));
        let next = next_step(
            &rewritten,
            has_only_listing,
            &quoted(&output),
            names.as_deref(),
        );
        let also = names
            .map(|names| format!(" and {names}"))
            .unwrap_or_default();
        console::note(&format!("wrote {}{also}; next: {next}", summary.output));
    } else if let calls @ 1.. = rewritten.calls_of_pe_statics() {
        console::note(&format!(
            "gprof will give the {} of static functions to the global ones before them; with -o FILE, it gets a listing that sets this right",
            counted(calls, "call")
        ));
    }
    Ok(Outcome::Done)
}

/// Refuses a `profile` that is no file and reads as a mistyped command. With no command, any first
/// word is taken for a profile.
fn refuse_mistyped_command(profile: &Path) -> Result<(), Usage> {
    if profile.exists() {
        return Ok(());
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

/// The command that reads `output`, with any listing of the `names` of its functions. gprof needs a binary,
/// so a placeholder stands for it if the user `has_only_listing` of its symbols.
fn next_step(
    rewritten: &Rewritten<'_>,
    has_only_listing: bool,
    output: &str,
    names: Option<&str>,
) -> String {
    let binary = rewritten
        .sources()
        .iter()
        .flat_map(|source| &source.modules)
        .find_map(|module| module.path.as_deref());
    let binary = binary
        .filter(|_| !has_only_listing)
        .map_or_else(|| "BINARY".to_owned(), quoted);
    match rewritten.format() {
        Format::Gmon => match names {
            Some(names) => format!("gprof -S {names} {binary} {output}"),
            None => format!("gprof {binary} {output}"),
        },
        Format::Dmalloc => format!("gmonfix report {output} --dll {binary} --shift 0"),
        _ => format!("gmonfix report {output}"),
    }
}
