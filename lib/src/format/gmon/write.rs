//! Writes the records in their dialect.

use std::io::{self, Cursor, Write};
use std::path::Path;

use binrw::BinWrite;

use super::histogram::Histogram;
use super::raw::{self, BSD44_VERSION, SHOBJ_VERSION, Tag};
use super::records::{Arc, Block, Dialect, Gmon};
use crate::address::Width;
use crate::files::Output;

impl Gmon<'_> {
    /// Writes the file to `path`, which is replaced only once all of it has been written.
    pub fn save(&self, path: impl AsRef<Path>) -> crate::Result<()> {
        Output::new(path.as_ref(), None::<&Path>)?.write(|out| self.write(out))
    }

    /// Writes the file's bytes.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = RecordWriter {
            gmon: self,
            out,
            pending: Cursor::default(),
        };
        match self.dialect {
            Dialect::Bsd44 | Dialect::Bsd => writer.write_bsd()?,
            Dialect::Gnu => writer.write_gnu()?,
            Dialect::Shobj => writer.write_ld_profile()?,
        }
        writer.write_bytes(self.layout.unused)
    }
}

struct RecordWriter<'a> {
    gmon: &'a Gmon<'a>,
    out: &'a mut dyn Write,
    /// Fixed-size records, which binrw writes a field at a time.
    pending: Cursor<Vec<u8>>,
}

impl RecordWriter<'_> {
    /// Writes the file in the old BSD or the 4.4BSD dialect: a header, the bins, and then the arcs.
    fn write_bsd(&mut self) -> io::Result<()> {
        let Gmon {
            dialect,
            word,
            layout,
            histograms,
            arcs,
            ..
        } = self.gmon;
        let is_bsd44 = *dialect == Dialect::Bsd44;
        let rest_of_header = if is_bsd44 {
            20
        } else {
            layout.padding.map_or(0, |padding| padding.len())
        };
        for histogram in histograms {
            let size =
                length_as_u32(2 * word.width.bytes() + 4 + rest_of_header + histogram.bytes.len())?;
            self.write_struct(
                &raw::BsdHeader {
                    bounds: bounds_of(histogram),
                    size,
                },
                (word.width,),
            )?;
            if is_bsd44 {
                self.write_struct(
                    &raw::Bsd44Extension {
                        version: BSD44_VERSION,
                        rate: histogram.rate,
                        spare: layout.spare,
                    },
                    (),
                )?;
            } else {
                self.write_struct(&layout.padding, ())?;
            }
            self.write_bytes(&histogram.bytes)?;
        }
        arcs.iter()
            .try_for_each(|arc| self.write_arc(arc, word.width))
    }

    /// Writes a GNU file: its header, its records in the order in which they were read, and then any that
    /// were added since.
    fn write_gnu(&mut self) -> io::Result<()> {
        let Gmon {
            layout,
            histograms,
            arcs,
            blocks,
            ..
        } = self.gmon;
        self.write_struct(
            &raw::GnuHeader {
                version: layout.version_0.is_none().into(),
                spare: layout.spare,
            },
            (),
        )?;
        let (mut histograms, mut arcs, mut blocks) =
            (histograms.iter(), arcs.iter(), blocks.iter().enumerate());
        // The order that they were read in, and then any that were added since.
        for (tag, run) in layout
            .order
            .iter()
            .copied()
            .chain(Tag::ALL.map(|tag| (tag, usize::MAX)))
        {
            let byte = tag as u8;
            match tag {
                Tag::Histogram => histograms.by_ref().take(run).try_for_each(|histogram| {
                    self.write_struct(&byte, ())?;
                    self.write_gnu_histogram(histogram)
                }),
                Tag::Arc => arcs.by_ref().take(run).try_for_each(|arc| {
                    self.write_struct(&byte, ())?;
                    self.write_arc(arc, Width::Bits32)
                }),
                Tag::Blocks => blocks.by_ref().take(run).try_for_each(|(record, blocks)| {
                    self.write_struct(&byte, ())?;
                    self.write_basic_blocks(
                        blocks,
                        layout.version_0.as_ref().map(|names| names[record]),
                    )
                }),
            }?;
        }
        Ok(())
    }

    /// Writes the file as glibc's `LD_PROFILE` does: a header, the histogram, and a counted list of arcs.
    fn write_ld_profile(&mut self) -> io::Result<()> {
        let Gmon {
            layout,
            histograms,
            arcs,
            ..
        } = self.gmon;
        self.write_struct(
            &raw::GnuHeader {
                version: SHOBJ_VERSION,
                spare: layout.spare,
            },
            (),
        )?;
        for histogram in histograms {
            self.write_struct(&(Tag::Histogram as u32), ())?;
            self.write_gnu_histogram(histogram)?;
        }
        self.write_struct(&[Tag::Arc as u32, length_as_u32(arcs.len())?], ())?;
        arcs.iter()
            .try_for_each(|arc| self.write_arc(arc, Width::Bits32))
    }

    /// Writes a histogram's header and its bins, without the tag before them.
    fn write_gnu_histogram(&mut self, histogram: &Histogram<'_>) -> io::Result<()> {
        let Histogram {
            rate, unit, word, ..
        } = *histogram;
        let bins = histogram.bins();
        self.write_struct(
            &raw::GnuHistogram {
                bounds: bounds_of(histogram),
                bins: length_as_u32(bins)?,
                rate,
                unit,
            },
            (word.width,),
        )?;
        self.write_bytes(&histogram.bytes[..2 * bins])
    }

    fn write_arc(&mut self, arc: &Arc, count_width: Width) -> io::Result<()> {
        let [from, to, count] = [arc.from.0, arc.to.0, arc.count].map(raw::Word);
        self.write_struct(
            &raw::Arc { from, to, count },
            (self.gmon.word.width, count_width),
        )
    }

    /// Writes one GNU record of basic-block counts. In version 0 it starts with a name.
    fn write_basic_blocks(
        &mut self,
        blocks: &[Block],
        version_0_name: Option<&[u8]>,
    ) -> io::Result<()> {
        self.write_struct(
            &raw::Word(blocks.len() as u64),
            (self.gmon.block_length_width(),),
        )?;
        self.pending.write_all(version_0_name.unwrap_or_default())?;
        for block in blocks {
            let [address, count] = [block.address.0, block.count].map(raw::Word);
            let record = if version_0_name.is_some() {
                raw::Block(count, address)
            } else {
                raw::Block(address, count)
            };
            self.write_struct(&record, (self.gmon.word.width,))?;
            if version_0_name.is_some() {
                self.pending.write_all(&block.source)?;
            }
        }
        Ok(())
    }

    /// Encodes one fixed-size record, and keeps it pending until the next `write_bytes`.
    fn write_struct<T: BinWrite>(&mut self, record: &T, arguments: T::Args<'_>) -> io::Result<()> {
        record
            .write_options(&mut self.pending, self.gmon.word.endian.into(), arguments)
            .map_err(io::Error::other)
    }

    /// Writes what is pending, and then `bytes` without a copy.
    fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out
            .write_all(&std::mem::take(&mut self.pending).into_inner())?;
        self.out.write_all(bytes)
    }
}

fn bounds_of(histogram: &Histogram<'_>) -> raw::Bounds {
    raw::Bounds {
        low: raw::Word(histogram.low.0),
        high: raw::Word(histogram.high.0),
    }
}

/// Converts a length for a field of 32 bits, or fails if it does not fit.
fn length_as_u32(length: usize) -> io::Result<u32> {
    u32::try_from(length).map_err(|_| io::Error::other("a record is too long for this dialect"))
}
