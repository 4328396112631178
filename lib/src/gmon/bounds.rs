//! What the ends of a histogram say about the shift.
//!
//! MinGW profiles from `__eprol` to `etext`, and glibc from the start of the image to `etext`, each
//! rounded to four bytes. A hand-written call of `monstartup` may use any range.

use std::ops::Range;

use super::binary::BinaryFacts;
use super::hooks::starts_function;
use super::producer::HistogramRange;
use crate::address::{PAGE_SIZE, StaticAddress};
use crate::image::{Container, Image};

/// Start-up code rounds both ends of the range outward to a multiple of this.
pub(super) const RANGE_ROUNDING: u64 = 4;

/// How a histogram's range, once shifted, lies on a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RangeMatch {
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

impl RangeMatch {
    /// Whether a match this good is unlikely under any other shift, and so is evidence for this
    /// one.
    pub(super) fn pins_the_shift(self) -> bool {
        matches!(self, Self::Exact | Self::EndOfCode)
    }

    /// Whether this match rules the shift out.
    pub(super) fn is_impossible(self) -> bool {
        matches!(self, Self::OtherLength | Self::Outside)
    }
}

/// The places in a binary at which a histogram is expected to start and end.
#[derive(Debug)]
pub(super) struct ExpectedRange<'a> {
    image: &'a Image,
    pub starts: Vec<StaticAddress>,
    ends: Vec<StaticAddress>,
    /// Whether the binary states them, as opposed to their being any edges of its code.
    pub is_declared: bool,
    /// Whether the producer is sure to use them, as opposed to the program choosing a range.
    is_certain: bool,
}

impl<'a> ExpectedRange<'a> {
    /// Collects the places where a producer of this `kind` of range would start and end the
    /// histogram of `binary`. If no symbol gives them, any edge of its code will do.
    pub(super) fn new(binary: &'a BinaryFacts, kind: HistogramRange) -> Self {
        let image = &*binary.image;
        let mut expected = Self {
            image,
            starts: binary.range_starts.clone(),
            ends: binary.range_ends.clone(),
            is_declared: true,
            is_certain: binary.has_pg_startup,
        };
        if let (HistogramRange::TextSection, Some(text)) = (kind, image.code.first()) {
            (expected.starts, expected.ends) = (vec![text.start], vec![text.end]);
            return expected;
        }
        if binary.has_pg_startup && image.container != Container::Pe {
            expected.add_glibc_alternatives();
        }
        if expected.starts.is_empty() || expected.ends.is_empty() {
            expected.is_declared = false;
            expected
                .starts
                .extend(code_ranges(image).map(|code| code.start));
            expected
                .starts
                .extend(image.base.iter().chain(&image.entry_point));
            expected
                .ends
                .extend(code_ranges(image).map(|code| code.end));
        }
        expected
    }

    /// Adds the other places at which glibc may start and end the histogram.
    ///
    /// Older glibc starts at `_start`. A stripped program may keep only `__gmon_start__`; its
    /// `etext` was then the end of the last section of code or, with gold, of the whole segment.
    fn add_glibc_alternatives(&mut self) {
        let image = self.image;
        let entry_point = image.entry_point.or_else(|| image.address_of(&["_start"]));
        self.starts.extend(entry_point.iter().chain(&image.base));
        if self.ends.is_empty() {
            self.ends.extend(image.code.last().map(|code| code.end));
            self.ends
                .extend(executable_segments(image).map(|code| code.end));
        }
    }

    /// The lengths that this binary's own profile may have, the likeliest first. There are none
    /// unless it declares its range.
    pub(super) fn lengths(&self) -> Vec<u64> {
        const MOST_SYMBOLS: usize = 8;
        let mut lengths = Vec::new();
        if self.is_declared {
            for &start in self.starts.iter().take(MOST_SYMBOLS) {
                let ends = self.ends.iter().take(MOST_SYMBOLS);
                lengths.extend(ends.map(|&end| round_up(end).0.wrapping_sub(round_down(start).0)));
            }
        }
        lengths
    }

