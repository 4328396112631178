//! The bounds of functions according to the unwind tables, which survive stripping.

use std::ops::Range;

use object::{Architecture, File, Object, ObjectSection, pe};

use super::Image;
use crate::address::StaticAddress;

impl Image {
    /// The code of each function that the unwind tables describe, in order and without overlap.
    pub(crate) fn unwind_ranges(&self) -> &[Range<StaticAddress>] {
        self.unwind.get_or_init(|| self.read_unwind_ranges())
    }

    /// The code of the function that holds `address`, according to the unwind tables.
    pub(crate) fn unwind_range_at(&self, address: StaticAddress) -> Option<&Range<StaticAddress>> {
        let ranges = self.unwind_ranges();
        let next = ranges.get(ranges.partition_point(|range| range.end <= address))?;
        (next.start <= address).then_some(next)
    }

    /// The code of the function that holds `address`: by its symbol or, failing that, by the unwind
    /// tables.
    pub(crate) fn function_range_at(
        &self,
        address: StaticAddress,
    ) -> Option<&Range<StaticAddress>> {
        match self.function_at(address) {
            Some(function) => Some(&function.range),
            None => self.unwind_range_at(address),
        }
    }

    fn read_unwind_ranges(&self) -> Vec<Range<StaticAddress>> {
        let Ok(file) = File::parse(self.bytes()) else {
            return Vec::new();
        };
        let ranges = pdata(&file).or_else(|| eh_frame(&file)).unwrap_or_default();
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .map(|range| StaticAddress(range.start)..StaticAddress(range.end))
            .filter(|range| !range.is_empty() && self.code_at(range.start).is_some())
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| next.start < kept.end);
        ranges
    }
}

/// Reads Win64's table of functions.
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

/// Reads the ranges of the frame description entries in `.eh_frame`.
#[cfg(feature = "dwarf")]
fn eh_frame(file: &File<'_>) -> Option<Vec<Range<u64>>> {
    use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, RunTimeEndian, UnwindSection};

    // Stripping a PE file cuts its section names to eight characters.
    let section = file
        .section_by_name(".eh_frame")
        .or_else(|| file.section_by_name(".eh_fram"))?;
    let endian = if file.is_little_endian() {
        RunTimeEndian::Little
    } else {
        RunTimeEndian::Big
    };
    let mut table = EhFrame::new(section.data().ok()?, endian);
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut ranges) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            ranges.push(function.initial_address()..function.end_address());
        }
    }
    Some(ranges)
}

#[cfg(not(feature = "dwarf"))]
fn eh_frame(_: &File<'_>) -> Option<Vec<Range<u64>>> {
    None
}
