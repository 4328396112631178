//! What every importer is given.

use std::cell::RefCell;

use crate::files::Input;
use crate::gmon::Batch;
use crate::locate::Locator;
use crate::symbolize::Detail;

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
