//! A file's DWARF sections, unpacked where they are compressed.

use std::fmt::Display;
use std::ops::Range;

use gimli::{DwarfSections, RunTimeEndian, SectionId};
use object::{CompressedData, CompressionFormat, File, Object, ObjectSection};

use crate::files::Input;
use crate::{Error, ErrorKind, Result};

const MAX_UNPACKED: u64 = 4 << 30;
/// zlib cannot pass about 1,000, and real DWARF stays below 50.
const MAX_RATIO: u64 = 2000;

pub(crate) type Reader<'a> = gimli::EndianSlice<'a, RunTimeEndian>;

pub(crate) struct Sections {
    input: Input,
    endian: RunTimeEndian,
    sections: DwarfSections<Section>,
}

enum Section {
    InFile(Range<usize>),
    Unpacked(Vec<u8>),
}

impl Sections {
    pub(crate) fn read(input: &Input) -> Result<Self> {
        let read = || {
            let file = File::parse(input.bytes()).map_err(damaged)?;
            Ok(Self {
                input: input.clone(),
                endian: match file.is_little_endian() {
                    true => RunTimeEndian::Little,
                    false => RunTimeEndian::Big,
                },
                sections: DwarfSections::load(|id| section(&file, id))?,
            })
        };
        read().map_err(|error: Error| error.in_file(input.path()))
    }

    pub(crate) fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.sections.borrow(|section| {
            let bytes = match section {
                Section::InFile(range) => self.input.bytes().get(range.clone()),
                Section::Unpacked(bytes) => Some(&bytes[..]),
            };
            Reader::new(bytes.unwrap_or_default(), self.endian)
        })
    }

    pub(super) fn damaged(&self, cause: impl Display) -> Error {
        damaged(cause).in_file(self.input.path())
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::malformed(format!("cannot read its DWARF: {cause}"))
}

fn section(file: &File<'_>, id: SectionId) -> Result<Section> {
    let packed_name = || id.name().replacen('.', ".z", 1);
    let found = (file.section_by_name(id.name())).or_else(|| file.section_by_name(&packed_name()));
    let Some(section) = found else {
        return Ok(Section::InFile(0..0));
    };
    let mut packed = section.compressed_data().map_err(damaged)?;
    // object knows GNU's older header in ELF files, and MinGW's tools write it in PE files too.
    if let Some((size, data)) =
        (packed.data.strip_prefix(b"ZLIB")).and_then(<[u8]>::split_first_chunk)
    {
        packed = CompressedData {
            format: CompressionFormat::Zlib,
            data,
            uncompressed_size: u64::from_be_bytes(*size),
        };
    }
    if packed.format == CompressionFormat::None {
        let start = section.file_range().unwrap_or_default().0 as usize;
        return Ok(Section::InFile(
            start..start.saturating_add(packed.data.len()),
        ));
    }
    if packed.uncompressed_size > MAX_UNPACKED.min(MAX_RATIO * packed.data.len() as u64) {
        let cause = format!("{} claims to unpack to more than the limit", id.name());
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    let bytes = packed.decompress().map_err(damaged)?;
    Ok(Section::Unpacked(bytes.into_owned()))
}