    /// Compares `range`, the histogram's at static addresses, with the expected one. An edge of the
    /// code that no symbol declares counts only if `is_page_shift`. A range with just one end in
    /// place has another length, unless the program may have chosen the other end itself.
    pub(super) fn compare(&self, range: &Range<StaticAddress>, is_page_shift: bool) -> RangeMatch {
        let is_start = |&start: &StaticAddress| [start, round_down(start)].contains(&range.start);
        let is_end = |end: StaticAddress| [end, round_up(end)].contains(&range.end);
        let starts_right = self.starts.iter().any(is_start);
        let ends_right = self.ends.iter().copied().any(is_end);
        if starts_right && ends_right && (self.is_declared || is_page_shift) {
            return RangeMatch::Exact;
        }
        if !covers_code(self.image, range) {
            return RangeMatch::Outside;
        }
        if !self.is_declared {
            let ends_at_etext = ends_right || follows_destructor_list(self.image, range.end);
            return if ends_at_etext && is_page_shift {
                RangeMatch::EndOfCode
            } else {
                RangeMatch::Custom
            };
        }
        // A program that chooses a range takes its ends from functions, sections or pages.
        let other_end_is_chosen = match (starts_right, ends_right) {
            (true, false) => {
                range.end.0.is_multiple_of(PAGE_SIZE)
                    || code_ranges(self.image).any(|code| is_end(code.end))
            }
            (false, true) => {
                !range.start.0.is_multiple_of(PAGE_SIZE) && starts_function(self.image, range.start)
            }
            _ => return RangeMatch::Custom,
        };
        if other_end_is_chosen && !self.is_certain {
            RangeMatch::Custom
        } else {
            RangeMatch::OtherLength
        }
    }
}

/// Rounds the start of a range as start-up code does.
pub(super) fn round_down(start: StaticAddress) -> StaticAddress {
    StaticAddress(start.0 / RANGE_ROUNDING * RANGE_ROUNDING)
}

/// Rounds the end of a range as start-up code does.
fn round_up(end: StaticAddress) -> StaticAddress {
    round_down(StaticAddress(end.0.wrapping_add(RANGE_ROUNDING - 1)))
}

fn executable_segments(image: &Image) -> impl Iterator<Item = &Range<StaticAddress>> {
    let segments = image.segments.iter();
    segments
        .filter(|segment| segment.is_executable)
        .map(|segment| &segment.range)
}

/// The executable sections, and then the executable segments.
fn code_ranges(image: &Image) -> impl Iterator<Item = &Range<StaticAddress>> {
    image.code.iter().chain(executable_segments(image))
}

/// Whether any code is in `range`. A listing has only its functions to show where code is. One with no
/// functions is taken to have code anywhere.
pub(super) fn covers_code(image: &Image, range: &Range<StaticAddress>) -> bool {
    if !image.is_listing() {
        let mut sections = image.code.iter();
        return sections.any(|code| code.start < range.end && range.start < code.end);
    }
    let functions = image.functions();
    let next = functions.get(image.cursor().seek(range.start));
    functions.is_empty() || next.is_some_and(|function| function.range.start < range.end)
}

/// Whether `address` is where MinGW's linker puts `etext`: after `__DTOR_LIST__`, which is a word
/// of ones, the addresses of any destructors and a zero. On Win32 the tables for exceptions follow
/// inside `.text`, so the section's end does not show the place in a stripped program.
fn follows_destructor_list(image: &Image, address: StaticAddress) -> bool {
    const MOST_DESTRUCTORS: u64 = 4096;
    let Some(word) = image.word.filter(|_| image.container == Container::Pe) else {
        return false;
    };
    let mut words_before = (1..MOST_DESTRUCTORS).map_while(|index| {
        let at = address.0.checked_sub(index * word.width.bytes() as u64)?;
        word.read(image.bytes_at(StaticAddress(at))?)
    });
    words_before.next() == Some(0)
        && words_before.find(|&value| image.code_at(StaticAddress(value)).is_none())
            == Some(word.width.max())
}
