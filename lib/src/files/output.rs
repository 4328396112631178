use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::is_standard_stream;
use crate::{Error, ErrorKind, Result};

const BUFFER: usize = 128 << 10;

/// A place to write a result, known to be none of the inputs.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
}

impl Output {
    /// Refuses a `path` that is one of `inputs`, under any name or link.
    pub fn new(
        path: impl Into<PathBuf>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        let path = path.into();
        if !is_standard_stream(&path) && path.is_file() {
            for input in inputs {
                let input = input.as_ref();
                if is_same_file(&path, input) {
                    let cause = format!(
                        "the output would replace the input {}; choose another with -o",
                        input.display()
                    );
                    return Err(Error::new(ErrorKind::Io, cause).in_file(path));
                }
            }
        }
        Ok(Self { path })
    }

    /// Writes all that `contents` produces or, if anything fails, leaves an earlier file as it was.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = if is_standard_stream(&self.path) {
            buffered(io::stdout().lock(), contents)
        } else if self.path.is_dir() {
            Err(io::Error::other("this is a folder; name a file"))
        } else if self.path.exists() && !self.path.is_file() {
            // A device or a pipe must be written to, not replaced.
            File::options()
                .write(true)
                .open(&self.path)
                .and_then(|file| buffered(file, contents))
        } else {
            self.replace(contents)
        };
        written.map_err(|error| {
            let name = if is_standard_stream(&self.path) {
                "standard output".as_ref()
            } else {
                &*self.path
            };
            Error::io("write it", &error).in_file(name)
        })
    }

    fn replace(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        // A symbolic link stays, and the file behind it changes.
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        let folder = path.parent().unwrap_or(&path);
        // Opening it ourselves gives the usual permissions, and errors without the temporary name.
        let mut temporary = tempfile::Builder::new()
            .prefix(".gmonfix")
            .make_in(folder, |path| File::create_new(path))?;
        if let Ok(earlier) = path.metadata() {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        buffered(temporary.as_file_mut(), contents)?;
        temporary.persist(&path)?;
        Ok(())
    }
}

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

fn buffered(
    sink: impl Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    contents(&mut sink)?;
    sink.flush()
}

#[cfg(test)]
mod tests {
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
