use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::head_start::HeadStart;
use super::{Input, is_standard_stream};
use crate::{Error, ErrorKind, Hint, Result};

const BUFFER: usize = 128 << 10;
const WORTH_A_THREAD: usize = 1 << 20;

/// A place to write a result, known to be none of the inputs.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    started: Option<(NamedTempFile, HeadStart)>,
}

impl Output {
    /// Refuses a `path` that is one of `inputs`, under any name or link.
    pub fn new(
        path: impl Into<PathBuf>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        let (path, started) = (path.into(), None);
        Self { path, started }.sparing(inputs)
    }

    pub(crate) fn sparing(
        self,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        if !is_standard_stream(&self.path)
            && self.path.is_file()
            && let Some(input) = inputs
                .into_iter()
                .find(|input| is_same_file(&self.path, input.as_ref()))
        {
            let cause = format!(
                "the output would replace the input {}",
                input.as_ref().display()
            );
            return Err(Error::new(ErrorKind::Io, cause)
                .with_hint(Hint::ChooseOutput)
                .in_file(self.path));
        }
        Ok(self)
    }

    /// Says that most of the output will be `input`'s own bytes, in their places, so that copying
    /// them can start now. That changes only how long the writing takes.
    #[must_use]
    pub fn repeating(mut self, input: &Input) -> Self {
        if input.bytes().len() > WORTH_A_THREAD && self.is_replaced() {
            // Whatever fails here fails again when it is time to write, and is reported then.
            self.started = self.temporary().ok().and_then(|temporary| {
                let head_start = HeadStart::new(input, temporary.as_file()).ok()?;
                Some((temporary, head_start))
            });
        }
        self
    }

    /// Writes all that `contents` produces or, if anything fails, leaves an earlier file as it was.
    pub fn write(mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = if is_standard_stream(&self.path) {
            self.path = "standard output".into();
            buffered(io::stdout().lock(), contents)
        } else if self.is_replaced() {
            self.replace(contents)
        } else if self.path.is_dir() {
            Err(io::Error::other("this is a folder; name a file"))
        } else {
            let device = File::options().write(true).open(&self.path);
            device.and_then(|file| buffered(file, contents))
        };
        written.map_err(|error| Error::io("write it", error).in_file(self.path))
    }

    /// A device or a pipe must be written to instead.
    fn is_replaced(&self) -> bool {
        !is_standard_stream(&self.path) && (self.path.is_file() || !self.path.exists())
    }

    /// A symbolic link stays, and the file behind it changes.
    fn target(&self) -> io::Result<PathBuf> {
        fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        let path = self.target()?;
        // Opening it ourselves gives the usual permissions, and errors without the temporary name.
        let temporary = tempfile::Builder::new()
            .prefix(".gmonfix")
            .make_in(path.parent().unwrap_or(&path), |path| {
                File::create_new(path)
            })?;
        if let Ok(earlier) = path.metadata() {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(temporary)
    }

    fn replace(
        &mut self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let (temporary, head_start) = self.started.take().unzip();
        let mut temporary = temporary.map_or_else(|| self.temporary(), Ok)?;
        match head_start {
            Some(copy) => copy.finish(temporary.as_file_mut(), |out| buffered(out, contents)),
            None => buffered(temporary.as_file_mut(), contents),
        }?;
        temporary.persist(self.target()?)?;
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
    fn a_head_start_changes_nothing_but_the_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let bytes: Vec<u8> = (0..3_000_000).map(|at| (at % 251) as u8).collect();
        let source = NamedTempFile::new().unwrap();
        fs::write(&source, bytes).unwrap();
        let input = Input::open(&source).unwrap();
        let start = || Output::new(&path, ["in"]).unwrap().repeating(&input);
        drop(start());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

        let own = input.bytes();
        let in_place: [&[u8]; 3] = [b"head", &own[4..2_000_000], b"tail"];
        for parts in [in_place, [b"moved", &own[4..], own]] {
            let written = start().write(|out| parts.iter().try_for_each(|at| out.write_all(at)));
            written.unwrap();
            assert!(fs::read(&path).unwrap() == parts.concat());
        }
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
