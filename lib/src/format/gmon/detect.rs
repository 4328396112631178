//! No dialect states its width, and one has no magic number: try every reading, and keep the best.

use std::cmp::Reverse;

use super::raw::{BSD44_VERSION, SHOBJ_VERSION};
use super::read::Reading;
use super::records::{Damage, Dialect, Gmon};
use crate::address::{Width, Word};
use crate::{Error, ErrorKind, Hint, Result};

/// The most bytes of code in one bin, which `profil` gives at its smallest scale.
const MAX_BIN_WIDTH: u64 = 65_536;
/// Producers round their range, which may leave a few more bins than bytes of code.
const MAX_SPARE_BINS: u64 = 64;
/// A file that is shorter than this and has no reading is taken for a cut header.
const USUAL_HEADER_SIZE: usize = 24;

impl<'a> Gmon<'a> {
    /// Reads a whole file, finding its dialect, width and byte order from its content.
    ///
    /// `word`, which the profiled binary knows, settles the rare file that reads in two ways.
    pub fn parse(bytes: &'a [u8], word: Option<Word>) -> Result<Self> {
        match Self::salvage(bytes, word)? {
            (gmon, None) => Ok(gmon),
            (_, Some(damage)) => Err(damage.error),
        }
    }

    /// Reads the whole records of a file, and says what stopped it short of the end. Fails only if no
    /// dialect fits its header, or two readings are equally good.
    pub(crate) fn salvage(bytes: &'a [u8], word: Option<Word>) -> Result<(Self, Option<Damage>)> {
        best_reading(bytes, word)
    }
}

/// Whether the file starts as a gmon.out of some dialect does.
pub(crate) fn is_gmon(bytes: &[u8]) -> bool {
    bytes.starts_with(b"gmon\0")
        || bytes.starts_with(b"gmon\x01")
        || possible_layouts(bytes).next().is_some()
}

/// Reads the file in every possible dialect and word, and returns the best result. It prefers one with
/// no damage, then one of the `known` word, then one with a sensible histogram, and then the one that
/// gets furthest. Fails if there is none, or if two whole readings with records tie.
fn best_reading(bytes: &[u8], known: Option<Word>) -> Result<(Gmon<'_>, Option<Damage>)> {
    let mut readings: Vec<Reading<'_>> = possible_layouts(bytes)
        .map(|(dialect, word)| read_as(bytes, dialect, word))
        .collect();
    let score = |reading: &Reading<'_>| {
        let whole_bytes = reading
            .damage
            .as_ref()
            .map_or(bytes.len(), |damage| damage.offset);
        (
            reading.damage.is_none(),
            Some(reading.gmon.word) == known,
            has_plausible_histogram(reading),
            whole_bytes,
        )
    };
    readings.sort_by_key(|reading| Reverse(score(reading)));
    if let [best, next, ..] = &readings[..]
        && score(best) == score(next)
        && best.damage.is_none()
        && has_records(&best.gmon)
    {
        let cause = format!(
            "it reads both as {} and as {}",
            best.gmon.word, next.gmon.word
        );
        return Err(Error::new(ErrorKind::Ambiguous, cause).with_hint(Hint::CheckWithBinary));
    }
    let best = readings
        .into_iter()
        .next()
        .ok_or_else(|| unknown_format_error(bytes))?;
    Ok((best.gmon, best.damage))
}

/// Whether the file is anything but a bare GNU header, which reads the same in either width.
fn has_records(gmon: &Gmon<'_>) -> bool {
    gmon.dialect != Dialect::Gnu || !gmon.layout.order.is_empty()
}

/// Reads the file as this dialect and word. If that fails, it tries glibc's wide length of a
/// basic-block record too.
fn read_as(bytes: &[u8], dialect: Dialect, word: Word) -> Reading<'_> {
    let reading = Reading::new(bytes, dialect, word, false);
    if reading.damage.is_some() && dialect == Dialect::Gnu && word.width == Width::Bits64 {
        let wide = Reading::new(bytes, dialect, word, true);
        if wide.damage.is_none() {
            return wide;
        }
    }
    reading
}

