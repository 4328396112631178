//! What is said on standard error around the answer of a command.

use std::path::Path;

use gmonfix::Warning;
use gmonfix::export::Format;

use crate::console;

/// Where and how an answer is written, and the remarks that say how to read it.
pub(crate) struct Answer<'a> {
    /// A file, or `-` for a stream.
    pub output: &'a Path,
    pub format: Format,
    pub notes: &'a [String],
    pub warnings: &'a [Warning],
}

impl Answer<'_> {
    /// Prints the notes and the warnings, lets `write` write the answer, and names the file that has it.
    pub(crate) fn give<E>(self, write: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let is_file = self.output != Path::new("-");
        // A JSON document has its notes and warnings inside.
        if self.format != Format::Json || is_file {
            self.notes.iter().for_each(|note| console::note(note));
            console::warnings(self.warnings);
        }
        write()?;
        if is_file {
            console::note(&format!("wrote {}", self.output.display()));
        }
        Ok(())
    }
}
