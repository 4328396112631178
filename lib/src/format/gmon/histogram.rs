use std::borrow::Cow;

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use crate::address::{Endian, RuntimeAddress, Word};

/// Samples of the program counter, in bins of equal width between two addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram<'a> {
    pub(crate) low: RuntimeAddress,
    pub(crate) high: RuntimeAddress,
    /// Zero where the dialect has none.
    pub(crate) rate: u32,
    /// Fifteen bytes of name, and one of abbreviation.
    pub(crate) unit: [u8; 16],
    pub(crate) word: Word,
    /// The bins, as the file has them: tens of megabytes for a large program, nearly all zero.
    pub(crate) bytes: Cow<'a, [u8]>,
}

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

    /// Samples a unit, if the file says.
    pub fn rate(&self) -> Option<u32> {
        (self.rate != 0).then_some(self.rate)
    }

    /// What the samples measure; nearly always `seconds`.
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

    fn decode<'c>(&self, bytes: &[u8], counts: &'c mut [u16]) -> &'c [u16] {
        let (counts, bytes) = (&mut counts[..bytes.len() / 2], &bytes[..bytes.len() & !1]);
        match self.word.endian {
            Endian::Little => LittleEndian::read_u16_into(bytes, counts),
            Endian::Big => BigEndian::read_u16_into(bytes, counts),
        }
        counts
    }

    /// Adds `count` to a bin, and returns what had no room there.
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

    /// The bytes of code that it covers. glibc's subtraction can leave `high` wrapped below `low`.
    pub(crate) fn span(&self) -> u64 {
        self.word.width.wrap(self.high.0.wrapping_sub(self.low.0))
    }

    /// Where a bin starts, in bytes from `low`. Like gprof, it counts in units of two bytes.
    pub(crate) fn bin_offset(&self, bin: usize) -> u64 {
        let units_a_bin = (self.span() / 2) as f64 / self.bins() as f64;
        ((units_a_bin * bin as f64) as u64).saturating_mul(2)
    }

    /// Where `profil` starts a bin. Its scale is rounded down to a 65,536th, so in a large program
    /// that is some bytes after [`bin_offset`](Self::bin_offset).
    pub(crate) fn profil_offset(&self, bin: usize) -> u64 {
        let scale = (self.bytes.len() as f64 / self.span() as f64 * 65536.0).floor();
        (2.0 * 65536.0 * bin as f64 / scale) as u64
    }
}