/// The dialects and words that the first bytes allow. The old BSD dialect is considered only if no word shows
/// the magic number or version of another.
fn possible_layouts(bytes: &[u8]) -> impl Iterator<Item = (Dialect, Word)> {
    let is_marked = Word::ALL
        .into_iter()
        .any(|word| marked_dialect(bytes, word).is_some());
    Word::ALL
        .into_iter()
        .filter_map(move |word| match marked_dialect(bytes, word) {
            Some(dialect) => Some((dialect, word)),
            None => (!is_marked && looks_like_old_bsd(bytes, word)).then_some((Dialect::Bsd, word)),
        })
}

/// The dialect whose magic number or version the file has, when it is read with `word`.
fn marked_dialect(bytes: &[u8], word: Word) -> Option<Dialect> {
    if bytes.starts_with(b"gmon") {
        match u32_at(bytes, 4, word)? {
            0 | 1 => Some(Dialect::Gnu),
            SHOBJ_VERSION => Some(Dialect::Shobj),
            _ => None,
        }
    } else {
        (u32_at(bytes, 2 * word.width.bytes() + 4, word)? == BSD44_VERSION)
            .then_some(Dialect::Bsd44)
    }
}

/// Whether the file could be of the old BSD dialect. That has no magic number, so its header has to
/// agree with itself or with the file's length.
fn looks_like_old_bsd(bytes: &[u8], word: Word) -> bool {
    let size = word.width.bytes();
    let (Some(low), Some(high), Some(arcs_at)) = (
        word.read(bytes),
        bytes.get(size..).and_then(|rest| word.read(rest)),
        u32_at(bytes, 2 * size, word),
    ) else {
        return false;
    };
    let bin_bytes = u64::from(arcs_at).saturating_sub(2 * size as u64 + 4);
    if high < low || bin_bytes == 0 || bin_bytes % 2 != 0 {
        return false;
    }
    let (span, bins) = (high - low, bin_bytes / 2);
    match bytes.len().checked_sub(arcs_at as usize) {
        Some(arc_bytes) if arc_bytes % (3 * size) == 0 => {
            (0.5..=MAX_BIN_WIDTH as f64).contains(&(span as f64 / bins as f64))
        }
        // A file that is cut short has only its header to show, so that must be a typical one.
        _ => high % 2 == 0 && has_usual_bins(span, bins),
    }
}

/// Whether `bins` of 2, 4 or 8 bytes cover `span`, give or take what producers round.
fn has_usual_bins(span: u64, bins: u64) -> bool {
    const ROUNDED_BINS: u64 = 4;
    [2, 4, 8]
        .into_iter()
        .any(|width| span.abs_diff(width * bins) <= width * ROUNDED_BINS.min(bins / 100))
}

/// Reads 32 bits at `offset`, in the byte order of `word`.
fn u32_at(bytes: &[u8], offset: usize, word: Word) -> Option<u32> {
    Some(
        Word {
            width: Width::Bits32,
            ..word
        }
        .read(bytes.get(offset..)?)? as u32,
    )
}

/// Whether the first histogram has a sensible number of bins for the code that it covers: from about one a
/// byte to one for 64 KiB. A reading with no histogram passes.
fn has_plausible_histogram(reading: &Reading<'_>) -> bool {
    reading.first_histogram.is_none_or(|(span, bins)| {
        bins <= span.saturating_add(MAX_SPARE_BINS) && span / MAX_BIN_WIDTH <= bins
    })
}

/// The error for a file that no dialect can read: it is too short for a header, is of an unknown GNU version,
/// or is no gmon.out.
fn unknown_format_error(bytes: &[u8]) -> Error {
    if bytes.len() < USUAL_HEADER_SIZE {
        let cause = "the file is truncated: it ends inside the header";
        Error::new(ErrorKind::Truncated, cause).at_byte(bytes.len() as u64)
    } else if bytes.starts_with(b"gmon") {
        Error::new(
            ErrorKind::Unsupported,
            "this version of the GNU dialect is unknown",
        )
        .at_byte(4)
    } else {
        Error::new(
            ErrorKind::Unsupported,
            "this is not a gmon.out in any known dialect",
        )
    }
}
