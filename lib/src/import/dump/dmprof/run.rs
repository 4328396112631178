//! The other files of the run that wrote `PREFIX.PID.NNNN.heap`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files::{Input, text};
use crate::format::dmprof::{Buckets, Dump};
use crate::format::maps::{self, Mapping};
use crate::{Result, Warning};

pub(super) struct Run {
    folder: PathBuf,
    /// `PREFIX.PID.`; `None` if the dump's name does not have that form.
    prefix: Option<String>,
    /// The files that have been read.
    pub inputs: Vec<PathBuf>,
    /// What was wrong with their encoding.
    pub warnings: Vec<Warning>,
}

/// The `PREFIX.PID.` of `PREFIX.PID.NNNN.EXTENSION`, which may be compressed.
fn prefix<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let unpacked = [".gz", ".zst"]
        .iter()
        .find_map(|packed| name.strip_suffix(packed));
    let numbered = unpacked.unwrap_or(name).strip_suffix(extension)?;
    let prefix = numbered.trim_end_matches(|digit: char| digit.is_ascii_digit());
    (prefix.ends_with('.') && prefix.len() < numbered.len()).then_some(prefix)
}

impl Run {
    /// The run that wrote `dump`, by its folder and the prefix of its name. No file is read yet.
    pub(super) fn of(dump: &Path) -> Self {
        let name = dump.file_name().unwrap_or_default().to_string_lossy();
        Self {
            folder: dump.parent().unwrap_or(Path::new("")).to_owned(),
            prefix: prefix(&name, ".heap").map(String::from),
            inputs: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The path of the run's file `PREFIX.PID.SUFFIX`, if there is such a file.
    pub(super) fn sibling(&self, suffix: &str) -> Option<PathBuf> {
        let path = self
            .folder
            .join(format!("{}{suffix}", self.prefix.as_ref()?));
        path.is_file().then_some(path)
    }

    /// Opens a text file of the run and parses it, noting its path as an input and keeping any warnings.
    pub(super) fn read<T>(
        &mut self,
        path: PathBuf,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let input = Input::open_regular(&path)?;
        self.inputs.push(path);
        text::parse(&input, &mut self.warnings, parse)
    }

    /// Reads the buckets of all the run's `.buckets` files, since each has only those that were new
    /// at its time.
    pub(super) fn buckets(&mut self) -> Result<Buckets> {
        let entries = fs::read_dir(self.folder.join("."))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<String> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| {
                self.prefix.is_some() && prefix(name, ".buckets") == self.prefix.as_deref()
            })
            .collect();
        names.sort();
        let mut buckets = Buckets::default();
        for name in names {
            self.read(self.folder.join(name), |text| buckets.read(text))?;
        }
        Ok(buckets)
    }

    /// The dump's own mappings or, if they have no executable file, those in the run's `maps`
    /// files. The dump's are of its own time; the others were copied once.
    pub(super) fn mappings(&mut self, dump: &Dump) -> Result<Vec<Mapping>> {
        let mut mappings = dump.mappings.clone();
        for path in ["symmap/maps", "maps"]
            .map(|name| self.sibling(name))
            .into_iter()
            .flatten()
        {
            let listed = self.read(path, maps::parse)?;
            if !mappings
                .iter()
                .any(|mapping| mapping.is_file() && mapping.is_executable())
            {
                mappings = listed;
            }
        }
        Ok(mappings)
    }
}
