//! A process's memory, read by address from the file that holds it.
//!
//! Addresses are plain numbers here, because any word that is read may turn out to be one.

use std::io::Cursor;
use std::ops::Range;

use binrw::BinRead;

use super::ranges::Ranges;
use crate::address::Width;
use crate::files::Input;
use crate::format::elf_core::{CoreSegment, Machine, window};

/// The smallest page of any machine whose processes can be scanned.
pub(crate) const MIN_PAGE_SIZE: u64 = 4096;

#[derive(Debug)]
pub(crate) struct Memory {
    input: Input,
    pub machine: Machine,
    /// The process's mappings, in the order of their addresses.
    pub segments: Vec<CoreSegment>,
    extents: Vec<FileExtent>,
    /// The addresses whose contents are known.
    pub present: Ranges,
    /// The part of `present` that may hold anything but zeros. The rest was never written.
    pub written: Ranges,
}

/// A range of addresses whose bytes lie next to each other in the file.
#[derive(Debug)]
pub(super) struct FileExtent {
    pub address: u64,
    pub bytes: Range<usize>,
}

impl FileExtent {
    pub(super) fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

impl Memory {
    /// The memory whose bytes `input` holds at `extents`. Those must be disjoint, in the order of
    /// their addresses, and inside `input`. Extents that continue each other are joined.
    pub(super) fn new(
        input: Input,
        machine: Machine,
        segments: Vec<CoreSegment>,
        mut extents: Vec<FileExtent>,
        present: Ranges,
        written: Ranges,
    ) -> Self {
        extents.dedup_by(|next, kept| {
            let continues =
                kept.addresses().end == next.address && kept.bytes.end == next.bytes.start;
            if continues {
                kept.bytes.end = next.bytes.end;
            }
            continues
        });
        Self {
            input,
            machine,
            segments,
            extents,
            present,
            written,
        }
    }

    /// Forgets the contents of `ranges`, for which the file holds only filler.
    pub(super) fn discard(&mut self, ranges: &Ranges) {
        self.present = self.present.without(ranges);
        self.written = self.written.without(ranges);
        let mut kept = Vec::new();
        for extent in &self.extents {
            for part in ranges.outside(extent.addresses()) {
                let start = extent.bytes.start + (part.start - extent.address) as usize;
                kept.push(FileExtent {
                    address: part.start,
                    bytes: start..start + (part.end - part.start) as usize,
                });
            }
        }
        self.extents = kept;
    }

    pub(crate) fn width(&self) -> Width {
        self.machine.word().width
    }

    /// The number of bytes in a pointer.
    pub(crate) fn word_size(&self) -> u64 {
        self.width().bytes() as u64
    }

    /// The mapping that holds `address`.
    pub(crate) fn segment_at(&self, address: u64) -> Option<&CoreSegment> {
        let index = self
            .segments
            .partition_point(|segment| segment.end <= address);
        self.segments
            .get(index)
            .filter(|segment| segment.start <= address)
    }

    /// The addresses of the mappings that `is_chosen` picks.
    pub(crate) fn segments_where(&self, is_chosen: impl Fn(&CoreSegment) -> bool) -> Ranges {
        let chosen = self.segments.iter().filter(|segment| is_chosen(segment));
        chosen.map(CoreSegment::range).collect()
    }

    /// The start of each written page in `ranges`, in order.
    pub(crate) fn written_pages(&self, ranges: &Ranges) -> impl Iterator<Item = u64> {
        let written = ranges.iter().flat_map(|range| self.written.inside(range));
        written.flat_map(|it| {
            (it.start.next_multiple_of(MIN_PAGE_SIZE)..it.end).step_by(MIN_PAGE_SIZE as usize)
        })
    }

    /// Whether the process could write to `address`, and what it held there is not known. A link
    /// that leads to such an address is no sign of damage.
    pub(crate) fn is_missing(&self, address: u64) -> bool {
        self.segment_at(address)
            .is_some_and(|segment| segment.writable)
            && !self.present.contains(address)
    }

    /// The bytes from `address` on, as far as they are in one piece. There are none if the file
    /// does not hold that address.
    pub(crate) fn bytes_from(&self, address: u64) -> &[u8] {
        let after = self
            .extents
            .partition_point(|extent| extent.address <= address);
        let Some(extent) = self.extents[..after].last() else {
            return &[];
        };
        let bytes = &self.input.bytes()[extent.bytes.clone()];
        window(bytes, address - extent.address, u64::MAX)
    }

    /// The first `length` of the [`bytes_from`](Self::bytes_from) `address`, or all if fewer.
    pub(crate) fn bytes_at(&self, address: u64, length: u64) -> &[u8] {
        window(self.bytes_from(address), 0, length)
    }

    /// The pointer-sized number at `address`.
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        self.machine.word().read(self.bytes_from(address))
    }

    /// The word that is `index` words after `address`.
    pub(crate) fn nth_word(&self, address: u64, index: u64) -> Option<u64> {
        self.word(address.checked_add(index * self.word_size())?)
    }

    /// The structure at `address`.
    pub(crate) fn record<T: BinRead>(&self, address: u64, arguments: T::Args<'_>) -> Option<T> {
        T::read_le_args(&mut Cursor::new(self.bytes_from(address)), arguments).ok()
    }

    /// The parts of `range` that were written, each with its address.
    pub(crate) fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.written.inside(range).flat_map(move |mut rest| {
            std::iter::from_fn(move || {
                let address = rest.start;
                let bytes = self.bytes_at(address, rest.end - address);
                rest.start += bytes.len() as u64;
                (!bytes.is_empty()).then_some((address, bytes))
            })
        })
    }

    /// The [`pieces`](Self::pieces) of `range`, each cut so that it starts at a whole word.
    pub(crate) fn aligned_pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.pieces(range).map(|(start, bytes)| {
            let skipped = start.wrapping_neg() % self.word_size();
            (start + skipped, window(bytes, skipped, u64::MAX))
        })
    }

    /// The aligned words of `range` that were written, each after its address.
    pub(crate) fn words(&self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let size = self.word_size();
        self.aligned_pieces(range).flat_map(move |(start, bytes)| {
            let addresses = (start..).step_by(size as usize);
            addresses.zip(self.split_into_words(bytes))
        })
    }

    /// Reads `bytes` as words of the process's size.
    pub(crate) fn split_into_words(&self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        let word = self.machine.word();
        bytes
            .chunks_exact(word.width.bytes())
            .filter_map(move |bytes| word.read(bytes))
    }
}
