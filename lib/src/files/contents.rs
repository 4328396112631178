//! The bytes of a file, in memory or mapped.

use std::fs::File;
use std::ops::{Deref, Range};

use memmap2::Mmap;

use crate::{Error, Result};

pub(super) enum FileBytes {
    Owned(Vec<u8>),
    Mapped {
        map: Mmap,
        /// A mapping outlives its file, so this is open only for as long as someone needs it.
        file: Option<File>,
    },
}

impl FileBytes {
    /// Maps `file` into memory for reading, and keeps it open.
    #[expect(unsafe_code)]
    pub(super) fn map(file: File) -> Result<Self> {
        // SAFETY: the map is only read, and every reader checks what it finds. No portable call
        // stops another process from shortening the file; `Input` documents that requirement.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| Error::io("map it", error))?;
        let file = Some(file);
        Ok(Self::Mapped { map, file })
    }

    /// Takes the pages of `range` out of the process's resident memory, if they are mapped.
    #[cfg(unix)]
    #[expect(unsafe_code)]
    pub(super) fn release(&self, range: Range<usize>) {
        if let Self::Mapped { map, .. } = self {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the map is a shared one that is only read, so a page that is touched again
            // comes back from the file with the same bytes. A failure only leaves it in memory.
            let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
        }
    }

    /// Windows trims the pages of a mapped file by itself.
    #[cfg(not(unix))]
    pub(super) fn release(&self, _: Range<usize>) {}

    /// Closes the file behind a mapping, since a process may have only so many open.
    pub(super) fn close_file(&mut self) {
        if let Self::Mapped { file, .. } = self {
            *file = None;
        }
    }
}

impl Deref for FileBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped { map, .. } => map,
        }
    }
}
