//! What any kind of debug info says of an address, and how it is asked.

use std::borrow::Cow;
use std::path::PathBuf;

use crate::address::StaticAddress;
use crate::{Result, Warning};

/// One function's part in an address: the innermost has its line, and each other its call's.
#[derive(Debug, Default)]
pub(crate) struct SourceFrame<'a> {
    /// It may still be mangled.
    pub function: Option<Cow<'a, str>>,
    pub file: Option<Cow<'a, str>>,
    pub line: Option<u32>,
}

/// Debug info that is being read. It parses what each look-up needs, and keeps that.
pub(crate) trait LineReader: Send {
    /// Another reader of the same debug info, for another thread.
    fn duplicate(&self) -> Result<Box<dyn LineReader>>;

    /// The frames of `address`, innermost first; none where nothing is known of it.
    fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>>;

    /// As [`frames`](Self::frames), where several functions may have been folded into the one at `start`. Each
    /// has lines there, and the outermost frame names the one whose lines these are.
    fn folded_frames(
        &self,
        address: StaticAddress,
        start: StaticAddress,
    ) -> Result<Vec<SourceFrame<'_>>>;

    /// The source file of the line at `address`.
    fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>>;

    /// The file and the line of `address` with no function, which may be left where its frames are
    /// damaged. By default there is none.
    fn bare_line(&self, _address: StaticAddress) -> Option<SourceFrame<'_>> {
        None
    }

    /// A warning for each part that is in another file, which was not found.
    fn missing_parts(&self) -> Vec<Warning> {
        Vec::new()
    }

    /// The files with such parts that have been read.
    fn other_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
