//! Writes a profile again with static addresses, so that other tools can read it.

mod dump;
mod gmon;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::files::{Input, Output};
use crate::format::Format;
use crate::format::gmon::{Dialect, Gmon};
use crate::locate::{Locator, Placement};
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

impl<'a> Rewritten<'a> {
    /// Rewrites a heap dump, or one or more gmon.out files into one. `dialect` converts the latter.
    pub fn new(profiles: &'a [Input], locator: &Locator, dialect: Option<Dialect>) -> Result<Self> {
        locator.check(profiles)?;
        let formats = profiles
            .iter()
            .map(Format::of_profile)
            .collect::<Result<Vec<_>>>()?;
        let mut rewritten = match (
            profiles,
            formats.iter().position(|&format| format != Format::Gmon),
        ) {
            ([], _) => return Err(Error::usage("there is no profile to rewrite")),
            (_, None) => gmon::rewrite(profiles, locator, dialect)?,
            ([dump], Some(_)) if dialect.is_none() => dump::rewrite(dump, formats[0], locator)?,
            (_, Some(other)) => {
                let cause = format!(
                    "this is {}, and a rewrite merges and converts only gmon.out files",
                    formats[other]
                );
                return Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_hint(Hint::MakeReport)
                    .in_file(profiles[other].path()));
            }
        };
        rewritten.warnings.splice(0..0, locator.binaries.warnings());
        rewritten.inputs.extend(
            profiles
                .iter()
                .map(|profile| profile.path().to_owned())
                .chain(locator.inputs()),
        );
        Ok(rewritten)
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

    /// Writes the file's bytes.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.contents {
            Contents::Gmon(gmon) => gmon.write(out),
            Contents::Bytes(bytes) => out.write_all(bytes),
        }
    }

    /// Writes the file atomically, unless `path` is one of the files that were read.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_to(Output::new(path.as_ref(), &self.inputs)?)
    }

    /// As [`save`](Self::save), to an output that may have had a head start.
    pub fn save_to(&self, output: Output) -> Result<()> {
        output.sparing(&self.inputs)?.write(|out| self.write(out))
    }
}
