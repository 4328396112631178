//! gmon.out, in all of its dialects.
//!
//! [`Gmon::parse`] followed by [`Gmon::write`] gives the same bytes.

mod detect;
mod histogram;
mod raw;
mod read;
mod write;

use std::fmt;

use serde::Serialize;

pub(crate) use detect::is_gmon;
pub use histogram::Histogram;

use crate::address::{RuntimeAddress, Word};
use crate::{Error, Result};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gmon<'a> {
    pub(crate) dialect: Dialect,
    pub(crate) word: Word,
    /// Exactly one, unless the dialect is `Gnu`.
    pub(crate) histograms: Vec<Histogram<'a>>,
    pub(crate) arcs: Vec<Arc>,
    pub(crate) blocks: Vec<Vec<Block>>,
    pub(crate) layout: Layout<'a>,
    /// Whether it is known to be from Win64, whose counts have 32 bits in a field of 64.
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
    spare: [u8; 12],
    /// The four bytes that end an old BSD header on Alpha.
    padding: Option<[u8; 4]>,
    /// For GNU version 0, the name that starts each basic-block record.
    version_0: Option<Vec<&'a [u8]>>,
    /// glibc writes the length of a basic-block record as a `size_t`, which gprof cannot read.
    pub wide_block_lengths: bool,
    /// The order of GNU records, as runs of one tag.
    order: Vec<(raw::Tag, usize)>,
    /// The room for more arcs at the end of an `LD_PROFILE` file.
    unused: &'a [u8],
}

impl<'a> Gmon<'a> {
    /// Reads a whole file, finding its dialect, width and byte order from its content.
    ///
    /// `word`, which the profiled binary knows, settles the rare file that reads in two ways.
    pub fn parse(bytes: &'a [u8], word: Option<Word>) -> Result<Self> {
        match Self::salvage(bytes, word)? {
            (gmon, None) => Ok(gmon),
            (_, Some(damage)) => Err(damage.error),
        }
    }

    /// Reads the whole records of a file, and says what stopped it short of the end.
    pub(crate) fn salvage(bytes: &'a [u8], word: Option<Word>) -> Result<(Self, Option<Damage>)> {
        detect::best_reading(bytes, word)
    }

    /// The dialect.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The width and byte order.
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

    /// Whether a count has bits that Win64, where they are padding, would not mean.
    pub(crate) fn has_high_halves(&self) -> bool {
        self.arcs.iter().any(|arc| arc.count > u32::MAX.into())
    }

    /// MinGW-w64 never clears the four bytes after a count; gprof reads them as its high half.
    pub(crate) fn clear_win64_padding(&mut self) {
        self.has_narrow_counts = true;
        for arc in &mut self.arcs {
            arc.count &= u64::from(u32::MAX);
        }
    }

    /// Turns an `LD_PROFILE` file into the GNU dialect, whose arcs hold whole addresses.
    pub(crate) fn make_arcs_absolute(&mut self) {
        let (Dialect::Shobj, [histogram]) = (self.dialect, &self.histograms[..]) else {
            return;
        };
        let absolute = |offset: RuntimeAddress| {
            RuntimeAddress(self.word.width.wrap(histogram.low.0.wrapping_add(offset.0)))
        };
        for arc in &mut self.arcs {
            arc.to = absolute(arc.to);
            // Zero stands for a caller outside the library, and stays outside every function.
            if arc.from.0 != 0 {
                arc.from = absolute(arc.from);
            }
        }
        self.dialect = Dialect::Gnu;
        self.layout = Layout::default();
    }
}

/// The part of a file that is not whole records.
#[derive(Debug)]
pub(crate) struct Damage {
    /// Where that part starts.
    pub offset: usize,
    pub error: Error,
}

#[cfg(test)]
pub(crate) mod tests;
