//! A heap dump or a CPU profile that comes after a list of its names.

use super::{cpu, heap};
use crate::diagnostic::PartOfFile;
use crate::files::{Input, text};
use crate::format::Format;
use crate::format::symbolized::SymbolizedDump;
use crate::import::job::Job;
use crate::profile::Profile;
use crate::{Error, ErrorKind, Result};

/// Makes one profile of a heap dump or a CPU profile, with the names that are listed before it in the file.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let bytes = text::decode_if_marked(job.file.bytes());
    let file = SymbolizedDump::parse(&bytes)?;
    // Blank lines take the place of the names, so that messages give a line its true number.
    let (read, blank_lines): (fn(_, _) -> _, _) = match Format::detect(file.dump) {
        Some(Format::GperftoolsHeap | Format::Jemalloc) => {
            (heap::read_with_names, file.header_lines)
        }
        Some(Format::GperftoolsCpu) => (cpu::read_with_names, 0),
        _ => {
            let cause = "the names are followed by no heap dump and no CPU profile";
            return Err(Error::new(ErrorKind::Unsupported, cause).at_line(file.header_lines + 1));
        }
    };
    let mut dump = vec![b'\n'; blank_lines];
    dump.extend_from_slice(file.dump);
    let dump = Input::from_bytes(job.file.path(), dump)?;
    let mut profile = read(Job { file: &dump, ..job }, &file.names)?;
    let skipped = file.skipped.warning(PartOfFile::Names);
    profile
        .warnings
        .extend(skipped.map(|it| it.about(&profile.name)));
    Ok(vec![profile])
}
