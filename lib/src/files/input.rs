use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use super::{is_standard_stream, unpack};
use crate::{Error, ErrorKind, Result};

/// The contents of a file: mapped if it is plain, unpacked if it is gzip or zstd.
///
/// Clones share the bytes. The file must not shrink while an `Input` of it lives.
#[derive(Clone)]
pub struct Input {
    path: PathBuf,
    contents: Arc<Contents>,
}

pub(super) enum Contents {
    Owned(Vec<u8>),
    Mapped(Mmap, File),
}

impl Input {
    /// Opens a file, or reads standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_limited(path.as_ref(), unpack::default_limit)
    }

    /// Takes bytes that are already in memory. `name` stands for the path in messages.
    pub fn from_bytes(name: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::unpacked(
            name.into(),
            Ok(Contents::Owned(bytes.into())),
            unpack::default_limit,
        )
    }

    /// As [`open`](Self::open), where `limit` says from the first bytes of a compressed file or a
    /// stream how long it may get, or refuses it.
    pub(crate) fn open_limited(path: &Path, limit: unpack::Limit) -> Result<Self> {
        let contents = if is_standard_stream(path) {
            unpack::stream(io::stdin().lock(), limit)
        } else {
            read(path, limit)
        };
        Self::unpacked(path.to_owned(), contents, limit)
    }

    /// Opens a path that a dump names, which must not lead to a pipe or a device.
    pub(crate) fn open_regular(path: &Path) -> Result<Self> {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() && !is_standard_stream(path) => Self::open(path),
            Ok(_) => Err(Error::new(ErrorKind::Unsupported, "not a regular file").in_file(path)),
            Err(error) => Err(Error::io("open it", error).in_file(path)),
        }
    }

    fn unpacked(path: PathBuf, contents: Result<Contents>, limit: unpack::Limit) -> Result<Self> {
        match contents.and_then(|contents| unpack::if_compressed(contents, limit)) {
            Ok(contents) => Ok(Self {
                path,
                contents: Arc::new(contents),
            }),
            Err(error) => Err(error.in_file(path)),
        }
    }

    /// The path that this was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The contents, unpacked.
    pub fn bytes(&self) -> &[u8] {
        &self.contents
    }

    /// The file behind [`bytes`](Self::bytes), where they are mapped from one.
    pub(crate) fn file(&self) -> Option<&File> {
        match &*self.contents {
            Contents::Owned(_) => None,
            Contents::Mapped(_, file) => Some(file),
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({:?}, {} bytes)", self.path, self.bytes().len())
    }
}

fn read(path: &Path, limit: unpack::Limit) -> Result<Contents> {
    if path.is_dir() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "this is a folder; name a file",
        ));
    }
    let file = File::open(path).map_err(|error| Error::io("open it", error))?;
    let metadata = file
        .metadata()
        .map_err(|error| Error::io("read it", error))?;
    // Files under /proc claim to be empty, and pipes have no length.
    if metadata.is_file() && metadata.len() > 0 {
        Contents::map(file)
    } else {
        unpack::stream(file, limit)
    }
}

impl Contents {
    #[expect(unsafe_code)]
    pub(super) fn map(file: File) -> Result<Self> {
        // SAFETY: the map is only read, and every reader checks what it finds. No portable call
        // stops another process from shortening the file; `Input` documents that requirement.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| Error::io("map it", error))?;
        Ok(Self::Mapped(map, file))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(map, _) => map,
        }
    }
}
