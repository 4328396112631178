//! Holds a binary's segments against a module's mappings, whichever linker laid them out.

use std::ops::Range;

use super::shift::code_bounds;
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::maps::Mapping;
use crate::image::{Container, Image, Segment};

/// The page sizes that kernels use, the most common first.
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// The shift under which `image` gives `mappings`, which are one module's, in order; or why none does.
/// Inaccessible mappings are ignored. Only an ELF file's segments are checked against them, at each usual
/// page size; any other image is placed by its base.
pub(crate) fn shift_from_mappings(mappings: &[Mapping], image: &Image) -> Result<Shift, String> {
    // Loaders leave the gaps between segments mapped but inaccessible.
    let accessible = mappings
        .iter()
        .filter(|mapping| !mapping.permissions.starts_with("---"));
    let mappings: Vec<&Mapping> = accessible.collect();
    if mappings.is_empty() {
        return Err("none of it is mapped".to_owned());
    }
    if image.container != Container::Elf || image.segments.is_empty() {
        return Ok(shift_from_base(&mappings, image));
    }
    let shift = PAGE_SIZES.into_iter().find_map(|page| {
        shift_of_debug_file(&mappings, image, page)
            .or_else(|| shift_from_offsets(&mappings, image, page))
            .or_else(|| shift_without_offsets(&mappings, image, page))
    });
    shift.ok_or_else(|| "its segments do not fit the mappings, so it is another build".to_owned())
}

/// The shift under which the segments of `image` account for the file offset of every mapping but those
/// copied to huge pages, and its code ends in an executable one. `None` if there is no such shift.
fn shift_from_offsets(mappings: &[&Mapping], image: &Image, page: u64) -> Option<Shift> {
    let of_file = mappings.iter().filter(|mapping| !mapping.is_remapped);
    let first = of_file.clone().next()?;
    // lld and mold put several segments in one page. A mapping of unknown permissions is code.
    let mut segments: Vec<&Segment> = image.segments.iter().collect();
    segments.sort_by_key(|segment| !(segment.is_executable && first.permissions.is_empty()));
    for segment in segments {
        let shift = Shift::between(first.range.start, address_of_offset(first.offset, segment));
        if of_file
            .clone()
            .all(|mapping| segments_account_for(mapping, image, shift, page))
            && code_ends_in_mappings(mappings, image, shift)
        {
            return Some(shift);
        }
    }
    None
}

/// The shift for a list that gives every offset as 0, as FreeBSD's does, found by matching the size of the
/// code. `None` for any other list, or if the size differs.
fn shift_without_offsets(mappings: &[&Mapping], image: &Image, page: u64) -> Option<Shift> {
    if mappings.iter().any(|mapping| mapping.offset > 0) {
        return None;
    }
    let code = image
        .segments
        .iter()
        .find(|segment| segment.is_executable)?;
    shift_from_size_of_code(mappings, code, page)
}

/// The shift of a separate debug file, found by matching the size of its code, since it keeps neither the
/// bytes nor the offsets of segments. `None` if `image` has all the bytes of its code, or the size differs.
fn shift_of_debug_file(mappings: &[&Mapping], image: &Image, page: u64) -> Option<Shift> {
    let code = image
        .segments
        .iter()
        .find(|segment| segment.is_executable)?;
    let size = code.range.end.0.saturating_sub(code.range.start.0);
    if code.file.end - code.file.start >= size {
        return None;
    }
    shift_from_size_of_code(mappings, code, page)
}

/// The shift that puts the segment `code` on the first mappings of code, if they have its pages.
fn shift_from_size_of_code(mappings: &[&Mapping], code: &Segment, page: u64) -> Option<Shift> {
    let from_code = mappings
        .iter()
        .skip_while(|mapping| !mapping.may_hold_code());
    let mut of_code = from_code.take_while(|mapping| mapping.may_hold_code());
    let start = of_code.clone().next()?.range.start;
    let pages = whole_pages(&code.range, page)?;
    let has_its_size =
        of_code.any(|mapping| mapping.range.end.0.wrapping_sub(start.0) == pages.end - pages.start);
    has_its_size.then(|| Shift::between(start, StaticAddress(pages.start)))
}

