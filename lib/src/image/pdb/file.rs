//! Opens a PDB, which may be damaged in any way.

use std::io::{self, Cursor};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pdb_addr2line::pdb::{self, PDB, SourceSlice, SourceView};

use crate::files::Input;
use crate::{Error, Result};

pub(super) type Pdb = PDB<'static, CheckedSource>;

/// The bytes of a PDB. The crate's own source allocates whatever size the file states.
#[derive(Clone, Debug)]
pub(super) struct CheckedSource(Input);

impl AsRef<[u8]> for CheckedSource {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl pdb::Source<'static> for CheckedSource {
    /// Copies `slices` of the file into one view, and refuses any that add up to more than the file has.
    fn view(
        &mut self,
        slices: &[SourceSlice],
    ) -> io::Result<Box<dyn SourceView<'static> + Send + Sync>> {
        let bytes = self.0.bytes();
        if slices.iter().map(|slice| slice.size as u64).sum::<u64>() > bytes.len() as u64 {
            return Err(io::Error::other("a stream is longer than the file"));
        }
        Cursor::new(self.clone()).view(slices)
    }
}

pub(super) fn open(file: &Input) -> pdb::Result<Pdb> {
    PDB::open(CheckedSource(file.clone()))
}

/// Runs a step of reading `file`. The PDB crates trust some indices, and panic where those are
/// wrong; that too becomes an error about the file.
pub(super) fn reading<T>(
    file: &Input,
    step: impl FnOnce() -> Result<T, pdb_addr2line::Error>,
) -> Result<T> {
    let error = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => {
            Error::malformed(format!("cannot read it as a PDB: {error}")).with_source(error)
        }
        Err(_) => Error::malformed("cannot read it as a PDB: its records contradict each other"),
    };
    Err(error.in_file(file.path()))
}
