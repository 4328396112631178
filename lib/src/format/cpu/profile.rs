//! A CPU profile's samples and mappings: how to read, build, change and write them.

use std::io::{self, Write};
use std::path::Path;

use super::raw::{self, Header, RecordHead, TRAILER};
use crate::address::{AddressKind, RuntimeAddress, Shift, Width, Word};
use crate::files::{Input, Output, text};
use crate::format::frame::RawFrame;
use crate::format::maps::{Mapping, Mappings};
use crate::format::shift::shift_module;
use crate::format::stacks::RawStacks;
use crate::{Error, ErrorKind, Result};

/// The period that `pprof --raw` writes. The profiler's own is at least 250 microseconds.
const PERIOD_OF_CONVERTED: u64 = 1;

/// The most frames that the profiler leaves between a leaf and its caller: those of its signal
/// handler and of the C library's trampoline, to which the handler returns.
pub(crate) const MAX_HANDLER_FRAMES: usize = 2;

/// The records of one CPU profile of gperftools.
///
/// [`parse`](Self::parse) reads one, and [`new`](Self::new) starts an empty one.
#[derive(Debug)]
pub struct CpuProfile {
    pub(crate) word: Word,
    pub(crate) period_microseconds: u64,
    /// The last word of the header.
    padding: u64,
    pub(crate) stacks: RawStacks,
    /// The samples of each stack.
    pub(crate) counts: Vec<u64>,
    /// Whether `pprof --raw` made it from a local file of any kind. Its counts then have no unit,
    /// and it has no trailer and no mappings.
    pub(crate) is_converted: bool,
    /// `None` if the file has no trailer, as when the process was killed.
    pub(crate) mappings: Option<Mappings>,
    /// The bytes of a last record that is incomplete.
    pub(crate) dropped: usize,
}

/// Samples that had one stack. A profile may have several rows with the same one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The address at which the timer's signal arrived, and then return addresses, innermost first.
    pub stack: Vec<RuntimeAddress>,
    /// The number of samples.
    pub samples: u64,
}

impl CpuProfile {
    /// Starts a profile with no rows and no mappings, for a process whose pointers are like `word`.
    /// Each sample stands for `period_microseconds` of processor time.
    pub fn new(word: Word, period_microseconds: u32) -> Self {
        Self {
            word,
            period_microseconds: period_microseconds.into(),
            padding: 0,
            stacks: RawStacks::default(),
            counts: Vec::new(),
            is_converted: false,
            mappings: Some(Mappings::default()),
            dropped: 0,
        }
    }

    /// Reads a file that the profiler wrote, finding its width and byte order from its content.
    ///
    /// A file that was cut short gives its whole rows, and has no [`mappings`](Self::mappings).
    pub fn parse(file: &Input) -> Result<Self> {
        Self::parse_records(file.bytes(), false).map_err(|error| error.in_file(file.path()))
    }

    /// Parses what follows a list of names: the profiler's own file, or one that pprof converted.
    pub(crate) fn parse_after_names(bytes: &[u8]) -> Result<Self> {
        Self::parse_records(bytes, true)
    }

    /// Parses the header, the rows and the mappings; a file that ends before its trailer gives only its whole
    /// rows. If it `may_be_converted`, a period of 1 says that it was. A record with no samples is skipped in
    /// a converted file, and is an error in any other.
    fn parse_records(bytes: &[u8], may_be_converted: bool) -> Result<Self> {
        let Some(word) = raw::word_of(bytes) else {
            let cause = "this is not a CPU profile of gperftools";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        };
        let mut rest = bytes;
        let Some(header) = raw::take::<Header>(&mut rest, word) else {
            let error = Error::new(ErrorKind::Truncated, "the file ends in its header");
            return Err(error.at_byte(bytes.len() as u64));
        };
        let mut profile = Self {
            period_microseconds: header.period_microseconds,
            padding: header.padding,
            is_converted: may_be_converted && header.period_microseconds == PERIOD_OF_CONVERTED,
            mappings: None,
            ..Self::new(word, 0)
        };
        loop {
            let offset = (bytes.len() - rest.len()) as u64;
            match raw::take_record(&mut rest, word) {
                // pprof also lists the stacks of a heap dump that have no bytes.
                Some((RecordHead { count: 0, .. }, _)) if profile.is_converted => {}
                Some((TRAILER, _)) => {
                    profile.mappings = Some(Mappings::parse(text::lines(&text::decode(rest)))?);
                    return Ok(profile);
                }
                Some((RecordHead { count: 0, .. }, _)) => {
                    return Err(Error::malformed("a record has no samples").at_byte(offset));
                }
                Some((head, addresses)) => {
                    let pushed = profile.push_stack(addresses);
                    pushed.map_err(|error| error.at_byte(offset))?;
                    profile.counts.push(head.count);
                }
                None => {
                    profile.dropped = rest.len();
                    return Ok(profile);
                }
            }
        }
    }

