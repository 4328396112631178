//! Opens a file, whatever it is compressed with.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compression::Compression;
use super::contents::FileBytes;
use super::links::is_standard_stream;
use super::spool::Spooler;
use crate::{Error, ErrorKind, Result};

/// A file up to this size is copied into memory, where nothing can change it. A larger one is mapped.
const LARGEST_COPIED: u64 = 1 << 20;

/// The contents of a file, unpacked if it is compressed with gzip, zstd, xz or lz4.
///
/// Clones share the bytes. A file of more than 1 MiB is mapped, and must not shrink while an
/// `Input` of it lives: on Unix, reading what is gone raises `SIGBUS`.
#[derive(Clone)]
pub struct Input {
    pub(super) path: PathBuf,
    pub(super) contents: Arc<FileBytes>,
}

impl Input {
    /// Opens a file, or reads standard input for `-`, and unpacks it if it is compressed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut contents =
            read(path, Spooler::default(), LARGEST_COPIED).map_err(|error| error.in_file(path))?;
        contents.close_file();
        Ok(Self::new(path, contents))
    }

    /// Takes bytes that are already in memory, and unpacks them if they are compressed. `name`
    /// stands for the path in messages.
    pub fn from_bytes(name: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let name = name.into();
        let mut contents = Spooler::default()
            .unpack(FileBytes::Owned(bytes.into()))
            .map_err(|error| error.in_file(&name))?;
        contents.close_file();
        Ok(Self::new(name, contents))
    }

    /// Opens and unpacks a file that a dump names. Anything but a regular file is an error: a pipe,
    /// a device, a folder or `-`.
    pub(crate) fn open_regular(path: &Path) -> Result<Self> {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() && !is_standard_stream(path) => Self::open(path),
            Ok(_) => Err(Error::new(ErrorKind::Unsupported, "not a regular file").in_file(path)),
            Err(error) => Err(Error::io("open it", error).in_file(path)),
        }
    }

    pub(super) fn new(path: impl Into<PathBuf>, contents: FileBytes) -> Self {
        Self {
            path: path.into(),
            contents: Arc::new(contents),
        }
    }

    /// The file under another `path`, for one that was opened through a link in `/proc`.
    #[cfg(all(feature = "record", any(target_os = "linux", windows)))]
    pub(crate) fn known_as(mut self, path: &str) -> Self {
        self.path = path.into();
        self
    }

    /// The path that this was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The contents, unpacked.
    pub fn bytes(&self) -> &[u8] {
        &self.contents
    }

    /// Takes the 8 MiB before `end` out of memory, if the file is mapped. They can still be read again. A reader
    /// that calls this after each piece keeps little of the file in memory.
    pub(crate) fn release_before(&self, end: usize) {
        /// The kernel maps the neighbours of a page too, and so may bring back some that were released.
        const REACH: usize = 8 << 20;
        let end = end.min(self.contents.len());
        self.contents.release(end.saturating_sub(REACH)..end);
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({:?}, {} bytes)", self.path, self.bytes().len())
    }
}

/// Reads and unpacks the file at `path`, or standard input for `-`. An uncompressed regular file of
/// more than `largest_copied` bytes is mapped instead, and a folder is an error.
pub(super) fn read(path: &Path, spooler: Spooler, largest_copied: u64) -> Result<FileBytes> {
    if is_standard_stream(path) {
        return spooler.read(io::stdin().lock());
    }
    if path.is_dir() {
        let cause = "this is a folder; name a file";
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    let cannot_read = |error| Error::io("read it", error);
    let mut file = File::open(path).map_err(|error| Error::io("open it", error))?;
    let metadata = file.metadata().map_err(cannot_read)?;
    // Files under /proc claim to be empty, and pipes have no length.
    if !metadata.is_file() || metadata.len() == 0 {
        return spooler.read(file);
    }
    if metadata.len() > largest_copied {
        let mapped = FileBytes::map(file.try_clone().map_err(cannot_read)?)?;
        // A packed file is read once, and through the map all of it would stay in memory.
        return match Compression::of(&mapped) {
            Some(_) => spooler.read(file),
            None => Ok(mapped),
        };
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(cannot_read)?;
    spooler.unpack(FileBytes::Owned(bytes))
}

/// Opens `path` if it is standard input, a pipe or a device, whose end may be long in coming.
/// Returns `None` for a regular file or a folder, and an error for a path that cannot be opened.
pub(crate) fn open_stream(path: &Path) -> Result<Option<Box<dyn Read + Send>>> {
    if is_standard_stream(path) {
        return Ok(Some(Box::new(io::stdin())));
    }
    if path.is_file() || path.is_dir() {
        return Ok(None);
    }
    let file = File::open(path).map_err(|error| Error::io("open it", error).in_file(path))?;
    Ok(Some(Box::new(file)))
}
