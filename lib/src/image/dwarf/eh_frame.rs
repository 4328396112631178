//! The bounds of functions in `.eh_frame`.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, RunTimeEndian, UnwindSection};
use object::{File, Object, ObjectSection, Section};

/// The section `.eh_frame`, if `file` has it.
pub(crate) fn eh_frame_section<'d, 'f>(file: &'f File<'d>) -> Option<Section<'d, 'f>> {
    // Stripping a PE file cuts its section names to eight characters.
    file.section_by_name(".eh_frame")
        .or_else(|| file.section_by_name(".eh_fram"))
}

/// The code range of each function that `.eh_frame` describes, in the order of the file. Damaged entries are
/// left out. `None` if there is no such section to read.
pub(crate) fn function_ranges(file: &File<'_>) -> Option<Vec<Range<u64>>> {
    let section = eh_frame_section(file)?;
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
