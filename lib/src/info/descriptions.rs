//! The descriptions of all the files of a job, and what shows only across them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Description;
use crate::files::Input;
use crate::gmon::Batch;
use crate::locate::Locator;
use crate::text::printable;
use crate::{Advisor, Result, Warning};

/// What each of several files is and holds.
#[derive(Debug)]
pub struct Descriptions {
    files: Vec<Description>,
    /// The warnings that are about several files together.
    shared_warnings: Vec<Warning>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    One(&'a Description),
    Several { files: Vec<FileDocument<'a>> },
}

#[derive(Serialize)]
struct FileDocument<'a> {
    #[serde(flatten)]
    description: &'a Description,
    warnings: Vec<Warning>,
}

impl Descriptions {
    /// Describes the files at `paths`, opening one at a time, and gathers the warnings that are
    /// about them together. It fails at the first that cannot be described.
    pub fn new(paths: &[PathBuf], locator: &Locator) -> Result<Self> {
        let (mut files, mut shared_warnings) = (Vec::new(), Vec::new());
        if let [only] = paths {
            files.push(Description::new(&Input::open(only)?, locator)?);
        } else {
            locator.check_paths(&Vec::from_iter(paths.iter().map(Path::new)))?;
            let mut batch = Batch::new(paths.len());
            for path in paths {
                files.push(Description::in_batch(
                    &Input::open(path)?,
                    locator,
                    &mut batch,
                )?);
            }
            shared_warnings = batch.warnings(&locator.binaries);
        }
        Ok(Self {
            files,
            shared_warnings,
        })
    }

    /// The description of each file, in the order of the paths.
    pub fn files(&self) -> &[Description] {
        &self.files
    }

    /// The warnings of the only file or, where there are several, those about them together.
    pub fn warnings(&self) -> &[Warning] {
        match &self.files[..] {
            [only] => only.warnings(),
            _ => &self.shared_warnings,
        }
    }

    /// The fields of the documented JSON: those of the only file, or a list of `files` that each
    /// have their own warnings, in the words of `advisor`.
    pub fn body(&self, advisor: Advisor) -> impl Serialize {
        if let [only] = &self.files[..] {
            return Body::One(only);
        }
        let files = self.files.iter().map(|description| {
            let warnings = description.warnings().iter();
            FileDocument {
                description,
                warnings: warnings.map(|warning| warning.advised(advisor)).collect(),
            }
        });
        Body::Several {
            files: files.collect(),
        }
    }

    /// Writes each description with its hint and its warnings, which here are part of the answer,
    /// and then the warnings about the files together.
    pub fn write_text(&self, out: &mut dyn Write, advisor: Advisor) -> io::Result<()> {
        for (index, file) in self.files.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            let advice = advisor.complete("", file.hint());
            writeln!(out, "{file}{}", printable(&advice))?;
            write_warnings(out, file.warnings(), advisor)?;
        }
        if !self.shared_warnings.is_empty() {
            writeln!(out)?;
        }
        write_warnings(out, &self.shared_warnings, advisor)
    }
}

/// Writes a `warning:` line for each of `warnings`, with the advice of `advisor`.
fn write_warnings(out: &mut dyn Write, warnings: &[Warning], advisor: Advisor) -> io::Result<()> {
    for warning in warnings {
        writeln!(
            out,
            "warning: {}",
            printable(&warning.advised(advisor).to_string())
        )?;
    }
    Ok(())
}
