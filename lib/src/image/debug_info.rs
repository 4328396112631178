//! The kinds of debug info. Each has a reader in a file of its own, and a field and a variant here.

// A build with no reader has nothing to dispatch to.
#![cfg_attr(not(all(feature = "dwarf", feature = "pdb")), allow(unused_variables))]

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "dwarf")]
use super::dwarf::DwarfLines;
#[cfg(feature = "pdb")]
use super::pdb::PdbLines;
use super::places::DebugPlaces;
use super::source_frame::SourceFrame;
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

/// Debug info that is being read. It parses what each look-up needs, and keeps that.
enum LineReader {
    #[cfg(feature = "dwarf")]
    Dwarf(DwarfLines),
    #[cfg(feature = "pdb")]
    Pdb(PdbLines),
}

/// A reader for each kind of debug info that an image has. The first that knows an address answers.
pub(super) struct LineReaders(Vec<LineReader>);

impl DebugInfo {
    /// Opens each kind that this build can read. `base` is the base address of `binary`.
    pub(super) fn open(
        &self,
        binary: &Path,
        base: StaticAddress,
        places: &Arc<DebugPlaces>,
    ) -> Result<Option<LineReaders>> {
        let readers = [
            #[cfg(feature = "dwarf")]
            self.dwarf.as_ref().map(|file| {
                DwarfLines::open(file, binary, Arc::clone(places)).map(LineReader::Dwarf)
            }),
            #[cfg(feature = "pdb")]
            self.pdb
                .as_ref()
                .map(|file| PdbLines::open(file, base).map(LineReader::Pdb)),
        ];
        let readers: Vec<_> = readers
            .into_iter()
            .flat_map(Option::into_iter)
            .collect::<Result<_>>()?;
        Ok((!readers.is_empty()).then_some(LineReaders(readers)))
    }
}

impl LineReaders {
    /// Other readers of the same debug info, for another thread.
    pub(super) fn duplicate(&self) -> Result<Self> {
        self.0
            .iter()
            .map(LineReader::duplicate)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The source file of the line at `address`.
    pub(super) fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>> {
        self.0.iter().find_map(|reader| reader.file(address))
    }

    /// What is left of the frames of `address` where they are damaged.
    pub(super) fn bare_line(&self, address: StaticAddress) -> Option<SourceFrame<'_>> {
        self.0.iter().find_map(|reader| reader.bare_line(address))
    }

    /// The frames of `address`, innermost first; none where nothing is known of it.
    pub(super) fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>> {
        for reader in &self.0 {
            let frames = reader.frames(address)?;
            if !frames.is_empty() {
                return Ok(frames);
            }
        }
        Ok(Vec::new())
    }

    /// A warning for each part that is in another file, which was not found.
    pub(super) fn missing_parts(&self) -> Vec<Warning> {
        self.0.iter().flat_map(LineReader::missing_parts).collect()
    }

    /// The files with such parts that have been read.
    pub(super) fn other_paths(&self) -> Vec<PathBuf> {
        self.0.iter().flat_map(LineReader::other_paths).collect()
    }
}

impl LineReader {
    fn duplicate(&self) -> Result<Self> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.duplicate().map(Self::Dwarf),
            #[cfg(feature = "pdb")]
            Self::Pdb(ref lines) => lines.duplicate().map(Self::Pdb),
        }
    }

    fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.line(address)?.file,
            #[cfg(feature = "pdb")]
            Self::Pdb(ref lines) => lines.frames(address).ok()?.pop()?.file,
        }
    }

    fn bare_line(&self, address: StaticAddress) -> Option<SourceFrame<'_>> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.line(address),
            #[cfg(feature = "pdb")]
            Self::Pdb(_) => None,
        }
    }

    fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.frames(address),
            #[cfg(feature = "pdb")]
            Self::Pdb(ref lines) => lines.frames(address),
        }
    }

    fn missing_parts(&self) -> Vec<Warning> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.missing_parts(),
            #[cfg(feature = "pdb")]
            Self::Pdb(_) => Vec::new(),
        }
    }

    fn other_paths(&self) -> Vec<PathBuf> {
        match *self {
            #[cfg(feature = "dwarf")]
            Self::Dwarf(ref lines) => lines.other_paths(),
            #[cfg(feature = "pdb")]
            Self::Pdb(_) => Vec::new(),
        }
    }
}
