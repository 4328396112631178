//! The bounds of functions according to the unwind tables, which survive stripping.

use std::ops::Range;

use object::{Architecture, File, Object, ObjectSection, pe};

use super::{Image, dwarf};
use crate::address::StaticAddress;

/// The code of each function that `.pdata` or else `.eh_frame` describes, sorted. A range is dropped if it is
/// empty, starts outside the code, or overlaps an earlier one.
pub(super) fn read_unwind_ranges(image: &Image) -> Vec<Range<StaticAddress>> {
    let Ok(file) = File::parse(image.bytes()) else {
        return Vec::new();
    };
    let ranges = pdata(&file)
        .or_else(|| dwarf::function_ranges(&file))
        .unwrap_or_default();
    let mut ranges: Vec<_> = ranges
        .into_iter()
        .map(|range| StaticAddress(range.start)..StaticAddress(range.end))
        .filter(|range| !range.is_empty() && image.code_at(range.start).is_some())
        .collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| next.start < kept.end);
    ranges
}

/// The range of each function in `.pdata`. `None` unless the file is for x86-64 and has that section.
fn pdata(file: &File<'_>) -> Option<Vec<Range<u64>>> {
    let section = file
        .section_by_name(".pdata")
        .filter(|_| file.architecture() == Architecture::X86_64)?;
    let bytes = section.data().ok()?;
    let count = bytes.len() / size_of::<pe::ImageRuntimeFunctionEntry>();
    let (entries, _) =
        object::slice_from_bytes::<pe::ImageRuntimeFunctionEntry>(bytes, count).ok()?;
    let address = |relative: object::U32<_>| {
        file.relative_address_base()
            .wrapping_add(relative.get(object::LittleEndian).into())
    };
    Some(
        entries
            .iter()
            .map(|entry| address(entry.begin_address)..address(entry.end_address))
            .collect(),
    )
}
