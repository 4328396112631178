//! What every importer is given.

use std::cell::RefCell;

use crate::files::Input;
use crate::gmon::Batch;
use crate::locate::Locator;

/// How much to look up about each address. Each step costs more time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// The function, from the symbol table.
    #[default]
    Functions,
    /// The function and its source file.
    Files,
    /// The source line, and a frame for each function that was inlined there.
    Lines,
}

/// A file to import, and what the user said about it.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub file: &'a Input,
    pub locator: &'a Locator,
    pub detail: Detail,
    /// Whether a file that holds a whole run is to give a profile for each of some moments.
    pub wants_series: bool,
    /// What the gmon.out files before this one left for it.
    pub gmon_batch: &'a RefCell<Batch>,
}
