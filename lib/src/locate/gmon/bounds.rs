//! What the ends of a histogram say about the shift.
//!
//! MinGW profiles from `__eprol` to `etext`, and glibc from the start of the image to `etext`, each
//! rounded to four bytes. A hand-written call of `monstartup` may use any range.

use std::ops::Range;

use crate::address::StaticAddress;
use crate::image::{Container, Image};

pub(super) const PAGE: u64 = 4096;

/// How a histogram's range, once shifted, lies on a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bounds {
    /// Both ends are where this binary's start-up code would put them.
    Exact,
    /// It ends where the code ends, and the binary does not show where it should start.
    EndOfCode,
    /// It covers some code, and that is all that can be said.
    Custom,
    /// One end is where it should be and the other is not, as after a rebuild.
    OtherLength,
    /// It covers none of the code.
    Outside,
}

/// The places in a binary at which a histogram is expected to start and end.
#[derive(Debug, Default)]
pub(super) struct Anchors {
    pub starts: Vec<u64>,
    pub ends: Vec<u64>,
    /// Whether symbols name them, as opposed to their being the edges of sections and segments.
    pub are_declared: bool,
    /// Whether `-pg`'s own start-up code is linked in, which always uses the declared ones.
    is_automatic: bool,
    edges: Vec<u64>,
}

impl Anchors {
    pub(super) fn of(image: &Image) -> Self {
        let mut anchors = Self::default();
        for symbol in image.symbols() {
            match (symbol.name(), symbol.address()) {
                ("__eprol" | "_eprol" | "eprol", Some(address)) => {
                    anchors.starts.push(address.0);
                    anchors.is_automatic = true;
                }
                ("__executable_start" | "__ehdr_start", Some(address)) => {
                    anchors.starts.push(address.0)
                }
                ("etext" | "_etext" | "__etext", Some(address)) => anchors.ends.push(address.0),
                ("__gmon_start__", Some(_)) => anchors.is_automatic |= symbol.letter() == 'T',
                _ => {}
            }
        }
        let segments = image
            .segments
            .iter()
            .filter(|segment| segment.is_executable)
            .map(|segment| &segment.range);
        let code: Vec<&Range<StaticAddress>> = image.code.iter().chain(segments).collect();
        anchors.edges = code.iter().map(|range| range.end.0).collect();
        if anchors.is_automatic && image.container != Container::Pe {
            // Older glibc starts at `_start`; and a stripped program keeps only `__gmon_start__`.
            let start = image.entry_point.or_else(|| image.address_of(&["_start"]));
            anchors
                .starts
                .extend(start.iter().chain(&image.base).map(|address| address.0));
            if anchors.ends.is_empty() {
                anchors
                    .ends
                    .extend(image.code.last().map(|code| code.end.0));
            }
        }
        anchors.are_declared = !anchors.starts.is_empty() && !anchors.ends.is_empty();
        if !anchors.are_declared {
            let starts = code
                .iter()
                .map(|range| range.start)
                .chain(image.base)
                .chain(image.entry_point);
            anchors.starts.extend(starts.map(|address| address.0));
            anchors.ends.extend(&anchors.edges);
        }
        anchors
    }

    /// The length that this binary's own profile has, where it declares one.
    pub(super) fn length(&self) -> Option<u64> {
        let (start, end) = (self.starts.first()?, self.ends.first()?);
        self.are_declared
            .then(|| round_up(*end).wrapping_sub(start & !3))
    }

    pub(super) fn judge(&self, image: &Image, range: Range<u64>, is_page_shift: bool) -> Bounds {
        let is_end = |ends: &[u64]| {
            ends.iter()
                .any(|&end| range.end == end || range.end == round_up(end))
        };
        let starts_right = self
            .starts
            .iter()
            .any(|&start| range.start == start || range.start == start & !3);
        let ends_right = is_end(&self.ends);
        let starts_at_function = || {
            let start = StaticAddress(range.start);
            !range.start.is_multiple_of(PAGE)
                && image
                    .function_at(start)
                    .is_some_and(|function| function.range.start == start)
        };
        match (starts_right, ends_right) {
            (true, true) if self.are_declared || is_page_shift => Bounds::Exact,
            _ if !covers_code(image, &range) => Bounds::Outside,
            (_, true) if !self.are_declared && is_page_shift => Bounds::EndOfCode,
            _ if !self.are_declared => Bounds::Custom,
            (true, false)
                if self.is_automatic || !is_end(&self.edges) && !range.end.is_multiple_of(PAGE) =>
            {
                Bounds::OtherLength
            }
            (false, true) if self.is_automatic || !starts_at_function() => Bounds::OtherLength,
            _ => Bounds::Custom,
        }
    }
}

fn round_up(end: u64) -> u64 {
    end.wrapping_add(3) & !3
}

fn covers_code(image: &Image, range: &Range<u64>) -> bool {
    if image.is_listing() {
        let functions = image.functions();
        let next = functions
            .get(functions.partition_point(|function| function.range.end.0 <= range.start));
        functions.is_empty() || next.is_some_and(|function| function.range.start.0 < range.end)
    } else {
        image
            .code
            .iter()
            .any(|code| code.start.0 < range.end && range.start < code.end.0)
    }
}
