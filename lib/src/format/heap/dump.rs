//! The records that both kinds of heap dump hold: how to look at them, build them and change them.

use super::counts::Counts;
use crate::Result;
use crate::address::{AddressKind, RuntimeAddress, Shift, Width};
use crate::files::Input;
use crate::format::frame::RawFrame;
use crate::format::maps::{Mapping, Mappings};
use crate::format::shift::shift_module;
use crate::format::skipped::SkippedLines;
use crate::format::stacks::RawStacks;

/// The profiler whose format a [`Dump`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Producer {
    /// gperftools' heap profiler or tcmalloc's sampler. Go's runtime writes this format too.
    Gperftools,
    /// jemalloc, with `prof:true`.
    Jemalloc,
}

/// The records of one heap dump.
///
/// [`parse`](Self::parse) reads one, and [`new`](Self::new) starts an empty one.
#[derive(Debug)]
pub struct Dump {
    pub(crate) producer: Producer,
    /// What the header calls it, such as `heapprofile` or `heap_v2`.
    pub(crate) kind: String,
    /// The number after the kind, as in `heap_v2/524288`.
    pub(super) rate: Option<u64>,
    pub(crate) totals: Counts,
    pub(crate) stacks: RawStacks,
    /// One for each stack.
    pub(crate) counts: Vec<Counts>,
    /// `None` if the dump ends before its list of mappings.
    pub(crate) mappings: Option<Mappings>,
    /// The lines before the mappings that are records of an unknown kind.
    pub(crate) skipped: SkippedLines,
    /// Whether the file ends in the middle of a row, which has not been read.
    pub(super) ends_in_half_a_row: bool,
    /// What the producer says in `%warn` lines before the header.
    pub(crate) notice: String,
    /// The file that was parsed. Threads' rows, comments and unknown records can be most of it, and
    /// few callers want them, so they are read from here when they are needed.
    pub(super) source: Option<Input>,
}

/// The blocks that were allocated from one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The return addresses, innermost first. The first few may be the allocator's own.
    pub stack: Vec<RuntimeAddress>,
    /// What the profiler counted. In a sampled dump that is only the sampled blocks.
    pub counts: Counts,
}

impl Dump {
    /// Starts a dump with no rows and no mappings.
    ///
    /// Give a `sample_interval` if the rows will count only a sample of the blocks, one in every so
    /// many bytes on average. Readers then scale the counts up.
    pub fn new(producer: Producer, sample_interval: Option<u64>) -> Self {
        let (kind, rate) = match (producer, sample_interval) {
            (Producer::Gperftools, None) => ("heapprofile", None),
            (_, interval) => ("heap_v2", Some(interval.unwrap_or(0))),
        };
        Self {
            mappings: Some(Mappings::default()),
            ..Self::with_header(producer, kind, rate)
        }
    }

    /// A dump of which only the first line has been read.
    pub(super) fn with_header(producer: Producer, kind: &str, rate: Option<u64>) -> Self {
        Self {
            producer,
            kind: kind.to_owned(),
            rate,
            totals: Counts::default(),
            stacks: RawStacks::default(),
            counts: Vec::new(),
            mappings: None,
            skipped: SkippedLines::default(),
            ends_in_half_a_row: false,
            notice: String::new(),
            source: None,
        }
    }

    /// The profiler whose format the dump has, and will be written in.
    pub fn producer(&self) -> Producer {
        self.producer
    }

    /// What the header calls the dump, such as `heapprofile`, `growthz` or `heap_v2`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The mean number of bytes between two sampled blocks, or `None` if every block is counted.
    pub fn sample_interval(&self) -> Option<u64> {
        let rate = self.rate?;
        match (self.producer, self.kind()) {
            // jemalloc adjusts its counts for sampling even at an interval of one byte.
            (Producer::Jemalloc, _) => (rate > 0).then_some(rate),
            (_, "heap_v2" | "heapz_v2") => (rate > 1).then_some(rate),
            // The first version drew its intervals uniformly from zero to the rate.
            (_, "heap") => (rate / 2 > 1).then_some(rate / 2),
            _ => None,
        }
    }

    /// What the header says that the rows add up to.
    pub fn totals(&self) -> Counts {
        self.totals
    }

    /// The rows, in the order of the file.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> {
        let rows = self.counts.iter().enumerate();
        rows.map(|(index, &counts)| Row {
            stack: self.stacks.addresses_of(index).collect(),
            counts,
        })
    }

    /// The mappings of the process, or `None` if the file ends before them. Go writes none.
    pub fn mappings(&self) -> Option<&[Mapping]> {
        Some(&self.mappings.as_ref()?.list)
    }

    /// Adds a row, and adds its `counts` to the totals. `stack` has return addresses, innermost
    /// first.
    pub fn add_row(&mut self, stack: &[RuntimeAddress], counts: Counts) -> Result<()> {
        let frames = stack.iter();
        self.stacks
            .push_frames(frames.map(|address| RawFrame::at(address.0, AddressKind::Return)))?;
        self.counts.push(counts);
        self.totals.live.add(counts.live);
        self.totals.allocated.add(counts.allocated);
        Ok(())
    }

    /// Adds a mapping, by which readers find the binary of the addresses in it. Fails if it cannot be
    /// written as a line of `/proc/PID/maps`.
    pub fn add_mapping(&mut self, mapping: Mapping) -> Result<()> {
        self.mappings.get_or_insert_default().add(mapping)
    }

    /// Subtracts `shift` from the mappings of one module, and from every address in them. `module`
    /// is its path or its file name.
    ///
    /// It fails, and changes nothing, if the module would come to lie on another mapping or on an
    /// address that is not its own. [`Rewritten`](crate::rewrite::Rewritten) finds the shift that
    /// gives a module its static addresses, and moves the others out of the way.
    pub fn shift_module(&mut self, module: &str, shift: Shift) -> Result<()> {
        let mappings = self.mappings.as_mut();
        shift_module(&mut self.stacks, mappings, module, shift, Width::Bits64)
    }
}
