//! A file's DWARF sections, unpacked where they are compressed.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use gimli::{Dwarf, DwarfPackage, RunTimeEndian, SectionId};
use object::{CompressedData, CompressionFormat, File, Object, ObjectSection};

use crate::files::{Compression, Input};
use crate::{Error, ErrorKind, Result};

const MAX_UNPACKED: u64 = 4 << 30;
/// zlib cannot pass about 1,000, and real DWARF stays below 50.
const MAX_RATIO: u64 = 2000;

/// The sections that names, lines and types come from. Locations and macros are large, and unused.
const USED: [SectionId; 13] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTuIndex,
    SectionId::DebugTypes,
];

/// A `.dwp` file's index points into these too, and gimli checks that it stays inside them.
const INDEXED: [SectionId; 4] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

pub(crate) type Reader<'a> = gimli::EndianSlice<'a, RunTimeEndian>;

pub(crate) struct Sections {
    input: Input,
    endian: RunTimeEndian,
    sections: Vec<(SectionId, Section)>,
}

enum Section {
    InFile(Range<usize>),
    Unpacked(Vec<u8>),
}

impl Sections {
    /// Reads the sections of a binary or of its debug file.
    pub(crate) fn read(input: &Input) -> Result<Self> {
        Self::read_named(input, USED.map(|id| (id, id.name())).into())
    }

    /// Reads the sections of a `.dwo` or a `.dwp` file, whose names end in `.dwo`.
    pub(super) fn read_split(input: &Input) -> Result<Self> {
        let ids = USED.into_iter().chain(INDEXED);
        Self::read_named(
            input,
            ids.filter_map(|id| Some((id, id.dwo_name()?))).collect(),
        )
    }

    /// Reads the sections of `input` that have these names, and unpacks any that are compressed.
    fn read_named(input: &Input, names: Vec<(SectionId, &str)>) -> Result<Self> {
        let file = File::parse(input.bytes()).map_err(|error| damaged(input.path(), error))?;
        let sections = names
            .into_iter()
            .map(|(id, name)| Ok((id, read_section(input, &file, name)?)));
        Ok(Self {
            input: input.clone(),
            endian: if file.is_little_endian() {
                RunTimeEndian::Little
            } else {
                RunTimeEndian::Big
            },
            sections: sections.collect::<Result<_>>()?,
        })
    }

    pub(super) fn input(&self) -> &Input {
        &self.input
    }

    pub(crate) fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.reader(id)));
        dwarf
    }

    /// The sections as those of a `.dwp` file, which packs many `.dwo` files behind an index.
    pub(super) fn package(&self) -> gimli::Result<DwarfPackage<Reader<'_>>> {
        DwarfPackage::load(|id| Ok(self.reader(id)), Reader::new(&[], self.endian))
    }

    /// A reader of the section `id`, which is empty if the file has no such section.
    fn reader(&self, id: SectionId) -> Reader<'_> {
        let bytes = match self.sections.iter().find(|(own, _)| *own == id) {
            Some((_, Section::InFile(range))) => self.input.bytes().get(range.clone()),
            Some((_, Section::Unpacked(bytes))) => Some(&bytes[..]),
            None => None,
        };
        Reader::new(bytes.unwrap_or_default(), self.endian)
    }
}

/// The error that the DWARF in `file` cannot be read, because of `cause`.
pub(super) fn damaged(file: &Path, cause: impl Display) -> Error {
    Error::malformed(format!("cannot read its DWARF: {cause}")).in_file(file)
}

/// The section `name`, or else its `.zdebug` form, which older tools give a compressed one.
pub(crate) fn debug_section<'a, 'file>(
    file: &'file File<'a>,
    name: &str,
) -> Option<object::Section<'a, 'file>> {
    let packed_name = || name.replacen('.', ".z", 1);
    file.section_by_name(name)
        .or_else(|| file.section_by_name(&packed_name()))
}

/// Finds the section `name`, and unpacks it if it is compressed. A missing section is empty.
fn read_section(input: &Input, file: &File<'_>, name: &str) -> Result<Section> {
    let Some(section) = debug_section(file, name) else {
        return Ok(Section::InFile(0..0));
    };
    Ok(match contents_of(&section, input.path())? {
        Cow::Borrowed(bytes) => {
            let start = section.file_range().unwrap_or_default().0 as usize;
            Section::InFile(start..start.saturating_add(bytes.len()))
        }
        Cow::Owned(bytes) => Section::Unpacked(bytes),
    })
}

/// The bytes of `section`, unpacked if it is compressed. It is in the file at `path`. One that would unpack
/// to too much is an error.
pub(crate) fn contents_of<'a>(
    section: &object::Section<'a, '_>,
    path: &Path,
) -> Result<Cow<'a, [u8]>> {
    let mut packed = section
        .compressed_data()
        .map_err(|error| damaged(path, error))?;
    // object knows GNU's older header in ELF files, and MinGW's tools write it in PE files too.
    if let Some(after_magic) = packed.data.strip_prefix(b"ZLIB")
        && let Some((size, data)) = after_magic.split_first_chunk()
    {
        packed = CompressedData {
            format: CompressionFormat::Zlib,
            data,
            uncompressed_size: u64::from_be_bytes(*size),
        };
    }
    let name = section.name().unwrap_or("a section");
    let compression = match packed.format {
        CompressionFormat::None => return Ok(packed.data.into()),
        CompressionFormat::Zlib => Compression::Zlib,
        CompressionFormat::Zstandard => Compression::Zstd,
        _ => {
            return Err(damaged(
                path,
                format!("{name} is compressed in an unknown way"),
            ));
        }
    };
    let size = packed.uncompressed_size;
    if size > MAX_UNPACKED.min(MAX_RATIO * packed.data.len() as u64) {
        let cause = format!("{name} claims to unpack to more than the limit");
        return Err(Error::new(ErrorKind::Limit, cause).in_file(path));
    }
    let mut bytes = Vec::new();
    let decoder = compression.decoder(packed.data);
    let unpacked = decoder.and_then(|it| it.take(size + 1).read_to_end(&mut bytes));
    unpacked.map_err(|error| damaged(path, format!("{name}: {error}")))?;
    if bytes.len() as u64 != size {
        return Err(damaged(
            path,
            format!("{name} does not unpack to the size that it claims"),
        ));
    }
    bytes.shrink_to_fit();
    Ok(bytes.into())
}