    /// Adds the stack of one record: the leaf, and then return addresses, of which those that may be
    /// the leaf again are marked as unsure. In a converted profile each gets back the 1 that pprof
    /// subtracted.
    fn push_stack(&mut self, addresses: impl Iterator<Item = u64>) -> Result<()> {
        let (is_converted, width) = (self.is_converted, self.word.width);
        let mut leaf = 0;
        let frames = addresses.enumerate().map(|(depth, address)| {
            if depth == 0 {
                leaf = address;
                return RawFrame::at(address, AddressKind::Instruction);
            }
            // pprof has subtracted 1 from each return address, to point into its call.
            let address = address.wrapping_add(is_converted.into());
            // The leaf comes from the signal's context, and the unwinder may have found it too.
            let may_repeat_leaf = address == leaf && depth <= 1 + MAX_HANDLER_FRAMES;
            // On 32-bit x86 a leaf in a prologue is replaced by its caller, and comes second.
            let may_be_leaf = may_repeat_leaf || depth == 1 && width == Width::Bits32;
            let kind = if may_be_leaf {
                AddressKind::ReturnOrInstruction
            } else {
                AddressKind::Return
            };
            RawFrame::at(address, kind)
        });
        self.stacks.push_frames(frames)?;
        self.stacks.check_address_count()
    }

    /// The width and byte order of the file's words.
    pub fn word(&self) -> Word {
        self.word
    }

    /// The processor time that each sample stands for.
    pub fn period_microseconds(&self) -> u64 {
        self.period_microseconds
    }

    /// The rows, in the order of the file.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> {
        let rows = self.counts.iter().enumerate();
        rows.map(|(index, &samples)| Row {
            stack: self.stacks.addresses_of(index).collect(),
            samples,
        })
    }

    /// The mappings of the process, or `None` if the file ends before them.
    pub fn mappings(&self) -> Option<&[Mapping]> {
        Some(&self.mappings.as_ref()?.list)
    }

    /// Adds at least one sample of `stack`: the address that was running, and then return addresses,
    /// innermost first. Fails if `samples` is 0, or a number does not fit in the profile's words.
    pub fn add_row(&mut self, stack: &[RuntimeAddress], samples: u64) -> Result<()> {
        if samples == 0 {
            return Err(Error::usage(
                "a row needs a sample, since one with none ends the file",
            ));
        }
        let addresses = stack.iter().map(|address| address.0);
        let mut words = addresses.clone().chain([samples]);
        if let Some(wide) = words.find(|&word| word > self.word.width.max()) {
            return Err(Error::usage(format!("{wide:#x} does not fit in 32 bits")));
        }
        self.push_stack(addresses)?;
        self.counts.push(samples);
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
        shift_module(&mut self.stacks, mappings, module, shift, self.word.width)
    }

    /// Writes the profile to `path`, which is replaced only once all of it has been written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Output::new(path.as_ref(), None::<&Path>)?.write(|out| self.write(out))
    }

    /// Writes the file's bytes. A profile that has no mappings gets no trailer, as it had none.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let header = Header::new(self.period_microseconds, self.padding);
        raw::write(&header, self.word, out)?;
        let addresses = Vec::from_iter(self.stacks.addresses());
        for (stack, &count) in self.stacks.list.iter().zip(&self.counts) {
            let words = stack.iter().map(|&frame| addresses[frame as usize].0);
            raw::write_record(count, words, self.word, out)?;
        }
        if let Some(mappings) = &self.mappings {
            raw::write_record(TRAILER.count, [0].into_iter(), self.word, out)?;
            mappings.write(out)?;
        }
        Ok(())
    }
}
