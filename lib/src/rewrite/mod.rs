//! Writes a profile again with static addresses, so that other tools can read it.

mod dump;
mod gmon;

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::files::{Input, Output};
use crate::format::gmon::{Dialect, Gmon};
use crate::format::{Format, format_of_profile};
use crate::locate::{Locator, Placement};
use crate::text::printable;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// A rewritten profile, ready to be saved. It borrows from its inputs.
#[derive(Debug)]
pub struct Rewritten<'a> {
    format: Format,
    contents: Contents<'a>,
    sources: Vec<Source>,
    warnings: Vec<Warning>,
    /// Every file that was read.
    inputs: Vec<PathBuf>,
    calls_of_pe_statics: u64,
    names_for_gprof: Option<String>,
}

#[derive(Debug)]
enum Contents<'a> {
    Gmon(Gmon<'a>),
    Bytes(Vec<u8>),
}

/// One of the profiles that went into a rewrite.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// Its path.
    pub path: String,
    /// What it is and holds, for a person.
    pub summary: String,
    /// The modules whose addresses were made static.
    pub modules: Vec<Placement>,
}

/// What a rewrite did. It displays as a line for each input and each of its modules, and
/// serializes to the documented JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RewriteSummary<'a> {
    /// The profiles that went in.
    pub inputs: &'a [Source],
    /// The path that was written.
    pub output: String,
}

impl fmt::Display for RewriteSummary<'_> {
    /// Writes a line that sums up each input, and below it the shift of each module with its evidence.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for source in self.inputs {
            writeln!(
                f,
                "{}: {}",
                printable(&source.path),
                printable(&source.summary)
            )?;
            for module in &source.modules {
                writeln!(f, "shift {}: {}", module.shift, printable(&module.evidence))?;
            }
        }
        Ok(())
    }
}

impl<'a> Rewritten<'a> {
    /// Rewrites with static addresses one heap dump, CPU profile or dmalloc log, or merges one or
    /// more gmon.out files into one, which `dialect` converts. Any other format is an error, and so
    /// is merging or converting anything but gmon.out files.
    pub fn new(profiles: &'a [Input], locator: &Locator, dialect: Option<Dialect>) -> Result<Self> {
        locator.check(profiles)?;
        if profiles.is_empty() {
            return Err(Error::usage("there is no profile to rewrite"));
        }
        let stands_alone = profiles.len() == 1 && dialect.is_none();
        for file in profiles {
            let format = format_of_profile(file)?;
            let refusal = |obstacle: &str| {
                Error::new(
                    ErrorKind::Unsupported,
                    format!("this is {format}, {obstacle}"),
                )
                .with_hint(Hint::MakeReport)
                .in_file(file.path())
            };
            let rewritten = match format {
                Format::Gmon => continue,
                _ if !stands_alone => Err(refusal(
                    "and a rewrite merges and converts only gmon.out files",
                )),
                Format::GperftoolsHeap | Format::Jemalloc => dump::heap(file, format, locator),
                Format::GperftoolsCpu => dump::gperftools_cpu(file, locator),

                Format::Dmalloc => dump::dmalloc(file, locator),
                _ => Err(refusal("which is not rewritten")),
            };
            return Ok(rewritten?.made_from(profiles, locator));
        }
        Ok(gmon::rewrite(profiles, locator, dialect)?.made_from(profiles, locator))
    }

    /// Puts the names of its addresses before a heap dump or a CPU profile of gperftools or
    /// jemalloc. This crate, jeprof and gperftools' pprof read the result without the binaries.
    pub fn with_names(dump: &'a Input, locator: &Locator) -> Result<Self> {
        let dumps = std::slice::from_ref(dump);
        locator.check(dumps)?;
        let format = format_of_profile(dump)?;
        Ok(dump::with_names(dump, format, locator)?.made_from(dumps, locator))
    }

    /// Records the files that were read, and what was wrong with the binaries among them.
    fn made_from(mut self, profiles: &[Input], locator: &Locator) -> Self {
        self.warnings.splice(0..0, locator.binaries.warnings());
        let paths = profiles.iter().map(|profile| profile.path().to_owned());
        self.inputs.extend(paths.chain(locator.inputs()));
        self
    }

    /// The format that was read and will be written.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The profiles that went in, and where their modules were.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// What was dropped, changed or left unchecked.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// How many calls enter a static function of a PE file. The file has them right, but gprof
    /// gives each to the global function before it.
    pub fn calls_of_pe_statics(&self) -> u64 {
        self.calls_of_pe_statics
    }

    /// Writes a listing for `gprof -S` to `path`, if gprof needs one to give each function its own calls
    /// and time, and says whether it does.
    pub fn save_names_for_gprof(&self, path: impl AsRef<Path>) -> Result<bool> {
        let Some(names) = &self.names_for_gprof else {
            return Ok(false);
        };
        Output::new(path.as_ref(), &self.inputs)?.write(|out| out.write_all(names.as_bytes()))?;
        Ok(true)
    }

    /// What was done, as a document, for a file that was saved as `output`.
    pub fn summary(&self, output: impl AsRef<Path>) -> RewriteSummary<'_> {
        RewriteSummary {
            inputs: &self.sources,
            output: output.as_ref().display().to_string(),
        }
    }

    /// Writes the file's bytes.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.contents {
            Contents::Gmon(gmon) => gmon.write(out),
            Contents::Bytes(bytes) => out.write_all(bytes),
        }
    }

    /// Writes the file atomically, unless `path` is one of the files that were read.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Output::new(path.as_ref(), &self.inputs)?.write(|out| self.write(out))
    }
}
