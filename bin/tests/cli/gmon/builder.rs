//! Writes a gmon.out field by field, for producers that cannot run here.

use crate::harness::Scratch;

use super::hex;

/// A histogram's `low` and `high`, its number of bins, and the position and count of some of them.
pub(super) struct Bins(pub u64, pub u64, pub usize, pub Vec<(usize, u16)>);

impl Bins {
    /// One bin of two bytes, as OpenOCD and the recorder write for an isolated sample.
    pub(super) fn single(address: u64, count: u16) -> Self {
        Self(address & !1, (address & !1) + 2, 1, vec![(0, count)])
    }

    /// Bins of `width` bytes over `low..high`, with samples at some addresses.
    pub(super) fn over(low: u64, high: u64, width: u64, samples: &[(u64, u16)]) -> Self {
        let hits = samples
            .iter()
            .map(|&(at, count)| (((at - low) / width) as usize, count));
        Self(low, high, ((high - low) / width) as usize, hits.collect())
    }

    /// Bins are little-endian in every file that these tests make.
    fn bytes(&self) -> Vec<u8> {
        let mut counts = vec![0_u16; self.2];
        for &(bin, count) in &self.3 {
            counts[bin] = count;
        }
        counts.into_iter().flat_map(u16::to_le_bytes).collect()
    }
}

pub(super) struct GmonBuilder {
    address_bytes: usize,
    is_big_endian: bool,
    bytes: Vec<u8>,
}

impl GmonBuilder {
    pub(super) fn new(address_bytes: usize) -> Self {
        Self {
            address_bytes,
            is_big_endian: false,
            bytes: Vec::new(),
        }
    }

    pub(super) fn big_endian(self) -> Self {
        Self {
            is_big_endian: true,
            ..self
        }
    }

    fn put(&mut self, size: usize, values: &[u64]) {
        for value in values {
            if self.is_big_endian {
                self.bytes.extend(&value.to_be_bytes()[8 - size..]);
            } else {
                self.bytes.extend(&value.to_le_bytes()[..size]);
            }
        }
    }

    /// A file in the GNU dialect, at 100 Hz. An arc is `[from, to, count]`.
    pub(super) fn gnu(mut self, histograms: &[Bins], arcs: &[[u64; 3]]) -> Vec<u8> {
        self.bytes.extend(b"gmon");
        self.put(4, &[1, 0, 0, 0]);
        for bins in histograms {
            self.put(1, &[0]);
            self.put(self.address_bytes, &[bins.0, bins.1]);
            self.put(4, &[bins.2 as u64, 100]);
            self.bytes.extend(b"seconds\0\0\0\0\0\0\0\0s");
            self.bytes.extend(bins.bytes());
        }
        for arc in arcs {
            self.put(1, &[1]);
            self.put(self.address_bytes, &arc[..2]);
            self.put(4, &arc[2..]);
        }
        self.bytes
    }

    /// A file in the 4.4BSD dialect, at 100 Hz.
    pub(super) fn bsd44(mut self, bins: &Bins, arcs: &[[u64; 3]]) -> Vec<u8> {
        let size = 2 * self.address_bytes + 24 + 2 * bins.2;
        self.put(self.address_bytes, &[bins.0, bins.1]);
        self.put(4, &[size as u64, 0x51879, 100, 0, 0, 0]);
        self.bytes.extend(bins.bytes());
        self.put(self.address_bytes, &arcs.concat());
        self.bytes
    }
}

/// The static address of a symbol.
pub(super) fn address(scratch: &Scratch, binary: &str, symbol: &str) -> u64 {
    let document = scratch
        .gmonfix(&format!("symbols {binary} {symbol} --format json"))
        .json();
    hex(document["symbols"][0]["address"].as_str().unwrap())
}

/// Where the call from `caller` to `callee` returns to, as objdump listed it in `BINARY.calls`.
pub(super) fn return_address(scratch: &Scratch, binary: &str, caller: &str, callee: &str) -> u64 {
    let calls = scratch.text(&format!("{binary}.calls"));
    let prefix = format!("{caller} {callee} ");
    hex(calls
        .lines()
        .find_map(|line| line.strip_prefix(&prefix))
        .unwrap())
}
