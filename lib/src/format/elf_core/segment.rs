//! The mappings of a process, as a core has them.

use std::ops::Range;

use object::elf::{PF_W, PF_X};

use super::headers::SegmentHeader;
use crate::{Error, Result};

/// Below this address no sum of an address and a size can overflow. Only the kernel's own page of
/// `vsyscall` is above it, and that is never the process's data.
pub(crate) const ADDRESS_CEILING: u64 = 1 << 62;

/// One mapping of the process.
#[derive(Clone, Debug)]
pub(crate) struct CoreSegment {
    pub start: u64,
    pub end: u64,
    pub writable: bool,
    pub executable: bool,
    /// Where its bytes are in the file.
    pub offset: u64,
    /// How many of its bytes were written to the file, which may have been cut short since.
    pub dumped: u64,
}

impl CoreSegment {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// The segment that a program header describes, clipped to `ADDRESS_CEILING`. Fails if its size
    /// or its offset is impossible.
    pub(super) fn from_header(entry: &SegmentHeader) -> Result<Self> {
        let start = entry.address.min(ADDRESS_CEILING);
        let size = entry.memory_size.min(ADDRESS_CEILING - start);
        if entry.file_size > entry.memory_size || entry.offset > ADDRESS_CEILING {
            let cause = format!(
                "the segment at {:#x} has an impossible size or offset",
                entry.address
            );
            return Err(Error::malformed(cause).at_byte(entry.position));
        }
        Ok(Self {
            start,
            end: start + size,
            writable: entry.flags.contains(PF_W),
            executable: entry.flags.contains(PF_X),
            offset: entry.offset,
            dumped: entry.file_size.min(size),
        })
    }
}
