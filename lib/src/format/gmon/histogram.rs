//! Samples of the program counter.

use std::borrow::Cow;
use std::ops::Range;

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use crate::address::{Endian, RuntimeAddress, Word};
use crate::{Error, ErrorKind, Result};

/// The scale at which `profil` gives each two bytes of code a bin of their own.
const PROFIL_FULL_SCALE: f64 = 65_536.0;

/// Samples of the program counter, in bins of equal width between two addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram<'a> {
    pub(crate) low: RuntimeAddress,
    pub(crate) high: RuntimeAddress,
    /// Samples a unit; zero where the dialect has no rate.
    pub(crate) rate: u32,
    /// Fifteen bytes of name, and one of abbreviation.
    pub(crate) unit: [u8; 16],
    pub(crate) word: Word,
    /// The bins, as the file has them: tens of megabytes for a large program, nearly all zero.
    pub(crate) bytes: Cow<'a, [u8]>,
}

/// The position and count of a bin that is not zero.
pub(crate) type Hit = (usize, u16);

/// The most memory that the repeats of one histogram may take.
const MOST_REPEATED_BYTES: u64 = 256 << 20;

/// Bins that are decoded, or skipped for being zero, at a time.
const BATCH: usize = 32;

impl Histogram<'_> {
    pub(crate) const SECONDS: [u8; 16] = *b"seconds\0\0\0\0\0\0\0\0s";

    /// The address at which the first bin starts.
    pub fn low(&self) -> RuntimeAddress {
        self.low
    }

    /// The address at which the last bin ends.
    pub fn high(&self) -> RuntimeAddress {
        self.high
    }

    /// The number of samples in one [`unit`](Self::unit), if the file says.
    pub fn rate(&self) -> Option<u32> {
        (self.rate != 0).then_some(self.rate)
    }

    /// What the samples measure; nearly always `seconds`, which is also assumed if the file names nothing.
    pub fn unit(&self) -> Cow<'_, str> {
        match self.unit[..15].split(|&byte| byte == 0).next() {
            Some([]) | None => "seconds".into(),
            Some(name) => String::from_utf8_lossy(name.trim_ascii()),
        }
    }

    /// The number of bins.
    pub fn bins(&self) -> usize {
        self.bytes.len() / 2
    }

    /// The position and count of each bin that is not zero.
    pub fn hits(&self) -> impl Iterator<Item = (usize, u16)> {
        let batches = self.bytes.chunks(2 * BATCH).enumerate();
        batches
            .filter(|(_, bytes)| **bytes != [0; 2 * BATCH])
            .flat_map(|(batch, bytes)| {
                let mut counts = [0; BATCH];
                self.decode(bytes, &mut counts);
                (batch * BATCH..)
                    .zip(counts)
                    .filter(|&(_, count)| count != 0)
            })
    }

    /// The sum of the bins.
    pub fn samples(&self) -> u64 {
        self.hits().map(|(_, count)| u64::from(count)).sum()
    }

    /// Decodes the bins in `bytes` into `counts`, and returns the part of that which it filled.
    fn decode<'c>(&self, bytes: &[u8], counts: &'c mut [u16]) -> &'c [u16] {
        let (counts, bytes) = (&mut counts[..bytes.len() / 2], &bytes[..bytes.len() & !1]);
        match self.word.endian {
            Endian::Little => LittleEndian::read_u16_into(bytes, counts),
            Endian::Big => BigEndian::read_u16_into(bytes, counts),
        }
        counts
    }

    /// Adds `count` to a bin, which stops at 65,535. Returns the part of `count` that did not fit.
    pub(crate) fn add(&mut self, bin: usize, count: u16) -> u16 {
        let before = self.decode(&self.bytes[2 * bin..][..2], &mut [0])[0];
        let after = before.saturating_add(count);
        let bytes = &mut self.bytes.to_mut()[2 * bin..];
        match self.word.endian {
            Endian::Little => LittleEndian::write_u16(bytes, after),
            Endian::Big => BigEndian::write_u16(bytes, after),
        }
        count - (after - before)
    }

    /// Returns copies of this histogram that hold `counts`, by bin, in place of its own bins. Readers
    /// add up histograms of one range, so what overflows a bin goes into the next copy. Fails if the
    /// extra copies would pass 256 MiB.
    pub(crate) fn repeated_to_hold(
        &self,
        bins: usize,
        counts: &[(usize, u64)],
    ) -> Result<Vec<Histogram<'static>>> {
        let largest = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        let copies = largest.div_ceil(u16::MAX.into()).max(1);
        if (copies - 1).saturating_mul(2 * bins as u64) > MOST_REPEATED_BYTES {
            let cause = "a bin holds too many samples for histograms of 16-bit bins";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let empty = Histogram {
            bytes: vec![0; 2 * bins].into(),
            ..*self
        };
        let mut histograms = vec![empty; copies as usize];
        for &(bin, mut left) in counts {
            for histogram in &mut histograms {
                if left == 0 {
                    break;
                }
                let offered = u16::try_from(left).unwrap_or(u16::MAX);
                left -= u64::from(offered - histogram.add(bin, offered));
            }
        }
        Ok(histograms)
    }

    /// Returns this histogram with the two bytes of each bin exchanged.
    pub(crate) fn with_bytes_swapped(&self) -> Self {
        let mut swapped = self.clone();
        for bin in swapped.bytes.to_mut().chunks_exact_mut(2) {
            bin.swap(0, 1);
        }
        swapped
    }

    /// Whether `other` has the same bins, so that readers add the two up.
    pub(crate) fn has_same_bins(&self, other: &Histogram<'_>) -> bool {
        (self.low, self.high, self.bins()) == (other.low, other.high, other.bins())
    }

    /// The bytes of code in one bin, which need not be a whole number.
    pub(crate) fn bin_width(&self) -> f64 {
        self.span() as f64 / self.bins().max(1) as f64
    }

    /// The bytes of code that the histogram covers. glibc's subtraction of the load address can
    /// leave `high` wrapped below `low`.
    pub(crate) fn span(&self) -> u64 {
        self.word.width.wrap(self.high.0.wrapping_sub(self.low.0))
    }

    /// Whether there is a bin for each byte from `low` to `high`, both included, as stackprof has.
    pub(crate) fn has_byte_bins(&self) -> bool {
        (self.bins() as u64).checked_sub(1) == Some(self.span())
    }

    /// The code in a bin, in bytes from `low`. Like gprof, this rounds down to units of two bytes and gives
    /// at least one unit, unless there is a bin for each byte.
    pub(crate) fn bin_offsets(&self, bin: usize) -> Range<u64> {
        if self.has_byte_bins() {
            return bin as u64..bin as u64 + 1;
        }
        let units_a_bin = (self.span() / 2) as f64 / self.bins() as f64;
        let offset = |edge: usize| ((units_a_bin * edge as f64) as u64).saturating_mul(2);
        at_least_one_unit(offset(bin)..offset(bin + 1))
    }

    /// The code that `profil` counts in a bin. Its scale is rounded down to a 65,536th, so in a
    /// large program that is some bytes after [`bin_offsets`](Self::bin_offsets).
    pub(crate) fn profil_offsets(&self, bin: usize) -> Range<u64> {
        let scale = (self.bytes.len() as f64 / self.span() as f64 * PROFIL_FULL_SCALE).floor();
        let offset = |edge: usize| (2.0 * PROFIL_FULL_SCALE * edge as f64 / scale) as u64;
        at_least_one_unit(offset(bin)..offset(bin + 1))
    }
}

/// Widens a range of code to two bytes, the smallest unit that gprof counts in.
fn at_least_one_unit(offsets: Range<u64>) -> Range<u64> {
    offsets.start..offsets.end.max(offsets.start.saturating_add(2))
}
