//! Source lines and inlined functions, from DWARF.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};

use super::elsewhere::DwarfFiles;
use super::sections::{Reader, damaged};
use crate::address::StaticAddress;
use crate::files::Input;
use crate::image::places::DebugPlaces;
use crate::image::source_frame::SourceFrame;
use crate::{Result, Warning};

/// Far more than any compiler inlines.
const MAX_INLINED: usize = 1024;

type Context<'a> = addr2line::Context<Reader<'a>>;

self_cell::self_cell!(
    /// The DWARF of one image, parsed as it is asked for.
    pub(crate) struct DwarfLines {
        owner: Arc<DwarfFiles>,
        #[not_covariant]
        dependent: Context,
    }
);

impl DwarfLines {
    /// `input` is the file with the DWARF of `binary`: itself, or its debug file.
    pub(crate) fn open(input: &Input, binary: &Path, places: Arc<DebugPlaces>) -> Result<Self> {
        Self::parse(Arc::new(DwarfFiles::open(input, binary, places)?))
    }

    /// Another reader of the same sections, for another thread.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        Self::parse(Arc::clone(self.borrow_owner()))
    }

    fn parse(files: Arc<DwarfFiles>) -> Result<Self> {
        Self::try_new(files, |files| {
            Context::from_dwarf(files.dwarf()).map_err(|error| damaged(files.input().path(), error))
        })
    }

    pub(crate) fn missing_parts(&self) -> Vec<Warning> {
        self.borrow_owner().missing_parts()
    }

    pub(crate) fn other_paths(&self) -> Vec<PathBuf> {
        self.borrow_owner().other_paths()
    }

    /// The file and the line of `address`. They come from the line table alone, so they cost far less
    /// than its frames, and survive damage to the functions.
    pub(crate) fn line(&self, address: StaticAddress) -> Option<SourceFrame<'_>> {
        let location =
            self.with_dependent(|_, context| context.find_location(probe(address)).ok()?)?;
        Some(SourceFrame {
            function: None,
            file: location.file.map(Into::into),
            line: location.line,
        })
    }

    /// The frames of `address`, innermost first; none where DWARF knows nothing of it.
    pub(crate) fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>> {
        self.with_dependent(|files, context| {
            find_frames(files, context, address)
                .map_err(|error| damaged(files.holder_of(address.0), error))
        })
    }
}

fn find_frames<'a, 'files>(
    files: &'files DwarfFiles,
    context: &'a Context<'files>,
    address: StaticAddress,
) -> gimli::Result<Vec<SourceFrame<'a>>> {
    let mut lookup = context.find_frames(probe(address));
    let mut found = loop {
        match lookup {
            LookupResult::Output(found) => break found?,
            LookupResult::Load { load, continuation } => {
                let unit = files.split_unit(load.dwo_id, &load.parent);
                lookup = continuation.resume(unit.map(Arc::new));
            }
        }
    };
    let mut frames = Vec::new();
    while let Some(frame) = found.next()?
        && frames.len() < MAX_INLINED
    {
        frames.push(SourceFrame {
            function: frame
                .function
                .map(|function| function.name.to_string_lossy()),
            file: frame
                .location
                .as_ref()
                .and_then(|location| location.file)
                .map(Into::into),
            line: frame.location.and_then(|location| location.line),
        });
    }
    Ok(frames)
}

/// addr2line adds one to an address, which must not overflow.
fn probe(address: StaticAddress) -> u64 {
    address.0.min(u64::MAX - 1)
}
