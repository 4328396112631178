//! Source lines and inlined functions, from DWARF.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};

use super::elsewhere::DwarfFiles;
use super::folded;
use super::sections::{Reader, damaged};
use crate::address::StaticAddress;
use crate::files::Input;
use crate::image::line_reader::{LineReader, SourceFrame};
use crate::image::places::DebugPlaces;
use crate::{Result, Warning};

/// Far more than any compiler inlines.
const MAX_INLINED: usize = 1024;

type Context<'a> = addr2line::Context<Reader<'a>>;

self_cell::self_cell!(
    /// The DWARF of one image, parsed as it is asked for.
    struct DwarfLines {
        owner: Arc<DwarfFiles>,
        #[not_covariant]
        dependent: Context,
    }
);

/// A reader of the DWARF of `binary`, which is in `input`: itself, or its debug file.
pub(crate) fn open_lines(
    input: &Input,
    binary: &Path,
    places: Arc<DebugPlaces>,
) -> Result<Option<Box<dyn LineReader>>> {
    open_line_reader(Arc::new(DwarfFiles::open(input, binary, places)?)).map(Some)
}

/// Starts a new reader of the source lines in `files`. Fails if their DWARF is damaged.
fn open_line_reader(files: Arc<DwarfFiles>) -> Result<Box<dyn LineReader>> {
    let lines = DwarfLines::try_new(files, |files| {
        Context::from_dwarf(files.dwarf()).map_err(|error| damaged(files.input().path(), error))
    })?;
    Ok(Box::new(lines))
}

impl LineReader for DwarfLines {
    fn duplicate(&self) -> Result<Box<dyn LineReader>> {
        open_line_reader(Arc::clone(self.borrow_owner()))
    }

    /// The frames of `address`, innermost first. Damage is an error that names the file which holds its unit.
    fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>> {
        self.with_dependent(|files, context| {
            find_frames(files, context, address)
                .map_err(|error| damaged(files.holder_of(address.0), error))
        })
    }

    /// Only the innermost line comes from the table of lines, so only that can be another function's.
    fn folded_frames(
        &self,
        address: StaticAddress,
        _: StaticAddress,
    ) -> Result<Vec<SourceFrame<'_>>> {
        let mut frames = self.frames(address)?;
        let own = self.with_dependent(|_, context| own_line(context, probe(address)).ok()?);
        if let (Some(innermost), Some((file, line))) = (frames.first_mut(), own) {
            (innermost.file, innermost.line) = (Some(file.into()), Some(line));
        }
        Ok(frames)
    }

    fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>> {
        self.bare_line(address)?.file
    }

    /// The file and the line of `address`, with no function. This comes from the line table alone,
    /// so it costs far less than the frames, and survives damage to the functions.
    fn bare_line(&self, address: StaticAddress) -> Option<SourceFrame<'_>> {
        let location =
            self.with_dependent(|_, context| context.find_location(probe(address)).ok()?)?;
        Some(SourceFrame {
            function: None,
            file: location.file.map(Into::into),
            line: location.line,
        })
    }

    fn missing_parts(&self) -> Vec<Warning> {
        self.borrow_owner().missing_parts()
    }

    fn other_paths(&self) -> Vec<PathBuf> {
        self.borrow_owner().other_paths()
    }
}

/// The function, file and line at `address`, and those of each call that it was inlined at, innermost first.
/// Loads a split unit if one is needed. Stops at 1,024 frames.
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

/// The file and the line of `address` in the function that the DWARF has there, if others have lines there too.
fn own_line(context: &Context<'_>, address: u64) -> gimli::Result<Option<(String, u32)>> {
    let mut frames = context.find_frames(address).skip_all_loads()?;
    let mut outermost = None;
    for _ in 0..MAX_INLINED {
        let Some(frame) = frames.next()? else { break };
        outermost = frame.dw_die_offset;
    }
    match context
        .find_dwarf_and_unit(address)
        .skip_all_loads()
        .zip(outermost)
    {
        Some((unit, function)) => folded::own_line(unit, function, address),
        None => Ok(None),
    }
}

/// The number to give addr2line for `address`: itself, but below `u64::MAX`, since addr2line adds one.
fn probe(address: StaticAddress) -> u64 {
    address.0.min(u64::MAX - 1)
}
