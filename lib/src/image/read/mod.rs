//! Fills an [`Image`] from a binary.

mod letter;
mod table;

use std::ops::Range;

use object::{
    BinaryFormat, File, FileKind, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment,
    ReadRef, SectionKind, U32, pe,
};

use super::debug_info::DebugInfo;
use super::links::{DebugLinks, PDB_MAGIC};
use super::{Container, Image, Segment};
use crate::address::{Endian, StaticAddress, Width, Word};
use crate::diagnostic::BinaryWarning;
use crate::files::Input;
use crate::format::Format;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Parses a binary into an image: its segments, its symbols, its IDs and where its debug
/// information is. Refuses a core, and warns if the file is cut short.
pub(super) fn binary(input: Input) -> Result<Image> {
    let bytes = input.bytes();
    let file = File::parse(bytes).map_err(|error| unparsed_file_error(bytes, error))?;
    if file.kind() == ObjectKind::Core {
        return Err(not_a_binary_error(bytes));
    }
    let container = match file.format() {
        BinaryFormat::Elf => Container::Elf,
        BinaryFormat::Pe | BinaryFormat::Coff => Container::Pe,
        BinaryFormat::MachO => Container::MachO,
        BinaryFormat::Xcoff => Container::Xcoff,
        _ => Container::Unknown,
    };
    let segments = segments(&file);
    let (table, warnings) = table::read(&file, container)?;
    let mut image = Image {
        container,
        word: Some(Word {
            width: if file.is_64() {
                Width::Bits64
            } else {
                Width::Bits32
            },
            endian: if file.is_little_endian() {
                Endian::Little
            } else {
                Endian::Big
            },
        }),
        architecture: file.architecture(),
        base: base_address(&file, &segments),
        is_paged: container != Container::Elf && container != Container::Xcoff
            || file.kind() == ObjectKind::Dynamic
            || file.section_by_name(".dynamic").is_some(),
        code: code_ranges(&file, &segments),
        segments,
        build_id: file
            .build_id()
            .ok()
            .flatten()
            .map(Vec::from)
            .or_else(|| file.mach_uuid().ok()?.map(Vec::from)),
        time_stamp: time_stamp(&file),
        links: DebugLinks::of(&file),
        debug_info: DebugInfo {
            pdb: None,
            dwarf: (file.has_debug_symbols() || file.section_by_name(".zdebug_info").is_some())
                .then(|| input.clone()),
        },
        table,
        warnings: warnings
            .into_iter()
            .map(|warning| warning.about(input.path().display()))
            .collect(),
        ..Image::empty(input.clone())
    };
    let entry_point = StaticAddress(image.code_pointer(file.entry()));
    image.entry_point = image.code_at(entry_point).map(|_| entry_point);
    let stated_length = stated_length(&file, bytes);
    let length = bytes.len() as u64;
    if stated_length > length {
        let warning = Warning::new(BinaryWarning::Truncated {
            length,
            stated_length,
        });
        image.warnings.push(warning.about(input.path().display()));
    }
    Ok(image)
}

/// The COFF header of a PE file of either width.
fn pe_header<'a>(file: &File<'a>) -> Option<&'a pe::ImageFileHeader> {
    match file {
        File::Pe32(pe) => Some(&pe.nt_headers().file_header),
        File::Pe64(pe) => Some(&pe.nt_headers().file_header),
        _ => None,
    }
}

fn time_stamp(file: &File<'_>) -> Option<u32> {
    Some(pe_header(file)?.time_date_stamp.get(LittleEndian))
}

/// How long a PE file must be, by its headers, or 0 for any other kind. A PE file still parses without its
/// end, where its symbols are; an ELF file does not, since its section headers come last.
fn stated_length(file: &File<'_>, bytes: &[u8]) -> u64 {
    let Some(header) = pe_header(file) else {
        return 0;
    };
    let section_ranges = file.sections().filter_map(|section| section.file_range());
    let sections_end = section_ranges
        .map(|(start, size)| start + size)
        .max()
        .unwrap_or(0);
    let symbols_start = u64::from(header.pointer_to_symbol_table.get(LittleEndian));
    let symbol_count = u64::from(header.number_of_symbols.get(LittleEndian));
    if symbols_start == 0 || symbol_count == 0 {
        return sections_end;
    }
    // The table of names follows the symbols, and starts with its own length.
    let names_start = symbols_start + symbol_count * size_of::<pe::ImageSymbol>() as u64;
    let names_length = bytes
        .read_at::<U32<LittleEndian>>(names_start)
        .map_or(0, |length| length.get(LittleEndian));
    sections_end.max(names_start + u64::from(names_length))
}

