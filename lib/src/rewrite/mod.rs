//! Writes a profile again with static addresses, so that other tools can read it.

pub(crate) mod dump;
pub(crate) mod gmon;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::files::{Input, Output};
use crate::format::Format;
use crate::format::gmon::Gmon;
use crate::locate::{Locator, Placement};
use crate::{Result, Warning};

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
    /// Records the files that were read, and what was wrong with the binaries among them.
    pub(crate) fn made_from(mut self, profiles: &[Input], locator: &Locator) -> Self {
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
