//! Reads a file as one given dialect, width and byte order.

use std::borrow::Cow;
use std::io::Cursor;

use binrw::BinRead;

use super::histogram::Histogram;
use super::raw::{self, Tag};
use super::records::{Arc, Block, Damage, Dialect, Gmon, Layout};
use crate::address::{RuntimeAddress, Width, Word};
use crate::text::{counted, grouped};
use crate::{Error, ErrorKind, Result};

/// One way to read a file, and how far it got.
pub(super) struct Reading<'a> {
    pub gmon: Gmon<'a>,
    pub damage: Option<Damage>,
    /// The span and the number of bins that the first histogram claims, even if it is cut short.
    pub first_histogram: Option<(u64, u64)>,
    cursor: Cursor<&'a [u8]>,
    /// Where the record that is being read starts.
    record: usize,
}

impl<'a> Reading<'a> {
    /// Reads as much of `bytes` as is whole, taking them for a file of this dialect and word.
    /// `wide_block_lengths` is glibc's variant of the basic-block record.
    pub(super) fn new(
        bytes: &'a [u8],
        dialect: Dialect,
        word: Word,
        wide_block_lengths: bool,
    ) -> Self {
        let layout = Layout {
            wide_block_lengths,
            ..Layout::default()
        };
        let gmon = Gmon {
            dialect,
            word,
            histograms: Vec::new(),
            arcs: Vec::new(),
            blocks: Vec::new(),
            layout,
            has_narrow_counts: false,
        };
        let mut reading = Self {
            gmon,
            damage: None,
            first_histogram: None,
            cursor: Cursor::new(bytes),
            record: 0,
        };
        let read = match dialect {
            Dialect::Bsd44 | Dialect::Bsd => reading.read_bsd(),
            Dialect::Gnu => reading.read_gnu(),
            Dialect::Shobj => reading.read_ld_profile(),
        };
        reading.damage = read.err().map(|error| Damage {
            offset: reading.record,
            error,
        });
        reading
    }

    /// Reads a file of either BSD dialect: a header, one histogram, and arcs to the end.
    fn read_bsd(&mut self) -> Result<()> {
        let width = self.width();
        let raw::BsdHeader { bounds, size } = self.read_struct((width,), "the header")?;
        let mut rate = 0;
        if self.gmon.dialect == Dialect::Bsd44 {
            let extension: raw::Bsd44Extension = self.read_struct((), "the header")?;
            (rate, self.gmon.layout.spare) = (extension.rate, extension.spare);
        } else if width == Width::Bits64 && has_alpha_padding(&bounds, size) {
            self.gmon.layout.padding = Some(self.read_struct((), "the header")?);
        }
        let length = u64::from(size).checked_sub(self.cursor.position()).ok_or_else(|| {
            let cause = format!("the header says that it and the histogram take {size} bytes, less than the header alone");
            Error::malformed(cause).at_byte(2 * width.bytes() as u64)
        })?;
        self.read_bins(&bounds, length, rate, Histogram::SECONDS)?;
        self.gmon
            .arcs
            .reserve(self.rest().len() / (3 * width.bytes()));
        while self.start_record() {
            self.read_arc(width)?;
        }
        Ok(())
    }

    /// Reads a GNU file: a header, and then tagged records in any order. Notes that order, so that the
    /// file can be written again as it was.
    fn read_gnu(&mut self) -> Result<()> {
        self.read_gnu_header()?;
        while self.start_record() {
            let byte: u8 = self.read_struct((), "a tag")?;
            let tag = *Tag::ALL
                .get(usize::from(byte))
                .ok_or_else(|| self.unknown_tag_error(byte.into()))?;
            match tag {
                Tag::Histogram => self.read_gnu_histogram()?,
                Tag::Arc => self.read_arc(Width::Bits32)?,
                Tag::Blocks => self.read_basic_blocks()?,
            }
            match self.gmon.layout.order.last_mut() {
                Some((last, run)) if *last == tag => *run += 1,
                _ => self.gmon.layout.order.push((tag, 1)),
            }
        }
        Ok(())
    }

    /// Reads an `LD_PROFILE` file: a histogram, a counted list of arcs, and room for more.
    fn read_ld_profile(&mut self) -> Result<()> {
        self.read_gnu_header()?;
        self.expect_wide_tag(Tag::Histogram)?;
        self.read_gnu_histogram()?;
        self.expect_wide_tag(Tag::Arc)?;
        for _ in 0..self.read_struct::<u32>((), "the number of arcs")? {
            self.start_record();
            self.read_arc(Width::Bits32)?;
        }
        self.gmon.layout.unused = self.rest();
        Ok(())
    }

    /// Reads the header of a GNU file, and keeps what is needed to write it again: its spare bytes,
    /// and whether its version is 0.
    fn read_gnu_header(&mut self) -> Result<()> {
        let header: raw::GnuHeader = self.read_struct((), "the header")?;
        self.gmon.layout.spare = header.spare;
        self.gmon.layout.version_0 = (header.version == 0).then(Vec::new);
        Ok(())
    }

    /// Reads a tag of four bytes, as `LD_PROFILE` writes it, and refuses any but `expected`.
    fn expect_wide_tag(&mut self, expected: Tag) -> Result<()> {
        self.start_record();
        let tag: u32 = self.read_struct((), "a tag")?;
        if tag == expected as u32 {
            Ok(())
        } else {
            Err(self.unknown_tag_error(tag))
        }
    }