/// The error for a file that `object` cannot parse: a static library, a universal or damaged
/// binary, or no binary at all.
fn unparsed_file_error(bytes: &[u8], error: object::Error) -> Error {
    match FileKind::parse(bytes) {
        Ok(FileKind::Archive) => Error::new(
            ErrorKind::Unsupported,
            "this is a static library; name the program that it was linked into",
        ),
        Ok(FileKind::MachOFat32 | FileKind::MachOFat64) => Error::new(
            ErrorKind::Unsupported,
            "this is a universal binary; take out one architecture with `lipo -thin`",
        ),
        _ if Format::detect(bytes) == Some(Format::Binary) || bytes.starts_with(b"MZ") => {
            Error::malformed(format!("the binary is cut short or damaged: {error}"))
                .with_source(error)
        }
        _ => not_a_binary_error(bytes),
    }
}

/// The error for a file that is not a binary, which says what it is instead if that is known.
fn not_a_binary_error(bytes: &[u8]) -> Error {
    let cause = match Format::detect(bytes) {
        _ if bytes.starts_with(PDB_MAGIC) => {
            let cause = "this is a PDB, which has names and no code; name its binary";
            return Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::GiveDebugFile);
        }
        _ if bytes.is_empty() => "the file is empty".to_owned(),
        Some(format) => format!("this is {format}, not a binary; are the arguments swapped?"),
        None => {
            let cause = "this is not a PE, ELF, Mach-O or XCOFF binary";
            return Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::UseAsListing);
        }
    };
    Error::new(ErrorKind::Unsupported, cause)
}

fn range(address: u64, size: u64) -> Range<StaticAddress> {
    StaticAddress(address)..StaticAddress(address.saturating_add(size))
}

/// The segments that a loader maps, less Mach-O's `__PAGEZERO`. For XCOFF, its sections of code and data.
fn segments(file: &File<'_>) -> Vec<Segment> {
    let segment = |range, (offset, size): (u64, u64), is_executable, is_writable| Segment {
        range,
        file: offset..offset.saturating_add(size),
        is_executable,
        is_writable,
    };
    if file.format() == BinaryFormat::Xcoff {
        let loaded = file
            .sections()
            .filter(|section| matches!(section.kind(), SectionKind::Text | SectionKind::Data));
        return loaded
            .map(|section| {
                let is_code = section.kind() == SectionKind::Text;
                segment(
                    range(section.address(), section.size()),
                    section.file_range().unwrap_or_default(),
                    is_code,
                    !is_code,
                )
            })
            .collect();
    }
    file.segments()
        .filter(|loaded| loaded.name() != Ok(Some("__PAGEZERO")))
        .map(|loaded| {
            let permissions = loaded.permissions();
            segment(
                range(loaded.address(), loaded.size()),
                loaded.file_range(),
                permissions.executable(),
                permissions.writable(),
            )
        })
        .collect()
}

/// The image base of a PE file, or else the lowest address of any segment.
fn base_address(file: &File<'_>, segments: &[Segment]) -> Option<StaticAddress> {
    if file.format() == BinaryFormat::Pe {
        return Some(StaticAddress(file.relative_address_base()));
    }
    segments.iter().map(|segment| segment.range.start).min()
}

/// The sorted ranges of the sections of code or, if there are none, of the executable segments.
fn code_ranges(file: &File<'_>, segments: &[Segment]) -> Vec<Range<StaticAddress>> {
    let sections = file
        .sections()
        .filter(|section| letter::of_section(section) == b't' && section.size() > 0);
    let mut code: Vec<_> = sections
        .map(|section| range(section.address(), section.size()))
        .collect();
    if code.is_empty() {
        code.extend(
            segments
                .iter()
                .filter(|segment| segment.is_executable)
                .map(|segment| segment.range.clone()),
        );
    }
    code.sort_by_key(|range| range.start);
    code
}
