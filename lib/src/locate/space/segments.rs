//! Holds a binary's segments against a module's mappings, whichever linker laid them out.

use std::ops::Range;

use super::Placed;
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::maps::Mapping;
use crate::image::{Container, Image, Segment};

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// The shift under which `image` gives `mappings`, which are one module's, in order; or why none does.
pub(crate) fn shift_from_mappings(mappings: &[Mapping], image: &Image) -> Result<Shift, String> {
    // Loaders leave the gaps between segments mapped but inaccessible.
    let mappings: Vec<&Mapping> = mappings
        .iter()
        .filter(|mapping| !mapping.permissions.starts_with("---"))
        .collect();
    let first = mappings.first().ok_or("none of it is mapped")?;
    if image.container != Container::Elf || image.segments.is_empty() {
        return Ok(shift_from_base(&mappings, image));
    }
    // lld and mold put several segments in one page. A mapping of unknown permissions is code.
    let mut segments: Vec<&Segment> = image.segments.iter().collect();
    segments.sort_by_key(|segment| !(segment.is_executable && first.permissions.is_empty()));
    for page in PAGE_SIZES {
        if let Some(shift) = shift_of_debug_file(&mappings, image, page) {
            return Ok(shift);
        }
        for segment in &segments {
            let shift = Shift::between(first.range.start, address_of(first.offset, segment));
            if mappings
                .iter()
                .all(|mapping| is_explained(mapping, image, shift, page))
                && covers_code(&mappings, image, shift)
            {
                return Ok(shift);
            }
        }
    }
    Err("its segments do not fit the mappings, so it is another build".to_owned())
}

/// Other systems map a module from its base, and a listing has no segments to say otherwise.
fn shift_from_base(mappings: &[&Mapping], image: &Image) -> Shift {
    let is_mapped = |code: Range<StaticAddress>| {
        let start = RuntimeAddress(code.start.0);
        mappings
            .iter()
            .any(|mapping| mapping.range.contains(&start))
    };
    if image.base.is_none() && image.code_bounds().is_some_and(is_mapped) {
        return Shift::ZERO;
    }
    let start = mappings[0].range.start.0.wrapping_sub(mappings[0].offset);
    Shift::between(RuntimeAddress(start), image.base.unwrap_or_default())
}

/// A separate debug file keeps the addresses and sizes of segments, but not their offsets.
fn shift_of_debug_file(mappings: &[&Mapping], image: &Image, page: u64) -> Option<Shift> {
    let code = image
        .segments
        .iter()
        .find(|segment| segment.is_executable)?;
    let is_hollow =
        code.file.end - code.file.start < code.range.end.0.saturating_sub(code.range.start.0);
    let mapping = mappings.iter().find(|mapping| mapping.may_hold_code())?;
    let pages = pages(&code.range, page)?;
    (is_hollow && pages.end - pages.start == mapping.len())
        .then(|| Shift::between(mapping.range.start, StaticAddress(pages.start)))
}

fn pages(range: &Range<StaticAddress>, page: u64) -> Option<Range<u64>> {
    let pages = range.start.0 / page * page..range.end.0.checked_next_multiple_of(page)?;
    (!pages.is_empty()).then_some(pages)
}

/// The mappings that a loader would make of `image`, in order.
pub(super) fn mappings_under(image: &Image, shift: Shift) -> Vec<Mapping> {
    let page = if image.is_paged { PAGE_SIZES[0] } else { 1 };
    let mapping = |range: &Range<StaticAddress>, offset: u64, permissions: &str| {
        let pages = pages(range, page)?;
        let start = Placed::runtime_address(image, shift, StaticAddress(pages.start));
        Some(Mapping {
            range: start..RuntimeAddress(start.0.checked_add(pages.end - pages.start)?),
            permissions: permissions.to_owned(),
            offset: offset / page * page,
            path: image.path().display().to_string(),
            build_id: None,
        })
    };
    let segments = image.segments.iter().filter_map(|segment| {
        let permissions = match segment {
            Segment {
                is_executable: true,
                ..
            } => "r-xp",
            Segment {
                is_writable: true, ..
            } => "rw-p",
            _ => "r--p",
        };
        mapping(&segment.range, segment.file.start, permissions)
    });
    let mut mappings: Vec<Mapping> = segments.collect();
    if mappings.is_empty() {
        mappings.extend(
            image
                .code_bounds()
                .and_then(|code| mapping(&code, code.start.0, "r-xp")),
        );
    }
    mappings.sort_by_key(|mapping| mapping.range.start);
    mappings
}

fn address_of(offset: u64, segment: &Segment) -> StaticAddress {
    StaticAddress(
        segment
            .range
            .start
            .0
            .wrapping_sub(segment.file.start)
            .wrapping_add(offset),
    )
}

/// Whether segments account for both ends of a mapping. Neighbours may have been merged into it.
fn is_explained(mapping: &Mapping, image: &Image, shift: Shift, page: u64) -> bool {
    [0, mapping.len().saturating_sub(1)]
        .into_iter()
        .all(|distance| {
            let offset = mapping.offset.saturating_add(distance);
            let address = shift.to_static(
                RuntimeAddress(mapping.range.start.0 + distance),
                Width::Bits64,
            );
            image.segments.iter().any(|segment| {
                let pages = segment.file.start / page..segment.file.end.div_ceil(page);
                pages.contains(&(offset / page))
                    && address_of(offset, segment) == address
                    && (segment.is_executable || !mapping.is_executable() || distance > 0)
            })
        })
}

/// Whether the code ends inside the mappings, where they say which of them are code.
fn covers_code(mappings: &[&Mapping], image: &Image, shift: Shift) -> bool {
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