/// The shift of an image that is not ELF, and so is mapped from its base, or that is a listing and has
/// no segments to say otherwise. A listing whose code is already inside the mappings has a shift of 0.
fn shift_from_base(mappings: &[&Mapping], image: &Image) -> Shift {
    if image.base.is_none()
        && let Some(code) = code_bounds(image)
        && mappings
            .iter()
            .any(|mapping| mapping.range.contains(&RuntimeAddress(code.start.0)))
    {
        return Shift::ZERO;
    }
    let start = mappings[0].range.start.0.wrapping_sub(mappings[0].offset);
    Shift::between(RuntimeAddress(start), image.base.unwrap_or_default())
}

/// The mappings that a loader would make of `image`, in order.
pub(crate) fn mappings_under(image: &Image, shift: Shift) -> Vec<Mapping> {
    let segments = image.segments.iter();
    let mut mappings: Vec<_> = segments
        .filter_map(|segment| mapping_of(segment, image, shift))
        .collect();
    if mappings.is_empty()
        && let Some(code) = code_bounds(image)
    {
        // A listing has no segments, so one is made of its functions.
        let segment = Segment {
            file: code.start.0..code.end.0,
            range: code,
            is_executable: true,
            is_writable: false,
        };
        mappings.extend(mapping_of(&segment, image, shift));
    }
    mappings.sort_by_key(|mapping| mapping.range.start);
    mappings
}

/// The mapping that a loader would make of one segment of `image`, unless it is empty.
fn mapping_of(segment: &Segment, image: &Image, shift: Shift) -> Option<Mapping> {
    let page = if image.is_paged { PAGE_SIZES[0] } else { 1 };
    let mut range = segment.range.clone();
    // The variables of an ELF file that start as zeros are not mapped from it.
    if image.container == Container::Elf && !segment.is_executable {
        let size = segment.file.end.saturating_sub(segment.file.start);
        range.end = range
            .end
            .min(StaticAddress(range.start.0.saturating_add(size)));
    }
    let pages = whole_pages(&range, page)?;
    let start = image.to_runtime(StaticAddress(pages.start), shift);
    let permissions = match (segment.is_executable, segment.is_writable) {
        (true, _) => "r-xp",
        (false, true) => "rw-p",
        (false, false) => "r--p",
    };
    Some(Mapping {
        range: start..RuntimeAddress(start.0.checked_add(pages.end - pages.start)?),
        permissions: permissions.to_owned(),
        offset: segment.file.start / page * page,
        path: image.path().display().to_string(),
        ..Mapping::default()
    })
}

/// `range`, widened to whole pages of `page` bytes, unless that is empty.
fn whole_pages(range: &Range<StaticAddress>, page: u64) -> Option<Range<u64>> {
    let pages = range.start.0 / page * page..range.end.0.checked_next_multiple_of(page)?;
    (!pages.is_empty()).then_some(pages)
}

/// The static address at which `segment` maps the byte at this offset of the file.
fn address_of_offset(offset: u64, segment: &Segment) -> StaticAddress {
    let distance = offset.wrapping_sub(segment.file.start);
    StaticAddress(segment.range.start.0.wrapping_add(distance))
}

/// Whether segments map the first and the last byte of `mapping` from the offsets that it gives.
/// They need not be one segment, since the kernel merges neighbours.
fn segments_account_for(mapping: &Mapping, image: &Image, shift: Shift, page: u64) -> bool {
    [0, mapping.len().saturating_sub(1)]
        .into_iter()
        .all(|distance| {
            let offset = mapping.offset.saturating_add(distance);
            let address = shift.to_static(
                RuntimeAddress(mapping.range.start.0 + distance),
                Width::Bits64,
            );
            let must_be_code = mapping.is_executable() && distance == 0;
            image.segments.iter().any(|segment| {
                let pages = segment.file.start / page..segment.file.end.div_ceil(page);
                pages.contains(&(offset / page))
                    && address_of_offset(offset, segment) == address
                    && (segment.is_executable || !must_be_code)
            })
        })
}

/// Whether the last byte of the code is in an executable mapping, or no mapping says that it is one. It is
/// false for an image with no executable segment.
fn code_ends_in_mappings(mappings: &[&Mapping], image: &Image, shift: Shift) -> bool {
    let code = image
        .segments
        .iter()
        .filter(|segment| segment.is_executable);
    let Some(end) = code.map(|segment| segment.range.end).max() else {
        return false;
    };
    let last = shift.to_runtime(StaticAddress(end.0.wrapping_sub(1)), Width::Bits64);
    let mut executable = mappings
        .iter()
        .filter(|mapping| mapping.is_executable())
        .peekable();
    executable.peek().is_none() || executable.any(|mapping| mapping.range.contains(&last))
}
