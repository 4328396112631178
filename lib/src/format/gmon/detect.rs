//! No dialect states its width, and one has no magic number: try every reading, and keep the best.

use std::cmp::Reverse;

use super::raw::{BSD44_VERSION, SHOBJ_VERSION};
use super::read::Reading;
use super::{Damage, Dialect, Gmon};
use crate::address::{Width, Word};
use crate::{Error, ErrorKind, Hint, Result};

pub(crate) fn is_gmon(bytes: &[u8]) -> bool {
    bytes.starts_with(b"gmon\0")
        || bytes.starts_with(b"gmon\x01")
        || candidates(bytes).next().is_some()
}

pub(super) fn best_reading(
    bytes: &[u8],
    known: Option<Word>,
) -> Result<(Gmon<'_>, Option<Damage>)> {
    let mut readings: Vec<Reading<'_>> = candidates(bytes)
        .map(|(dialect, word)| read(bytes, dialect, word))
        .collect();
    let score = |reading: &Reading<'_>| {
        let whole_bytes = reading
            .damage
            .as_ref()
            .map_or(bytes.len(), |damage| damage.offset);
        (
            reading.damage.is_none(),
            Some(reading.gmon.word) == known,
            is_plausible(reading),
            whole_bytes,
        )
    };
    readings.sort_by_key(|reading| Reverse(score(reading)));
    if let [best, next, ..] = &readings[..]
        && score(best) == score(next)
        && best.damage.is_none()
        && !best.gmon.layout.order.is_empty() | (best.gmon.dialect != Dialect::Gnu)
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
        .ok_or_else(|| unrecognized(bytes))?;
    Ok((best.gmon, best.damage))
}

fn read(bytes: &[u8], dialect: Dialect, word: Word) -> Reading<'_> {
    let reading = Reading::new(bytes, dialect, word, false);
    if reading.damage.is_some() && dialect == Dialect::Gnu && word.width == Width::Bits64 {
        let wide = Reading::new(bytes, dialect, word, true);
        if wide.damage.is_none() {
            return wide;
        }
    }
    reading
}

/// The dialects and words that the first bytes allow.
fn candidates(bytes: &[u8]) -> impl Iterator<Item = (Dialect, Word)> {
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

fn looks_like_old_bsd(bytes: &[u8], word: Word) -> bool {
    let size = word.width.bytes();
    let check = || {
        let (low, high) = (word.read(bytes)?, word.read(bytes.get(size..)?)?);
        let arcs_at = u32_at(bytes, 2 * size, word)? as usize;
        let bins = arcs_at
            .checked_sub(2 * size + 4)
            .filter(|length| length % 2 == 0 && *length > 0)?
            / 2;
        let bin_size = high.checked_sub(low)? as f64 / bins as f64;
        let is_exact = bytes
            .len()
            .checked_sub(arcs_at)
            .is_some_and(|arcs| arcs % (3 * size) == 0);
        // A file that is cut short has only its header to show, so that must be a typical one.
        let is_typical = || {
            [2.0, 4.0, 8.0]
                .iter()
                .any(|usual| (bin_size / usual - 1.0).abs() < 0.01)
                && high % 2 == 0
        };
        Some(is_exact && (0.5..=65536.0).contains(&bin_size) || is_typical())
    };
    check() == Some(true)
}

fn u32_at(bytes: &[u8], offset: usize, word: Word) -> Option<u32> {
    Some(
        Word {
            width: Width::Bits32,
            ..word
        }
        .read(bytes.get(offset..)?)? as u32,
    )
}

/// Whether the first histogram has a sensible number of bins for the code that it covers.
fn is_plausible(reading: &Reading<'_>) -> bool {
    reading
        .claim
        .is_none_or(|(span, bins)| bins <= span.saturating_add(64) && span >> 16 <= bins)
}

fn unrecognized(bytes: &[u8]) -> Error {
    if bytes.len() < 24 {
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
