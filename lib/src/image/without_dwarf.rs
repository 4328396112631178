//! Takes the place of the module `dwarf` in a build without that feature. It finds nothing.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::line_reader::LineReader;
use super::places::DebugPlaces;
use crate::Result;
use crate::address::StaticAddress;
use crate::files::Input;

/// Finds no source lines, since this build cannot read DWARF.
pub(super) fn open_lines(
    _: &Input,
    _: &Path,
    _: Arc<DebugPlaces>,
) -> Result<Option<Box<dyn LineReader>>> {
    Ok(None)
}

/// Finds no functions, since this build cannot read `.eh_frame`.
pub(super) fn function_ranges(_: &object::File<'_>) -> Option<Vec<Range<u64>>> {
    None
}

/// Finds no Fortran names, since this build cannot read DWARF.
pub(super) fn procedure_names(_: &Input) -> HashMap<StaticAddress, String> {
    HashMap::default()
}
