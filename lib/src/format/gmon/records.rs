//! The records that a gmon.out holds, whatever its dialect.

use std::fmt;

use serde::Serialize;

use super::histogram::Histogram;
use super::raw;
use crate::Error;
use crate::address::{RuntimeAddress, Width, Word};

/// What gprof assumes of a file that states no rate.
pub(crate) const USUAL_RATE: u32 = 100;

/// The layouts that gmon.out has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dialect {
    /// 4.4BSD's, which MinGW, Cygwin and the BSDs write.
    Bsd44,
    /// Older BSD's, which has no sampling rate.
    Bsd,
    /// GNU's tagged records, which glibc, OpenOCD and `gprof -s` write.
    Gnu,
    /// What glibc's `LD_PROFILE` writes for a shared object.
    Shobj,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bsd44 => "4.4BSD",
            Self::Bsd => "old BSD",
            Self::Gnu => "GNU",
            Self::Shobj => "LD_PROFILE",
        })
    }
}

/// The records of one gmon.out. Histograms borrow the file's bytes.
///
/// [`parse`](Self::parse) reads one, and [`new`](Self::new) starts an empty one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gmon<'a> {
    pub(crate) dialect: Dialect,
    pub(crate) word: Word,
    /// A file has exactly one, unless its dialect is GNU's.
    pub(crate) histograms: Vec<Histogram<'a>>,
    pub(crate) arcs: Vec<Arc>,
    pub(crate) blocks: Vec<Vec<Block>>,
    pub(crate) layout: Layout<'a>,
    /// Whether the file is known to be from Win64, whose counts have 32 bits in a field of 64.
    pub(crate) has_narrow_counts: bool,
}

/// How often one call site called one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arc {
    /// The return address in the caller, rounded down.
    pub from: RuntimeAddress,
    /// A few bytes into the callee, where it called `mcount`.
    pub to: RuntimeAddress,
    /// The number of calls. On Win64 the high half is garbage.
    pub count: u64,
}

impl Arc {
    /// The `from` of a call that came from outside the profiled module.
    pub(crate) const OUTSIDE: RuntimeAddress = RuntimeAddress(0);
}

/// How often one basic block ran.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The start of the block.
    pub address: RuntimeAddress,
    /// The number of executions.
    pub count: u64,
    /// In version 0, the bytes of the function's name, the file's name and the line.
    pub(crate) source: Vec<u8>,
}

/// What a file holds that means nothing, but that a faithful copy needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Layout<'a> {
    pub(super) spare: [u8; 12],
    /// The four bytes that end an old BSD header on Alpha.
    pub(super) padding: Option<[u8; 4]>,
    /// For GNU version 0, the name that starts each basic-block record.
    pub(super) version_0: Option<Vec<&'a [u8]>>,
    /// glibc writes the length of a basic-block record as a `size_t`, which gprof cannot read.
    pub wide_block_lengths: bool,
    /// The order of GNU records, as runs of one tag.
    pub(super) order: Vec<(raw::Tag, usize)>,
    /// The room for more arcs at the end of an `LD_PROFILE` file.
    pub(super) unused: &'a [u8],
}

impl<'a> Gmon<'a> {
    /// The layout that the file has, and will be written in.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The width and byte order of the file's addresses.
    pub fn word(&self) -> Word {
        self.word
    }

    /// The histograms of program counter samples.
    pub fn histograms(&self) -> &[Histogram<'a>] {
        &self.histograms
    }

    /// The arcs. In [`Dialect::Shobj`] their addresses count from the start of the histogram.
    pub fn arcs(&self) -> &[Arc] {
        &self.arcs
    }

    /// The basic-block counts.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().flatten()
    }

    /// The number of samples in all histograms.
    pub fn samples(&self) -> u64 {
        self.histograms.iter().map(Histogram::samples).sum()
    }

    /// The number of calls in all arcs.
    pub(crate) fn calls(&self) -> u64 {
        let counts = self.arcs.iter().map(|arc| arc.count);
        counts.fold(0, u64::saturating_add)
    }

    /// The width of the number that starts a basic-block record.
    pub(super) fn block_length_width(&self) -> Width {
        if self.layout.wide_block_lengths {
            self.word.width
        } else {
            Width::Bits32
        }
    }
}

/// The part of a file that is not whole records.
#[derive(Debug)]
pub(crate) struct Damage {
    /// Where that part starts.
    pub offset: usize,
    pub error: Error,
}
