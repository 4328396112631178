//! Reads the records of a gmon.out, and corrects those that its producer stores in its own way.

use std::path::Path;

use super::producer::{BinStorage, Producer};
use crate::address::{Endian, RuntimeAddress, Width};
use crate::diagnostic::{Failure, GmonWarning};
use crate::files::Input;
use crate::format::gmon::{Arc, Damage, Dialect, Gmon, Histogram};
use crate::image::{Container, Image};
use crate::locate::{Locator, Target};
use crate::{Hint, Result, Warning};

/// A gmon.out whose arcs hold whole addresses.
pub(crate) struct GmonFile<'a> {
    pub path: &'a Path,
    pub gmon: Gmon<'a>,
    /// The dialect that the file has. The records of an `LD_PROFILE` file are in GNU's by now.
    pub dialect: Dialect,
}

impl<'a> GmonFile<'a> {
    /// Parses `input`, and makes the addresses of its arcs absolute. A damaged file is an error unless
    /// the locator allows salvaging, and the warning then says what was lost.
    pub(super) fn read(input: &'a Input, locator: &Locator) -> Result<(Self, Option<Warning>)> {
        let word = locator.binaries.given().iter().find_map(|image| image.word);
        let (mut gmon, damage) = Gmon::salvage(input.bytes(), word)?;
        let salvaged = match damage {
            Some(damage) => Some(salvage_or_refuse(input, &gmon, damage, locator)?),
            None => None,
        };
        let (path, dialect) = (input.path(), gmon.dialect);
        gmon.make_arcs_absolute();
        let file = Self {
            path,
            gmon,
            dialect,
        };
        Ok((file, salvaged))
    }

    /// The lowest address of any histogram.
    pub(super) fn low(&self) -> Option<RuntimeAddress> {
        self.gmon.histograms.iter().map(Histogram::low).min()
    }

    /// By how many bytes, at most, the runtime rounded each arc's caller down. That is the
    /// producer's limit, or less if the low bits of the callers show it. Runtimes round the
    /// distance from the histogram's start.
    pub(super) fn caller_rounding(&self, producer: &Producer) -> u64 {
        let low = self.low().unwrap_or_default();
        let callers = self.gmon.arcs.iter().map(|arc| arc.from);
        let bits_used = callers
            .filter(|&from| from != Arc::OUTSIDE)
            .fold(0, |bits, from| bits | from.0.wrapping_sub(low.0));
        1 << (bits_used | producer.caller_rounding).trailing_zeros()
    }

    /// Converts the bins of `producer` to the usual kind, 16 bits in the target's byte order.
    /// Returns whether that changed any.
    pub(super) fn normalize_bins(&mut self, producer: &Producer) -> Result<bool> {
        match producer.bins {
            BinStorage::LittleEndian => Ok(self.correct_byte_order()),
            BinStorage::Wide => self.split_wide_bins(),
            BinStorage::Plain | BinStorage::Repeated => Ok(false),
        }
    }

    /// Swaps the bytes of little-endian bins in a big-endian file, and says whether it did.
    /// A file that we have rewritten is in the target's order already. Most counts are small, so
    /// the right order is the one with the smaller sum.
    fn correct_byte_order(&mut self) -> bool {
        if self.gmon.word.endian == Endian::Little {
            return false;
        }
        let histograms = self.gmon.histograms.iter();
        let swapped: Vec<_> = histograms.map(Histogram::with_bytes_swapped).collect();
        let is_swapped = swapped.iter().map(Histogram::samples).sum::<u64>() < self.gmon.samples();
        if is_swapped {
            self.gmon.histograms = swapped;
        }
        is_swapped
    }

    /// Spreads counts of 32 bits, each of which was read as two bins, over repeated histograms of
    /// 16-bit bins. Returns whether it did, which is only if the file has one histogram and a count
    /// needs it.
    fn split_wide_bins(&mut self) -> Result<bool> {
        let [histogram] = &self.gmon.histograms[..] else {
            return Ok(false);
        };
        if histogram.hits().all(|(bin, _)| bin % 2 == 0) {
            return Ok(false);
        }
        let halves: Vec<_> = histogram.hits().collect();
        let counts: Vec<(usize, u64)> = halves
            .chunk_by(|one, next| one.0 / 2 == next.0 / 2)
            .map(|halves| {
                let parts = halves
                    .iter()
                    .map(|&(bin, half)| u64::from(half) << (16 * (bin % 2)));
                (halves[0].0 & !1, parts.sum())
            })
            .collect();
        self.gmon.histograms = histogram.repeated_to_hold(histogram.bins(), &counts)?;
        Ok(true)
    }

    /// Clears the high half of each call count of a 64-bit 4.4BSD file, if the `target` or else the
    /// producer says that Win64 wrote it. If neither a target nor the `image` shows the system and
    /// some high half is still set, it returns a warning that those may be garbage.
    pub(super) fn clear_garbage_in_counts(
        &mut self,
        producer: &Producer,
        target: Option<Target>,
        image: Option<&Image>,
    ) -> Option<Warning> {
        if self.dialect != Dialect::Bsd44 || self.gmon.word.width != Width::Bits64 {
            return None;
        }
        let shows_system = image.is_some_and(|image| image.container != Container::Unknown);
        if target.map_or(producer.has_narrow_counts, |target| {
            target == Target::Windows
        }) {
            self.gmon.clear_win64_padding();
        }
        if target.is_some() || shows_system || !self.gmon.has_high_halves() {
            return None;
        }
        let largest_count = self.gmon.arcs.iter().map(|arc| arc.count).max()?;
        Some(Warning::new(GmonWarning::HighHalves { largest_count }))
    }
}

/// Decides what to do with a damaged file. Returns the warning for going on with its whole records
/// if the locator allows that, and otherwise the error. A file with no whole record is always an
/// error.
fn salvage_or_refuse(
    input: &Input,
    gmon: &Gmon<'_>,
    damage: Damage,
    locator: &Locator,
) -> Result<Warning> {
    let Damage { offset, error } = damage;
    if gmon.histograms.is_empty() && gmon.arcs.is_empty() && gmon.blocks.is_empty() {
        return Err(error.and("no whole record comes before that, so there is nothing to salvage"));
    }
    if !locator.salvage {
        return Err(error.with_hint(Hint::Salvage));
    }
    Ok(Warning::new(GmonWarning::Salvaged {
        damage: Failure::from(&error),
        samples: gmon.samples(),
        arcs: gmon.arcs.len(),
        lost_bytes: input.bytes().len() - offset,
    }))
}
