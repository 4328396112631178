//! The bounds of functions according to the unwind tables, which survive stripping.

use std::ops::Range;

use object::{Architecture, File, Object, ObjectSection, pe};

use super::Image;
use crate::address::StaticAddress;

impl Image {
    /// In order and without overlap; empty where there are no tables.
    pub(crate) fn unwind_ranges(&self) -> &[Range<StaticAddress>] {
        self.unwind.get_or_init(|| {
            let file = File::parse(self.bytes())
                .ok()
                .filter(|_| !self.is_listing());
            let ranges = file.and_then(|file| pdata(&file).or_else(|| eh_frame(&file)));
            let ranges = ranges
                .into_iter()
                .flatten()
                .filter(|range| range.start < range.end);
            let mut ranges: Vec<_> = ranges
                .map(|range| StaticAddress(range.start)..StaticAddress(range.end))
                .collect();
            ranges.retain(|range| self.code_at(range.start).is_some());
            ranges.sort_by_key(|range| range.start);
            ranges.dedup_by(|next, kept| next.start < kept.end);
            ranges
        })
    }
}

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
