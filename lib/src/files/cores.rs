//! Opens and writes core files, which are very large, full of holes, and full of secrets.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::contents::FileBytes;
use super::input::{Input, read};
use super::links::Destination;
use super::output::Output;
use super::replacement::{Readers, replace};
use super::spool::{Spooler, UnpackLimit};
use crate::{Error, Result};

impl Input {
    /// Opens a core file. It stays open, so that [`file`](Self::file) can find its holes. If it is
    /// compressed and cut short, the part before the cut is kept: its headers show what is missing.
    pub(crate) fn open_core(path: &Path, limit: UnpackLimit) -> Result<Self> {
        let spooler = Spooler {
            limit,
            keeps_cut_stream: true,
        };
        let contents = read(path, spooler, 0).map_err(|error| error.in_file(path))?;
        Ok(Self::new(path, contents))
    }

    /// Keeps all that `memory` gives: in a sparse temporary file, unless it is short.
    #[cfg(windows)]
    pub(crate) fn copy_of_memory(memory: impl io::Read) -> Result<Self> {
        let spooler = Spooler {
            limit: |_| Ok(u64::MAX),
            keeps_cut_stream: false,
        };
        Ok(Self::new("", spooler.read(memory)?))
    }

    /// The same contents under another path.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn renamed(self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            ..self
        }
    }

    /// The file that a core's [`bytes`](Self::bytes) are mapped from, if they are.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn file(&self) -> Option<&File> {
        match &*self.contents {
            FileBytes::Owned(_) => None,
            FileBytes::Mapped { file, .. } => file.as_ref(),
        }
    }
}

impl Output {
    /// Does what [`write`](Self::write) does, but only to a regular file, which no other user can
    /// read at any time.
    pub(crate) fn write_private(
        self,
        contents: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<()> {
        let written = Destination::of(&self.path).and_then(|destination| match destination {
            Destination::File(path) => replace(&path, Readers::OwnerOnly, contents),
            _ => Err(io::Error::other(
                "this is a stream or a device; name a file",
            )),
        });
        written.map_err(|error| Error::io("write it", error).in_file(self.path))
    }
}
