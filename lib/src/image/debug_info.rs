//! The kinds of debug info. Each has a reader in a folder of its own, and a field here.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::line_reader::{LineReader, SourceFrame};
use super::places::DebugPlaces;
use super::{dwarf, pdb};
use crate::address::StaticAddress;
use crate::files::Input;
use crate::{Result, Warning};

/// The files that have an image's source lines and inlined functions. It may have several kinds:
/// Clang for MinGW puts a program's own lines into a PDB, and leaves those of the C library as DWARF.
#[derive(Clone, Debug, Default)]
pub(super) struct DebugInfo {
    /// The binary itself, or its debug file.
    pub dwarf: Option<Input>,
    pub pdb: Option<Input>,
}

/// A reader for each kind of debug info that an image has. The first that knows an address answers.
pub(super) struct LineReaders(Vec<Box<dyn LineReader>>);

impl DebugInfo {
    /// Opens each kind that this build can read. `base` is the base address of `binary`. `None` if
    /// there is no such kind.
    pub(super) fn open(
        &self,
        binary: &Path,
        base: StaticAddress,
        places: &Arc<DebugPlaces>,
    ) -> Result<Option<LineReaders>> {
        let mut readers = Vec::new();
        if let Some(file) = &self.dwarf {
            readers.extend(dwarf::open_lines(file, binary, Arc::clone(places))?);
        }
        if let Some(file) = &self.pdb {
            readers.push(pdb::open_lines(file, base)?);
        }
        Ok((!readers.is_empty()).then_some(LineReaders(readers)))
    }
}

impl LineReaders {
    /// Other readers of the same debug info, for another thread.
    pub(super) fn duplicate(&self) -> Result<Self> {
        self.0
            .iter()
            .map(|reader| reader.duplicate())
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The source file of the line at `address`.
    pub(super) fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>> {
        self.0.iter().find_map(|reader| reader.file(address))
    }

    /// The file and the line of `address` with no function, which may be left where its frames are
    /// damaged.
    pub(super) fn bare_line(&self, address: StaticAddress) -> Option<SourceFrame<'_>> {
        self.0.iter().find_map(|reader| reader.bare_line(address))
    }

    /// The frames of `address`, innermost first; none where nothing is known of it. `folded_at` is the start
    /// of its function, if the linker may have folded several into that.
    pub(super) fn frames(
        &self,
        address: StaticAddress,
        folded_at: Option<StaticAddress>,
    ) -> Result<Vec<SourceFrame<'_>>> {
        for reader in &self.0 {
            let frames = match folded_at {
                Some(start) => reader.folded_frames(address, start)?,
                None => reader.frames(address)?,
            };
            if !frames.is_empty() {
                return Ok(frames);
            }
        }
        Ok(Vec::new())
    }

    /// A warning for each part that is in another file, which was not found.
    pub(super) fn missing_parts(&self) -> Vec<Warning> {
        self.0
            .iter()
            .flat_map(|reader| reader.missing_parts())
            .collect()
    }

    /// The files with such parts that have been read.
    pub(super) fn other_paths(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .flat_map(|reader| reader.other_paths())
            .collect()
    }
}
