//! gperftools' binary CPU profile: words of the target's shape, and then its mappings as text.

use std::io::{self, Cursor, Write};

use binrw::{BinRead, BinWrite, binrw};

use super::frame::RawFrame;
use super::heap::Mappings;
use super::maps::Mapping;
use super::stacks::RawStacks;
use super::word;
use crate::address::{AddressKind, RuntimeAddress, Width, Word};
use crate::files::text;
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct CpuProfile {
    pub word: Word,
    pub period_microseconds: u64,
    /// The first address of each is where the signal arrived, and the others are return addresses.
    pub stacks: RawStacks,
    /// The samples of each stack.
    pub counts: Vec<u64>,
    /// Whether `pprof --raw` made it from a local file of any kind. Its counts then have no unit,
    /// and it has no trailer and no mappings.
    pub is_converted: bool,
    /// `None` if the file has no trailer, as when the process was killed.
    pub mappings: Option<Mappings>,
    /// The bytes of a last record that is incomplete.
    pub dropped: usize,
}

/// What comes before the words of a record. The header and the trailer are records too.
#[binrw]
#[brw(import(width: Width))]
#[derive(Clone, Copy, PartialEq, Eq)]
struct RecordHead {
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    count: u64,
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    depth: u64,
}

/// Its words are the version, which is 0, the period, and padding.
const HEADER: RecordHead = RecordHead { count: 0, depth: 3 };
/// Its one word is 0.
const TRAILER: RecordHead = RecordHead { count: 0, depth: 1 };

/// The period that `pprof --raw` writes. The profiler's own is at least 250 microseconds.
const PERIOD_OF_CONVERTED: u64 = 1;

/// The most frames that the profiler leaves between a leaf and its caller: those of its signal
/// handler and of the C library's trampoline, to which the handler returns.
pub(crate) const MAX_HANDLER_FRAMES: usize = 2;

/// Takes the next record, unless the file ends in it.
fn record<'a>(
    bytes: &mut &'a [u8],
    word: Word,
) -> Option<(RecordHead, impl Iterator<Item = u64> + use<'a>)> {
    let size = word.width.bytes();
    let head =
        RecordHead::read_options(&mut Cursor::new(*bytes), word.endian.into(), (word.width,))
            .ok()?;
    let length = usize::try_from(head.depth).ok()?.checked_mul(size)?;
    let words;
    (words, *bytes) = bytes[2 * size..].split_at_checked(length)?;
    Some((head, words.chunks(size).filter_map(move |at| word.read(at))))
}

fn word_of(bytes: &[u8]) -> Option<Word> {
    Word::ALL.into_iter().find(|word| {
        let words = bytes.chunks(word.width.bytes()).take(3);
        words
            .filter_map(|at| word.read(at))
            .eq([HEADER.count, HEADER.depth, 0])
    })
}

pub(super) fn is_gperftools_cpu(bytes: &[u8]) -> bool {
    word_of(bytes).is_some()
}

impl CpuProfile {
    /// Parses a file that the profiler wrote.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_records(bytes, false)
    }

    /// Parses what follows a list of names: the profiler's own file, or one that pprof converted.
    pub(crate) fn parse_after_names(bytes: &[u8]) -> Result<Self> {
        Self::parse_records(bytes, true)
    }

    fn parse_records(bytes: &[u8], may_be_converted: bool) -> Result<Self> {
        let mut rest = bytes;
        let header =
            word_of(bytes).and_then(|word| Some((word, record(&mut rest, word)?.1.nth(1)?)));
        let Some((word, period_microseconds)) = header else {
            let error = Error::new(ErrorKind::Truncated, "the file ends in its header");
            return Err(error.at_byte(bytes.len() as u64));
        };
        let mut profile = Self {
            word,
            period_microseconds,
            stacks: RawStacks::default(),
            counts: Vec::new(),
            is_converted: may_be_converted && period_microseconds == PERIOD_OF_CONVERTED,
            mappings: None,
            dropped: 0,
        };
        loop {
            let offset = (bytes.len() - rest.len()) as u64;
            match record(&mut rest, word) {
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

    /// Adds the stack of one record, whose first address is the leaf.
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

    /// Writes the profile with other addresses and mappings.
    pub(crate) fn write_moved(
        &self,
        moved: impl Fn(RuntimeAddress) -> u64,
        mappings: &[Mapping],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.write_record(HEADER.count, &[0, self.period_microseconds, 0], out)?;
        let addresses: Vec<u64> = self.stacks.addresses().map(moved).collect();
        for (stack, &count) in self.stacks.list.iter().zip(&self.counts) {
            let stack: Vec<u64> = stack.iter().map(|&at| addresses[at as usize]).collect();
            self.write_record(count, &stack, out)?;
        }
        self.write_record(TRAILER.count, &[0], out)?;
        mappings
            .iter()
            .try_for_each(|mapping| writeln!(out, "{mapping}"))
    }

    fn write_record(&self, count: u64, words: &[u64], out: &mut dyn Write) -> io::Result<()> {
        let mut out = binrw::io::NoSeek::new(out);
        let (endian, width) = (self.word.endian.into(), (self.word.width,));
        let depth = words.len() as u64;
        let written = (RecordHead { count, depth }.write_options(&mut out, endian, width))
            .and_then(|()| {
                words
                    .iter()
                    .try_for_each(|at| word::write(at, &mut out, endian, width))
            });
        written.map_err(|error| match error {
            binrw::Error::Io(error) => error,
            other => io::Error::other(other.to_string()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Endian;

    fn encoded(words: &[u64], word: Word) -> Vec<u8> {
        let size = word.width.bytes();
        let encode = |value: &u64| match word.endian {
            Endian::Little => value.to_le_bytes()[..size].to_vec(),
            Endian::Big => value.to_be_bytes()[8 - size..].to_vec(),
        };
        words.iter().flat_map(encode).collect()
    }

    #[test]
    fn every_word_shape_reads_and_writes_back() {
        for word in Word::ALL {
            let mut bytes = encoded(&[0, 3, 0, 1000, 0, 7, 2, 0x1010, 0x1020, 0, 1, 0], word);
            bytes.extend(b"00001000-00002000 r-xp 00000000 00:00 0 /app\n");
            let profile = CpuProfile::parse(&bytes).unwrap();
            assert_eq!((profile.word, profile.period_microseconds), (word, 1000));
            assert_eq!(
                (&profile.counts[..], profile.stacks.list.get(0)),
                (&[7][..], &[0, 1][..])
            );
            let (mappings, mut written) = (&profile.mappings.as_ref().unwrap().list, Vec::new());
            profile
                .write_moved(|at| at.0, mappings, &mut written)
                .unwrap();
            assert_eq!(written, bytes);
        }
    }

    #[test]
    fn a_depth_past_the_end_of_the_file_allocates_nothing() {
        let bytes = encoded(&[0, 3, 0, 1000, 0, 1, u64::MAX >> 4, 5], Word::ALL[0]);
        let profile = CpuProfile::parse(&bytes).unwrap();
        assert_eq!((profile.stacks.len(), profile.dropped), (0, 24));
    }
}
