//! A copy of an input, made in the background, to be patched into an output that mostly repeats it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::thread::{self, JoinHandle};

use super::Input;

#[derive(Debug)]
pub(super) struct HeadStart {
    input: Input,
    copying: JoinHandle<io::Result<()>>,
}

impl HeadStart {
    pub(super) fn new(input: &Input, to: &File) -> io::Result<Self> {
        let (source, mut file) = (input.clone(), to.try_clone()?);
        Ok(Self {
            input: input.clone(),
            copying: thread::Builder::new().spawn(move || copy(&source, &mut file))?,
        })
    }

    /// Makes `file`, to which the copy goes, hold just what `contents` writes.
    pub(super) fn finish(
        self,
        file: &mut File,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let is_whole = matches!(self.copying.join(), Ok(Ok(())));
        file.rewind()?;
        let mut patcher = Patcher {
            file,
            copied: if is_whole { self.input.bytes() } else { &[] },
            offset: 0,
        };
        contents(&mut patcher)?;
        patcher.file.set_len(patcher.offset as u64)
    }
}

fn copy(input: &Input, to: &mut File) -> io::Result<()> {
    // Linux copies from file to file in half the time that it takes from a mapping.
    let Some(mut file) = input.file().filter(|_| cfg!(target_os = "linux")) else {
        return to.write_all(input.bytes());
    };
    let length = input.bytes().len() as u64;
    file.rewind()?;
    match io::copy(&mut file.take(length), to)? == length {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

struct Patcher<'a> {
    file: &'a mut File,
    copied: &'a [u8],
    offset: usize,
}

impl Write for Patcher<'_> {
    /// Bytes that are the input's very own, at the place that they have there, are skipped.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let in_place = self.copied.get(self.offset..self.offset + bytes.len());
        let length = if in_place.is_some_and(|copied| std::ptr::eq(copied, bytes)) {
            self.file.seek_relative(bytes.len() as i64)?;
            bytes.len()
        } else {
            self.file.write(bytes)?
        };
        self.offset += length;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
