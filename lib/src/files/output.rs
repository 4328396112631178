//! Writes a result: all of it or nothing, and never over an input.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::links::{Destination, is_standard_stream};
use super::replacement::{Readers, replace};
use crate::{Error, ErrorKind, Hint, Result};

const BUFFER: usize = 128 << 10;

/// A place to write a result, known to be none of the inputs.
///
/// A symbolic link stays, and the file behind it changes. A device, a pipe or a path such as
/// `/dev/stdout` is written to as it is.
#[derive(Debug)]
pub struct Output {
    pub(super) path: PathBuf,
}

impl Output {
    /// An output to `path`, of which nothing is written yet. It is an error if `path` is one of
    /// `inputs`, under any name or link.
    pub fn new(
        path: impl Into<PathBuf>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        Self { path: path.into() }.sparing(inputs)
    }

    /// Returns this output, or an error if writing it would replace one of `inputs`. A stream, a
    /// device or a file that does not exist yet always passes.
    pub(crate) fn sparing(
        self,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        if is_standard_stream(&self.path) || !self.path.is_file() {
            return Ok(self);
        }
        for input in inputs {
            let input = input.as_ref();
            if is_same_file(&self.path, input) {
                let cause = format!("the output would replace the input {}", input.display());
                let error = Error::new(ErrorKind::Io, cause).with_hint(Hint::ChooseOutput);
                return Err(error.in_file(self.path));
            }
        }
        Ok(self)
    }

    /// Writes all that `contents` produces or, if anything fails, leaves an earlier file as it was.
    /// Standard output, a pipe or a device gets the bytes as they come.
    pub fn write(self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = Destination::of(&self.path).and_then(|destination| match destination {
            Destination::StandardOutput => write_buffered(io::stdout().lock(), contents),
            Destination::Stream(path) => {
                write_buffered(File::options().append(true).open(path)?, contents)
            }
            Destination::File(path) => {
                replace(&path, Readers::Usual, |file| write_buffered(file, contents))
            }
        });
        let name = if is_standard_stream(&self.path) {
            Path::new("standard output")
        } else {
            &self.path
        };
        written.map_err(|error| Error::io("write it", error).in_file(name))
    }
}

/// Whether `output` and `input` are one file, under any name or link. For `-`, that is the file
/// behind standard input; any other `input` counts only if it is a regular file.
fn is_same_file(output: &Path, input: &Path) -> bool {
    if is_standard_stream(input) {
        let handles = (
            same_file::Handle::stdin(),
            same_file::Handle::from_path(output),
        );
        matches!(handles, (Ok(input), Ok(output)) if input == output)
    } else {
        // Opening a pipe a second time would wait for ever.
        input.is_file() && same_file::is_same_file(output, input).unwrap_or(false)
    }
}

/// Lets `contents` write to `sink` through a buffer, and flushes it.
fn write_buffered(
    sink: impl Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    contents(&mut sink)?;
    sink.flush()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_earlier_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "earlier").unwrap();
        let failed = Output::new(&path, ["in"]).unwrap().write(|out| {
            out.write_all(&[1; 2 * BUFFER])?;
            Err(io::Error::other("no room"))
        });
        assert!(
            failed
                .unwrap_err()
                .to_string()
                .ends_with("out: cannot write it: no room")
        );
        assert_eq!(fs::read(&path).unwrap(), b"earlier");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_hard_link_to_an_input_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (input, link) = (folder.path().join("in"), folder.path().join("link"));
        fs::write(&input, "precious").unwrap();
        fs::hard_link(&input, &link).unwrap();
        assert!(Output::new(&link, [&input]).is_err());
    }
}
