//! A process's memory, read by address from the file that holds it.

use std::io::Cursor;
use std::ops::Range;

use binrw::BinRead;

use super::Ranges;
use crate::address::Width;
use crate::files::Input;
use crate::format::elf_core::{Machine, Segment, window};

#[derive(Debug)]
pub(crate) struct Memory {
    input: Input,
    pub machine: Machine,
    /// The mappings, in the order of their addresses.
    pub segments: Vec<Segment>,
    extents: Vec<Extent>,
    /// What the file holds, less its holes: those are pages that were never written.
    pub written: Ranges,
    /// What the file holds.
    pub present: Ranges,
}

/// Addresses that are next to each other in the file too.
#[derive(Debug)]
struct Extent {
    start: u64,
    bytes: Range<usize>,
}

impl Extent {
    fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }
}

impl Memory {
    pub(crate) fn new(input: Input, machine: Machine, segments: Vec<Segment>) -> Self {
        let mut extents: Vec<Extent> = Vec::new();
        for segment in &segments {
            let length = window(input.bytes(), segment.offset, segment.dumped).len();
            let offset = segment.offset as usize;
            match extents.last_mut() {
                _ if length == 0 => {}
                Some(last) if (last.addresses().end, last.bytes.end) == (segment.start, offset) => {
                    last.bytes.end += length;
                }
                _ => extents.push(Extent {
                    start: segment.start,
                    bytes: offset..offset + length,
                }),
            }
        }
        let holes = holes(&input);
        let written = extents.iter().flat_map(|extent| {
            let offset = extent.bytes.start as u64;
            let address = move |place| extent.start + (place - offset);
            (holes.outside(offset..extent.bytes.end as u64))
                .map(move |data| address(data.start)..address(data.end))
        });
        Self {
            written: written.collect(),
            present: extents.iter().map(Extent::addresses).collect(),
            input,
            machine,
            segments,
            extents,
        }
    }

    pub(crate) fn width(&self) -> Width {
        self.machine.word().width
    }

    /// The bytes in a pointer.
    pub(crate) fn word_size(&self) -> u64 {
        self.width().bytes() as u64
    }

    /// What was dumped, and is past the end of the file.
    pub(crate) fn cut_off(&self) -> Ranges {
        let dumped = self
            .segments
            .iter()
            .map(|segment| segment.start..segment.start + segment.dumped);
        dumped.collect::<Ranges>().without(&self.present)
    }

    /// The mapping that holds `address`.
    pub(crate) fn segment(&self, address: u64) -> Option<&Segment> {
        let index = self
            .segments
            .partition_point(|segment| segment.end <= address);
        self.segments
            .get(index)
            .filter(|segment| segment.start <= address)
    }

    /// The bytes from `address` on, as far as they are in one piece; none if it was not dumped.
    pub(crate) fn starting_at(&self, address: u64) -> &[u8] {
        let after = self
            .extents
            .partition_point(|extent| extent.start <= address);
        self.extents[..after].last().map_or(&[], |extent| {
            let bytes = &self.input.bytes()[extent.bytes.clone()];
            window(bytes, address - extent.start, u64::MAX)
        })
    }

    /// As [`starting_at`](Self::starting_at), and at most `length` bytes.
    pub(crate) fn up_to(&self, address: u64, length: u64) -> &[u8] {
        window(self.starting_at(address), 0, length)
    }

    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        self.machine.word().read(self.starting_at(address))
    }

    /// The word `index` words from `address`, in either direction.
    pub(crate) fn word_at(&self, address: u64, index: i64) -> Option<u64> {
        self.word(address.checked_add_signed(index * self.word_size().cast_signed())?)
    }

    pub(crate) fn record<T: BinRead>(&self, address: u64, arguments: T::Args<'_>) -> Option<T> {
        T::read_le_args(&mut Cursor::new(self.starting_at(address)), arguments).ok()
    }

    /// The parts of `range` that were written and dumped, each with its address.
    pub(crate) fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.written.inside(range).flat_map(move |mut part| {
            std::iter::from_fn(move || {
                let piece = (part.start, self.up_to(part.start, part.end - part.start));
                part.start += piece.1.len() as u64;
                (!piece.1.is_empty()).then_some(piece)
            })
        })
    }

    /// The aligned words of `range` that were written and dumped, each with its address.
    pub(crate) fn words(&self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let size = self.word_size();
        self.aligned_pieces(range).flat_map(move |(start, bytes)| {
            (start..).step_by(size as usize).zip(self.words_of(bytes))
        })
    }

    /// As [`pieces`](Self::pieces), each starting at a whole word.
    pub(crate) fn aligned_pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.pieces(range).map(|(start, bytes)| {
            let skipped = start.wrapping_neg() % self.word_size();
            (start + skipped, window(bytes, skipped, u64::MAX))
        })
    }

    pub(crate) fn words_of(&self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        let word = self.machine.word();
        (bytes.chunks_exact(word.width.bytes())).filter_map(move |bytes| word.read(bytes))
    }
}

/// The holes of a sparse file. Reading one through the map would fill memory with zeros.
#[cfg(target_os = "linux")]
fn holes(input: &Input) -> Ranges {
    use nix::errno::Errno;
    use nix::unistd::{Whence, lseek64};

    let length = input.bytes().len() as i64;
    let mut place = 0;
    let next_hole = || {
        let start = lseek64(input.file()?, place, Whence::SeekHole).ok()?;
        place = match lseek64(input.file()?, start, Whence::SeekData) {
            Err(Errno::ENXIO) => length,
            data => data.ok()?,
        };
        (start < place).then_some(start as u64..place as u64)
    };
    std::iter::from_fn(next_hole).collect()
}

#[cfg(not(target_os = "linux"))]
fn holes(_: &Input) -> Ranges {
    Ranges::default()
}

/// Asks the processor to fetch `value` into its cache, and does not wait for it.
#[inline(always)]
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    expect(unsafe_code)
)]
pub(crate) fn prefetch<T>(value: &T) {
    let pointer = std::ptr::from_ref(value);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and cannot fault, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(pointer.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) pointer, options(nostack, readonly, preserves_flags));
    }
    let _ = pointer;
}