    /// Reads a histogram's header and its bins, and adds the histogram to the file's.
    fn read_gnu_histogram(&mut self) -> Result<()> {
        let header: raw::GnuHistogram =
            self.read_struct((self.width(),), "the header of a histogram")?;
        self.read_bins(
            &header.bounds,
            2 * u64::from(header.bins),
            header.rate,
            header.unit,
        )
    }

    /// Takes the next `length` bytes as the bins of a histogram with this header, and adds it to the
    /// file's. The span and the bin count of the first are noted even if it is cut short.
    fn read_bins(
        &mut self,
        bounds: &raw::Bounds,
        length: u64,
        rate: u32,
        unit: [u8; 16],
    ) -> Result<()> {
        let (low, high) = (RuntimeAddress(bounds.low.0), RuntimeAddress(bounds.high.0));
        let mut histogram = Histogram {
            low,
            high,
            rate,
            unit,
            word: self.gmon.word,
            bytes: Cow::default(),
        };
        self.first_histogram
            .get_or_insert((histogram.span(), length / 2));
        let bytes = self.take(length).ok_or_else(|| {
            let missing = grouped(length - self.rest().len() as u64);
            self.truncation_error(&format!(
                "a histogram of {}, {missing} bytes short of its end",
                counted(length / 2, "bin")
            ))
        })?;
        histogram.bytes = bytes.into();
        self.gmon.histograms.push(histogram);
        Ok(())
    }

    /// Reads one arc, whose count is `count_width` wide, and adds it to the file's.
    fn read_arc(&mut self, count_width: Width) -> Result<()> {
        let raw::Arc { from, to, count } =
            self.read_struct((self.width(), count_width), "an arc")?;
        self.gmon.arcs.push(Arc {
            from: RuntimeAddress(from.0),
            to: RuntimeAddress(to.0),
            count: count.0,
        });
        Ok(())
    }

    /// Reads one GNU record of basic-block counts, and adds it to the file's. In version 0 it also keeps the
    /// record's name and each block's source, to write them again.
    fn read_basic_blocks(&mut self) -> Result<()> {
        const WHAT: &str = "a record of basic blocks";
        let is_version_0 = self.gmon.layout.version_0.is_some();
        let raw::Word(length) = self.read_struct((self.gmon.block_length_width(),), WHAT)?;
        let name = if is_version_0 {
            self.read_c_string()
                .ok_or_else(|| self.truncation_error(WHAT))?
        } else {
            &[]
        };
        let mut blocks = Vec::new();
        for _ in 0..length {
            let raw::Block(first, second) = self.read_struct((self.width(),), WHAT)?;
            blocks.push(if is_version_0 {
                let source = self
                    .read_block_source()
                    .ok_or_else(|| self.truncation_error(WHAT))?;
                Block {
                    address: RuntimeAddress(second.0),
                    count: first.0,
                    source,
                }
            } else {
                Block {
                    address: RuntimeAddress(first.0),
                    count: second.0,
                    source: Vec::new(),
                }
            });
        }
        if let Some(names) = &mut self.gmon.layout.version_0 {
            names.push(name);
        }
        self.gmon.blocks.push(blocks);
        Ok(())
    }

    /// Reads the function's name, the file's name and the line that follow a block in version 0.
    fn read_block_source(&mut self) -> Option<Vec<u8>> {
        Some([self.read_c_string()?, self.read_c_string()?, self.take(4)?].concat())
    }

    fn width(&self) -> Width {
        self.gmon.word.width
    }

    /// Marks the start of the next record, so that damage is reported from here. Returns whether
    /// any bytes are left.
    fn start_record(&mut self) -> bool {
        self.record = self.cursor.position() as usize;
        !self.rest().is_empty()
    }

    /// Reads one fixed-size record. `what` names it, for the error if the file ends in it.
    fn read_struct<T: BinRead>(&mut self, arguments: T::Args<'_>, what: &str) -> Result<T> {
        T::read_options(&mut self.cursor, self.gmon.word.endian.into(), arguments)
            .map_err(|_| self.truncation_error(what))
    }

    fn rest(&self) -> &'a [u8] {
        &self.cursor.get_ref()[self.cursor.position() as usize..]
    }

    /// Takes the next `length` bytes, unless the file has fewer.
    fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let bytes = self.rest().get(..usize::try_from(length).ok()?)?;
        self.cursor.set_position(self.cursor.position() + length);
        Some(bytes)
    }

    /// Takes a C string, with its terminator.
    fn read_c_string(&mut self) -> Option<&'a [u8]> {
        self.take(memchr::memchr(0, self.rest())? as u64 + 1)
    }

    fn truncation_error(&self, inside: &str) -> Error {
        let cause = format!("the file is truncated: it ends inside {inside}");
        Error::new(ErrorKind::Truncated, cause).at_byte(self.cursor.get_ref().len() as u64)
    }

    fn unknown_tag_error(&self, tag: u32) -> Error {
        Error::malformed(format!("a record has the unknown tag {tag}")).at_byte(self.record as u64)
    }
}

/// Whether an old BSD header ends in Alpha's four bytes of padding. The only sign is that the bins
/// divide the span evenly with them, and not without.
fn has_alpha_padding(bounds: &raw::Bounds, size: u32) -> bool {
    let span = bounds.high.0.wrapping_sub(bounds.low.0);
    let divides =
        |header: u32| span.checked_rem((size.saturating_sub(header) / 2).into()) == Some(0);
    divides(24) && !divides(20)
}
