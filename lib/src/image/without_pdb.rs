//! Takes the place of the module `pdb` in a build without that feature. It refuses every PDB.

use super::line_reader::LineReader;
use super::links::CodeViewId;
use super::names::Prefix;
use super::symbols::Table;
use crate::address::StaticAddress;
use crate::files::Input;
use crate::{Error, ErrorKind, Result};

/// Always fails, since this build cannot read a PDB.
pub(super) fn identity(file: &Input) -> Result<CodeViewId> {
    Err(refusal(file))
}

/// Always fails, since this build cannot read a PDB.
pub(super) fn read_table(
    file: &Input,
    _: StaticAddress,
    _: Prefix,
    _: impl Fn(StaticAddress) -> bool,
) -> Result<Table> {
    Err(refusal(file))
}

/// Always fails, since this build cannot read a PDB.
pub(super) fn open_lines(file: &Input, _: StaticAddress) -> Result<Box<dyn LineReader>> {
    Err(refusal(file))
}

fn refusal(file: &Input) -> Error {
    let cause = "this is a PDB, and this build lacks the feature `pdb`";
    Error::new(ErrorKind::Unsupported, cause).in_file(file.path())
}
